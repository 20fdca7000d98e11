#include "tracer/python_layout.hpp"

#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <cstring>

namespace cumemlab::explain {
namespace {

// On 64-bit Linux. They are fixed within a minor version.
constexpr auto fixed_layouts =
    std::to_array<std::pair<std::string_view, python_layout>>({{"3.10.", {24, -1, 32, 24, 96, 104, 112}},
                                                               {"3.11.", {56, 8, 32, 48, 56, 112, 120}},
                                                               {"3.12.", {56, 0, 0, 8, 56, 112, 120}}});

// Later versions begin _PyRuntime with a table of their own offsets, _Py_DebugOffsets. Each structure has a
// run of entries there that begins with its size. These are the places of those runs.
struct table_places {
  int thread, frame, code;
};
constexpr auto described_layouts = std::to_array<std::pair<std::string_view, table_places>>(
    {{"3.13.", {19, 28, 34}}, {"3.14.", {22, 31, 39}}, {"3.15.", {22, 39, 47}}});

std::optional<python_layout> read_table(const table_places& at) {
  constexpr int is_free_threaded = 2;
  const auto* table = static_cast<const std::uint64_t*>(dlsym(RTLD_DEFAULT, "_PyRuntime"));
  if (table == nullptr || std::memcmp(table, "xdebugpy", 8) != 0 || table[is_free_threaded] != 0)
    return std::nullopt;
  bool is_sound = true;
  const auto offset = [&](int run, int entry) {
    is_sound = is_sound && table[run + entry] < table[run] && table[run + entry] % sizeof(void*) == 0;
    return static_cast<int>(table[run + entry]);
  };
  const python_layout read{offset(at.thread, 4), -1,
                           offset(at.frame, 2),  offset(at.frame, 1),
                           offset(at.frame, 3),  offset(at.code, 1),
                           offset(at.code, 2)};
  return is_sound ? std::optional(read) : std::nullopt;
}

// Every version lists the members of a code object with their offsets. 0 if it has no such member.
int offset_in_code(std::string_view name) {
  struct member {  // PyMemberDef
    const char* name;
    int type;
    std::int64_t offset;
    int flags;
    const char* description;
  };
  constexpr int members_in_type = 30;
  const auto* type = static_cast<const member* const*>(dlsym(RTLD_DEFAULT, "PyCode_Type"));
  for (const member* each = type != nullptr ? type[members_in_type] : nullptr;
       each != nullptr && each->name != nullptr; ++each) {
    if (each->name == name) return static_cast<int>(each->offset);
  }
  return 0;
}

}  // namespace

std::optional<python_layout> find_python_layout(std::string_view version) {
  std::optional<python_layout> found;
  for (const auto& [beginning, layout] : fixed_layouts) {
    if (version.starts_with(beginning)) found = layout;
  }
  for (const auto& [beginning, places] : described_layouts) {
    if (version.starts_with(beginning)) found = read_table(places);
  }
  if (!found || found->file_in_code != offset_in_code("co_filename") ||
      found->name_in_code != offset_in_code("co_name"))
    return std::nullopt;
  found->first_line_in_code = offset_in_code("co_firstlineno");
  found->lines_in_code = offset_in_code("co_linetable");
  return found->first_line_in_code != 0 && found->lines_in_code != 0 ? found : std::nullopt;
}

}  // namespace cumemlab::explain
