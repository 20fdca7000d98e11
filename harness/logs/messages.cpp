#include "logs/messages.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "logs/message_text.hpp"

namespace cumemlab {
namespace {

using namespace message_text;

memory_message message_of(const char* framework, size request, size device = {}) {
  memory_message made{{request_kind::block, framework, request.value_or(0)}};
  made.facts.frameworks = {{framework}};
  if (device && *device < 1024) made.device = static_cast<int>(*device);
  return made;
}

// The sizes that this process may have. In a container, PyTorch lists it like any other.
std::vector<std::int64_t> own_sizes_in(text message, std::int64_t reserved, std::int64_t capacity) {
  // Where NVML does not know, as under WSL, it prints 0 or 16 EiB.
  if (const size own = size_after(message, "thisprocesshas"); own && *own > 0 && *own <= capacity)
    return {*own};
  std::vector<std::int64_t> sizes;
  for (text rest = message; !(rest = after(rest, "process")).empty();) {
    if (!take_number(rest) || !rest.starts_with("has")) continue;
    if (const size held = leading_size(rest.substr(3)); held && *held >= reserved && *held <= capacity)
      sizes.push_back(*held);
  }
  return sizes;
}

void add_card(shortage& facts, std::int64_t capacity, std::int64_t free,
              const std::vector<std::int64_t>& own) {
  const std::int64_t reserved = facts.frameworks[0].reserved, used = capacity - free;
  const std::int64_t at_most = own.empty() ? used : std::ranges::max(own);
  facts.capacity = capacity;
  facts.card_free = free;
  facts.held = own.size() == 1 ? own[0] : reserved;
  facts.others = std::max<std::int64_t>(used - at_most, 0);
  (own.size() == 1 ? facts.outside : facts.elsewhere) = std::max<std::int64_t>(at_most - reserved, 0);
}

// What the advice has to know of that PyTorch and its settings.
void add_setup(memory_message& made, text before, text here) {
  const text hint = after(here.substr(0, 1500), "trysetting");
  if (hint.starts_with("pytorch_alloc")) made.allocator_variable = "PYTORCH_ALLOC_CONF";
  if (hint.starts_with("pytorch_hip")) made.allocator_variable = "PYTORCH_HIP_ALLOC_CONF";
  made.is_of_cuda = !before.ends_with("hip") && !before.ends_with("xpu");
  for (text rest = before; !(rest = after(rest, "conf=expandable_segments:true")).empty();) {
    if (!rest.starts_with("toavoid")) made.traits = {"was_expandable"};
  }
  if (has(before, "expandable_segmentsnotsupported")) made.traits = {"never_expandable"};
  if (has(here.substr(0, 100), "totalcapacity;")) made.traits = {"before_2.1"};
}

// A message begins at `here`, and `before` leads up to it.
memory_message from_pytorch(text before, text whole) {
  text here = whole;
  for (const text end : {"butunallocated", "reservedintotal", "cached)"}) {
    if (const std::size_t place = find_in(here, end); place != npos)
      here = here.substr(0, place + end.size());
  }
  const bool is_huge = has(here.substr(0, 50), "morethan1eb");
  memory_message made = message_of("PyTorch", is_huge ? size(no_real_size) : size_after(here, "toallocate"),
                                   number_after(here.substr(0, 60), "gpu"));
  add_setup(made, before, whole);
  framework_facts& own = made.facts.frameworks[0];
  size capacity = size_before(here, "totalcapacity;"), free = size_before(here, "free;");
  size live = size_before(here, "alreadyallocated"), reserved = size_before(here, "reservedintotal");
  if (capacity) {  // Until 2.0.
    // The oldest releases give the idle part, as "cached".
    const size cached = size_before(here, "cached)");
    if (live && cached) reserved = *live + *cached;
  } else {
    capacity = size_after(here, has(here, "capactyof") ? "capactyof" : "capacityof");  // As 2.1 spells it.
    free = size_after(here, "ofwhich");
    live = size_after(here, "oftheallocatedmemory");
    const size idle = size_before(here, "isreservedbypytorch");
    if (live && idle) reserved = *live + *idle;
    // What it calls allocated in private pools is their idle blocks.
    if (const size in_pools = size_after(here, "bypytorch,with");
        in_pools && reserved && *in_pools <= *live) {
      *live -= *in_pools;
      own.seen = look{.cache = {.pinned = *idle, .private_pools = *in_pools}};
    }
  }
  made.facts.capacity = capacity.value_or(0);
  own.limit = size_before(here.substr(0, reserved ? npos : 400), "allowed;").value_or(0);
  if (!capacity || !free || !live || !reserved) {
    made.facts.is_at_own_limit = own.limit > 0 && made.facts.bytes <= free;
    if (made.facts.is_at_own_limit) made.facts.card_free = free;
    made.traits.emplace_back("cut");
    return made;
  }
  own.reserved = *reserved;
  own.idle = std::max<std::int64_t>(*reserved - *live, 0);
  add_card(made.facts, *capacity, *free, own_sizes_in(here, *reserved, *capacity));
  return made;
}

// With backend:cudaMallocAsync. It does not say what its pool has idle.
memory_message from_pytorchs_pool(text /*before*/, text here) {
  memory_message made = message_of("PyTorch", size_after(here, "requested:"), number_after(here, "device"));
  const size live = size_after(here, "currentlyallocated:"), capacity = size_after(here, "devicelimit:");
  const size free = size_after(here, "(accordingtocuda):");
  if (!live || !capacity || !free) return made;
  const std::int64_t limit = size_after(here, "memoryfraction):").value_or(0);
  made.facts.frameworks[0] = {"PyTorch", *live, 0, limit < *capacity ? limit : 0};
  add_card(made.facts, *capacity, *free, {});
  return made;
}

// The allocator of XLA and TensorFlow can print its totals just before.
void add_totals(memory_message& made, text before) {
  before = last(before, 2000);
  const size limit = number_after(before, "limit:"), live = number_after(before, "inuse:");
  if (!limit || !live || *live > *limit) return;
  const std::int64_t reserved =
      std::clamp(number_after(before, "total_region_allocated_bytes_:").value_or(*limit), *live, *limit);
  shortage& facts = made.facts;
  facts.frameworks[0] = {facts.asker, reserved, reserved - *live};
  facts.held = reserved;
  if (reserved + facts.bytes <= *limit) {
    made.traits.emplace_back("could_not_grow");
    return;
  }
  facts.card_free = *limit - reserved;
  if (facts.bytes > *limit) made.traits.emplace_back("beyond_limit");
}

memory_message from_xla(text before, text here) {
  const text rest = here.substr(0, 200);
  memory_message made = message_of(has(last(before, 300), "tensorflow") ? "TensorFlow" : "JAX",
                                   size_after(rest, here.starts_with("failed") ? "requestfor" : "toallocate"),
                                   number_after(rest, has(rest, "ordinal") ? "ordinal" : "ondevice"));
  made.is_warning = here.starts_with("ran");
  if (made.is_warning && before.ends_with("host_bfc)")) made.facts.kind = request_kind::host_block;
  if (!made.is_warning) add_totals(made, before);
  return made;
}

// Of the type that `type` begins with; 0 if it is not known.
int element_bytes(text type) {
  const auto is_among = [&](std::initializer_list<text> names) {
    return std::ranges::any_of(names, [&](text name) { return type.starts_with(name); });
  };
  if (is_among({"complex128"})) return 16;
  if (is_among({"complex64", "double", "int64", "uint64"})) return 8;
  if (is_among({"float", "int32", "uint32"})) return 4;
  if (is_among({"half", "bfloat16", "int16"})) return 2;
  return is_among({"int8", "uint8", "bool"}) ? 1 : 0;
}

memory_message from_tensorflow(text before, text here) {
  const text type = after(here.substr(0, 200), "]andtype");
  double bytes = element_bytes(type);
  for (text shape = after(here.substr(0, 200), "shape["); !shape.empty() && is_digit(shape[0]);) {
    text length = shape.substr(0, shape.find_first_of(",]"));
    shape.remove_prefix(std::min(length.size() + 1, shape.size()));
    bytes = std::min(bytes * take_number(length).value_or(0), no_real_size);
  }
  memory_message made = message_of("TensorFlow", std::llround(bytes), number_after(type, "device:gpu:"));
  if (has(type, "device:cpu:")) made.facts.kind = request_kind::other;
  add_totals(made, before);
  return made;
}

memory_message from_cupy(text /*before*/, text here) {
  const text own = here.substr(0, std::min<std::size_t>(here.find(')'), 200));
  memory_message made =
      message_of("CuPy", size_after(own, has(own, "allocating") ? "allocating" : "toallocate"));
  made.facts.held = size_after(own, "sofar:").value_or(0);
  made.facts.frameworks[0] = {"CuPy", made.facts.held, std::nullopt,
                              size_after(own, "limitsetto:").value_or(0)};
  return made;
}

memory_message from_rmm(text /*before*/, text here) {
  const text own = here.substr(0, 500);
  memory_message made = message_of("RMM", size_after(own, "failedtoallocate"));
  made.facts.is_at_own_limit = has(own, "exceededmemorylimit");
  // It says "maximum pool size exceeded" also of a pool without one, when the card is full.
  const text sizes = after(own, "current/max/trysize=");
  const size reserved = leading_size(sizes), limit = size_after(sizes, ",");
  if (made.facts.bytes == 0) made.facts.bytes = size_after(after(sizes, ","), ",").value_or(0);
  if (reserved && limit && *limit < 1LL << 50)
    made.facts.frameworks[0] = {"RMM", *reserved, std::nullopt, *limit};
  return made;
}

memory_message from_llama_cpp(text before, text /*here*/) {
  const text start = last(before, 60);
  const size request = size_after(start, "allocating");
  return message_of(request ? "llama.cpp" : "", request, number_after(start, "ondevice"));
}

template <bool is_warning>
memory_message from_cuda(text /*before*/, text /*here*/) {
  memory_message made = message_of("", std::nullopt);
  made.is_warning = is_warning;
  return made;
}

struct message_form {
  text start;
  memory_message (*read)(text before, text here);
};

constexpr auto forms = std::to_array<message_form>({
    {"outofmemory.triedtoallocate", from_pytorch},
    {"triedtoallocate", from_pytorch},
    {"allocationondevice", from_pytorchs_pool},
    {"outofmemorywhiletryingtoallocate", from_xla},
    {"ranoutofmemorytryingtoallocate", from_xla},
    {"failedtoallocaterequestfor", from_xla},
    {"oomwhenallocatingtensor", from_tensorflow},
    {"resourceexhaustederror:failedtoallocatememory", from_tensorflow},
    {"outofmemoryallocating", from_cupy},
    {"outofmemorytoallocate", from_cupy},
    {"std::bad_alloc:out_of_memory", from_rmm},
    {"maximumpoolsizeexceeded", from_rmm},
    {"cudamallocfailed:outofmemory", from_llama_cpp},
    {"cudaerror:outofmemory", from_cuda<false>},
    {"cudadrivererror:outofmemory", from_cuda<false>},
    {"cudaruntimeerror(2):outofmemory", from_cuda<false>},
    {"cudafailedwitherroroutofmemory", from_cuda<false>},
    {"cudafailure'outofmemory", from_cuda<false>},
    {"cudafailure2'outofmemory", from_cuda<false>},
    {"parallel_forfailed:outofmemory", from_cuda<false>},
    {"cuda_error_out_of_memory", from_cuda<true>},
    {"cudaerrormemoryallocation", from_cuda<true>},
});
// Each search is a pass over the log, so the forms are found by the words that they share.
constexpr auto shared_words =
    std::to_array<text>({"outofmemory", "out_of_memory", "toallocate", "allocationondevice",
                         "oomwhenallocatingtensor", "maximumpoolsizeexceeded", "cudaerrormemoryallocation"});

// Those words are also used in passing, and of the host's memory.
bool is_a_refusal(const message_form& form, text before, text here, const memory_message& read) {
  const shortage& facts = read.facts;
  if (form.start == "triedtoallocate") return facts.capacity > 0;
  if (form.read == from_pytorchs_pool)
    return has(here.substr(0, 60), "wouldexceed") || has(last(before, 40), "outofmemoryerror");
  if (form.read == from_xla)
    return facts.bytes > 0 && !has(here.substr(0, 200), "notafailure") && !before.ends_with("cpu)");
  if (form.read == from_cupy)
    return facts.bytes > 0 &&
           (has(here.substr(0, 80), "bytes(allocated") || has(here.substr(0, 80), "bytes(total"));
  if (form.start == "maximumpoolsizeexceeded") return facts.bytes > 0 || has(last(before, 300), "rmm");
  return facts.kind == request_kind::block;
}

using message_start = std::pair<std::size_t, const message_form*>;

std::vector<message_start> starts_in(text whole) {
  std::vector<message_start> starts;
  for (const text word : shared_words) {
    for (std::size_t place = 0; (place = find_in(whole, word, place)) != npos; place += word.size()) {
      for (const message_form& form : forms) {
        if (const std::size_t inside = form.start.find(word);
            inside <= place && whole.substr(place - inside).starts_with(form.start))
          starts.emplace_back(place - inside, &form);
      }
    }
  }
  std::ranges::sort(starts);
  const auto is_inside = [](const message_start& first, const message_start& next) {
    // RMM's message has both of its starts, or CUDA's error in it.
    const bool is_rmms =
        first.second->start.starts_with("std::") &&
        (next.second->start == "maximumpoolsizeexceeded" || next.second->read == from_cuda<true>);
    return next.first < first.first + (is_rmms                                   ? 400
                                       : next.second->read == first.second->read ? first.second->start.size()
                                                                                 : 0);
  };
  starts.erase(std::unique(starts.begin(), starts.end(), is_inside), starts.end());
  return starts;
}

}  // namespace

void find_messages(text whole, const std::function<void(std::size_t, const memory_message&)>& take) {
  constexpr std::size_t longest = 4000;
  const std::vector<message_start> starts = starts_in(whole);
  for (std::size_t i = 0; i < starts.size(); ++i) {
    const auto [place, form] = starts[i];
    const std::size_t earlier = i > 0 ? starts[i - 1].first : 0,
                      next = i + 1 < starts.size() ? starts[i + 1].first : npos;
    const text before = whole.substr(earlier, place - earlier),
               here = whole.substr(place, std::min(next - place, longest));
    if (const memory_message read = form->read(before, here); is_a_refusal(*form, before, here, read))
      take(place, read);
  }
}

}  // namespace cumemlab
