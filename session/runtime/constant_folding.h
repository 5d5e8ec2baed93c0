#ifndef WEIR_SESSION_RUNTIME_CONSTANT_FOLDING_H_
#define WEIR_SESSION_RUNTIME_CONSTANT_FOLDING_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "weir/core/device.h"
#include "weir/core/os/fork_safety.h"
#include "weir/graph/node.h"

namespace weir {

// Folds nodes, and gives every plan of a session the same constant for the same computation, so
// that they share its packed forms too.
class ConstantFolder {
 public:
  explicit ConstantFolder(std::shared_ptr<Device> cpu) : cpu_(std::move(cpu)) {}

  static bool CanFold(const Node& node);

  Result<std::vector<ConstantPtr>> Fold(const Node& node);

  // Forgets the constants that nobody keeps.
  void Prune();

 private:
  const std::shared_ptr<Device> cpu_;
  Mutex mutex_;
  absl::flat_hash_map<std::string, std::weak_ptr<const Constant>> folded_;
};

}  // namespace weir

#endif  // WEIR_SESSION_RUNTIME_CONSTANT_FOLDING_H_
