#include "search/terms.hpp"

#include <libstemmer.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <memory>

#include "support/text.hpp"

namespace cumemlab {
namespace {

using words = std::vector<std::string>;

// The first of each line stands for the others. Words for one phenomenon belong in its expectations.
constexpr std::array same_meaning{
    "oom, out of memory, out of gpu memory, out of device memory, out of vram, outofmemory, "
    "outofmemoryerror, "
    "cudaerrormemoryallocation, resource exhausted, resourceexhaustederror, bad alloc, ooms, oomed, "
    "insufficient memory, not enough memory, cuda error out of memory, ran out of memory",
    "memory, vram, gpu memory, device memory, video memory, gpu ram, hbm, mem",
    "host, cpu, system ram, host ram, ram",
    "pytorch, torch, libtorch",
    "jax, xla, jaxlib, xlaruntimeerror",
    "tensorflow, keras, tf",
    "train, fine tune, finetune, finetuning",
    "inference, predict, prediction, evaluation, eval, validation",
    "rmm, rapids, cudf",
    "smi, nvidia smi, nvtop, nvitop, gpustat",
    "nvml, pynvml",
    "leak, leakage, memleak",
    "grow, grew, grown, growth, increase, climb, creep, rise, rose, go up, goes up, going up, accumulate, "
    "pile up",
    "release, reclaim, clear, free up, give back, gives back, given back, come back, comes back, get back, "
    "deallocate",
    "stay, remain, persist, linger, left behind, retain",
    "hold, held, occupy, hog",
    "take, took, taken, consume, eat, cost, grab",
    "hang, hung, freeze, froze, stuck, deadlock",
    "stall, block, wait",
    "overlap, concurrent, concurrency, parallel, simultaneously",
    "serialize, serialise, serial, sequential, one after another, one at a time",
    "synchronize, synchronise, sync, synchronous",
    "asynchronous, async",
    "fail, failure",
    "retry, try again, second attempt, fallback, fall back",
    "exit, quit, terminate, has ended, shut down",
    "destroy, delete, del, dispose, destruction",
    "slow, slower, slowdown, latency, expensive",
    "startup, start up, initialize, initialise, initialization, init",
    "random, intermittent, sporadic, sometimes, occasionally, flaky",
    "callback, host function, host func",
    "twice, double, 2x",
    "pin, page locked, pagelocked",
    "copy, memcpy, transfer, upload, download, readback, read back, h2d, d2h, htod, dtoh",
    "fft, cufft, rfft, irfft, ifft, fourier, stft",
    "matmul, gemm, sgemm, matrix multiplication, matrix multiply",
    "graph, cudagraph",
    "compile, jit, recompile, nvrtc, compilation, codegen",
    "child, children, subprocess",
    "kill, sigkill, sigterm, pkill, ctrl c, interrupt",
    "loop, iteration, repeatedly, over and over, again and again",
    "nccl, allreduce, all reduce, allgather, all gather",
    "thread, multithreaded, multithreading, multi threaded, openmp",
    "dataloader, data loader, data loading",
    "each, every, per",
    "large, big, huge, larger, bigger",
    "small, tiny, little",
    "gigabyte, gb, gib, gig",
    "megabyte, mb, mib",
    "cudamallocasync, cumemallocasync",
    "cudafreeasync, cumemfreeasync",
    "cudamalloc, cumemalloc",
    "cudafree, cumemfree",
    "cudamallochost, cudahostalloc, cumemhostalloc, cumemallochost",
    "cudamemgetinfo, cumemgetinfo, mem get info",
    "cudadevicereset, cudeviceprimaryctxreset, device reset"};

// In so small a corpus an everyday word is rare by chance, and would outweigh the ones that matter.
constexpr const char* filler =
    "a about actually again all almost already also although always am an and another any anyone anything "
    "are around as at "
    "be because been being both but by can cannot could cuda d did didn do does doesn don either else even "
    "ever few fine for from "
    "get getting got gpu had has have help here how however i if in instead into is isn it its just keep "
    "know like ll look m "
    "make many may me much my need no not now of on once one only or other our out over please quite rather "
    "really s same see seem should "
    "since so some something still such t than that the their them then there these they thing this those "
    "though through to told too try "
    "under until up us use used v2 ve very want was way we well were what when where whether which while who "
    "whose why will with without won "
    "work would yet you your";

words stems_of(const std::string& text) {
  static const std::unique_ptr<sb_stemmer, void (*)(sb_stemmer*)> stemmer(sb_stemmer_new("english", nullptr),
                                                                          sb_stemmer_delete);
  words stems = words_of(text);
  for (std::string& word : stems) {
    const sb_symbol* stem = sb_stemmer_stem(stemmer.get(), reinterpret_cast<const sb_symbol*>(word.data()),
                                            static_cast<int>(word.size()));
    word.assign(stem, stem + sb_stemmer_length(stemmer.get()));
  }
  return stems;
}

std::map<words, std::string> synonyms() {
  std::map<words, std::string> all;
  for (const char* line : same_meaning) {
    const words phrases = split(line, ',');
    for (const std::string& phrase : phrases) all[stems_of(phrase)] = stems_of(phrases.front()).front();
  }
  return all;
}

}  // namespace

std::vector<std::string> words_of(const std::string& text, bool with_underscores) {
  std::string spaced = lowercase(text);
  std::ranges::replace_if(
      spaced,
      [&](unsigned char each) { return std::isalnum(each) == 0 && !(with_underscores && each == '_'); }, ' ');
  words found = split(spaced, ' ');
  std::erase(found, "");
  return found;
}

std::vector<std::string> terms_of(const std::string& text) {
  static const std::map<words, std::string> meanings = synonyms();
  static const words ignored = stems_of(filler);
  constexpr std::ptrdiff_t longest_phrase = 4;
  const words stems = stems_of(text);
  words terms;
  for (auto next = stems.begin(); next != stems.end();) {
    auto end = next + std::min(longest_phrase, stems.end() - next);
    while (end > next + 1 && !meanings.contains({next, end})) --end;
    const auto meant = meanings.find({next, end});
    const bool is_number = next->find_first_not_of("0123456789") == std::string::npos;
    if (meant != meanings.end()) {
      terms.push_back(meant->second);
    } else if (!is_number && std::ranges::count(ignored, *next) == 0) {
      terms.push_back(*next);
    }
    next = end;
  }
  for (std::size_t i = 1, single = terms.size(); i < single; ++i)
    terms.push_back(terms[i - 1] + " " + terms[i]);
  for (const std::string& name : words_of(text, true)) {
    if (name.find('_') != std::string::npos) terms.push_back(name);
  }
  return terms;
}

std::string with_camel_case_split(const std::string& text) {
  std::string parted;
  for (const char each : text) {
    const bool starts_word = !parted.empty() &&
                             std::islower(static_cast<unsigned char>(parted.back())) != 0 &&
                             std::isupper(static_cast<unsigned char>(each)) != 0;
    parted += starts_word ? std::string{' ', each} : std::string{each};
  }
  return parted;
}

}  // namespace cumemlab
