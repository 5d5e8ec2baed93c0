#include <algorithm>

#include "weir/graph/names.h"
#include "weir/ops/fused/transformer.h"
#include "weir/ops/own_sizes.h"
#include "weir/ops/rewrites/match.h"
#include "weir/ops/rewrites/stateful/lengths.h"
#include "weir/ops/rewrites/stateful/rules.h"
#include "weir/ops/slice.h"

namespace weir {
namespace {

// Whether `part` is that half of each row of `x`.
bool IsHalfOf(Value part, Value x, int64_t half, Sizes& sizes) {
  const Node& slice = *Unnamed(part).node;
  if (!slice.Is("StridedSlice") || Unnamed(slice.inputs[0]) != Unnamed(x)) return false;
  const int64_t width = x.shape()[3];
  const auto begin = IntegersOf(slice.inputs[1]), strides = IntegersOf(slice.inputs[3]);
  return KeepsAxisWhole(sizes, slice, 0) && KeepsAxisWhole(sizes, slice, 1) &&
         KeepsAxisWhole(sizes, slice, 2) && begin && begin->size() == 4 && strides &&
         strides->back() == 1 && begin->back() == half * width / 2 &&
         slice.params.as<StridedSliceOptions>().begin_mask == 0 &&
         slice.outputs[0].shape.rank() == 4 && slice.outputs[0].shape[3] * 2 == width;
}

bool IsTurned(Value turned, Value x, Sizes& sizes) {
  const Node& concat = *Unnamed(turned).node;
  if (!concat.Is("ConcatV2") || concat.inputs.size() != 3 || x.shape().rank() != 4) return false;
  const std::optional<Size> axis = sizes.ValueOf(concat.inputs[2]);
  const Node& negation = *concat.inputs[0].node;
  return (axis == Size{3} || axis == Size{-1}) && negation.Is("Neg") &&
         IsHalfOf(negation.inputs[0], x, 1, sizes) && IsHalfOf(concat.inputs[1], x, 0, sizes);
}

bool AreTablesFor(Value cos, Value sin, Value x, Sizes& sizes) {
  const std::vector<Size> tables = AllSizes(cos, sizes), whole = AllSizes(x, sizes);
  const auto fits = [](const Size& own, const Size& other) {
    return own == other || own == Size{1};
  };
  return tables == AllSizes(sin, sizes) && std::ranges::equal(tables, whole, fits) &&
         tables[3] == whole[3];
}

}  // namespace

Edit RecogniseRotary(const Node& node, const Uses& uses) {
  if (!node.Is("AddV2") || node.outputs[0].dtype != kFloat32) return {};
  for (int order = 0; order < 8; ++order) {
    const int term = order & 1, plain = order >> 1 & 1, turned = order >> 2;
    const Node *first = uses.Sole(node.inputs[term], "Mul"),
               *second = uses.Sole(node.inputs[1 - term], "Mul");
    if (first == nullptr || second == nullptr) return {};
    const Value x = first->inputs[plain], cos = first->inputs[1 - plain],
                sin = second->inputs[1 - turned];
    if (IsTurned(second->inputs[turned], x, uses.sizes()) &&
        AreTablesFor(cos, sin, x, uses.sizes()))
      return {Rotary(x.output(), cos.output(), sin.output(), /*interleaved=*/false)};
  }
  return {};
}

}  // namespace weir
