#include "weir/ops/rewrites/stateful/sight.h"

#include <algorithm>
#include <limits>
#include <ranges>

#include "weir/core/memory.h"
#include "weir/graph/names.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/fused/cache.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/logic.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/repeat.h"
#include "weir/ops/reshape.h"
#include "weir/ops/rewrites/match.h"
#include "weir/ops/rewrites/stateful/lengths.h"
#include "weir/ops/slice.h"

namespace weir {
namespace {

constexpr float kHidden = -std::numeric_limits<float>::infinity();

Output WithFourAxes(Output x) {
  while (x.ok() && x.shape().rank() < 4) x = ExpandDims(x, 0);
  return x;
}

bool IsOnly(Value value, double number) {
  if (value.shape().num_elements() != 1 || !value.constant()) return false;
  if (value.dtype() != kFloat16 && value.dtype() != kBFloat16)
    return RealsOf(value) == std::vector{number};
  const Result<Tensor> wide = StoredAs(kFloat32, *value.constant()->held());
  return wide.ok() && *static_cast<const float*>(wide->data()) == number;
}

}  // namespace

Sight::Sight(const Graph& graph, Size keys, Sizes& sizes)
    : graph_(graph), keys_(std::move(keys)), sizes_(sizes) {}

void Sight::Add(Value mask) {
  const Lists before = lists_;
  if (ReadAdded(mask)) return;
  lists_ = before;
  AddAsItIs(mask.output());
}

// With a finite fill, a query that sees no key takes the mean of them all, so bounds would not do.
void Sight::Keep(Value mask, float fill) {
  const Lists before = lists_;
  if (fill == kHidden && ReadKept(mask)) return;
  lists_ = before;
  AddAsItIs(Select(mask.output(), 0.0, fill));
}

void Sight::AddAsItIs(const Output& mask) {
  const Output wide = WithFourAxes(mask);
  others_.push_back(BroadcastTo(
      wide,
      Concat({Slice(ShapeOf(wide, kInt64), {0}, {3}), ExpandDims(Computed(keys_, graph_), 0)}, 0)));
}

void Sight::WriteInto(GroupedOperands& operands) const {
  const auto as_matrix = [](const Output& bound) {
    return Squeeze(WithFourAxes(Cast(bound, kInt64)), {1, 3});
  };
  const Output count = Computed(keys_, graph_);
  operands.begins = Const(graph_, Tensor::Zeros(kInt64, {1, 1}));
  operands.ends = as_matrix(count);
  for (const Output& begin : lists_.begins)
    operands.begins = Maximum(operands.begins, as_matrix(begin));
  for (const Output& end : lists_.ends) operands.ends = Minimum(operands.ends, as_matrix(end));

  std::vector<Output> terms = others_;
  for (const Output& mask : lists_.key_masks) {
    const Output used = others_.empty() ? mask : Prefix(mask, count, 1);
    terms.push_back(ExpandDims(ExpandDims(Select(Cast(used, kBool), 0.0, kHidden), 1), 1));
  }
  for (const Output& term : terms)
    operands.bias = GraphAccess::IsUnset(operands.bias) ? term : operands.bias + term;
}

// What `mask` is, but for repeats and for first axes of size 1.
Value Sight::Unrepeated(Value mask) const {
  for (;; mask = mask.node->inputs[0]) {
    mask = Unnamed(mask);
    const Node& node = *mask.node;
    if (node.Is("BroadcastTo")) continue;
    if (!node.Is("ExpandDims")) return mask;
    std::vector<Size> sizes = AllSizes(node.inputs[0], sizes_);
    sizes.insert(sizes.begin(), Size{1});
    if (sizes != AllSizes(mask, sizes_)) return mask;
  }
}

bool Sight::ReadAdded(Value mask) {
  const Node& node = *Unrepeated(mask).node;
  if (node.Is("Cast")) return kFloats.contains(node.inputs[0].dtype()) && ReadAdded(node.inputs[0]);
  if (node.Is("AddV2")) return ReadAdded(node.inputs[0]) && ReadAdded(node.inputs[1]);
  return node.Is("SelectV2") && IsOnly(node.inputs[1], 0) && IsOnly(node.inputs[2], kHidden) &&
         ReadKept(node.inputs[0]);
}

bool Sight::ReadKept(Value mask) {
  mask = Unrepeated(mask);
  const Node& node = *mask.node;
  if (mask.constant())
    return mask.shape().num_elements() == 1 &&
           *static_cast<const bool*>(mask.constant()->held()->data());
  if (node.Is("LogicalAnd")) return ReadKept(node.inputs[0]) && ReadKept(node.inputs[1]);
  return ReadComparison(node) || ReadKeyMask(mask);
}

bool Sight::ReadComparison(const Node& node) {
  const bool below = node.Is("Less") || node.Is("LessEqual"),
             strict = node.Is("Less") || node.Is("Greater");
  if (!below && !strict && !node.Is("GreaterEqual")) return false;
  for (const int side : {0, 1}) {
    const std::optional<Output> offset = OffsetFromPlaces(node.inputs[side]);
    if (!offset || !IsColumn(node.inputs[1 - side])) continue;
    const bool ends = below == (side == 0);
    (ends ? lists_.ends : lists_.begins)
        .push_back(node.input(1 - side) - (*offset - (ends == strict ? 0 : 1)));
    return true;
  }
  return false;
}

// PyTorch's exporter spells mask[batch, key] as a Gather from the flattened mask.
bool Sight::ReadKeyMask(Value mask) {
  const auto source = [](Value value) -> const Node& {
    value = Viewed(value);
    while (value.node->Is("Cast") && value.dtype() == kBool) value = Viewed(value.node->inputs[0]);
    return *value.node;
  };
  const Node& first = source(mask);
  const bool gathered = first.Is("GatherV2");
  const Node& prefix = gathered ? source(first.inputs[0]) : first;
  if (!prefix.Is("_Prefix") || prefix.params.as<int>() != 1) return false;
  const std::vector<Size> kept = AllSizes({&prefix}, sizes_);
  if (kept.size() != 2 || kept[1] != keys_ || !kept[0].open.empty()) return false;
  if (!IsRow(mask) && AllSizes(mask, sizes_) != std::vector<Size>{kept[0], {1}, {1}, keys_})
    return false;
  if (gathered) {
    const std::vector<Size> table = AllSizes(first.inputs[0], sizes_);
    if (table.empty() ||
        std::count(table.begin() + 1, table.end(), Size{1}) != std::ssize(table) - 1 ||
        sizes_.ValueOf(first.inputs[2]) != Size{0} ||
        !CountsThrough(first.inputs[1], kept[0].number)) {
      return false;
    }
  }
  lists_.key_masks.push_back(prefix.input(0));
  return true;
}

// Whether `indices` is places + keys * [0, 1, ..., batch - 1], the latter along the first of 4
// axes.
bool Sight::CountsThrough(Value indices, int64_t batch) const {
  const Node* sum = Unnamed(indices).node;
  if (sum->Is("SelectV2")) {  // For those below zero, of which there are none.
    const Node& test = *sum->inputs[0].node;
    if (!test.Is("Less") || test.inputs[0] != sum->inputs[2] ||
        sizes_.ValueOf(test.inputs[1]) != Size{0})
      return false;
    sum = Unnamed(sum->inputs[2]).node;
  }
  if (!sum->Is("AddV2")) return false;
  const int side = IsPlaces(sum->inputs[0]) ? 0 : 1;
  const Node& product = *sum->inputs[1 - side].node;
  if (!IsPlaces(sum->inputs[side]) || !product.Is("Mul")) return false;
  const int listed = product.inputs[0].constant() ? 0 : 1;
  const std::optional<std::vector<int64_t>> rows = IntegersOf(product.inputs[listed]);
  return rows && product.inputs[listed].shape() == Shape{batch, 1, 1, 1} &&
         std::ranges::equal(*rows, std::views::iota(int64_t{0}, batch)) &&
         sizes_.ValueOf(product.inputs[1 - listed]) == keys_;
}

// Whether it has an element for each key, and no other axis.
bool Sight::IsRow(Value value) const {
  const std::vector<Size> sizes = AllSizes(value, sizes_);
  return !sizes.empty() && sizes.back() == keys_ &&
         std::count(sizes.begin(), sizes.end() - 1, Size{1}) == std::ssize(sizes) - 1;
}

// Whether it is the same for all keys and heads.
bool Sight::IsColumn(Value value) const {
  const std::vector<Size> sizes = AllSizes(value, sizes_);
  const auto is_one = [&](size_t back) {
    return sizes.size() < back || sizes[sizes.size() - back] == Size{1};
  };
  return value.shape().has_rank() && sizes.size() <= 4 && is_one(1) && is_one(3);
}

// Whether it has each key's own position.
bool Sight::IsPlaces(Value value) const {
  const Node& range = *Viewed(value).node;
  return range.Is("Range") && IsRow(value) && sizes_.ValueOf(range.inputs[0]) == Size{0} &&
         sizes_.ValueOf(range.inputs[2]) == Size{1};
}

std::optional<Output> Sight::OffsetFromPlaces(Value value) const {
  if (IsPlaces(value)) return Const(graph_, Tensor::Zeros(value.dtype(), {}));
  const Node& node = *Unnamed(value).node;
  if (!node.Is("AddV2") && !node.Is("Sub")) return std::nullopt;
  for (int side = 0; side < (node.Is("Sub") ? 1 : 2); ++side) {
    if (IsPlaces(node.inputs[side]) && IsColumn(node.inputs[1 - side]))
      return node.Is("Sub") ? -node.input(1) : node.input(1 - side);
  }
  return std::nullopt;
}

}  // namespace weir
