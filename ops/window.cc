#include "weir/ops/window.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "weir/core/errors.h"

namespace weir {
namespace {

// Reads a list with `count` entries for each of the image's four axes, in which those of the batch
// and the channels are `least`. Returns the entries of the height and then of the width.
std::vector<int64_t> ReadPerAxis(AttrReader& attrs, std::string_view name, const Window& window,
                                 int count, int64_t least) {
  const size_t length = size_t{4} * count;
  std::vector<int64_t> list = attrs.Optional(name, std::vector<int64_t>(length, least));
  const auto fail = [&](std::string_view rule) {
    attrs.Fail(name, absl::StrCat("is [", absl::StrJoin(list, ","), "] but must ", rule));
    return std::vector<int64_t>(length / 2, least);
  };
  if (list.size() != length) return fail(absl::StrCat("have ", length, " entries"));
  std::vector<int64_t> entries;
  for (int i = 0; i < std::ssize(list); ++i) {
    if (list[i] < least || list[i] > kLargestSetting) {
      return fail(absl::StrCat("have entries from ", least, " to ", kLargestSetting));
    }
    if (i / count != 0 && i / count != window.channel_axis()) {
      entries.push_back(list[i]);
    } else if (list[i] != least) {
      return fail(absl::StrCat("be ", least, " for the batch and the channels"));
    }
  }
  return entries;
}

}  // namespace

Result<Sweep> Window::Slide(int axis, const Shape& image, int64_t size) const {
  Sweep sweep = axes[axis];
  sweep.size = size;
  sweep.input = image[image_axis(axis)];
  const char* const extent = axis == 0 ? "height" : "width";
  if (size == 0 || size > kLargestSetting) {
    return InvalidArgument("the window's ", extent, " is ", size);
  }
  if (sweep.input == kAny) return sweep;
  if (same) {
    sweep.output = sweep.input / sweep.stride + (sweep.input % sweep.stride != 0);
    if (size == kAny) return sweep;
    const int64_t covered = (sweep.output - 1) * sweep.stride + sweep.span();
    const int64_t padding = std::max<int64_t>(covered - sweep.input, 0);
    sweep.pad_before = padding / 2;
    sweep.pad_after = padding - sweep.pad_before;
  } else if (size != kAny) {
    const int64_t padded = sweep.input + sweep.pad_before + sweep.pad_after;
    // As in TensorFlow, a window that overhangs by less than two strides gives an empty output.
    sweep.output = (padded - sweep.span() + sweep.stride) / sweep.stride;
    if (sweep.output < 0) {
      return InvalidArgument("the window spans ", sweep.span(), " cells but the image's ", extent,
                             " is ", padded, " with its padding");
    }
  }
  return sweep;
}

Result<Shape> Window::OutputShape(const Shape& image, Extent2 size, int64_t channels) const {
  WEIR_ASSIGN_OR_RETURN(const Sweep height, Slide(0, image, size.height));
  WEIR_ASSIGN_OR_RETURN(const Sweep width, Slide(1, image, size.width));
  if (format == kNHWC) return Shape{image[0], height.output, width.output, channels};
  return Shape{image[0], channels, height.output, width.output};
}

Window Window::Of(Extent2 strides, Extent2 dilations, const Padding& padding, DataFormat format) {
  const auto* given = std::get_if<ExplicitPadding>(&padding);
  const ExplicitPadding pads = given ? *given : ExplicitPadding();
  return {{Sweep{1, strides.height, dilations.height, pads.top, pads.bottom},
           Sweep{1, strides.width, dilations.width, pads.left, pads.right}},
          given == nullptr && *std::get_if<PaddingRule>(&padding) == kSame,
          format};
}

Window Window::Parse(AttrReader& attrs) {
  Window window{.format = ParseDataFormat(attrs)};
  attrs.Required<std::vector<int64_t>>("strides");
  const auto padding = attrs.Required<std::string>("padding");
  window.same = padding == "SAME";
  if (!window.same && padding != "VALID" && padding != "EXPLICIT") {
    attrs.Fail("padding", absl::StrCat("is '", padding, "' but must be SAME, VALID or EXPLICIT"));
  }
  const std::vector<int64_t> sizes = ReadPerAxis(attrs, "ksize", window, 1, 1);
  const std::vector<int64_t> strides = ReadPerAxis(attrs, "strides", window, 1, 1);
  const std::vector<int64_t> dilations = ReadPerAxis(attrs, "dilations", window, 1, 1);
  const std::vector<int64_t> pads = padding == "EXPLICIT"
                                        ? ReadPerAxis(attrs, "explicit_paddings", window, 2, 0)
                                        : std::vector<int64_t>(4, 0);
  for (size_t i = 0; i < 2; ++i) {
    window.axes[i] = {sizes[i], strides[i], dilations[i], pads[2 * i], pads[2 * i + 1]};
  }
  return window;
}

Attrs Window::ToAttrs(bool pooling) const {
  const auto per_axis = [&](int64_t Sweep::* field) {
    std::vector<int64_t> list(4, 1);
    for (const int i : {0, 1}) list[image_axis(i)] = axes[i].*field;
    return list;
  };
  std::vector<int64_t> pads(8, 0);
  for (const int i : {0, 1}) {
    const size_t axis = image_axis(i);
    pads[2 * axis] = axes[i].pad_before;
    pads[2 * axis + 1] = axes[i].pad_after;
  }
  const bool padded = !same && std::ranges::count(pads, 0) != std::ssize(pads);
  Attrs attrs = {
      {"data_format", std::string(NameOf(format))},
      {"strides", per_axis(&Sweep::stride)},
      {"padding", std::string(same     ? "SAME"
                              : padded ? "EXPLICIT"
                                       : "VALID")},
      {pooling ? "ksize" : "dilations", per_axis(pooling ? &Sweep::size : &Sweep::dilation)}};
  if (padded) attrs.emplace("explicit_paddings", std::move(pads));
  return attrs;
}

DataFormat ParseDataFormat(AttrReader& attrs) {
  const auto name = attrs.Optional<std::string>("data_format", "NHWC");
  if (name != "NHWC" && name != "NCHW") {
    attrs.Fail("data_format", absl::StrCat("is '", name, "' but must be NHWC or NCHW"));
  }
  return name == "NCHW" ? kNCHW : kNHWC;
}

std::string_view NameOf(DataFormat format) { return format == kNHWC ? "NHWC" : "NCHW"; }

WindowGeometry GeometryOf(const Problem& problem) {
  const Operation& operation = problem.operations.front();
  const auto& window = operation.params.as<Window>();
  const Shape& image = problem.input(0).shape;
  WindowGeometry geometry{image[0], image[3], problem.operands[operation.outputs[0]].shape[3]};
  Extent2 size{window.axes[0].size, window.axes[1].size};
  if (operation.inputs.size() == 2) {
    const Shape& filter = problem.input(1).shape;
    size = {filter[0], filter[1]};
    if (filter[2] != 0) geometry.groups = image[3] / (operation.op == "Conv2D" ? filter[2] : 1);
  }
  geometry.height = *window.Slide(0, image, size.height);
  geometry.width = *window.Slide(1, image, size.width);
  return geometry;
}

}  // namespace weir
