#include "weir/session/run/transaction.h"

#include <algorithm>
#include <atomic>

#include "weir/core/errors.h"
#include "weir/core/variant.h"
#include "weir/session/run/other_gpus.h"

namespace weir {

Status CheckFits(const Node& variable, const Tensor& value, std::string_view whose) {
  const Operand& declared = variable.outputs[0];
  if (value.dtype() == declared.dtype && value.shape().CompatibleWith(declared.shape)) return {};
  return variable.Blame(InvalidArgument("it is ", declared.dtype, declared.shape, " but ", whose,
                                        " is ", value.dtype(), value.shape()));
}

Status Transaction::Begin(bool& outdated) {
  if (program_.variables.empty() && program_.folded.empty()) return {};
  if (program_.writes) WEIR_RETURN_IF_ERROR(turn_.Take(store().writers));
  const std::scoped_lock lock(store().mutex);
  outdated = std::ranges::any_of(program_.folded, &FoldedVariable::outdated);
  if (outdated)
    return Error(StatusCode::kUnavailable, "a variable changed as the plan was compiled");
  for (const Program::Variable& variable : program_.variables) {
    Tensor& value = *variable.cell;
    if (variable.has_value != kNone) PortOf(variable.has_value) = Tensor::Scalar(value.ok());
    if (variable.before == kNone) continue;
    const Program::ValueInfo& before = program_.values[variable.before];
    if (!value.ok()) {
      // A branch may yet give it a value, or may not be taken.
      if (before.handed && before.last_reader == kNone && !before.outlives_run) continue;
      return variable.source->Blame(
          Error(StatusCode::kFailedPrecondition,
                "it has no value: run its initialiser or restore a checkpoint first"));
    }
    WEIR_RETURN_IF_ERROR(CheckFits(*variable.source, value, "its value in the store"));
    if (value.device() == kGpu) {
      WEIR_RETURN_IF_ERROR(variable.source->Blame(TakeFromOtherGpu(value, *program_.runtime)));
    }
    if (before.read_on_gpu && value.device() == kCpu) {
      WEIR_ASSIGN_OR_RETURN(value, CopyTo(program_.runtime->device(kGpu)->memory(), value));
    }
    PortOf(variable.before) = TensorAccess::ReadOnly(value);
  }
  return {};
}

Status Transaction::Settle(bool made_last) {
  for (const Program::Variable& variable : program_.variables) {
    if (variable.after == kNone || program_.values[variable.after].made_last != made_last) continue;
    Tensor& value = PortOf(variable.after);
    if (!value.ok()) continue;  // It had none, and the branch that assigns one was not taken.
    WEIR_RETURN_IF_ERROR(CheckFits(*variable.source, value, "the value that is assigned"));
    // What a host step gives may be a feed, or a part of one.
    const auto has_unknown_owner = [&] {
      if (!program_.values[program_.values[variable.after].root].handed) return false;
      const std::scoped_lock lock(store().mutex);  // No such value is made after the commit point.
      return value.data() != variable.cell->data() && !IsSoleOwner(value);
    };
    if (!program_.IsFed(variable.after) && !has_unknown_owner()) continue;
    Tensor copy = value.CopyToHost();
    WEIR_RETURN_IF_ERROR(copy.status());
    value = std::move(copy);
  }
  return {};
}

void Transaction::AllowUpdatesInPlace() {
  lock_ = std::unique_lock(store().mutex);
  for (const Program::Variable& variable : program_.variables) {
    if (variable.after == kNone || variable.before == kNone) continue;
    Tensor& port = PortOf(variable.before);
    const Tensor& value = *variable.cell;
    if (!port.ok() || port.data() != value.data()) continue;
    port = Tensor();
    port = TensorAccess::Exclusive(value) ? value : TensorAccess::ReadOnly(value);
  }
  // What the last reader of a value did comes before the writes to it.
  std::atomic_thread_fence(std::memory_order_acquire);
}

void Transaction::Commit() {
  if (!program_.writes) return;
  if (!lock_.owns_lock()) lock_ = std::unique_lock(store().mutex);
  for (const Program::Variable& variable : program_.variables) {
    if (variable.after == kNone || !PortOf(variable.after).ok()) continue;
    *variable.cell = PortOf(variable.after);
  }
  lock_.unlock();
}

}  // namespace weir
