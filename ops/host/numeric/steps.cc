// Numbers at even steps: a list of them, and the rounding of quantisation-aware training.

#include <algorithm>

#include "weir/graph/node.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/host/host_rows.h"
#include "weir/ops/host/numeric/families.h"
#include "weir/ops/logic.h"
#include "weir/ops/math.h"
#include "weir/ops/positional.h"

namespace weir::host {
namespace {

Result<Shape> SpacedShape(const Inference& node) {
  for (const int i : {0, 1}) WEIR_RETURN_IF_ERROR(Expect(node, i, "each end", {}).status());
  WEIR_ASSIGN_OR_RETURN(const int64_t count, SizeFrom(node, 2, "the count"));
  if (count == 0) return InvalidArgument("the count must be positive");
  return Shape{count};
}

std::vector<Output> LowerSpaced(const Node& node) {
  const Output start = node.input(0), stop = node.input(1), gaps = Maximum(node.input(2) - 1, 1),
               places = Range(0, node.input(2));
  return {Select(Equal(places, gaps), stop,
                 start + (stop - start) / Cast(gaps, start.dtype()) * Cast(places, start.dtype()))};
}

constexpr OpDef Spaced() {
  OpDef op = Lowered("LinSpace",
                     {"start: T, stop: T, num: Tidx -> output: T; Tidx: type = int32", kFloats},
                     InferWithShape<SpacedShape>, LowerSpaced);
  op.shape_inputs = {2, 2};
  return op;
}

struct Levels {
  float first;
  float last;
  float least;  // The range, if attributes have it.
  float greatest;
};

Params ParseLevels(AttrReader& attrs) {
  const int64_t bits = ParseAtLeast(attrs, "num_bits", 2);
  if (bits > 16) attrs.Fail("num_bits", "is over 16");
  const Levels levels = {attrs.Get<bool>("narrow_range") ? 1.0F : 0.0F,
                         static_cast<float>((1 << std::min<int64_t>(bits, 16)) - 1),
                         attrs.Optional("min", -6.0F), attrs.Optional("max", 6.0F)};
  if (!(levels.least < levels.greatest)) attrs.Fail("min", "must be below 'max'");
  return Params::Of(levels);
}

Result<Shape> RoundedShape(const Inference& node) {
  const Shape& x = node.shape(0);
  for (int i = 1; i < node.num_inputs(); ++i) {
    if (node.shape(i).rank() != 0)
      WEIR_RETURN_IF_ERROR(
          Expect(node, i, "a range for each channel", {x.rank() == 0 ? 1 : x[x.rank() - 1]})
              .status());
  }
  return x;
}

// The range is moved a little, so that zero is one of its levels.
std::vector<Output> LowerFakeRounding(const Node& node) {
  const auto& levels = node.params.as<Levels>();
  const Output x = node.input(0);
  const auto end = [&](int input, float given) {
    return node.inputs.size() == 3 ? node.input(input) : Const(GraphOf(x), given);
  };
  const Output least = end(1, levels.least), range = end(2, levels.greatest) - least,
               steps = Const(GraphOf(x), levels.last - levels.first), scale = range / steps;
  const Output zero =
      Floor(ClipByValue(levels.first - DivNoNan(least, scale), levels.first, levels.last) + 0.5);
  const Output low = (levels.first - zero) * scale, high = (levels.last - zero) * scale;
  return {Floor((Maximum(Minimum(x, high), low) - low) * DivNoNan(steps, range) + 0.5) * scale +
          low};
}

constexpr OpDef FakeRounding(std::string_view name, const Schema& schema) {
  return Lowered(name, schema, InferWithShape<RoundedShape>, LowerFakeRounding, ParseLevels);
}

constexpr OpDef kStepOps[] = {
    FakeRounding("FakeQuantWithMinMaxArgs",
                 "inputs: float32 -> outputs: float32; min: float = -6, max: float = 6, num_bits: "
                 "int = 8, narrow_range: bool = false"),
    FakeRounding("FakeQuantWithMinMaxVars",
                 "inputs: float32, min: float32, max: float32 -> outputs: float32; num_bits: int = "
                 "8, narrow_range: bool = false"),
    FakeRounding("FakeQuantWithMinMaxVarsPerChannel",
                 "inputs: float32, min: float32, max: float32 -> outputs: float32; num_bits: int = "
                 "8, narrow_range: bool = false"),
    Spaced(),
};

}  // namespace

std::span<const OpDef> StepOps() { return kStepOps; }

}  // namespace weir::host
