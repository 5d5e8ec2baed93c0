#include "weir/ops/conv.h"

#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/ops/families.h"
#include "weir/ops/window.h"

namespace weir {
namespace {

Params ParseConv(AttrReader& attrs) { return Params::Of(Window::Parse(attrs)); }

Status CheckRanks(const Inference& node) {
  for (const int i : {0, 1}) {
    if (node.shape(i).has_rank() && node.shape(i).rank() != 4) {
      return InvalidArgument(i == 0 ? "the input" : "the filter", " must have 4 axes");
    }
  }
  return {};
}

Status AddConvOutput(Inference& node, int64_t channels) {
  const Shape& filter = node.shape(1);
  WEIR_ASSIGN_OR_RETURN(Shape shape, node.params<Window>().OutputShape(
                                         node.shape(0), {filter[0], filter[1]}, channels));
  node.AddOutput(node.dtype(0), std::move(shape));
  return {};
}

Status ChannelMismatch(int64_t channels, int64_t expected) {
  return InvalidArgument("the input has ", Counted(channels, "channel"), " but the filter expects ",
                         expected);
}

Status InferConv(Inference& node) {
  WEIR_RETURN_IF_ERROR(CheckRanks(node));
  const int64_t channels = node.shape(0)[node.params<Window>().channel_axis()];
  const int64_t per_group = node.shape(1)[2];
  const int64_t outputs = node.shape(1)[3];
  if (channels != kAny && per_group != kAny && channels != per_group) {
    if (channels == 0 || per_group == 0 || channels % per_group != 0) {
      return ChannelMismatch(channels, per_group);
    }
    if (const int64_t groups = channels / per_group; outputs != kAny && outputs % groups != 0) {
      return InvalidArgument(ChannelMismatch(channels, per_group).message(), ", and its ", outputs,
                             " outputs do not divide into ", groups, " groups");
    }
  }
  return AddConvOutput(node, outputs);
}

Status InferDepthwise(Inference& node) {
  WEIR_RETURN_IF_ERROR(CheckRanks(node));
  const int64_t channels = node.shape(0)[node.params<Window>().channel_axis()];
  const Shape& filter = node.shape(1);
  if (channels != kAny && filter[2] != kAny && channels != filter[2]) {
    return ChannelMismatch(channels, filter[2]);
  }
  return AddConvOutput(node, Shape{std::max(channels, filter[2]), filter[3]}.num_elements());
}

constexpr OpDef ConvOp(std::string_view name, Status (*infer)(Inference&)) {
  return {.name = name,
          .arity = 2,
          .types = {{{"T", kFloats, {0, 1}}}},
          .parse = ParseConv,
          .infer = infer,
          .traits = {.widens_halves = true}};
}

constexpr OpDef kOps[] = {ConvOp("Conv2D", InferConv),
                          ConvOp("DepthwiseConv2dNative", InferDepthwise)};

Output AddConv(const OpDef& op, const Input& images, const Input& filter,
               const ConvOptions& options) {
  const Window window =
      Window::Of(options.strides, options.dilations, options.padding, options.format);
  return AddNode(op, {images, filter}, window.ToAttrs(/*pooling=*/false));
}

}  // namespace

std::span<const OpDef> ConvOps() { return kOps; }

Output Conv2D(const Input& images, const Input& filter, const ConvOptions& options) {
  return AddConv(kOps[0], images, filter, options);
}

Output DepthwiseConv2D(const Input& images, const Input& filter, const ConvOptions& options) {
  return AddConv(kOps[1], images, filter, options);
}

}  // namespace weir
