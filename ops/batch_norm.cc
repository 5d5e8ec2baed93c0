// Normalising is lowered to arithmetic, which fuses or folds into a convolution. Only the batch's
// statistics and the gradient have kernels, and those see the channels last.

#include "weir/ops/batch_norm.h"

#include <algorithm>

#include "weir/core/errors.h"
#include "weir/graph/backward.h"
#include "weir/graph/builder.h"
#include "weir/graph/sizes.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/families.h"
#include "weir/ops/geometry/batch_norm_params.h"
#include "weir/ops/geometry/window.h"
#include "weir/ops/image_format.h"
#include "weir/ops/op_rows.h"
#include "weir/ops/reduce.h"
#include "weir/ops/reshape.h"
#include "weir/ops/slice.h"

namespace weir {
namespace {

constexpr DTypeSet kVectorDTypes = {kFloat32, kFloat64};

Params ParseBatchNorm(AttrReader& attrs) {
  const auto format = attrs.Optional<std::string>("data_format", "NHWC");
  if (format != "NHWC" && format != "NCHW" && format != "NDHWC" && format != "NCDHW") {
    attrs.Fail("data_format",
               absl::StrCat("is '", format, "' but must be NHWC, NCHW, NDHWC or NCDHW"));
  }
  return Params::Of(
      BatchNormParams{attrs.Optional("epsilon", 1e-4F), attrs.Get<bool>("is_training"),
                      attrs.Optional("exponential_avg_factor", 1.0F),
                      format.starts_with("NC") ? kNCHW : kNHWC, static_cast<int>(format.size())});
}

Attrs AttrsOf(float epsilon, bool training, DataFormat format, int rank = 4) {
  return {{"epsilon", epsilon},
          {"is_training", training},
          {"data_format", std::string(NameOf(format, rank - 2))}};
}

// The shape of the inputs from `first` on, which have these names and an element for each channel.
Result<Shape> PerChannelShape(const Inference& node, const Shape& images, int first,
                              std::span<const std::string_view> names) {
  const auto& params = node.params<BatchNormParams>();
  if (images.has_rank() && images.rank() != params.rank) {
    return InvalidArgument("the input must have ", params.rank, " axes");
  }
  const DType dtype = node.dtype(0) == kFloat64 ? kFloat64 : kFloat32;
  Shape channels = {images[params.channel_axis()]};
  for (int i = 0; i < std::ssize(names); ++i) {
    if (node.dtype(first + i) != dtype)
      return InvalidArgument("the ", names[i], " must be ", dtype);
    const Result<Shape> merged = Merge(channels, node.shape(first + i));
    if (!merged.ok()) return InvalidArgument("the ", names[i], " must have the shape ", channels);
    channels = *merged;
  }
  return channels;
}

// The outputs are the result, the running mean and variance, and then what the gradient needs: the
// mean and the variance that normalised, and in the third version a value that only cuDNN reads.
template <int kVersion>
Status InferBatchNorm(Inference& node) {
  static constexpr std::string_view kNames[] = {"scale", "offset", "mean", "variance"};
  const auto names = std::span(kNames).first(node.params<BatchNormParams>().num_vectors());
  WEIR_ASSIGN_OR_RETURN(const Shape channels, PerChannelShape(node, node.shape(0), 1, names));
  node.AddOutput(node.dtype(0), node.shape(0));
  for (int i = 0; i < 4; ++i) node.AddOutput(node.dtype(1), channels);
  if (kVersion == 3) node.AddOutput(node.dtype(1), Shape::UnknownRank());
  return {};
}

// From dy, the images, the scale, the mean and the variance, it gives the gradients of the images,
// the scale and the offset, and two empty vectors.
Status InferGradient(Inference& node) {
  static constexpr std::string_view kNames[] = {"scale", "mean", "variance"};
  WEIR_ASSIGN_OR_RETURN(const Shape images, Merge(node.shape(0), node.shape(1)));
  WEIR_ASSIGN_OR_RETURN(const Shape channels, PerChannelShape(node, images, 2, kNames));
  node.AddOutput(node.dtype(0), images);
  for (const Shape& shape : {channels, channels, Shape{0}, Shape{0}}) {
    node.AddOutput(node.dtype(2), shape);
  }
  return {};
}

// The mean and the variance of each position along the last axis.
Status InferMoments(Inference& node) {
  const Shape& shape = node.shape(0);
  if (shape.rank() == 0) return InvalidArgument("the input must have an axis");
  for (int i = 0; i < 2; ++i) node.AddOutput(node.dtype(0), {shape[shape.rank() - 1]});
  return {};
}

constexpr OpDef kMomentsOp = {.name = "_Moments",
                              .schema = {"x: T -> mean: T, variance: T", kVectorDTypes},
                              .infer = InferMoments,
                              .no_gradient = "only the compiler makes it"};

const OpDef& GradientOp(int version);

Output Row(const Output& x, int64_t row) {
  return StridedSlice(x, {row}, {row + 1}, {1}, {.shrink_axis_mask = 1});
}

Output CastTo(const Output& x, DType dtype) { return x.dtype() == dtype ? x : Cast(x, dtype); }

// Arithmetic between images in some format and vectors with an element for each channel.
class Channels {
 public:
  explicit Channels(const BatchNormParams& params) : format_(params.format), rank_(params.rank) {
    for (int axis = 0; axis < rank_; ++axis) {
      if (axis != params.channel_axis()) other_axes_.push_back(axis);
      spread_.push_back(axis == params.channel_axis() ? -1 : 1);
    }
  }

  Output Add(const Output& images, const Output& vector) const {
    return BiasAdd(images, vector, {format_});
  }
  Output Scale(const Output& images, const Output& vector) const {
    return images * Reshape(vector, spread_);
  }
  Output Sum(const Output& images) const { return weir::Sum(images, other_axes_); }

  // How many elements each channel has, in the dtype of `images`.
  Output Count(const Output& images) const {
    const Output sizes = Cast(ShapeOf(images, kInt64), images.dtype());
    Output count = Row(sizes, 0);
    for (const int64_t axis : std::span(other_axes_).subspan(1)) count = count * Row(sizes, axis);
    return count;
  }

  Output ToLast(const Output& x) const { return format_ == kNHWC ? x : ToNhwc(x, rank_); }
  Output FromLast(const Output& x) const { return format_ == kNHWC ? x : ToNchw(x, rank_); }

 private:
  DataFormat format_;
  int rank_;
  std::vector<int64_t> other_axes_;
  std::vector<int64_t> spread_;
};

Output BesselsCorrection(const Output& count) { return count / Maximum(count - 1, 1); }

std::vector<Output> LowerBatchNorm(const Node& node) {
  const auto& params = node.params.as<BatchNormParams>();
  const Channels channels(params);
  const DType dtype = node.inputs[1].dtype();
  const Output x = CastTo(node.input(0), dtype);

  // Stack and BiasAdd insist on equal sizes, where arithmetic alone would broadcast a wrong one.
  // Sizes that are known have been checked.
  std::vector<Output> given;
  for (int i = 1; i <= params.num_vectors(); ++i) given.push_back(node.input(i));
  const auto is_whole = [](const Output& vector) { return vector.shape().known(); };
  if (!std::ranges::all_of(given, is_whole)) {
    const Output stacked = Stack(given);
    for (int i = 0; i < std::ssize(given); ++i) given[i] = Row(stacked, i);
  }

  const std::vector<Output> moments = params.training
                                          ? AllOutputs(AddNode(kMomentsOp, {channels.ToLast(x)}), 2)
                                          : std::vector{given[2], given[3]};
  const Output& mean = moments[0];
  const Output& variance = moments[1];
  const Output factor = given[0] * Rsqrt(variance + params.epsilon);
  const Output y = channels.Add(channels.Scale(channels.Add(x, -mean), factor), given[1]);

  std::vector<Output> outputs = {CastTo(y, node.inputs[0].dtype()), mean, variance, mean, variance};
  if (params.training) {
    outputs[2] = variance * BesselsCorrection(channels.Count(x));
    for (int i = 1; i <= 2 && params.num_vectors() == 4; ++i) {
      outputs[i] = outputs[i] * params.update_factor + given[i + 1] * (1 - params.update_factor);
    }
  }
  if (node.outputs.size() == 6) {
    outputs.push_back(Const(GraphAccess::GraphOf(node), Tensor::Zeros(dtype, {})));
  }
  return outputs;
}

// The kernel takes the first version, with its channels last and no halves.
std::vector<Output> LowerGradient(const Node& node) {
  const auto& params = node.params.as<BatchNormParams>();
  const DType dtype = node.inputs[2].dtype();
  if (node.op == &GradientOp(1) && params.format == kNHWC && node.inputs[0].dtype() == dtype) {
    return {};
  }
  const Channels channels(params);
  const auto images = [&](int i) { return channels.ToLast(CastTo(node.input(i), dtype)); };
  std::vector<Output> outputs = AllOutputs(
      AddNode(GradientOp(1), {images(0), images(1), node.input(2), node.input(3), node.input(4)},
              AttrsOf(params.epsilon, params.training, kNHWC, params.rank)),
      5);
  outputs[0] = CastTo(channels.FromLast(outputs[0]), node.inputs[0].dtype());
  return outputs;
}

template <int kVersion>
std::vector<Output> BatchNormGradient(const Backward& op) {
  const auto& params = op.params<BatchNormParams>();
  const Output mean = params.training ? op.y(3) : op.x(3);
  const Output variance = params.training ? op.y(4) : op.x(4);
  std::vector<Input> inputs = {op.dy(), op.x(), op.x(1), mean, variance};
  if (kVersion == 3) inputs.emplace_back(op.y(5));
  std::vector<Output> gradients =
      AllOutputs(AddNode(GradientOp(kVersion), inputs,
                         AttrsOf(params.epsilon, params.training, params.format, params.rank)),
                 3);
  gradients.resize(5);

  if (!params.training) {
    if (!op.wanted(3) && !op.wanted(4)) return gradients;
    const Output inverse = Rsqrt(variance + params.epsilon);
    const Output factor = op.x(1) * inverse;
    gradients[3] = op.dy(1) + op.dy(3) - gradients[2] * factor;
    gradients[4] = op.dy(2) + op.dy(4) - 0.5 * gradients[1] * factor * inverse;
    return gradients;
  }

  // The statistics are functions of the images too, as a second derivative finds.
  if (!op.reached(1) && !op.reached(2) && !op.reached(3) && !op.reached(4)) return gradients;
  const Channels channels(params);
  const Output x = CastTo(op.x(), mean.dtype());
  const Output count = channels.Count(x);
  const Output d_mean = op.dy(1) * params.update_factor + op.dy(3);
  const Output d_variance = op.dy(2) * params.update_factor * BesselsCorrection(count) + op.dy(4);
  const Output dx =
      channels.Add(channels.Scale(channels.Add(x, -mean), 2 * d_variance / count), d_mean / count);
  gradients[0] = gradients[0] + CastTo(dx, op.x().dtype());
  for (int i = 1; i <= 2 && params.num_vectors() == 4; ++i) {
    gradients[i + 2] = op.dy(i) * (1 - params.update_factor);
  }
  return gradients;
}

// The op computes these, where the last term of `residue` is only for training:
//   unit = (x - mean) * inverse          d_offset = Sum(dy)          d_scale = Sum(dy * unit)
//   residue = dy - (d_offset + unit * d_scale) / count               dx = residue * scale * inverse
// This goes back through them, and g_v is the gradient that has reached v.
std::vector<Output> SecondGradient(const Backward& op) {
  const auto& params = op.params<BatchNormParams>();
  const Channels channels(params);
  const Output scale = op.x(2);
  const Output dy = CastTo(op.x(0), scale.dtype());
  const Output centred = channels.Add(CastTo(op.x(1), scale.dtype()), -op.x(3));
  const Output inverse = Rsqrt(op.x(4) + params.epsilon);
  const Output unit = channels.Scale(centred, inverse);
  const Output share = (params.training ? 1 : 0) / channels.Count(dy);
  const Output slope = op.y(1) * share;
  const Output residue = channels.Add(dy - channels.Scale(unit, slope), -op.y(2) * share);

  const Output g_dx = CastTo(op.dy(0), scale.dtype());
  const Output g_residue = channels.Scale(g_dx, scale * inverse);
  const Output g_factor = channels.Sum(g_dx * residue);
  const Output g_d_scale = op.dy(1) - channels.Sum(g_residue * unit) * share;
  const Output g_d_offset = op.dy(2) - channels.Sum(g_residue) * share;
  const Output g_unit = channels.Scale(dy, g_d_scale) - channels.Scale(g_residue, slope);
  const Output g_inverse = g_factor * scale + channels.Sum(g_unit * centred);
  const Output g_dy = channels.Add(g_residue + channels.Scale(unit, g_d_scale), g_d_offset);
  const Output g_x = channels.Scale(g_unit, inverse);
  return {CastTo(g_dy, op.x().dtype()), CastTo(g_x, op.x().dtype()), g_factor * inverse,
          -channels.Sum(g_x), -0.5 * g_inverse * inverse * Square(inverse)};
}

// TensorFlow's first version has one dtype for the images and the vectors.
template <int kVersion>
constexpr OpDef ForwardOp(std::string_view name, std::string_view schema) {
  return {.name = name,
          .schema = {schema, kVersion == 1 ? kVectorDTypes : kFloats, kVectorDTypes},
          .parse = ParseBatchNorm,
          .infer = InferBatchNorm<kVersion>,
          .size_of = SizeOfFirstInput,
          .lower = LowerBatchNorm,
          .gradient = BatchNormGradient<kVersion>};
}

template <int kVersion>
constexpr OpDef BackwardOp(std::string_view name, std::string_view schema) {
  return {.name = name,
          .schema = {schema, kVersion == 1 ? kVectorDTypes : kFloats, kVectorDTypes},
          .parse = ParseBatchNorm,
          .infer = InferGradient,
          .size_of = SizeOfFirstInput,
          .lower = LowerGradient,
          .gradient = SecondGradient};
}

constexpr OpDef kBatchNormOps[] = {
    BackwardOp<1>(
        "FusedBatchNormGrad",
        "y_backprop: T, x: T, scale: T, reserve_space_1: T, reserve_space_2: T -> x_backprop: T, "
        "scale_backprop: T, offset_backprop: T, reserve_space_3: T, reserve_space_4: T; epsilon: "
        "float = 0.0001, data_format: string = 'NHWC', is_training: bool = true"),
    BackwardOp<2>(
        "FusedBatchNormGradV2",
        "y_backprop: T, x: T, scale: U, reserve_space_1: U, reserve_space_2: U -> x_backprop: T, "
        "scale_backprop: U, offset_backprop: U, reserve_space_3: U, reserve_space_4: U; epsilon: "
        "float = 0.0001, data_format: string = 'NHWC', is_training: bool = true"),
    BackwardOp<3>("FusedBatchNormGradV3",
                  "y_backprop: T, x: T, scale: U, reserve_space_1: U, reserve_space_2: U, "
                  "reserve_space_3: U -> x_backprop: T, scale_backprop: U, offset_backprop: U, "
                  "reserve_space_4: U, reserve_space_5: U; epsilon: float = 0.0001, data_format: "
                  "string = 'NHWC', is_training: bool = true"),
    ForwardOp<1>("FusedBatchNorm",
                 "x: T, scale: T, offset: T, mean: T, variance: T -> y: T, batch_mean: T, "
                 "batch_variance: T, reserve_space_1: T, reserve_space_2: T; epsilon: float = "
                 "0.0001, exponential_avg_factor: float = 1, data_format: string = 'NHWC', "
                 "is_training: bool = true"),
    ForwardOp<2>("FusedBatchNormV2",
                 "x: T, scale: U, offset: U, mean: U, variance: U -> y: T, batch_mean: U, "
                 "batch_variance: U, reserve_space_1: U, reserve_space_2: U; epsilon: float = "
                 "0.0001, exponential_avg_factor: float = 1, data_format: string = 'NHWC', "
                 "is_training: bool = true"),
    ForwardOp<3>("FusedBatchNormV3",
                 "x: T, scale: U, offset: U, mean: U, variance: U -> y: T, batch_mean: U, "
                 "batch_variance: U, reserve_space_1: U, reserve_space_2: U, reserve_space_3: U; "
                 "epsilon: float = 0.0001, exponential_avg_factor: float = 1, data_format: string "
                 "= 'NHWC', is_training: bool = true"),
};

const OpDef& GradientOp(int version) { return kBatchNormOps[version - 1]; }

}  // namespace

std::span<const OpDef> BatchNormOps() { return kBatchNormOps; }

Output BatchNorm(const Input& images, const Input& scale, const Input& offset, const Input& mean,
                 const Input& variance, const BatchNormOptions& options) {
  return AddNode(OpNamed(kBatchNormOps, "FusedBatchNormV3"),
                 {images, scale, offset, mean, variance},
                 AttrsOf(options.epsilon, /*training=*/false, options.format));
}

BatchStatistics BatchNormTraining(const Input& images, const Input& scale, const Input& offset,
                                  const BatchNormOptions& options) {
  const Input none(std::initializer_list<double>{});
  const std::vector<Output> outputs = AllOutputs(
      AddNode(OpNamed(kBatchNormOps, "FusedBatchNormV3"), {images, scale, offset, none, none},
              AttrsOf(options.epsilon, /*training=*/true, options.format)),
      3);
  return {outputs[0], outputs[1], outputs[2]};
}

}  // namespace weir
