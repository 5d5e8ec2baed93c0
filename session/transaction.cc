#include "weir/session/transaction.h"

#include <algorithm>
#include <atomic>

#include "weir/core/errors.h"
#include "weir/core/variant.h"

namespace weir {

Status CheckFits(const Node& variable, const Tensor& value, std::string_view whose) {
  const Operand& declared = variable.outputs[0];
  if (value.dtype() == declared.dtype && value.shape().CompatibleWith(declared.shape)) return {};
  return variable.Blame(InvalidArgument("it is ", declared.dtype, declared.shape, " but ", whose,
                                        " is ", value.dtype(), value.shape()));
}

Status Transaction::Begin(std::span<Tensor> ports, bool& outdated) {
  if (program_.variables.empty() && program_.folded.empty()) return {};
  lock_ = std::unique_lock(StoreState::Of(program_.runtime->store()).mutex);
  outdated = std::ranges::any_of(program_.folded, &FoldedVariable::outdated);
  if (outdated)
    return Error(StatusCode::kUnavailable, "a variable changed as the plan was compiled");
  bool writes = false;
  for (const Program::Variable& variable : program_.variables) {
    Tensor& value = *variable.cell;
    writes |= variable.after != kNone;
    if (variable.has_value != kNone) {
      ports[program_.values[variable.has_value].port] = Tensor::Scalar(value.ok());
    }
    if (variable.before == kNone) continue;
    if (!value.ok()) {
      // A branch may yet give it a value, or may not be taken.
      const Program::ValueInfo& before = program_.values[variable.before];
      if (before.handed && before.last_reader == kNone && !before.outlives_run) continue;
      return variable.source->Blame(
          Error(StatusCode::kFailedPrecondition,
                "it has no value: run its initialiser or restore a checkpoint first"));
    }
    WEIR_RETURN_IF_ERROR(CheckFits(*variable.source, value, "its value in the store"));
    if (program_.values[variable.before].read_on_gpu && value.device() == kCpu) {
      WEIR_ASSIGN_OR_RETURN(value, CopyTo(program_.runtime->device(kGpu)->memory(), value));
    }
    const bool in_place = variable.after != kNone && TensorAccess::Exclusive(value);
    ports[program_.values[variable.before].port] = in_place ? value : TensorAccess::ReadOnly(value);
  }
  // What the last reader of a value did comes before the writes to it.
  std::atomic_thread_fence(std::memory_order_acquire);
  if (!writes) lock_.unlock();
  return {};
}

Status Transaction::Commit(std::span<Tensor> ports) {
  const auto next = [&](const Program::Variable& variable) -> Tensor& {
    return ports[program_.values[variable.after].port];
  };
  for (const Program::Variable& variable : program_.variables) {
    if (variable.after == kNone) continue;
    Tensor& value = next(variable);
    if (!value.ok()) continue;  // It had none, and the branch that assigns one was not taken.
    WEIR_RETURN_IF_ERROR(CheckFits(*variable.source, value, "the value that is assigned"));
    // What a handover gives may be a feed, or a part of one.
    const bool unchanged = value.data() == variable.cell->data();
    const bool unknown_owner = program_.values[program_.values[variable.after].root].handed &&
                               !unchanged && !IsSoleOwner(value);
    if (!program_.IsFed(variable.after) && !unknown_owner) continue;
    value = value.CopyToHost();
    WEIR_RETURN_IF_ERROR(value.status());
  }
  for (const Program::Variable& variable : program_.variables) {
    if (variable.after != kNone) *variable.cell = next(variable);
  }
  return {};
}

}  // namespace weir
