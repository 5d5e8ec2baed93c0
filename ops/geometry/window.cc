#include "weir/ops/geometry/window.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "weir/core/errors.h"
#include "weir/ops/geometry/window_signature.h"

namespace weir {
namespace {

// Reads a list with `count` entries for each of the image's axes, in which those of the batch
// and the channels are `least`. Returns the entries of the others, which are `least` if there is no
// list.
std::vector<int64_t> ReadPerAxis(AttrReader& attrs, std::string_view name, const Window& window,
                                 int count, int64_t least) {
  const size_t length = size_t{1} * window.rank() * count;
  std::vector<int64_t> list = attrs.Optional(name, std::vector<int64_t>(length, least));
  const auto fail = [&](std::string_view rule) {
    attrs.Fail(name, absl::StrCat("is [", absl::StrJoin(list, ","), "] but must ", rule));
    return std::vector<int64_t>(length, least);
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

Result<Sweep> Window::Slide(int axis, int64_t input, int64_t size) const {
  Sweep sweep = axes[axis];
  sweep.size = size;
  sweep.input = input;
  const char* const extent = axis == num_axes() - 1   ? "width"
                             : axis == num_axes() - 2 ? "height"
                                                      : "depth";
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

Result<Shape> Window::OutputShape(const Shape& image, const Shape& filter, int64_t channels) const {
  if (image.has_rank() && image.rank() != rank()) {
    return InvalidArgument("the input must have ", rank(), " axes");
  }
  Shape shape = Shape::UnknownSizes(rank());
  shape.set(0, image[0]);
  shape.set(channel_axis(), channels);
  for (int i = 0; i < num_axes(); ++i) {
    WEIR_ASSIGN_OR_RETURN(const Sweep sweep, Slide(i, image[image_axis(i)], filter[i]));
    shape.set(image_axis(i), sweep.output);
  }
  return shape;
}

Shape Window::sizes() const {
  Shape sizes;
  for (const Sweep& axis : axes) sizes.push_back(axis.size);
  return sizes;
}

Window Window::Of(Extent2 strides, Extent2 dilations, const Padding& padding, DataFormat format,
                  Extent2 size) {
  const auto* given = std::get_if<ExplicitPadding>(&padding);
  const ExplicitPadding pads = given ? *given : ExplicitPadding();
  return {{Sweep{size.height, strides.height, dilations.height, pads.top, pads.bottom},
           Sweep{size.width, strides.width, dilations.width, pads.left, pads.right}},
          given == nullptr && *std::get_if<PaddingRule>(&padding) == kSame,
          format};
}

Window Window::Of(Extent3 strides, Extent3 dilations, PaddingRule padding, DataFormat format,
                  Extent3 size) {
  return {{Sweep{size.depth, strides.depth, dilations.depth},
           Sweep{size.height, strides.height, dilations.height},
           Sweep{size.width, strides.width, dilations.width}},
          padding == kSame,
          format};
}

Window Window::Parse(AttrReader& attrs, const Names& names, int num_axes) {
  Window window{.axes = std::vector<Sweep>(num_axes),
                .format = ParseDataFormat(attrs, num_axes),
                .signature = SignatureOf(attrs.op())};
  for (const std::string_view name : {names.sizes, names.strides}) {
    if (!name.empty()) attrs.Get<std::vector<int64_t>>(name);
  }
  const auto padding = attrs.Get<std::string>("padding");
  window.same = padding == "SAME";
  if (!window.same && padding != "VALID" && padding != "EXPLICIT") {
    attrs.Fail("padding", absl::StrCat("is '", padding, "' but must be SAME, VALID or EXPLICIT"));
  }
  const std::vector<int64_t> sizes = ReadPerAxis(attrs, names.sizes, window, 1, 1);
  const std::vector<int64_t> strides = ReadPerAxis(attrs, names.strides, window, 1, 1);
  const std::vector<int64_t> dilations = ReadPerAxis(attrs, names.dilations, window, 1, 1);
  const std::vector<int64_t> pads =
      ReadPerAxis(attrs, padding == "EXPLICIT" ? "explicit_paddings" : "", window, 2, 0);
  for (size_t i = 0; i < window.axes.size(); ++i) {
    window.axes[i] = {sizes[i], strides[i], dilations[i], pads[2 * i], pads[2 * i + 1]};
  }
  return window;
}

Attrs Window::ToAttrs(const Names& names) const {
  std::vector<int64_t> pads(size_t{2} * rank(), 0);
  for (int i = 0; i < num_axes(); ++i) {
    const size_t axis = image_axis(i);
    pads[2 * axis] = axes[i].pad_before;
    pads[2 * axis + 1] = axes[i].pad_after;
  }
  const bool padded = !same && std::ranges::count(pads, 0) != std::ssize(pads);
  Attrs attrs = {{"data_format", std::string(NameOf(format, num_axes()))},
                 {"padding", std::string(same     ? "SAME"
                                         : padded ? "EXPLICIT"
                                                  : "VALID")}};
  if (padded) attrs.emplace("explicit_paddings", std::move(pads));
  for (const auto& [name, field] :
       {std::pair(names.sizes, &Sweep::size), std::pair(names.strides, &Sweep::stride),
        std::pair(names.dilations, &Sweep::dilation)}) {
    std::vector<int64_t> list(rank(), 1);
    for (int i = 0; i < num_axes(); ++i) list[image_axis(i)] = axes[i].*field;
    if (!name.empty()) attrs.emplace(name, std::move(list));
  }
  return attrs;
}

Result<Window> Window::With(const Tensor& sizes, const Tensor& strides) const {
  Attrs attrs = ToAttrs({});
  attrs.emplace(kPooling.sizes, ToIntegers(sizes));
  attrs.emplace(kPooling.strides, ToIntegers(strides));
  AttrReader reader(attrs);
  Window window = Parse(reader, kPooling, num_axes());
  window.signature = signature;
  WEIR_RETURN_IF_ERROR(reader.status());
  return window;
}

DataFormat ParseDataFormat(AttrReader& attrs, int num_axes) {
  const std::string_view last = NameOf(kNHWC, num_axes);
  const std::string_view first = NameOf(kNCHW, num_axes);
  const auto name = attrs.Optional("data_format", std::string(last));
  if (name != last && name != first) {
    attrs.Fail("data_format", absl::StrCat("is '", name, "' but must be ", last, " or ", first));
  }
  return name == first ? kNCHW : kNHWC;
}

std::string_view NameOf(DataFormat format, int num_axes) {
  if (num_axes == 3) return format == kNHWC ? "NDHWC" : "NCDHW";
  return format == kNHWC ? "NHWC" : "NCHW";
}

WindowGeometry GeometryOf(const Problem& problem) {
  Window window = problem.params<Window>();
  const WindowSignature& signature = *window.signature;
  const auto operand = [&](Role role) -> const Operand& {
    const std::optional<int> input = signature.Find(role);
    return input ? problem.input(*input) : problem.operands[problem.operations[0].outputs[0]];
  };
  if (signature.Find(Role::kWindowSizes)) {
    window = *window.With(*operand(Role::kWindowSizes).constant->held(),
                          *operand(Role::kStrides).constant->held());
  }
  const Shape& image = operand(Role::kImage).shape;
  const int channels = window.channel_axis();
  WindowGeometry geometry{image[0], image[channels], operand(Role::kResult).shape[channels]};

  const Shape filter = signature.has_filter() ? operand(Role::kFilter).shape : window.sizes();
  if (signature.has_filter() && geometry.in_channels != 0) {
    geometry.groups =
        geometry.in_channels / (signature.depthwise() ? 1 : filter[window.num_axes()]);
  }
  Sweep* const sweeps[] = {&geometry.width, &geometry.height, &geometry.depth};
  for (int i = 0; i < window.num_axes(); ++i) {
    *sweeps[window.num_axes() - 1 - i] = *window.Slide(i, image[i + 1], filter[i]);
  }
  return geometry;
}

}  // namespace weir
