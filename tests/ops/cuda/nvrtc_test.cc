// The emulation has NVRTC compile all that the tests run for sm_90. This covers the other target.

#include "weir/ops/cuda/nvidia/nvrtc.h"

#include <gtest/gtest.h>

#include "weir/ops/cuda/gemm.h"

namespace weir::cuda {
namespace {

TEST(Nvrtc, CompilesEveryFileForAmpere) {
  std::vector<Program> programs = {
      {"elementwise.cuh", "Map<Op, float, unsigned short, 4, float>",
       "struct Op { static auto Apply(const float* x) { return NarrowToFloat16(*x); } };"},
      {"indices.cuh", "Scatter<Replace>"},
      {"normalize.cuh", "ImageGradient"},
      {"update.cuh", "Update<ApplyAdam>"},
      {"partition.cuh", "Stitch<unsigned>"},
      {"reduce.cuh", "Reduce<MaxReducer>"},
      {"window.cuh", "Depthwise<4, 3>"}};
  for (const Math math : {Math::kFloat32, Math::kTensorFloat32, Math::kBFloat16}) {
    programs.push_back(GemmProgram(TilingsFor(math).back()));
  }
  for (const Program& program : programs) {
    const Result<std::string> binary = CompileCubin(program, /*architecture=*/80);
    ASSERT_TRUE(binary.ok()) << binary.status();
    EXPECT_EQ(binary->substr(binary->find('\0') + 1, 4), "\177ELF") << program.entry;
  }
}

}  // namespace
}  // namespace weir::cuda
