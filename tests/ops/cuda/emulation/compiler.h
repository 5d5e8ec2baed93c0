// The emulation's stand-ins for NVRTC and for CUDA's loader.

#ifndef WEIR_TESTS_OPS_CUDA_EMULATION_COMPILER_H_
#define WEIR_TESTS_OPS_CUDA_EMULATION_COMPILER_H_

#include <memory>
#include <string>

#include "weir/ops/cuda/driver.h"
#include "weir/tests/ops/cuda/emulation/thread.h"

namespace weir::cuda {

struct EmulatedFunction final : Function {
  const EmulatedKernel* kernel = nullptr;
};

// The command and the headers that CompileForHost uses.
std::string DescribeHostCompiler();

// The bytes of a shared library. With the CUDA toolkit NVRTC must accept the program too, so
// whatever the tests run is known to compile for Ampere and Hopper.
Result<std::string> CompileForHost(const Program& program);

// The library stays loaded.
Result<std::unique_ptr<Function>> LoadOnHost(const std::string& library);

}  // namespace weir::cuda

#endif  // WEIR_TESTS_OPS_CUDA_EMULATION_COMPILER_H_
