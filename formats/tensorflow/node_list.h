#ifndef WEIR_FORMATS_TENSORFLOW_NODE_LIST_H_
#define WEIR_FORMATS_TENSORFLOW_NODE_LIST_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "weir/graph/import.h"

namespace weir {

// A file's nodes, to be edited before they become a graph.
class NodeList {
 public:
  explicit NodeList(std::vector<NodeRecord> nodes);

  // The node behind an input such as "name:1" or "^name", or null. Add moves the nodes.
  NodeRecord* Find(std::string_view input);

  // Their names must stay as they are.
  std::span<NodeRecord> all() { return nodes_; }

  // `base`, or if a node has that name, a longer one that none has.
  std::string FreeName(std::string base) const;

  void Add(NodeRecord node);
  void Rename(const std::string& from, const std::string& to);

  // Makes the readers of each of these tensors, "name:index", read its replacement.
  void Rewire(const absl::flat_hash_map<std::string, std::string>& replacements);

  // The names of all that `roots` need, and of themselves, in the list's order.
  enum Needs : uint8_t { kInputsOnly, kInitialValuesToo };
  std::vector<std::string> NeededBy(std::vector<std::string> roots,
                                    Needs needs = kInitialValuesToo) const;

  std::vector<NodeRecord> TakeNeededBy(std::vector<std::string> roots) &&;

 private:
  // Calls `visit` with each name of a tensor or a node that any node holds.
  void ForEachReference(absl::FunctionRef<void(std::string&)> visit);

  std::vector<NodeRecord> nodes_;
  absl::flat_hash_map<std::string, size_t> positions_;
};

// "name:0" for "name".
std::string WithIndex(std::string_view tensor);

bool NamesVariable(const NodeRecord& node);

// A variable's name in the store.
std::string SharedNameOf(const NodeRecord& variable);

// In TensorFlow, variables with one name are different if their containers are. The store has only
// names, so this renames such variables to "container/name".
void SeparateContainers(std::span<NodeRecord> nodes);

}  // namespace weir

#endif  // WEIR_FORMATS_TENSORFLOW_NODE_LIST_H_
