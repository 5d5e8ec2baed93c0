// Small versions of well-known networks, with random weights.

#ifndef WEIR_TESTS_OPS_CUDA_SMALL_MODELS_H_
#define WEIR_TESTS_OPS_CUDA_SMALL_MODELS_H_

#include <random>
#include <vector>

#include "weir/weir.h"

namespace weir {

// Each returns its fetches. The layers are spelt out in plain ops, as exporters write them.
class SmallModels {
 public:
  // The floats of the feeds, of the weights and of the fetches are in `dtype`.
  explicit SmallModels(DType dtype) : dtype_(dtype) {}

  std::vector<Output> ResNet();
  std::vector<Output> MobileNet();
  std::vector<Output> VisionTransformer();
  std::vector<Output> Bert();
  std::vector<Output> Decoder();

  Graph graph;
  std::vector<Feed> feeds;

 private:
  Tensor Random(const Shape& shape, float low, float high);
  Output Weights(const Shape& shape);
  Output Fed(const Tensor& value);
  Output Tokens(const Shape& shape, int64_t end);

  Output Dense(const Output& x, int64_t units);
  Output Normalised(const Output& sums);
  Output ConvNorm(const Output& x, int64_t channels, int64_t side, int64_t stride = 1);
  Output Norm(const Output& x, bool centred = true);
  Output Attend(const Output& q, const Output& k, const Output& v, const Output& mask);
  Output SelfAttention(const Output& x, const Output& mask);
  Output FeedForward(const Output& x);

  const DType dtype_;
  std::mt19937 random_{1};
};

}  // namespace weir

#endif  // WEIR_TESTS_OPS_CUDA_SMALL_MODELS_H_
