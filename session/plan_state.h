#ifndef WEIR_SESSION_PLAN_STATE_H_
#define WEIR_SESSION_PLAN_STATE_H_

#include <memory>
#include <vector>

#include "weir/session/plan.h"
#include "weir/session/run/execution.h"

namespace weir {

struct [[gnu::visibility("hidden")]] Plan::State final : Reclaimable {
  static Result<std::shared_ptr<State>> Compile(std::shared_ptr<Runtime> runtime, Request request);

  // An idle execution, or a new one.
  std::unique_ptr<Execution> Take();
  void GiveBack(std::unique_ptr<Execution> execution);

  // Drops the idle executions, with their arenas and frames.
  void Reclaim() override;

  // Calls use(execution), and again with a new one for as long as it finds its program outdated.
  template <typename Use>
  auto WhileOutdated(std::unique_ptr<Execution>& execution, const Use& use)
      -> decltype(use(*execution)) {
    for (;;) {
      auto result = use(*execution);
      if (result.ok() || !execution->outdated()) return result;
      WEIR_RETURN_IF_ERROR(Recompile(*execution));
      execution = Take();
    }
  }

  // Calls use(execution) with one that it takes and gives back, within the session's budget.
  template <typename Use>
  auto WithExecution(const Use& use) {
    return Within(*budget, [&] {
      std::unique_ptr<Execution> execution = Take();
      auto result = WhileOutdated(execution, use);
      // One that ran out of memory may have taken an arena that would leave no room for the next.
      if (result.ok() || !IsOutOfMemory(StatusOf(result))) GiveBack(std::move(execution));
      return result;
    });
  }

  static Status StatusOf(const Status& status) { return status; }
  static Status StatusOf(const auto& result) { return result.status(); }

  Status Recompile(const Execution& outdated);

  size_t num_fetches = 0;
  Budget* budget = nullptr;  // The runtime's.

  Mutex compiling;  // It guards these two.
  Request request;
  int recompilations = 0;

  Mutex mutex;
  std::shared_ptr<Binder> binder;
  std::vector<std::unique_ptr<Execution>> idle;  // As many as have ever run at once.
};

}  // namespace weir

#endif  // WEIR_SESSION_PLAN_STATE_H_
