#include <algorithm>

#include "weir/ops/fused/transformer.h"
#include "weir/ops/reshape.h"
#include "weir/ops/rewrites/layout/rules.h"
#include "weir/ops/rewrites/match.h"
#include "weir/ops/rewrites/positions.h"

namespace weir {
namespace {

using Axes = AttentionParams::Axes;

// Follows the axes of an input of attention back through the ops that only move its elements.
class Trace {
 public:
  Trace(const Shape& shape, const AttentionParams::Factor& factor)
      : factor_(factor), sizes_(shape.begin(), shape.end()) {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      (shape[axis] == 1 ? units_ : order_).push_back(axis);
    }
  }

  // Steps from the result of a Transpose or of a pick to its input, if that splits no axis.
  bool StepBack(const Node& node) {
    const Shape& input = node.inputs[0].shape();
    std::optional<std::vector<Axes>> groups = GroupedAs(node.outputs[0].shape);
    if (!groups || input.num_elements() <= 0) return false;
    std::vector<Axes> before(input.rank());
    if (const std::optional<Axes> axes = PermutationOf(node)) {
      for (size_t i = 0; i < axes->size(); ++i) before[(*axes)[i]] = (*groups)[i];
    } else if (const auto pick = PickOf(node); pick && !factor_.pick) {
      factor_.pick = {std::ssize(sizes_), pick->index};
      sizes_.push_back(input[static_cast<int>(pick->axis)]);
      before = *groups;
      before.insert(before.begin() + pick->axis, {factor_.pick->axis});
    } else {
      return false;
    }
    order_.clear();
    for (const Axes& group : before) order_.insert(order_.end(), group.begin(), group.end());
    return true;
  }

  // `source`, which is where the trace has got to, with those axes, and how to read it.
  Output Reshaped(Value source, AttentionParams::Factor& factor) const {
    Axes all = units_;
    all.insert(all.end(), order_.begin(), order_.end());
    const auto renumber = [&](int64_t& axis) { axis = std::ranges::find(all, axis) - all.begin(); };
    factor = factor_;
    std::ranges::for_each(factor.axes, renumber);
    if (factor.pick) renumber(factor.pick->axis);
    return Reshape(source.output(), Permuted(sizes_, all));
  }

 private:
  // For each axis of `shape`, the traced axes that make it up.
  std::optional<std::vector<Axes>> GroupedAs(const Shape& shape) const {
    std::vector<Axes> groups;
    auto next = order_.begin();
    for (const int64_t size : shape) {
      Axes& group = groups.emplace_back();
      int64_t product = 1;
      for (; product < size && next != order_.end(); ++next) {
        product *= sizes_[*next];
        group.push_back(*next);
      }
      if (product != size) return std::nullopt;
    }
    return next == order_.end() ? std::optional(groups) : std::nullopt;
  }

  AttentionParams::Factor factor_;
  std::vector<int64_t> sizes_;  // Of the input's axes, and then of any that was picked from.
  Axes units_;                  // Those of size 1, which can go anywhere.
  Axes order_;                  // The others, as they lie in memory.
};

}  // namespace

Edit ReadHeadsInPlace(const Node& node, const Uses& /*uses*/) {
  if (!node.Is("_Attention")) return {};
  AttentionParams params = node.params.as<AttentionParams>();
  std::vector<Input> inputs = InputsOf(node);
  bool changed = false;
  for (int i = 0; i < 3; ++i) {
    if (node.inputs[i].shape().num_elements() <= 0) continue;
    Trace trace(node.inputs[i].shape(), params.factors[i]);
    std::optional<Value> source;
    for (const Node* at = node.inputs[i].node; !at->inputs.empty(); at = at->inputs[0].node) {
      // Only a view whose shapes are known can have no error left to report.
      if (at->op->traits.view && at->outputs[0].shape.known() && at->inputs[0].shape().known())
        continue;
      if (at->outputs.size() != 1 || !trace.StepBack(*at)) break;
      source = at->inputs[0];
    }
    if (source) inputs[i] = trace.Reshaped(*source, params.factors[i]);
    changed |= source.has_value();
  }
  return changed ? Edit{Attention(inputs, params)} : Edit();
}

}  // namespace weir
