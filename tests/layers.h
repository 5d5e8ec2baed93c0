#ifndef WEIR_TESTS_LAYERS_H_
#define WEIR_TESTS_LAYERS_H_

#include <cmath>
#include <cstdint>
#include <random>
#include <vector>

#include "weir/weir.h"

namespace weir {

// Makes layers of one dtype, with the same weights whichever that is.
class Layers {
 public:
  Layers(const Graph& graph, DType dtype) : graph_(graph), dtype_(dtype) {}

  // Scaled so that a sum of `terms` products is about as large as one factor.
  Output Weights(const Shape& shape, int64_t terms = 9) {
    const float bound = std::sqrt(3.0F / static_cast<float>(terms));
    std::uniform_real_distribution<float> uniform(-bound, bound);
    std::vector<float> values(shape.num_elements());
    for (float& value : values) value = uniform(random_);
    return Cast(Const(graph_, Tensor::Of(values, shape)), dtype_);
  }

  Output Conv(const Output& x, Extent2 window, int64_t channels, int64_t stride = 1,
              int64_t groups = 1) {
    const int64_t depth = ChannelsOf(x) / groups;
    const Output filter = Weights({window.height, window.width, depth, channels},
                                  window.height * window.width * depth);
    return Biased(Conv2D(x, filter, {.strides = {stride, stride}, .padding = kSame}));
  }

  Output Depthwise(const Output& x, int64_t size, int64_t stride) {
    return Biased(DepthwiseConv2D(x, Weights({size, size, ChannelsOf(x), 1}, size * size),
                                  {.strides = {stride, stride}, .padding = kSame}));
  }

  Output Dense(const Output& x, int64_t channels) {
    return Biased(BatchMatMul(x, Weights({ChannelsOf(x), channels}, ChannelsOf(x))));
  }

  Output Biased(const Output& x) { return x + Weights({ChannelsOf(x)}); }

 private:
  static int64_t ChannelsOf(const Output& x) { return x.shape()[x.shape().rank() - 1]; }

  Graph graph_;
  DType dtype_;
  std::mt19937 random_{3};
};

}  // namespace weir

#endif  // WEIR_TESTS_LAYERS_H_
