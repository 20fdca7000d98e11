#include <cxxabi.h>
#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <memory>
#include <span>

#include "tracer/caller.hpp"

namespace cumemlab::explain {
namespace {

// Empty unless they lie within the file.
template <typename Entry>
std::span<const Entry> entries_at(std::string_view file, std::size_t offset, std::size_t bytes) {
  if (offset > file.size() || bytes > file.size() - offset) return {};
  return {reinterpret_cast<const Entry*>(file.data() + offset), bytes / sizeof(Entry)};
}

std::string symbol_in(std::string_view file, std::uintptr_t address) {
  const auto header = entries_at<Elf64_Ehdr>(file, 0, sizeof(Elf64_Ehdr));
  if (header.empty() || !file.starts_with(ELFMAG)) return "";
  const auto sections =
      entries_at<Elf64_Shdr>(file, header[0].e_shoff, header[0].e_shnum * sizeof(Elf64_Shdr));
  for (const Elf64_Shdr& table : sections) {
    if ((table.sh_type != SHT_SYMTAB && table.sh_type != SHT_DYNSYM) || table.sh_link >= sections.size())
      continue;
    const auto names =
        entries_at<char>(file, sections[table.sh_link].sh_offset, sections[table.sh_link].sh_size);
    for (const Elf64_Sym& each : entries_at<Elf64_Sym>(file, table.sh_offset, table.sh_size)) {
      if (address - each.st_value < each.st_size && ELF64_ST_TYPE(each.st_info) == STT_FUNC &&
          each.st_name < names.size())
        return {&names[each.st_name], strnlen(&names[each.st_name], names.size() - each.st_name)};
    }
  }
  return "";
}

// Without its return type and its parameters, of a template or not.
std::string plain_name(const std::string& symbol) {
  const std::unique_ptr<char, void (*)(void*)> whole(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free);
  if (!whole || !symbol.starts_with("_Z")) return symbol.substr(0, symbol.find('.'));
  std::string name;
  int depth = 0;
  for (const char letter : std::string_view(whole.get())) {
    if (letter == '<' || letter == '(' || letter == '[' || letter == '{') ++depth;
    if (depth == 0) name += letter;
    if (depth > 0 && (letter == '>' || letter == ')' || letter == ']' || letter == '}')) --depth;
  }
  for (std::size_t place = 0; (place = name.find(" const")) != std::string::npos;) name.erase(place, 6);
  name.erase(name.find_last_not_of(' ') + 1);
  name.erase(0, name.rfind(' ') + 1);
  for (std::size_t place = 0; (place = name.find("::::")) != std::string::npos;) name.erase(place, 2);
  return name.substr(name.starts_with("::") ? 2 : 0, 200);
}

}  // namespace

// dladdr knows only exported functions, which leaves out nearly all of a program's own.
std::string function_at(const std::string& path, std::uintptr_t address) {
  const int file = open(path.empty() ? "/proc/self/exe" : path.c_str(), O_RDONLY | O_CLOEXEC);
  struct stat facts {};
  void* mapped =
      fstat(file, &facts) == 0 ? mmap(nullptr, facts.st_size, PROT_READ, MAP_PRIVATE, file, 0) : MAP_FAILED;
  if (file >= 0) close(file);
  if (mapped == MAP_FAILED) return "";
  const std::string symbol =
      symbol_in({static_cast<const char*>(mapped), static_cast<std::size_t>(facts.st_size)}, address);
  munmap(mapped, facts.st_size);
  return plain_name(symbol);
}

}  // namespace cumemlab::explain
