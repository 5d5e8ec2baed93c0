#include "weir/ops/window_ops.h"

#include <algorithm>

#include "weir/core/errors.h"
#include "weir/graph/backward.h"
#include "weir/graph/builder.h"
#include "weir/ops/families.h"
#include "weir/ops/op_rows.h"
#include "weir/ops/reshape.h"

namespace weir {
namespace {

using enum Role;

// What a node's inputs tell of the three tensors.
struct Shapes {
  Shape image;
  Shape filter;
  Shape result;
};

Status Learn(Shape& known, const Shape& given, std::string_view name) {
  if (given.has_rank() && given.rank() != known.rank()) {
    return InvalidArgument(name, " must have ", known.rank(), " axes");
  }
  WEIR_ASSIGN_OR_RETURN(known, Merge(known, given));
  return {};
}

// A transposed convolution may be given only the sizes along which its window slides.
Result<Shape> ImageFromSizes(const Inference& node, int input, const Shapes& shapes) {
  const auto& window = node.params<Window>();
  const bool may_be_short = window.signature->has_filter();
  const Shape& list = node.shape(input);
  if (!list.CompatibleWith({window.rank()}) &&
      !(may_be_short && list.CompatibleWith({window.num_axes()}))) {
    return InvalidArgument("the result's shape must be a list of ", window.rank(), " sizes",
                           may_be_short ? absl::StrCat(", or of ", window.num_axes()) : "");
  }
  Shape image = Shape::UnknownSizes(window.rank());
  image.set(0, shapes.result[0]);
  if (node.value(input) == nullptr) return image;
  WEIR_ASSIGN_OR_RETURN(Shape sizes, ShapeFrom(*node.value(input)));
  if (sizes.rank() == window.rank()) return sizes;
  for (int i = 0; i < window.num_axes(); ++i) image.set(window.image_axis(i), sizes[i]);
  image.set(window.channel_axis(), shapes.filter[window.num_axes()]);
  return image;
}

Result<Shapes> ShapesOf(const Inference& node) {
  const auto& window = node.params<Window>();
  const WindowSignature& signature = *window.signature;
  const Shape unknown = Shape::UnknownSizes(window.rank());
  Shapes shapes{unknown, unknown, unknown};
  for (int i = 0; i < node.num_inputs(); ++i) {
    const Role role = signature.inputs[i];
    if (role == kImage || role == kPooledImage) {
      WEIR_RETURN_IF_ERROR(Learn(shapes.image, node.shape(i), "the input"));
    } else if (role == kResult || role == kMaxima) {
      WEIR_RETURN_IF_ERROR(Learn(shapes.result, node.shape(i), "the input"));
    } else if (role == kFilter) {
      WEIR_RETURN_IF_ERROR(Learn(shapes.filter, node.shape(i), "the filter"));
    } else if (role == kFilterSizes) {
      WEIR_ASSIGN_OR_RETURN(const Shape filter, ShapeFrom(node, i));
      WEIR_RETURN_IF_ERROR(Learn(shapes.filter, filter, "the filter"));
    }
  }
  if (const std::optional<int> sizes = signature.Find(kImageSizes)) {
    WEIR_ASSIGN_OR_RETURN(shapes.image, ImageFromSizes(node, *sizes, shapes));
  }
  return shapes;
}

// The channels that a filter makes of an image's.
Result<int64_t> FilteredChannels(const Window& window, int64_t channels, const Shape& filter) {
  const int64_t per_group = filter[window.num_axes()];
  const int64_t outputs = filter[window.num_axes() + 1];
  const bool depthwise = window.signature->depthwise();
  if (channels != kAny && per_group != kAny && channels != per_group) {
    const std::string mismatch = absl::StrCat("the input has ", Counted(channels, "channel"),
                                              " but the filter expects ", per_group);
    if (depthwise || channels == 0 || per_group == 0 || channels % per_group != 0) {
      return InvalidArgument(mismatch);
    }
    if (const int64_t groups = channels / per_group; outputs != kAny && outputs % groups != 0) {
      return InvalidArgument(mismatch, ", and its ", outputs, " outputs do not divide into ",
                             groups, " groups");
    }
  }
  return depthwise ? Shape{std::max(channels, per_group), outputs}.num_elements() : outputs;
}

// The shape that the forward op gives.
Result<Shape> ResultShape(const Inference& node, const Shapes& shapes) {
  Window window = node.params<Window>();
  int64_t channels = shapes.image[window.channel_axis()];
  if (window.signature->has_filter()) {
    WEIR_ASSIGN_OR_RETURN(channels, FilteredChannels(window, channels, shapes.filter));
    return window.OutputShape(shapes.image, shapes.filter, channels);
  }
  if (const std::optional<int> first = window.signature->Find(kWindowSizes)) {
    const Tensor* sizes = node.value(*first);
    const Tensor* strides = node.value(*first + 1);
    if (sizes == nullptr || strides == nullptr) return Shape::UnknownSizes(window.rank());
    WEIR_ASSIGN_OR_RETURN(window, window.With(*sizes, *strides));
  }
  return window.OutputShape(shapes.image, window.sizes(), channels);
}

// The gradient of one input of `op`, which is the image, the filter or the result. The op is linear
// in each, so that is another op of its family, with dy in the place of this one's output.
Output Adjoint(const Backward& op, int input) {
  const auto& window = op.params<Window>();
  const WindowSignature& own = *window.signature;
  const WindowSignature& adjoint = own.Adjoint(own.inputs[input]);
  const auto tensor = [&](Role role) {
    if (role == own.output) return op.dy();
    if (role == kImageSizes || role == kFilterSizes) return ShapeOf(op.x(input));
    if (const std::optional<int> given = own.Find(role)) return op.x(*given);
    return role == kPooledImage ? op.x() : op.y();
  };
  std::vector<Input> inputs;
  for (const Role role : adjoint.inputs) {
    if (role != kNone) inputs.emplace_back(tensor(role));
  }
  const std::span<const OpDef> ops = own.has_filter() ? ConvOps() : PoolOps();
  return AddNode(*std::ranges::find(ops, adjoint.op, &OpDef::name), inputs,
                 window.ToAttrs(adjoint.attr_names()));
}

}  // namespace

Status InferWindowOp(Inference& node) {
  const WindowSignature& signature = *node.params<Window>().signature;
  WEIR_ASSIGN_OR_RETURN(const Shapes shapes, ShapesOf(node));
  WEIR_ASSIGN_OR_RETURN(const Shape result, ResultShape(node, shapes));
  if (!result.CompatibleWith(shapes.result)) {
    return InvalidArgument(signature.has_filter() ? "convolving " : "pooling ", shapes.image,
                           " would give ", result, ", not ", shapes.result);
  }
  const DType dtype = node.dtype(signature.inputs[0] == kImageSizes ? 1 : 0);
  node.AddOutput(dtype, signature.output == kImage    ? shapes.image
                        : signature.output == kFilter ? shapes.filter
                                                      : result);
  return {};
}

std::optional<Size> BatchOfWindowOp(Sizes& sizes, const Node& node, int axis) {
  const WindowSignature& signature = *node.params.as<Window>().signature;
  return axis == 0 && signature.op == signature.family ? SizeOfFirstInput(sizes, node, 0)
                                                       : std::nullopt;
}

std::vector<Output> WindowOpGradient(const Backward& op) {
  std::vector<Output> gradients(op.num_inputs());
  for (int i = 0; i < op.num_inputs(); ++i) {
    const Role role = op.params<Window>().signature->inputs[i];
    if (op.wanted(i) && (role == kImage || role == kFilter || role == kResult)) {
      gradients[i] = Adjoint(op, i);
    }
  }
  return gradients;
}

}  // namespace weir
