#include "weir/tests/ops/cuda/emulation/driver.h"
#include "weir/tests/ops/cuda/emulation/stand_ins.h"
#include "weir/tests/ops/cuda/test_gpu.h"

namespace weir::cuda {

Gpu& TestGpu() {
  static auto* const gpu = new Gpu(NewEmulatedDriver(), /*cache=*/{});
  return *gpu;
}

Vendor& TestVendor() { return StandIns(); }

}  // namespace weir::cuda
