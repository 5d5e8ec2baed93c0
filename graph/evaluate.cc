#include "weir/graph/evaluate.h"

#include <algorithm>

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
  auto problem =
      std::make_shared<Problem>(Problem::Of(op.name, params, std::move(inputs), outputs));
  problem->keeps_ties = true;  // No shortcut pays for a single run.
  problem->compute = op.compute;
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

}  // namespace weir
