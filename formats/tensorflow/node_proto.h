// Nodes and their attributes, to and from their messages.

#ifndef WEIR_FORMATS_TENSORFLOW_NODE_PROTO_H_
#define WEIR_FORMATS_TENSORFLOW_NODE_PROTO_H_

#include <filesystem>
#include <span>

#include "weir/formats/tensorflow/tensor_proto.h"
#include "weir/graph/import.h"
#include "weir/proto/graph.pb.h"

namespace weir {

// An attribute that is malformed, or of a kind that Weir lacks, becomes an OpaqueAttr.
NodeRecord DecodeNode(proto::NodeDef message, const FileExcerpt& source = {});

// A decoded node may use no file. The first of these lets tables read those in the folder of
// `model`, and the second is for a node that the program itself has described.
void AllowAssets(std::span<NodeRecord> nodes, const std::filesystem::path& model);
void AllowAnyFile(NodeRecord& node);

// Fails if a constant cannot be loaded.
Status EncodeNode(const NodeRecord& node, proto::NodeDef& message);

}  // namespace weir

#endif  // WEIR_FORMATS_TENSORFLOW_NODE_PROTO_H_
