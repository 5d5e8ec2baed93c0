#include "weir/formats/onnx/ops/sliding.h"

#include <algorithm>

#include "weir/formats/onnx/ops/arrays.h"
#include "weir/graph/builder.h"
#include "weir/ops/geometry/window_signature.h"

namespace weir::onnx {
namespace {

Status CheckSettings(std::string_view name, const Ints& list, size_t length, int64_t least) {
  const auto fits = [least](int64_t entry) { return least <= entry && entry <= kLargestSetting; };
  if (list.size() == length && std::ranges::all_of(list, fits)) return {};
  return InvalidArgument(name, " is ", ListToString(list), " but must be ",
                         Counted(length, "number"), " from ", least, " to ", kLargestSetting);
}

}  // namespace

Result<Sliding> Sliding::Of(Call& call, const Ints& sizes) {
  const size_t count = sizes.size();
  if (count == 0 || count > kMaxRank) return InvalidArgument("its window has ", count, " axes");
  const Ints strides = call.List("strides", Ints(count, 1));
  const Ints dilations = call.List("dilations", Ints(count, 1));
  Ints pads = call.List("pads", Ints(2 * count, 0));
  WEIR_RETURN_IF_ERROR(CheckSettings("kernel_shape", sizes, count, 1));
  WEIR_RETURN_IF_ERROR(CheckSettings("strides", strides, count, 1));
  WEIR_RETURN_IF_ERROR(CheckSettings("dilations", dilations, count, 1));
  WEIR_RETURN_IF_ERROR(CheckSettings("pads", pads, 2 * count, 0));

  Sliding sliding;
  const std::string rule = call.String("auto_pad", "NOTSET");
  if (rule == "SAME_UPPER" || rule == "SAME_LOWER") {
    sliding.rule = rule == "SAME_UPPER" ? Rule::kSameUpper : Rule::kSameLower;
  } else if (rule == "VALID") {
    pads.assign(2 * count, 0);
  } else if (rule != "NOTSET" && !rule.empty()) {
    return Unimplemented("with the auto_pad '", rule, "'");
  }
  for (size_t i = 0; i < count; ++i) {
    sliding.axes.push_back({sizes[i], strides[i], dilations[i], pads[i], pads[count + i]});
  }
  return sliding;
}

Ints Sliding::Each(int64_t Sweep::* setting) const {
  Ints list(axes.size());
  std::ranges::transform(axes, list.begin(), setting);
  return list;
}

Ints Sliding::Spans() const {
  Ints list(axes.size());
  std::ranges::transform(axes, list.begin(), &Sweep::span);
  return list;
}

Margins Sliding::Halves(const Call& call, const Output& total) const {
  const Output half = call.Fold(FloorDiv(total, 2)), rest = call.Fold(total - half);
  return rule == Rule::kSameUpper ? Margins{half, rest} : Margins{rest, half};
}

Margins Sliding::Padding(const Call& call, const Output& sizes) const {
  if (rule == Rule::kExplicit) {
    return {call.Vector(Each(&Sweep::pad_before)), call.Vector(Each(&Sweep::pad_after))};
  }
  const Ints strides = Each(&Sweep::stride);
  const Output spans = call.Vector(Spans());
  if (strides == Ints(axes.size(), 1)) return Halves(call, spans - 1);
  return Halves(call,
                Maximum((CeilDiv(sizes, call.Vector(strides)) - 1) * strides + spans - sizes, 0));
}

std::optional<Window> Sliding::WithPadding(const Call& call, const Margins& margins) const {
  const std::optional<Ints> before = call.Integers(margins.before),
                            after = call.Integers(margins.after);
  if (!before || !after || before->size() != axes.size() || after->size() != axes.size()) {
    return std::nullopt;
  }
  Window window{axes};
  for (size_t i = 0; i < axes.size(); ++i) {
    if (std::min((*before)[i], (*after)[i]) < 0) return std::nullopt;
    window.axes[i].pad_before = (*before)[i];
    window.axes[i].pad_after = (*after)[i];
  }
  return window;
}

Output PadImage(const Call& call, const Output& image, const Margins& margins, const Input& value) {
  const Output none = call.Vector({0});
  const Output padded = PadOrCrop(call, image, Join({none, margins.before, none}),
                                  Join({none, margins.after, none}), value);
  Shape known = image.shape();
  for (int axis = 1; axis < known.rank() - 1; ++axis) known.set(axis, kAny);
  return Knowing(padded, known);
}

Output AddWindowOp(const Call& call, std::string_view op, const std::vector<Input>& inputs,
                   Window window) {
  if (window.num_axes() == 1) window.axes.insert(window.axes.begin(), Sweep());
  return AddNode(*call.context().ops.Find(op), inputs,
                 window.ToAttrs(SignatureOf(op)->attr_names()));
}

Output AsPlane(const Output& x, int num_axes, int at) {
  return num_axes == 1 ? ExpandDims(x, at) : x;
}

Output AsLine(const Output& x, int num_axes) { return num_axes == 1 ? Squeeze(x, {1}) : x; }

}  // namespace weir::onnx
