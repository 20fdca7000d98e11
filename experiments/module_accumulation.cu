// Each kernel that is compiled at run time is loaded into device memory, and stays there until its module is
// unloaded. No allocator counts it, so a program that compiles a kernel for each new shape seems to leak.

#include <vector>

#include "probe/driver_api.hpp"
#include "probe/probe.hpp"

// The driver compiles it once. A framework would have a different kernel each time, of much the same size.
std::vector<char> compile_kernel(long long instructions) {
  std::string ptx =
      ".version 7.0\n.target sm_50\n.address_size 64\n"
      ".visible .entry generated(.param .u64 out) {\n.reg .f32 x;\n.reg .u64 p;\n"
      "ld.param.u64 p, [out];\nld.global.f32 x, [p];\n";
  for (long long i = 0; i < instructions; ++i) ptx += "fma.rn.f32 x, x, x, x;\n";
  ptx += "st.global.f32 [p], x;\nret;\n}\n";
  CUlinkState link = nullptr;
  void* image = nullptr;
  std::size_t size = 0;
  CHECK(DRIVER(cuLinkCreate)(0, nullptr, nullptr, &link));
  CHECK(DRIVER(cuLinkAddData)(link, CU_JIT_INPUT_PTX, ptx.data(), ptx.size() + 1, "", 0, nullptr, nullptr));
  CHECK(DRIVER(cuLinkComplete)(link, &image, &size));
  const std::vector<char> copy(static_cast<char*>(image), static_cast<char*>(image) + size);
  CHECK(DRIVER(cuLinkDestroy)(link));
  return copy;
}

void load_kernels(probe::state& state) {
  probe::meter meter(state);
  probe::require_free(1024 * probe::mib);
  const std::vector<char> image = compile_kernel(state.number("instructions"));
  probe::device_buffer<float> out(1);
  std::vector<CUmodule> modules;
  std::vector<CUlibrary> libraries;
  const auto load_and_launch = [&] {
    CUfunction function = nullptr;
    if (state.word("as") == "module") {
      CHECK(DRIVER(cuModuleLoadData)(&modules.emplace_back(), image.data()));
      CHECK(DRIVER(cuModuleGetFunction)(&function, modules.back(), "generated"));
    } else {
      CUkernel kernel = nullptr;
      CHECK(DRIVER(cuLibraryLoadData)(&libraries.emplace_back(), image.data(), nullptr, nullptr, 0, nullptr,
                                      nullptr, 0));
      CHECK(DRIVER(cuLibraryGetKernel)(&kernel, libraries.back(), "generated"));
      CHECK(DRIVER(cuKernelGetFunction)(&function, kernel));
    }
    void* arguments[] = {&out.handle};
    CHECK(DRIVER(cuLaunchKernel)(function, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
  };
  const auto unload_all = [&] {
    CHECK(cudaDeviceSynchronize());
    for (; !modules.empty(); modules.pop_back()) CHECK(DRIVER(cuModuleUnload)(modules.back()));
    for (; !libraries.empty(); libraries.pop_back()) CHECK(DRIVER(cuLibraryUnload)(libraries.back()));
  };
  meter.zero();

  long long held = 0;
  for (int loaded = 1; loaded <= 1000; ++loaded) {
    load_and_launch();
    if (state.word("unload") == "every_50" && loaded % 50 == 25) unload_all();
    if (loaded == 1 || loaded % 250 == 0) held = meter.total(probe::at("held", "kernels", loaded));
  }
  state.record("cost_of_each", held / 1000);
  unload_all();
  meter.total("after_unload");
}

EXPERIMENT("module_accumulation", /*revision*/ 1, "Kernels compiled at run time look like a leak") {
  choice("as", "module|library", "cuModuleLoadData or cuLibraryLoadData");
  number("instructions", 4096, 1, 16384, "The kernel's length; an instruction is 16 bytes on recent GPUs");
  choice("unload", "at_end|every_50", "When what has been loaded is unloaded");
  bytes("held", "Held after loading and launching this many");
  bytes("cost_of_each", "The last of those, for each one");
  bytes("after_unload", "Held after unloading them all");

  meter_control();
  CASE("{as}_{instructions}", load_kernels, "as=module|library instructions=256|4096");
  CASE("unloading", load_kernels, "unload=every_50");
  share_process({load_kernels});
}
