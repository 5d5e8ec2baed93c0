#include "weir/session/runtime/constant_folding.h"

#include <algorithm>
#include <mutex>

#include "weir/core/errors.h"
#include "weir/graph/evaluate.h"

namespace weir {

bool ConstantFolder::CanFold(const Node& node) {
  const OpTraits& traits = node.op->traits;
  const auto known = [&](const Value& input) {
    return traits.shape_only ? input.shape().known() : input.constant() != nullptr;
  };
  return !traits.stateful && !traits.dynamic && !node.inputs.empty() &&
         std::ranges::all_of(node.inputs, known) &&
         std::ranges::all_of(node.outputs, &Shape::known, &Operand::shape);
}

Result<std::vector<ConstantPtr>> ConstantFolder::Fold(const Node& node) {
  std::string key = absl::StrCat(node.op_name, "(");
  AppendIdentity(node.attrs, key);
  std::vector<Operand> inputs;
  for (const Value& input : node.inputs) {
    inputs.push_back(input.operand());
    absl::StrAppend(&key, ",", input.shape());
    if (input.constant()) input.constant()->AppendIdentity(key);
  }
  WEIR_ASSIGN_OR_RETURN(std::vector<ConstantPtr> constants,
                        Evaluate(cpu_, *node.op, node.params, std::move(inputs), node.outputs));
  const std::scoped_lock lock(mutex_);
  for (size_t i = 0; i < constants.size(); ++i) {
    std::weak_ptr<const Constant>& known = folded_[absl::StrCat(i, ":", key)];
    if (ConstantPtr earlier = known.lock()) constants[i] = std::move(earlier);
    known = constants[i];
  }
  return constants;
}

void ConstantFolder::Prune() {
  const std::scoped_lock lock(mutex_);
  absl::erase_if(folded_, [](const auto& entry) { return entry.second.expired(); });
}

}  // namespace weir
