#ifndef WEIR_SESSION_STORE_H_
#define WEIR_SESSION_STORE_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "weir/core/tensor.h"

namespace [[gnu::visibility("default")]] weir {

class StoreState;

// The values of variables, by name. It is a handle: copies share the values, and so do the sessions
// that are given it. Any number of threads may use it at once.
//
// Runs that write take turns. Others go on side by side, each with the values from when it began.
class VariableStore {
 public:
  VariableStore();

  // No move leaves a store without its values.
  VariableStore(const VariableStore&) = default;
  VariableStore& operator=(const VariableStore&) = default;

  // Those that have a value, sorted.
  std::vector<std::string> names() const;

  // A read-only snapshot, which later updates leave alone.
  Result<Tensor> Get(std::string_view name) const;

  // Takes a tensor that is moved in, and copies one that could still change. It must have the dtype
  // and the shape of the value that it replaces.
  Status Set(std::string_view name, Tensor value) const;

 private:
  friend class StoreState;

  std::shared_ptr<StoreState> state_;
};

}  // namespace weir

#endif  // WEIR_SESSION_STORE_H_
