// libFuzzer's entry points.

#include <cstddef>
#include <cstdint>

#include "parsers.hpp"

// NOLINTBEGIN(readability-identifier-naming)
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t room);

// Now and then it starts again from a seed, so that it needs no corpus.
extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t room,
                                               unsigned random) {
  if (random % 1000 != 0) return LLVMFuzzerMutate(data, size, room);
  return cumemlab::parser_seeds.at(random / 1000 % cumemlab::parser_seeds.size())
      .copy(reinterpret_cast<char*>(data), room);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  cumemlab::exercise_parsers({reinterpret_cast<const char*>(data), size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)
