#ifndef WEIR_SESSION_PLAN_STATE_H_
#define WEIR_SESSION_PLAN_STATE_H_

#include <memory>
#include <mutex>
#include <vector>

#include "weir/session/execution.h"
#include "weir/session/plan.h"

namespace weir {

struct Plan::State {
  explicit State(Program program) : binder(std::move(program)) {}

  Binder binder;
  std::mutex mutex;
  std::vector<std::unique_ptr<Execution>> idle;  // As many as have ever run at once.
};

}  // namespace weir

#endif  // WEIR_SESSION_PLAN_STATE_H_
