#include "weir/session/folder.h"

#include <algorithm>
#include <mutex>

#include "weir/core/budget.h"
#include "weir/core/errors.h"

namespace weir {
namespace {

int64_t BytesOf(const Operand& operand) {
  return operand.shape.num_elements() * static_cast<int64_t>(SizeOf(operand.dtype));
}

bool IsSmall(const Operand& operand) {
  return std::cmp_less_equal(BytesOf(operand), Constant::kSmallBytes);
}

Result<std::vector<Tensor>> Compute(Device& cpu, const OpDef& op, const Problem& problem) {
  std::vector<Tensor> outputs(problem.num_outputs());
  const auto results = std::span(problem.operands).subspan(problem.num_inputs);
  if (std::ranges::all_of(results,
                          [](const Operand& result) { return result.shape.num_elements() == 0; })) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      WEIR_ASSIGN_OR_RETURN(outputs[i], Allocate(HostMemory(), results[i].dtype, results[i].shape));
    }
    return outputs;
  }

  for (const Operand& operand : problem.operands) {
    if (op.traits.view || op.traits.shape_only || IsSmall(operand)) continue;
    WEIR_RETURN_IF_ERROR(SpendOnFolding(BytesOf(operand)));
  }
  std::vector<std::shared_ptr<const Tensor>> loaded(problem.num_inputs);
  std::vector<Tensor> inputs(problem.num_inputs);
  for (int i = 0; i < problem.num_inputs && !op.traits.shape_only; ++i) {
    WEIR_ASSIGN_OR_RETURN(loaded[i], problem.input(i).constant->Load());
    inputs[i] = *loaded[i];
  }
  if (op.traits.view) {
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = inputs[i].Reshaped(results[i].shape);
    return outputs;
  }
  WEIR_ASSIGN_OR_RETURN(const PreparedKernel prepared, Prepare(cpu, problem));
  return RunOnce(cpu, problem, *prepared.kernel, inputs);
}

}  // namespace

Result<std::vector<ConstantPtr>> Evaluate(const std::shared_ptr<Device>& cpu, const OpDef& op,
                                          const Params& params, std::vector<Operand> inputs,
                                          const std::vector<Operand>& outputs) {
  const auto problem =
      std::make_shared<const Problem>(Problem::Of(op.name, params, std::move(inputs), outputs));
  std::vector<ConstantPtr> constants(outputs.size());
  if (std::ranges::all_of(outputs, IsSmall)) {
    WEIR_ASSIGN_OR_RETURN(const std::vector<Tensor> values, Compute(*cpu, op, *problem));
    std::ranges::transform(values, constants.begin(), Constant::Of);
    return constants;
  }
  for (int i = 0; i < std::ssize(outputs); ++i) {
    const auto recipe = [cpu, op = &op, problem, i]() -> Result<Tensor> {
      WEIR_ASSIGN_OR_RETURN(std::vector<Tensor> values, Compute(*cpu, *op, *problem));
      return std::move(values[i]);
    };
    WEIR_ASSIGN_OR_RETURN(constants[i],
                          Constant::FromRecipe(outputs[i].dtype, outputs[i].shape, recipe));
  }
  return constants;
}

bool Folder::CanFold(const Node& node) {
  const OpTraits& traits = node.op->traits;
  const auto known = [&](const Value& input) {
    return traits.shape_only ? input.shape().known() : input.constant() != nullptr;
  };
  return !traits.stateful && !traits.dynamic && !node.inputs.empty() &&
         std::ranges::all_of(node.inputs, known) &&
         std::ranges::all_of(node.outputs, &Shape::known, &Operand::shape);
}

Result<std::vector<ConstantPtr>> Folder::Fold(const Node& node) {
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

void Folder::Prune() {
  const std::scoped_lock lock(mutex_);
  absl::erase_if(folded_, [](const auto& entry) { return entry.second.expired(); });
}

}  // namespace weir
