// Random numbers on the GPU against those on the CPU.

#include "tests/ops/cuda/gpu_session.h"

namespace weir {
namespace {

TEST_F(GpuSession, StatelessRandomNumbersAreTheCpus) {
  const Output seed = Fed(Tensor::Of<int64_t>({-7, 1LL << 40}, {2}));
  ExpectLikeCpu(
      {StatelessRandomUniform({1027}, seed), StatelessRandomUniform({5}, seed, kFloat64),
       StatelessRandomUniform({3, 3}, seed, kFloat16),
       StatelessRandomUniformInt({30}, seed, -5, 1000),
       StatelessRandomUniformInt({31}, seed, Fed(Tensor::Of<int64_t>({-5}, {})), int64_t{1} << 50)},
      /*tolerance=*/0);
  ExpectLikeCpu({StatelessRandomNormal({1027}, seed)}, 1e-6F);
  EXPECT_THAT(ErrorOf({StatelessRandomUniformInt({3}, seed, Fed(Tensor::Of({4}, {})), 4)}),
              testing::HasSubstr("there is no integer in [4, 4)"));
}

}  // namespace
}  // namespace weir
