#include "weir/session/bind/operands.h"

#include "weir/core/errors.h"
#include "weir/graph/evaluate.h"
#include "weir/session/runtime/key.h"

namespace weir {

Status Operands::Derive(const Program::Instruction& instruction) {
  const auto record = [&](auto&& outputs) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      operands_[instruction.outputs[i]] = std::move(outputs[i]);
    }
    return Status();
  };
  if (!instruction.at_bind) {
    WEIR_ASSIGN_OR_RETURN(std::vector<Operand> outputs, Infer(instruction));
    return record(outputs);
  }
  // Each layer of a network repeats the same arithmetic on the same shapes. It is done once, so
  // equal results are one Constant, and an address stands for a value.
  key_.clear();
  AppendToKey(key_, instruction.kind);
  for (const int value : instruction.inputs) {
    const Operand& input = (*this)[value];
    if (instruction.op->traits.shape_only) {
      AppendToKey(key_, input.shape.rank());
      AppendToKey(key_, input.shape.sizes());
    } else {
      AppendToKey(key_, reinterpret_cast<intptr_t>(input.constant.get()));
    }
  }
  const auto [entry, added] = evaluated_.try_emplace(key_);
  if (added) {
    WEIR_ASSIGN_OR_RETURN(entry->second, Evaluate(instruction));
  }
  return record(std::as_const(entry->second));
}

Result<std::vector<Operand>> Operands::Infer(const Program::Instruction& instruction) {
  const OpDef& op = *instruction.op;
  const int count = static_cast<int>(instruction.inputs.size());
  inputs_.clear();
  for (int i = 0; i < count; ++i) {
    Operand& input = inputs_.emplace_back((*this)[instruction.inputs[i]]);
    if (!op.shape_inputs.contains(i, count) || input.constant->held()) continue;
    WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<const Tensor> value, input.constant->Load());
    input.constant = Constant::Of(*value);
    operands_[instruction.inputs[i]] = input;
  }
  WEIR_ASSIGN_OR_RETURN(std::vector<Operand> outputs, weir::Infer(op, instruction.params, inputs_));
  for (const Operand& output : outputs) {
    // This is where a product of sizes that overflowed, and so became unknown, comes to light.
    if (op.traits.dynamic || output.shape.known()) continue;
    WEIR_RETURN_IF_ERROR(ByteSize(output.dtype, output.shape).status());
  }
  return outputs;
}

Result<std::vector<Operand>> Operands::Evaluate(const Program::Instruction& instruction) {
  WEIR_ASSIGN_OR_RETURN(std::vector<Operand> outputs, Infer(instruction));
  for (const int value : instruction.inputs) {
    const ConstantPtr& source = program_.values[value].known.constant;
    if (source == nullptr || source->held() || instruction.op->traits.shape_only) continue;
    WEIR_ASSIGN_OR_RETURN(sources_.emplace_back(), source->Load());
  }
  WEIR_ASSIGN_OR_RETURN(std::vector<ConstantPtr> constants,
                        weir::Evaluate(program_.runtime->device(kCpu), *instruction.op,
                                       instruction.params, inputs_, outputs));
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i].constant = std::move(constants[i]);
  return outputs;
}

}  // namespace weir
