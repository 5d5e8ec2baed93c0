// The emulation has NVRTC compile every other kernel that the tests run. These take seconds each.

#include "weir/ops/cuda/nvidia/nvrtc.h"

#include <gtest/gtest.h>

#include "weir/ops/cuda/gemm.h"

namespace weir::cuda {
namespace {

TEST(Nvrtc, CompilesEveryTilingForAmpereAndHopper) {
  for (const Math math : {Math::kFloat32, Math::kTensorFloat32, Math::kBFloat16, Math::kFloat16}) {
    for (const Tiling& tiling : TilingsFor(math)) {
      for (const int architecture : {80, 90}) {
        const Result<std::string> binary = CompileCubin(GemmProgram(tiling), architecture);
        ASSERT_TRUE(binary.ok()) << binary.status();
        EXPECT_EQ(binary->substr(binary->find('\0') + 1, 4), "\177ELF");
      }
    }
  }
}

}  // namespace
}  // namespace weir::cuda
