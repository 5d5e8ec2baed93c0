// The layers of feed-forward networks. Images are [batch, height, width, channels].
//
//   Output hidden = Relu(nn::Dense("hidden", 128)(x));

#ifndef WEIR_NN_LAYERS_H_
#define WEIR_NN_LAYERS_H_

#include <cstdint>
#include <string_view>
#include <utility>

#include "weir/nn/layer.h"
#include "weir/ops/pool.h"
#include "weir/ops/window_options.h"

namespace weir {
namespace [[gnu::visibility("default")]] nn {

struct DenseOptions {
  bool bias = true;
  Initializer initializer = GlorotUniform();
};

// x · kernel + bias, over the last axis. The kernel is [inputs, units].
class Dense : public Layer {
 public:
  Dense(std::string_view name, int64_t units, DenseOptions options = {})
      : Layer(name), units_(units), options_(std::move(options)) {}

  Output operator()(const Output& x);

 private:
  int64_t units_;
  DenseOptions options_;
};

struct ConvOptions {
  Extent2 strides;
  Padding padding = kValid;
  Extent2 dilations;
  int64_t groups = 1;
  bool bias = true;
  Initializer initializer = GlorotUniform();
};

// The kernel is [height, width, input channels / groups, channels].
class Conv2D : public Layer {
 public:
  Conv2D(std::string_view name, int64_t channels, Extent2 window, ConvOptions options = {})
      : Layer(name), channels_(channels), window_(window), options_(std::move(options)) {}

  Output operator()(const Output& images);

 private:
  int64_t channels_;
  Extent2 window_;
  ConvOptions options_;
};

// The adjoint of a Conv2D with these options. With kSame it multiplies the height and the width by
// the strides. The kernel is [height, width, channels / groups, input channels].
class ConvTranspose2D : public Layer {
 public:
  ConvTranspose2D(std::string_view name, int64_t channels, Extent2 window, ConvOptions options = {})
      : Layer(name), channels_(channels), window_(window), options_(std::move(options)) {}

  Output operator()(const Output& images);

 private:
  int64_t channels_;
  Extent2 window_;
  ConvOptions options_;
};

using weir::AvgPool;
using weir::MaxPool;

// From images to [batch, channels].
Output GlobalAvgPool(const Output& images);

// Joins all the axes after the first, whose sizes must be known.
Output Flatten(const Output& x);

struct BatchNormOptions {
  double momentum = 0.9;  // The share that the moving statistics keep at each step.
  float epsilon = 1e-5F;
  bool frozen = false;  // Whether it is the same in training as in inference, and trains nothing.
};

// Normalises each position of the last axis. In training it uses the batch's statistics and updates
// the variables "mean" and "variance", which it uses in inference.
class BatchNorm : public Layer {
 public:
  explicit BatchNorm(std::string_view name, const BatchNormOptions& options = {})
      : Layer(name), options_(options) {}

  Output operator()(const Output& x);

 private:
  BatchNormOptions options_;
};

struct LayerNormOptions {
  float epsilon = 1e-5F;
};

// Normalises over the last axis.
class LayerNorm : public Layer {
 public:
  explicit LayerNorm(std::string_view name, const LayerNormOptions& options = {})
      : Layer(name), options_(options) {}

  Output operator()(const Output& x);

 private:
  LayerNormOptions options_;
};

// Divides by the root mean square of the last axis, and multiplies by the variable "scale".
class RmsNorm : public Layer {
 public:
  explicit RmsNorm(std::string_view name, const LayerNormOptions& options = {})
      : Layer(name), options_(options) {}

  Output operator()(const Output& x);

 private:
  LayerNormOptions options_;
};

// In training, zeroes a share `rate` of the elements and scales up the rest. In inference it is the
// identity. Its name identifies its random stream in checkpoints.
class Dropout : public Layer {
 public:
  Dropout(std::string_view name, double rate) : Layer(name), rate_(rate) {}

  Output operator()(const Output& x);

 private:
  double rate_;
};

}  // namespace nn
}  // namespace weir

#endif  // WEIR_NN_LAYERS_H_
