#include <cstdlib>
#include <iostream>

#include "weir/ops/cuda/nvidia/cuda_driver.h"
#include "weir/ops/cuda/nvidia/libraries.h"
#include "weir/tests/ops/cuda/test_gpu.h"

namespace weir::cuda {

Gpu& TestGpu() {
  static auto* const gpu = [] {
    const Result<std::shared_ptr<Driver>> driver = OpenCudaDriver();
    if (!driver.ok()) {
      std::cerr << "These tests need a GPU: " << driver.status().message() << "\n";
      std::exit(1);
    }
    return new Gpu(*driver, DefaultKernelCache());
  }();
  return *gpu;
}

Vendor& TestVendor() { return LibrariesOn(TestGpu().driver()->index()); }

}  // namespace weir::cuda
