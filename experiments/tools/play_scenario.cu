// Plays a scenario for `cumemlab replay`: play_scenario STEPS RESULTS LIMIT KEEP ALLOWED
// The two files are arrays of probe::step and probe::step_result. It prints the device's free bytes first.

#include <fstream>
#include <iostream>

#include "probe/player.cuh"

int main(int argc, char** argv) try {
  if (argc != 6) throw std::runtime_error("this program is a part of cumemlab replay");
  const probe::pool_settings pool{std::stoll(argv[3]), std::stoll(argv[4])};
  std::vector<probe::step> steps;
  std::ifstream in(argv[1], std::ios::binary);
  for (probe::step next; in.read(reinterpret_cast<char*>(&next), sizeof next);) steps.push_back(next);

  if (!probe::device_attribute(cudaDevAttrMemoryPoolsSupported))
    throw std::runtime_error("this GPU has no memory pools");
  if (pool.limit != 0 && !probe::can_cap_pools())
    throw std::runtime_error("a pool with a limit takes driver 535 or later");
  probe::player player;
  std::size_t free = 0, total = 0;
  CHECK(cudaMemGetInfo(&free, &total));
  std::cout << free << std::endl;

  const std::vector<probe::step_result> results = player.play(pool, steps, std::stoll(argv[5]));
  std::ofstream out(argv[2], std::ios::binary);
  out.write(reinterpret_cast<const char*>(results.data()), results.size() * sizeof results[0]);
  if (!out.flush()) throw std::runtime_error(std::string("cannot write ") + argv[2]);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 3;
}
