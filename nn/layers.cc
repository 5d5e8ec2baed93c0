#include "weir/nn/layers.h"

#include "weir/core/dtype_table.h"
#include "weir/core/errors.h"
#include "weir/graph/node.h"
#include "weir/nn/seed.h"
#include "weir/nn/shapes.h"
#include "weir/ops/batch_norm.h"
#include "weir/ops/conv.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/fused/transformer.h"
#include "weir/ops/geometry/axes.h"
#include "weir/ops/geometry/window.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/logic.h"
#include "weir/ops/matmul.h"
#include "weir/ops/random.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reduce.h"
#include "weir/ops/reshape.h"
#include "weir/ops/update.h"

namespace weir::nn {
namespace {

// `y` in the shape of `x`, but for the last axis.
Output Unflattened(const Output& y, const Output& x) {
  const int rank = x.shape().rank();
  return y.shape().rank() == rank ? y : ReshapeAfter(y, x, rank - 1, {LastSize(y)});
}

// What is wrong with the input or the groups of a convolution, if anything.
std::string ConvolutionProblem(const Output& images, int64_t channels, int64_t groups) {
  const int64_t inputs = LastSize(images);
  if (images.shape().rank() != 4 || inputs == kAny) {
    return absl::StrCat("it needs images with a known number of channels, not ", images.shape());
  }
  if (groups > 0 && inputs % groups == 0 && channels % groups == 0) return "";
  return absl::StrCat(inputs, " and ", channels, " channels do not divide into ", groups,
                      " groups");
}

weir::ConvOptions OpOptions(const ConvOptions& options) {
  return {options.strides, options.padding, options.dilations};
}

// What a transposed convolution adds to an axis once it has multiplied its size by the stride.
int64_t Growth(const Window& window, int axis) {
  const Sweep& sweep = window.axes[axis];
  return window.same ? 0 : sweep.span() - sweep.stride - sweep.pad_before - sweep.pad_after;
}

}  // namespace

Output Dense::operator()(const Output& x) {
  return Scoped(x, [&] {
    Output kernel = Weight("kernel", x.dtype(), {LastSize(x), units_}, options_.initializer);
    if (!kernel.ok()) return kernel;
    const Output y = MatMul(AsRows(x), kernel);
    return Unflattened(
        options_.bias ? BiasAdd(y, Weight("bias", x.dtype(), {units_}, Filled(0))) : y, x);
  });
}

Output Conv2D::operator()(const Output& images) {
  return Scoped(images, [&] {
    const std::string problem = ConvolutionProblem(images, channels_, options_.groups);
    if (!problem.empty()) return Fail(problem);
    const DType dtype = images.dtype();
    const Shape shape{window_.height, window_.width, LastSize(images) / options_.groups, channels_};
    const Output y = weir::Conv2D(images, Weight("kernel", dtype, shape, options_.initializer),
                                  OpOptions(options_));
    return options_.bias ? BiasAdd(y, Weight("bias", dtype, {channels_}, Filled(0))) : y;
  });
}

Output ConvTranspose2D::operator()(const Output& images) {
  return Scoped(images, [&] {
    const std::string problem = ConvolutionProblem(images, channels_, options_.groups);
    if (!problem.empty()) return Fail(problem);
    const DType dtype = images.dtype();
    const Window window =
        Window::Of(options_.strides, options_.dilations, options_.padding, kNHWC, window_);
    Shape known{images.shape()[0], kAny, kAny, channels_};
    std::vector<Input> sizes = {SizeAlong(images, 0)};
    for (const int axis : {0, 1}) {
      const int64_t size = images.shape()[axis + 1], stride = window.axes[axis].stride;
      if (size != kAny) known.set(axis + 1, size * stride + Growth(window, axis));
      sizes.emplace_back(SizeAlong(images, axis + 1) * stride + Growth(window, axis));
    }
    sizes.emplace_back(channels_);
    const Shape shape{window_.height, window_.width, channels_ / options_.groups, LastSize(images)};
    const Output kernel = Weight("kernel", dtype, shape, options_.initializer);
    const Output y = EnsureShape(
        weir::ConvTranspose2D(images, kernel, Stack(sizes), OpOptions(options_)), known);
    return options_.bias ? BiasAdd(y, Weight("bias", dtype, {channels_}, Filled(0))) : y;
  });
}

Output GlobalAvgPool(const Output& images) { return Mean(images, {1, 2}); }

Output Flatten(const Output& x) {
  if (!x.ok()) return x;
  const Shape shape = x.shape();
  const int64_t size = shape.rank() < 1 ? kAny : AxesFrom(shape, 1).num_elements();
  if (size != kAny) return Reshape(x, {shape[0], size});
  return Output(
      InvalidArgument("Flatten needs all sizes but the first, and '", x.name(), "' is ", shape));
}

Output BatchNorm::operator()(const Output& x) {
  return Scoped(x, [&] {
    if (!(0 <= options_.momentum && options_.momentum <= 1)) {
      return Fail(absl::StrCat("its momentum, ", options_.momentum, ", is not in [0, 1]"));
    }
    const DType dtype = kHalves.contains(x.dtype()) ? kFloat32 : x.dtype();
    const Shape channels{LastSize(x)};
    Output scale = Weight("scale", dtype, channels, Filled(1), {!options_.frozen});
    if (!scale.ok()) return scale;
    const Output offset = Weight("offset", dtype, channels, Filled(0), {!options_.frozen});
    const Output mean = Weight("mean", dtype, channels, Filled(0), {.trainable = false});
    const Output variance = Weight("variance", dtype, channels, Filled(1), {.trainable = false});

    const Output images = x.shape().rank() == 4 ? x : Reshape(x, {-1, 1, 1, channels[0]});
    const weir::BatchNormOptions options{options_.epsilon};
    const auto in_inference = [&] {
      return weir::BatchNorm(images, scale, offset, mean, variance, options);
    };
    if (options_.frozen) return Unflattened(in_inference(), x);
    const BatchStatistics batch = BatchNormTraining(images, scale, offset, options);
    // An empty batch has no statistics, and must not spoil the moving ones.
    const Output any = Greater(NumElementsOf(x, kInt64), 0);
    const auto follow = [&](const Output& moving, const Output& latest) {
      // Only a write builds on those of the layer's other applications, so one finds the gap.
      const Output target = Select(any, latest, 0);
      const Output gap = AssignSub(moving, target);
      return AssignAdd(gap, Select(any, target - gap * (1 - options_.momentum), 0));
    };
    Output in_training;
    {
      const ControlScope after(graph(),
                               {follow(mean, batch.mean), follow(variance, batch.variance)});
      in_training = Identity(batch.normalized);
    }
    return Unflattened(IfTraining(in_training, in_inference()), x);
  });
}

Output LayerNorm::operator()(const Output& x) {
  return Scoped(x, [&] {
    const Output scale = Weight("scale", x.dtype(), {LastSize(x)}, Filled(1));
    const Output offset = Weight("offset", x.dtype(), {LastSize(x)}, Filled(0));
    return weir::LayerNorm({x, scale, offset}, {options_.epsilon});
  });
}

Output RmsNorm::operator()(const Output& x) {
  return Scoped(x, [&] {
    return weir::LayerNorm({x, Weight("scale", x.dtype(), {LastSize(x)}, Filled(1))},
                           {options_.epsilon, /*centred=*/false});
  });
}

Output Dropout::operator()(const Output& x) {
  return Scoped(x, [&] {
    if (!(0 <= rate_ && rate_ < 1))
      return Fail(absl::StrCat("its rate, ", rate_, ", is not in [0, 1)"));
    if (rate_ == 0) return x;
    // Each application of the layer takes a new name, and so has seeds of its own.
    const std::string name = GraphAccess::State(graph())->UniqueName(FullName("stream"));
    const auto [seed, seed2] = SeedsFor(graph(), name);
    const Output shape = Identity(ShapeOf(x), name.substr(FullName("").size()));
    const Output noise = RandomUniform(graph(), shape, {.seed = seed, .seed2 = seed2});
    const Output kept = GreaterEqual(EnsureShape(noise, x.shape()), rate_);
    return IfTraining(Select(kept, x * (1 / (1 - rate_)), 0), x);
  });
}

}  // namespace weir::nn
