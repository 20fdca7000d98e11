#include "tracer/python_frames.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <filesystem>
#include <map>
#include <tuple>

namespace cumemlab::explain {
namespace {

// Offsets in CPython's structures on 64-bit Linux. They are fixed within a minor version.
struct frame_layout {
  std::string_view version;
  int frame_in_thread;
  int frame_in_c_frame;  // Negative where the thread points straight at the frame.
  int code, previous;
  int file_in_code;  // The function's name follows it.
};

constexpr std::array layouts{
    frame_layout{"3.10.", 24, -1, 32, 24, 104}, frame_layout{"3.11.", 56, 8, 32, 48, 112},
    frame_layout{"3.12.", 56, 0, 0, 8, 112}, frame_layout{"3.13.", 72, -1, 0, 8, 112},
    frame_layout{"3.14.", 72, -1, 0, 8, 112}};

constexpr auto frameworks =
    std::to_array<std::pair<std::string_view, std::string_view>>({{"/torch/", "PyTorch"},
                                                                  {"/cupy/", "CuPy"},
                                                                  {"/cupyx/", "CuPy"},
                                                                  {"/jax/", "JAX"},
                                                                  {"/jaxlib/", "JAX"},
                                                                  {"/numba/", "Numba"},
                                                                  {"/numba_cuda/", "Numba"},
                                                                  {"/triton/", "Triton"},
                                                                  {"/cuda/", ""},
                                                                  {"/numpy/", ""}});

using object = const char*;

template <typename Function>
Function* python_function(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

std::string current_folder() {
  std::error_code ignored;
  return (std::filesystem::current_path(ignored) / "").string();
}

// None of these functions touches the interpreter's state.
struct interpreter {
  const frame_layout& layout;
  object (*thread_state)() = python_function<object()>("PyGILState_GetThisThreadState");
  int (*is_running)() = python_function<int()>("Py_IsInitialized");
  int (*line_of_frame)(object) = python_function<int(object)>(layout.version == "3.10."
                                                                  ? "PyFrame_GetLineNumber"
                                                                  : "PyUnstable_InterpreterFrame_GetLine");
  int (*line_at)(object, int) = python_function<int(object, int)>("PyCode_Addr2Line");
  long (*length_of)(object) = python_function<long(object)>("PyUnicode_GetLength");
  char32_t (*letter_of)(object, long) = python_function<char32_t(object, long)>("PyUnicode_ReadChar");
  object code_type = static_cast<object>(dlsym(RTLD_DEFAULT, "PyCode_Type"));
  std::string folder = current_folder();  // Left out of sites, so that two checkouts have the same.
};

const interpreter* python = nullptr;

object field(object in, int offset) {
  std::uintptr_t pointer = 0;
  std::memcpy(&pointer, in + offset, sizeof pointer);
  // From 3.14 the lowest bits of a reference are flags.
  return std::bit_cast<object>(offset == 0 ? pointer & ~std::uintptr_t{3} : pointer);
}

std::string text_of(object text) {
  constexpr long longest = 200;
  std::u32string letters;
  for (long i = std::max(0L, python->length_of(text) - longest); i < python->length_of(text); ++i) {
    const char32_t letter = python->letter_of(text, i);
    letters += letter >= 0xd800 && letter < 0xe000 ? U'?' : letter;
  }
  return std::filesystem::path(letters).string();
}

struct known_code {
  std::string file, function, package;
  bool is_programs = false;
};

known_code describe_code(object code) {
  known_code made{text_of(field(code, python->layout.file_in_code)),
                  text_of(field(code, python->layout.file_in_code + 8))};
  const std::size_t packages = made.file.rfind("-packages/");
  made.is_programs =
      packages != std::string::npos || (made.file.find("/lib/python3") == std::string::npos &&
                                        !made.file.starts_with("<frozen") && made.file != "<shim>");
  if (packages == std::string::npos && python->folder.size() > 1 && made.file.starts_with(python->folder))
    made.file.erase(0, python->folder.size());
  if (packages == std::string::npos) return made;
  made.file.erase(0, packages + std::strlen("-packages"));
  for (const auto& [folder, name] : frameworks) {
    if (made.file.starts_with(folder)) made.package = name, made.is_programs = false;
  }
  made.file.erase(0, 1);
  return made;
}

int line_of(object frame, object code) {
  if (python->layout.version != "3.11.") return python->line_of_frame(frame);
  constexpr int last_instruction = 56, first_instruction = 184;
  return python->line_at(code, static_cast<int>(field(frame, last_instruction) - code - first_instruction));
}

}  // namespace

std::string find_interpreter() {
  const auto version_of = python_function<const char*()>("Py_GetVersion");
  if (version_of == nullptr) return "";
  const std::string version = version_of();
  const auto* layout = std::ranges::find_if(
      layouts, [&](const frame_layout& each) { return version.starts_with(each.version); });
  const bool is_free_threaded = version.find("free-threading") != std::string::npos;
  if (layout != layouts.end() && !is_free_threaded) {
    const interpreter found{*layout};
    if (found.thread_state && found.is_running && found.line_at && found.length_of && found.letter_of &&
        found.code_type && (found.line_of_frame || layout->version == "3.11.")) {
      python = new interpreter(found);
      return "";
    }
  }
  return "its call sites are native functions, since the frames of " +
         std::string(is_free_threaded ? "free-threaded " : "") + "Python " +
         version.substr(0, version.find(' ')) + " cannot be read safely; those of CPython 3.10 to 3.14 can";
}

// Its caller holds the lock of the known frames.
python_place current_python_place() {
  static auto& known = *new std::map<std::tuple<object, object, object>, known_code>;
  const object thread = python != nullptr && python->is_running() != 0 ? python->thread_state() : nullptr;
  if (thread == nullptr) return {};
  if (known.size() > 1 << 14) known.clear();
  const frame_layout& layout = python->layout;
  object frame = field(thread, layout.frame_in_thread);
  if (layout.frame_in_c_frame >= 0) frame = field(frame, layout.frame_in_c_frame);

  python_place place;
  for (; frame != nullptr; frame = field(frame, layout.previous)) {
    const object code = field(frame, layout.code);
    if (code == nullptr || field(code, sizeof(void*)) != python->code_type) continue;
    const auto [entry, is_new] =
        known.try_emplace({code, field(code, layout.file_in_code), field(code, layout.file_in_code + 8)});
    // The program's own code comes and goes, in a notebook above all, and its addresses are used again.
    const known_code& about =
        is_new || entry->second.is_programs ? entry->second = describe_code(code) : entry->second;
    if (place.package.empty()) place.package = about.package;
    if (place.site.empty() || about.is_programs)
      place.site = about.file + ":" + std::to_string(line_of(frame, code)) + " in " + about.function;
    if (about.is_programs) break;
  }
  return place;
}

}  // namespace cumemlab::explain
