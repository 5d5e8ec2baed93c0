// Ops that rank or find elements, on the GPU against the CPU.

#include <cmath>
#include <vector>

#include "tests/ops/cuda/gpu_session.h"

namespace weir {
namespace {

class GpuSearch : public GpuSession {
 protected:
  // Floats with many ties, both zeros, infinities and NaN.
  Output Awkward(const Shape& shape) {
    const Tensor random = Random<int32_t>(shape, -200, 200);
    const TensorView<const int32_t> picks = *random.view<int32_t>();
    const std::vector<float> special = {-0.0F, NAN, INFINITY, -INFINITY};
    std::vector<float> values;
    for (const int32_t pick : picks) {
      values.push_back(pick > 195 ? special[pick - 196] : std::floor(static_cast<float>(pick) / 8));
    }
    return Fed(Tensor::Of(values, shape));
  }

  void ExpectTopK(const Output& x, int k) {
    SCOPED_TRACE(testing::Message() << x.shape() << " and k = " << k);
    const TopKResult top = TopK(x, k);
    ExpectLikeCpu({top.values, top.indices}, /*tolerance=*/0);
  }
};

TEST_F(GpuSearch, TheFirstExtremeWinsAndNanIsPassedOver) {
  const Output x = Awkward({3, 70, 37});
  const Output hopeless = Fed(Tensor::Of<float>({NAN, -INFINITY, NAN, NAN, -0.0F, 0}, {3, 2}));
  ExpectLikeCpu({ArgMax(x, 0), ArgMin(x, 1, kInt32), ArgMax(x, -1), ArgMax(hopeless, 1),
                 ArgMin(hopeless, 1), ArgMax(Fed(Random<int64_t>({5, 90}, -1e18, 1e18)), 1),
                 ArgMin(Fed(Random<uint8_t>({300, 3}, 0, 256)), 0)});
}

TEST_F(GpuSearch, BlocksShareALongAxis) {
  ExpectLikeCpu(
      {ArgMax(Floats({2, 20000}), 1), ArgMin(Awkward({9000}), 0), ArgMax(Floats({3000, 3}), 0)});
}

TEST_F(GpuSearch, TopKOfShortRowsIsStable) {
  ExpectTopK(Awkward({100, 37}), 5);
  ExpectTopK(Awkward({3, 2, 100}), 100);
  ExpectTopK(Awkward({7, 1}), 1);
  ExpectTopK(Fed(Random<double>({3, 50})), 3);
}

TEST_F(GpuSearch, TopKOfLongRowsTakesSeveralPasses) {
  ExpectTopK(Floats({2, 7000}), 50);
  ExpectTopK(Awkward({9000}), 1000);
  ExpectTopK(Awkward({4100}), 1);
  ExpectTopK(Awkward({2, 4200}), 2500);
  ExpectTopK(Fed(Random<double>({2100})), 2100);
}

TEST_F(GpuSearch, RanksHalves) {
  const Output half = Fed(Random<BFloat16>({4, 300}));
  const TopKResult top = TopK(half, 4);
  ExpectLikeCpu({ArgMax(half, 1), top.values, top.indices});
}

TEST_F(GpuSearch, InTopKNeedsFiniteScoresAndAValidTarget) {
  ExpectLikeCpu({InTopK(Awkward({200, 30}), Fed(Random<int32_t>({200}, -2, 32)), 12),
                 InTopK(Floats({3, 0}), Indices({3}, 1), 1)});
}

TEST_F(GpuSearch, WhereListsSubscriptsInOrder) {
  const auto truths = [&](const Shape& shape) { return Less(0.5, Floats(shape)); };
  ExpectLikeCpu({Where(truths({7, 1, 30, 50})), Where(Awkward({40, 9})), Where(truths({0, 3})),
                 Where(Fed(Tensor::Zeros(kFloat32, {5}))), Where(Fed(Tensor::Of({true}, {})))});
}

}  // namespace
}  // namespace weir
