#ifndef WEIR_SESSION_BIND_OPERANDS_H_
#define WEIR_SESSION_BIND_OPERANDS_H_

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "weir/session/compile/program.h"

namespace weir {

// What Bind knows of a segment's values: all their shapes, and the results of shape arithmetic.
class Operands {
 public:
  explicit Operands(const Program& program) : program_(program) {}

  void Reserve(size_t values) { operands_.reserve(values); }

  const Operand& operator[](int value) const {
    const auto found = operands_.find(value);
    return found == operands_.end() ? program_.values[value].known : found->second;
  }

  // As a kernel finds it.
  Operand Stored(int value) const {
    Operand operand = (*this)[value];
    const Program::ValueInfo& info = program_.values[value];
    if (info.stored_as != info.known.dtype) operand.dtype = info.stored_as;
    return operand;
  }

  void Set(int value, Operand operand) { operands_[value] = std::move(operand); }

  // Works out what is known of the instruction's outputs.
  Status Derive(const Program::Instruction& instruction);

  // The large constants that results were computed from.
  std::vector<std::shared_ptr<const Tensor>> TakeSources() { return std::move(sources_); }

 private:
  // It leaves the instruction's inputs in `inputs_`.
  Result<std::vector<Operand>> Infer(const Program::Instruction& instruction);
  Result<std::vector<Operand>> Evaluate(const Program::Instruction& instruction);

  const Program& program_;
  absl::flat_hash_map<int, Operand> operands_;  // By value.
  // The outputs of what has been evaluated. They keep alive the constants that the keys point to.
  absl::flat_hash_map<std::string, std::vector<Operand>> evaluated_;
  std::vector<std::shared_ptr<const Tensor>> sources_;

  // These are reused from one instruction to the next, which saves most of Bind's allocations.
  std::string key_;
  std::vector<Operand> inputs_;
};

}  // namespace weir

#endif  // WEIR_SESSION_BIND_OPERANDS_H_
