// Between red, green and blue, and hue, saturation and value. Each is in [0, 1].

#include "weir/graph/node.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/host/host_rows.h"
#include "weir/ops/host/images/families.h"
#include "weir/ops/logic.h"
#include "weir/ops/math.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/split.h"

namespace weir::host {
namespace {

Result<Shape> ColoursShape(const Inference& node) {
  const Shape& shape = node.shape(0);
  if (shape.rank() == 0 || !Shape{shape[shape.rank() - 1]}.CompatibleWith({3}))
    return InvalidArgument("the last size must be 3");
  return shape;
}

std::vector<Output> LowerToHsv(const Node& node) {
  const std::vector<Output> rgb = Unstack(node.input(0), 3, -1);
  const Output value = Maximum(Maximum(rgb[0], rgb[1]), rgb[2]),
               range = value - Minimum(Minimum(rgb[0], rgb[1]), rgb[2]);
  const auto near = [&](int colour) {
    return DivNoNan(rgb[(colour + 1) % 3] - rgb[(colour + 2) % 3], range * 6) + colour / 3.0;
  };
  const Output hue =
      Select(Equal(rgb[0], value), near(0), Select(Equal(rgb[1], value), near(1), near(2)));
  return {Stack(
      {Select(Less(hue, 0), hue + 1, hue), Select(Greater(value, 0), range / value, 0), value},
      -1)};
}

std::vector<Output> LowerToRgb(const Node& node) {
  const std::vector<Output> hsv = Unstack(node.input(0), 3, -1);
  const auto from = [&](int sixths) { return Abs(hsv[0] * 6 - sixths); };
  const auto shade = [&](const Output& share) {
    return (1 - hsv[1] + hsv[1] * ClipByValue(share, 0, 1)) * hsv[2];
  };
  return {Stack({shade(from(3) - 1), shade(2 - from(2)), shade(2 - from(4))}, -1)};
}

constexpr OpDef kColourOps[] = {
    Lowered("HSVToRGB", {"images: T -> output: T; T: type = float32", kFloats},
            InferWithShape<ColoursShape>, LowerToRgb),
    Lowered("RGBToHSV", {"images: T -> output: T; T: type = float32", kFloats},
            InferWithShape<ColoursShape>, LowerToHsv),
};

}  // namespace

std::span<const OpDef> ColourOps() { return kColourOps; }

}  // namespace weir::host
