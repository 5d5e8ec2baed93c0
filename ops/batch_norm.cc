// Batch normalisation has no kernel. It is lowered to arithmetic, which folds into a convolution.

#include "weir/ops/batch_norm.h"

#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/graph/node.h"
#include "weir/ops/axes.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/families.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reduce.h"
#include "weir/ops/reshape.h"
#include "weir/ops/slice.h"
#include "weir/ops/window.h"

namespace weir {
namespace {

struct BatchNormParams {
  float epsilon;
  bool training;
  float update_factor;  // In training, the batch's share of the statistics that come out.
  DataFormat format;
  int rank;

  int channel_axis() const { return format == kNHWC ? rank - 1 : 1; }

  // The mean and the variance may be empty if they have no share in the result.
  int num_vectors() const { return training && update_factor == 1 ? 2 : 4; }
};

Params ParseBatchNorm(AttrReader& attrs) {
  const auto format = attrs.Optional<std::string>("data_format", "NHWC");
  if (format != "NHWC" && format != "NCHW" && format != "NDHWC" && format != "NCDHW") {
    attrs.Fail("data_format",
               absl::StrCat("is '", format, "' but must be NHWC, NCHW, NDHWC or NCDHW"));
  }
  return Params::Of(
      BatchNormParams{attrs.Optional("epsilon", 1e-4F), attrs.Optional("is_training", true),
                      attrs.Optional("exponential_avg_factor", 1.0F),
                      format.starts_with("NC") ? kNCHW : kNHWC, static_cast<int>(format.size())});
}

// The outputs are the result, the mean, the variance, and what TensorFlow keeps for the gradient.
template <bool kSixOutputs>
Status InferBatchNorm(Inference& node) {
  const auto& params = node.params<BatchNormParams>();
  const Shape& images = node.shape(0);
  if (images.has_rank() && images.rank() != params.rank) {
    return InvalidArgument("the input must have ", params.rank, " axes");
  }
  Shape channels = {images[params.channel_axis()]};
  constexpr std::string_view kNames[] = {"scale", "offset", "mean", "variance"};
  for (int i = 0; i < params.num_vectors(); ++i) {
    const Result<Shape> merged = Merge(channels, node.shape(i + 1));
    if (!merged.ok()) return InvalidArgument("the ", kNames[i], " must have the shape ", channels);
    channels = *merged;
  }
  node.AddOutput(node.dtype(0), images);
  for (int i = 0; i < 4; ++i) node.AddOutput(node.dtype(1), channels);
  if (kSixOutputs) node.AddOutput(node.dtype(1), Shape::UnknownRank());
  return {};
}

Output Row(const Output& x, int64_t row) {
  return StridedSlice(x, {row}, {row + 1}, {1}, {.shrink_axis_mask = 1});
}

Output CastTo(const Output& x, DType dtype) { return x.dtype() == dtype ? x : Cast(x, dtype); }

std::vector<Output> LowerBatchNorm(const Node& node) {
  const auto& params = node.params.as<BatchNormParams>();
  const BiasAddOptions per_channel{params.format};
  const DType dtype = node.inputs[1].dtype();
  const Output x = CastTo(node.input(0), dtype);

  // Stack and BiasAdd insist on equal sizes, where arithmetic alone would broadcast a wrong one.
  std::vector<Output> given;
  for (int i = 1; i <= params.num_vectors(); ++i) given.push_back(node.input(i));
  const Output vectors = Stack(given);

  std::vector<int64_t> axes;
  std::vector<int64_t> along_channels;
  for (int axis = 0; axis < params.rank; ++axis) {
    if (axis != params.channel_axis()) axes.push_back(axis);
    along_channels.push_back(axis == params.channel_axis() ? -1 : 1);
  }
  const Output mean = params.training ? Mean(x, axes) : Row(vectors, 2);
  const Output centred = BiasAdd(x, -mean, per_channel);
  const Output variance = params.training ? Mean(Square(centred), axes) : Row(vectors, 3);
  const Output factor = Row(vectors, 0) * Rsqrt(variance + params.epsilon);
  const Output y = BiasAdd(centred * Reshape(factor, along_channels), Row(vectors, 1), per_channel);

  std::vector<Output> outputs = {CastTo(y, node.inputs[0].dtype()), mean, variance, mean, variance};
  if (params.training) {
    const Output sizes = Cast(ShapeOf(x, kInt64), dtype);
    Output count = Row(sizes, 0);
    for (const int64_t axis : std::span(axes).subspan(1)) count = count * Row(sizes, axis);
    outputs[2] = variance * (count / Maximum(count - 1, 1));  // Bessel's correction.
    for (int i = 1; i <= 2 && params.num_vectors() == 4; ++i) {
      outputs[i] =
          outputs[i] * params.update_factor + Row(vectors, i + 1) * (1 - params.update_factor);
    }
  }
  if (node.outputs.size() == 6) {
    outputs.push_back(Const(GraphAccess::GraphOf(node), Tensor::Zeros(dtype, {})));
  }
  return outputs;
}

constexpr OpDef BatchNormOp(std::string_view name, std::string_view vectors_attr,
                            Status (*infer)(Inference&)) {
  return {
      .name = name,
      .arity = 5,
      .types = {{{"T", kHalves | DTypeSet{kFloat32}, {0, 0}}, {vectors_attr, {kFloat32}, {1, 4}}}},
      .parse = ParseBatchNorm,
      .infer = infer,
      .lower = LowerBatchNorm};
}

constexpr OpDef kOps[] = {BatchNormOp("FusedBatchNorm", "T", InferBatchNorm<false>),
                          BatchNormOp("FusedBatchNormV2", "U", InferBatchNorm<false>),
                          BatchNormOp("FusedBatchNormV3", "U", InferBatchNorm<true>)};

}  // namespace

std::span<const OpDef> BatchNormOps() { return kOps; }

Output BatchNorm(const Input& images, const Input& scale, const Input& offset, const Input& mean,
                 const Input& variance, const BatchNormOptions& options) {
  return AddNode(kOps[2], {images, scale, offset, mean, variance},
                 {{"epsilon", options.epsilon},
                  {"is_training", false},
                  {"data_format", std::string(NameOf(options.format))}});
}

}  // namespace weir
