#ifndef WEIR_SESSION_FOLDER_H_
#define WEIR_SESSION_FOLDER_H_

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "weir/core/device.h"
#include "weir/core/fork_safety.h"
#include "weir/graph/node.h"

namespace weir {

// The constants that an op gives for constant inputs, or for inputs of known shapes if it reads no
// more. The outputs' shapes are known. A large result is computed only when somebody loads it.
Result<std::vector<ConstantPtr>> Evaluate(const std::shared_ptr<Device>& cpu, const OpDef& op,
                                          const Params& params, std::vector<Operand> inputs,
                                          const std::vector<Operand>& outputs);

// Folds nodes, and gives every plan of a session the same constant for the same computation, so
// that they share its packed forms too.
class Folder {
 public:
  explicit Folder(std::shared_ptr<Device> cpu) : cpu_(std::move(cpu)) {}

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

#endif  // WEIR_SESSION_FOLDER_H_
