// cudaMallocPitch pads each row, so a width just over a boundary nearly doubles the array.

#include "probe/probe.hpp"

void allocate_rows(probe::state& state) {
  probe::meter meter(state);
  probe::require_free(256 * probe::mib);
  probe::owned<void*, cudaFree> array;
  std::size_t pitch = 0;
  CHECK(cudaMallocPitch(&array.handle, &pitch, state.number("width"), 65536));
  state.record("padding", pitch - state.number("width"));
  meter.total("taken");
}

int main(int argc, char** argv) {
  probe::experiment experiment("pitched_rows", "cudaMallocPitch pads every row");
  experiment.add_number("width", 513, 1, 4096, "Bytes in a row");
  experiment.add_reading("padding", probe::unit::bytes, "Added to each row");
  experiment.add_reading("taken", probe::unit::bytes, "Taken by 65,536 rows");
  experiment.add_meter_control();
  experiment.add_case("just_over", NAMED(allocate_rows));
  experiment.add_case("aligned", NAMED(allocate_rows)).with("width", 512);
  return experiment.run(argc, argv);
}
