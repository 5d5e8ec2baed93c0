#ifndef WEIR_FORMATS_NODE_LIST_H_
#define WEIR_FORMATS_NODE_LIST_H_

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

  // `base`, or if a node has that name, a longer one that none has.
  std::string FreeName(std::string base) const;

  void Add(NodeRecord node);
  void Rename(const std::string& from, const std::string& to);

  // Makes the readers of each of these tensors, "name:index", read its replacement.
  void Rewire(const absl::flat_hash_map<std::string, std::string>& replacements);

  // The names of all that `roots` need, and of themselves, in the list's order. A variable needs
  // its initial value.
  std::vector<std::string> NeededBy(std::vector<std::string> roots) const;

  std::vector<NodeRecord> TakeNeededBy(std::vector<std::string> roots) &&;

 private:
  // Calls `visit` with each name of a tensor or a node that any node holds.
  void ForEachReference(absl::FunctionRef<void(std::string&)> visit);

  std::vector<NodeRecord> nodes_;
  absl::flat_hash_map<std::string, size_t> positions_;
};

// "name:0" for "name".
std::string WithIndex(std::string_view tensor);

}  // namespace weir

#endif  // WEIR_FORMATS_NODE_LIST_H_
