#ifndef WEIR_FORMATS_IO_LOAD_BUDGET_H_
#define WEIR_FORMATS_IO_LOAD_BUDGET_H_

#include <cstdint>
#include <limits>
#include <memory>

#include "weir/core/budget.h"

namespace weir {

// What `load` returns, with a budget of its own.
template <typename Load>
auto LoadWithin(Limits limits, const Load& load) -> decltype(load()) {
  // A large tensor costs nothing until a run needs it, so that is for the session to judge.
  limits.tensor_bytes = std::numeric_limits<int64_t>::max();
  return UnlessOutOfMemory([&] {
    const auto budget = std::make_shared<Budget>(limits);
    return Within(*budget, load);
  });
}

}  // namespace weir

#endif  // WEIR_FORMATS_IO_LOAD_BUDGET_H_
