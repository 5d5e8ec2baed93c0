#include "weir/session/bind/fused.h"

#include <algorithm>

namespace weir {

void Fused::Set(std::span<const Program::Instruction> members, const Operands& operands) {
  inputs.clear();
  made.clear();
  for (const Program::Instruction& member : members) {
    for (const int input : member.inputs) {
      if (std::ranges::count(made, input) == 0) inputs.push_back(input);
    }
    made.insert(made.end(), member.outputs.begin(), member.outputs.end());
  }

  problem.resource = members[0].resource;
  problem.compute = members[0].op->compute;
  problem.side_by_side = members[0].side_by_side;
  problem.keeps_ties = std::ranges::any_of(members, &Program::Instruction::keeps_ties);
  problem.factors = members[0].factors;
  problem.num_inputs = static_cast<int>(inputs.size());
  problem.operands.clear();
  for (const int value : inputs) problem.operands.push_back(operands.Stored(value));
  for (const int value : made) problem.operands.push_back(operands.Stored(value));
  problem.operations.resize(members.size());
  int next_input = 0;
  int next_made = problem.num_inputs;
  for (size_t i = 0; i < members.size(); ++i) {
    Operation& operation = problem.operations[i];
    operation.op = members[i].op->name;
    operation.params = members[i].params;
    operation.inputs.clear();
    for (const int input : members[i].inputs) {
      const auto found = std::ranges::find(made, input);
      operation.inputs.push_back(found == made.end()
                                     ? next_input++
                                     : problem.num_inputs + static_cast<int>(found - made.begin()));
    }
    operation.outputs.resize(members[i].outputs.size());
    for (int& output : operation.outputs) output = next_made++;
  }
  problem.expiring.clear();
}

}  // namespace weir
