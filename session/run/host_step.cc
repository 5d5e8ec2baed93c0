#include "weir/session/run/host_step.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "weir/core/cancel.h"
#include "weir/core/errors.h"
#include "weir/core/variant.h"
#include "weir/session/run/profiler.h"

namespace weir {
namespace {

Tensor Take(Tensor& tensor) { return std::exchange(tensor, Tensor()); }

}  // namespace

HostStepRunner::HostStepRunner(const Binder& binder, const Program::HostStep& host_step,
                               Profiler* profiler)
    : binder_(binder),
      step_(host_step),
      profiler_(profiler),
      callees_(host_step.callees.size()),
      inputs_(host_step.inputs.size()),
      outputs_(host_step.outputs.size()),
      moves_(host_step.inputs.size()) {
  if (host_step.kind != Control::Kind::kWhile) return;
  results_.resize(host_step.carried.size() + outputs_.size() - inputs_.size());
  for (const int position : host_step.carried) {
    moves_[position] = program_.values[host_step.outputs[position]].known.dtype == kVariant;
  }
}

Status HostStepRunner::Run(std::span<Tensor> ports) {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const auto& [value, last_use, constant] = step_.inputs[i];
    if (constant != nullptr) inputs_[i] = *constant;
    if (value == kNone) continue;
    const Program::ValueInfo& info = program_.values[value];
    inputs_[i] = last_use ? Take(ports[info.port]) : ports[info.port];
    // It may come back as a fetch, through which nobody must change the variable.
    if (program_.values[info.root].stored) inputs_[i] = TensorAccess::ReadOnly(Take(inputs_[i]));
  }
  const Status status = UnlessOutOfMemory([&] {
    if (step_.callees.empty()) return Apply();
    return step_.kind == Control::Kind::kWhile ? Loop() : Branch();
  });
  for (Tensor& input : inputs_) input = Tensor();
  for (size_t i = 0; i < outputs_.size(); ++i) {
    Tensor output = Take(outputs_[i]);
    const int port = program_.values[step_.outputs[i]].port;
    if (port != kNone) ports[port] = std::move(output);
  }
  return step_.source->Blame(status);
}

Status HostStepRunner::Apply() {
  if (step_.op != &kHasValueOp && !std::ranges::all_of(inputs_, &Tensor::ok)) {
    return MissingValue("an input");
  }
  if (profiler_ == nullptr) return step_.op->apply(step_.params, inputs_, outputs_);
  const Profiler::Clock::time_point start = Profiler::Clock::now();
  Status status = step_.op->apply(step_.params, inputs_, outputs_);
  profiler_->Record(step_, start);
  return status;
}

template <typename Give>
Status HostStepRunner::Call(int callee, std::span<Tensor> results, const Give& give) {
  const auto& [program, fault, arguments] = step_.callees[callee];
  if (program == nullptr) return fault;
  std::unique_ptr<Execution>& execution = callees_[callee];
  if (execution == nullptr) {
    execution = std::make_unique<Execution>(binder_.Of(step_.callees[callee]), profiler_);
  }
  for (int i = 0; i < std::ssize(arguments); ++i) give(arguments[i], execution->argument(i));
  return execution->Call(results);
}

Status HostStepRunner::Branch() {
  if (!inputs_[0].ok()) return MissingValue("the condition");
  WEIR_ASSIGN_OR_RETURN(const int branch,
                        ChooseBranch(step_.kind, static_cast<int>(callees_.size()), inputs_[0]));
  return Call(branch, outputs_, [&](int position, Tensor& to) { to = Take(inputs_[position]); });
}

Status HostStepRunner::Loop() {
  for (size_t i = inputs_.size(); i < outputs_.size(); ++i) {
    outputs_[i] = Box(std::make_shared<TensorList>());
  }
  const absl::Cleanup drop_spares = [&] {
    for (Tensor& spare : results_) spare = Tensor();
    verdict_ = Tensor();
  };
  for (;;) {
    WEIR_ASSIGN_OR_RETURN(const bool continues, Continues());
    if (!continues) break;
    WEIR_RETURN_IF_ERROR(CancelScope::Check());
    WEIR_RETURN_IF_ERROR(Iterate());
  }
  for (const int position : step_.carried) outputs_[position] = Take(inputs_[position]);
  return {};
}

Result<bool> HostStepRunner::Continues() {
  WEIR_RETURN_IF_ERROR(
      Call(0, {&verdict_, 1}, [&](int position, Tensor& to) { to = inputs_[position]; }));
  WEIR_ASSIGN_OR_RETURN(const int branch, ChooseBranch(Control::Kind::kIf, 2, verdict_));
  if (!IsSoleOwner(verdict_)) verdict_ = Tensor();
  return branch == 0;
}

// A list is moved into the body, which can then change it in place. A tensor stays behind, and its
// buffer takes the result of the iteration after next.
Status HostStepRunner::Iterate() {
  WEIR_RETURN_IF_ERROR(Call(1, results_, [&](int position, Tensor& to) {
    if (moves_[position]) {
      to = Take(inputs_[position]);
    } else {
      to = inputs_[position];
    }
  }));
  const size_t carried = step_.carried.size();
  for (size_t i = carried; i < results_.size(); ++i) {
    WEIR_ASSIGN_OR_RETURN(TensorList * record,
                          Unbox<TensorList>(outputs_[inputs_.size() + i - carried]));
    record->items.push_back(Take(results_[i]));
  }
  for (size_t i = 0; i < carried; ++i) std::swap(results_[i], inputs_[step_.carried[i]]);
  for (size_t i = 0; i < carried; ++i) {
    if (results_[i].dtype() == kVariant || !IsSoleOwner(results_[i])) results_[i] = Tensor();
  }
  return {};
}

}  // namespace weir
