// Stands in for play_scenario, with the model in place of a GPU. A driver 6xx takes 2 MiB more for each
// block, and FAKE_PLAYER chooses a failure.

#include <fstream>
#include <iostream>

#include "replay/pool_model.hpp"
#include "support/process.hpp"

int main(int /*argc*/, char** argv) try {
  using cumemlab::environment_variable;
  const std::string mode = environment_variable("FAKE_PLAYER").value_or("");
  const bool is_newer =
      environment_variable("LD_LIBRARY_PATH").value_or("").find("/600.") != std::string::npos;
  const long long card = mode == "small_card" ? 1LL << 30 : 80LL << 30;
  const long long limit = std::stoll(argv[3]);
  cumemlab::pool_model model({limit == 0 || limit > card ? card : limit, std::stoll(argv[4])});
  std::cout << card << "\n";
  std::ifstream in(argv[1], std::ios::binary);
  std::ofstream out(argv[2], std::ios::binary);
  for (probe::step next; in.read(reinterpret_cast<char*>(&next), sizeof next);) {
    if (mode == "gate" && next.op == probe::operation::busy)
      throw std::runtime_error("the kernels that keep a stream busy ran out at step 3");
    next.bytes += mode == "greedy" ? 4LL << 30 : is_newer ? 2 << 20 : 0;
    const probe::step_result result = model.take(next);
    out.write(reinterpret_cast<const char*>(&result), sizeof result);
    if (result.reserved > std::stoll(argv[5])) break;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 3;
}
