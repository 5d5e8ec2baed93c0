#ifndef WEIR_FORMATS_TENSORFLOW_LIBRARY_WRITER_H_
#define WEIR_FORMATS_TENSORFLOW_LIBRARY_WRITER_H_

#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "weir/graph/import.h"
#include "weir/proto/graph.pb.h"

namespace weir {

// Whether a GraphDef can be that large.
Status CheckGraphDefSize(size_t bytes);

// Encodes nodes, and adds the functions that they own to a GraphDef's library.
class LibraryWriter {
 public:
  explicit LibraryWriter(proto::GraphDef& graph);

  Status Encode(NodeRecord node, proto::NodeDef& message);

 private:
  // Replaces `function` by one that has only the name under which the library holds it.
  Status Refer(FunctionPtr& function);
  Status EncodeBody(const Function& function, proto::FunctionDef& message);

  proto::GraphDef& graph_;
  absl::flat_hash_set<std::string> names_;
  absl::flat_hash_map<const Function*, FunctionPtr> references_;
  size_t constant_bytes_ = 0;
};

}  // namespace weir

#endif  // WEIR_FORMATS_TENSORFLOW_LIBRARY_WRITER_H_
