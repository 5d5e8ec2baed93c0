#include <algorithm>

#include "weir/graph/builder.h"
#include "weir/graph/names.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/rewrites/match.h"
#include "weir/ops/rewrites/stateful/lengths.h"
#include "weir/ops/rewrites/stateful/rules.h"
#include "weir/ops/rewrites/stateful/sight.h"

namespace weir {
namespace {

using Order = AttentionParams::Axes;

// What `heads` is, but for a cast from float16.
Value Narrow(Value heads) {
  for (heads = Unnamed(heads); heads.node->Is("Cast");) {
    const Value input = heads.node->inputs[0];
    if (input.dtype() != kFloat16 || heads.dtype() != kFloat32) break;
    heads = Unnamed(input);
  }
  return heads;
}

// What `heads` repeats each head of, side by side, or else itself.
Value Shared(Value heads, Sizes& sizes) {
  const std::vector<Size> all = AllSizes(heads, sizes);
  const Node& node = *Viewed(heads).node;
  if (all.size() != 4 || !all[1].open.empty() || (!node.Is("BroadcastTo") && !node.Is("GatherV2")))
    return heads;
  Value source = node.inputs[0];
  while (source.shape().rank() != 4 && source.node->op->traits.view)
    source = source.node->inputs[0];
  const std::vector<Size> own = AllSizes(source, sizes);
  if (own.size() != 4 || !own[1].open.empty() || own[1].number == 0) return heads;
  const int64_t times = all[1].number / own[1].number;
  if (times == 0 || all != std::vector<Size>{own[0], {own[1].number * times}, own[2], own[3]})
    return heads;
  if (node.Is("BroadcastTo")) {
    const auto by_groups = [&](int64_t count) {
      return std::vector<Size>{own[0], own[1], {count}, own[2], own[3]};
    };
    return AllSizes(node.inputs[0], sizes) == by_groups(1) &&
                   AllSizes({&node}, sizes) == by_groups(times)
               ? source
               : heads;
  }
  std::vector<int64_t> groups(all[1].number);
  for (int64_t i = 0; i < all[1].number; ++i) groups[i] = i / times;
  return source == node.inputs[0] && IntegersOf(node.inputs[1]) == groups &&
                 sizes.ValueOf(node.inputs[2]) == Size{1}
             ? source
             : heads;
}

struct Cached {
  Value buffer;
  std::vector<Size> sizes;  // Of the part that is read.
  bool is_prefix;
};

Cached CachedAs(Value heads, Sizes& sizes) {
  heads = Narrow(heads);
  const Node& node = *heads.node;
  const bool is_prefix = node.Is("_Prefix") && node.params.as<int>() == 2;
  return {is_prefix ? node.inputs[0] : heads, AllSizes(heads, sizes), is_prefix};
}

// The keys or the values, if the product reads them in that order.
std::optional<Cached> FactorIn(const Node& node, int position, const Order& wanted, int64_t heads,
                               Sizes& sizes) {
  auto [order, pick] = node.params.as<AttentionParams>().factors[position];
  Value value = Narrow(node.inputs[position]);
  while (const std::optional<Order> inner = PermutationOf(*value.node)) {
    order = Permuted(*inner, order);
    value = Narrow(value.node->inputs[0]);
  }
  if (pick || order != wanted || value.shape().rank() != 4) return std::nullopt;
  const Size count = sizes.Of({value, 1});
  if (count != Size{heads} && count != Size{1}) return std::nullopt;
  return CachedAs(Shared(value, sizes), sizes);
}

// The op checks the positions of whole tensors itself.
bool Agree(const Cached& keys, const Cached& values) {
  return keys.sizes.size() == 4 && values.sizes.size() == 4 &&
         keys.buffer.dtype() == values.buffer.dtype() &&
         std::equal(keys.sizes.begin(), keys.sizes.begin() + (keys.is_prefix ? 3 : 2),
                    values.sizes.begin()) &&
         keys.is_prefix == values.is_prefix;
}

Edit FromAttention(const Node& node, Sizes& sizes) {
  constexpr float kDrowning = -1e30F;
  const auto& params = node.params.as<AttentionParams>();
  const auto& [order, pick] = params.factors[0];
  if (order.size() != 4 || pick) return {};
  const std::vector<Size> queries = Permuted(AllSizes(node.inputs[0], sizes), order);
  if (!queries[1].open.empty()) return {};
  const std::optional<Cached> keys = FactorIn(node, 1, {0, 1, 3, 2}, queries[1].number, sizes);
  const std::optional<Cached> values = FactorIn(node, 2, {0, 1, 2, 3}, queries[1].number, sizes);
  if (!keys || !values || !Agree(*keys, *values) || keys->sizes[0] != queries[0]) return {};

  Sight sight(GraphAccess::GraphOf(node), keys->sizes[2], sizes);
  auto step = params.steps.begin();
  for (int input = 3; step->kind != ScoreStep::kSoftmax; ++step, ++input) {
    if (step->kind == ScoreStep::kAdd) {
      sight.Add(node.inputs[input]);
    } else if (step->kind == ScoreStep::kSelect && step->fill <= kDrowning) {
      sight.Keep(node.inputs[input], step->fill);
    } else {
      return {};
    }
  }
  if (!std::all_of(step + 1, params.steps.end(),
                   [](const ScoreStep& later) { return later.kind == ScoreStep::kZeroNan; }))
    return {};

  const Order swapped = {0, 2, 1, 3};
  const bool heads_first = order != swapped;
  GroupedOperands operands = {heads_first ? Transpose(node.input(0), order) : node.input(0),
                              keys->buffer.output(), values->buffer.output()};
  sight.WriteInto(operands);
  const Output y = GroupedAttention(operands, {.scale = params.scale,
                                               .heads_first = heads_first,
                                               .zeroes_nan = step + 1 != params.steps.end()});
  return {Transpose(y, Permuted(swapped, params.output_axes))};
}

Edit FromGrouped(const Node& node, Sizes& sizes) {
  using enum GroupedAttentionParams::Position;
  const Cached keys = CachedAs(node.inputs[kKeys], sizes),
               values = CachedAs(node.inputs[kValues], sizes);
  if (!Agree(keys, values) || !keys.is_prefix) return {};
  std::vector<Input> inputs = InputsOf(node);
  inputs[kKeys] = keys.buffer.output();
  inputs[kValues] = values.buffer.output();
  inputs[kEnds] = Minimum(node.input(kEnds), Narrow(node.inputs[kKeys]).node->input(1));
  return {AddNodeLike(node, inputs, node.attrs)};
}

}  // namespace

Edit AttendInPlace(const Node& node, const Uses& uses) {
  if (node.Is("_Attention") && node.outputs[0].dtype == kFloat32)
    return FromAttention(node, uses.sizes());
  return node.Is("_GroupedAttention") ? FromGrouped(node, uses.sizes()) : Edit();
}

}  // namespace weir
