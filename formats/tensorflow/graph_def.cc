#include "weir/formats/tensorflow/graph_def.h"

#include <algorithm>

#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "google/protobuf/text_format.h"
#include "weir/core/budget.h"
#include "weir/core/cancel.h"
#include "weir/core/errors.h"
#include "weir/formats/io/text_proto.h"
#include "weir/formats/io/wire_field.h"
#include "weir/formats/tensorflow/functions.h"
#include "weir/formats/tensorflow/library_writer.h"
#include "weir/formats/tensorflow/node_list.h"
#include "weir/formats/tensorflow/node_proto.h"

namespace weir {
namespace {

namespace io = google::protobuf::io;
using google::protobuf::TextFormat;

// Before this producer version, a placeholder whose shape has no axes may have any shape.
constexpr int kScalarPlaceholdersVersion = 22;

constexpr std::string_view kBinaryGraph = "a binary GraphDef";

Status NotBinaryGraph() { return DamagedOrNot(kBinaryGraph); }

bool IsScalarPlaceholder(const NodeRecord& node) {
  return node.op == "Placeholder" &&
         AttrReader(node.attrs).Optional("shape", Shape::UnknownRank()).rank() == 0;
}

// Adds the nodes of `message` to `nodes`, and keeps the rest of it for saving.
Result<Graph> Assemble(std::vector<NodeRecord> nodes, proto::GraphDef message, const OpTable& ops,
                       const std::filesystem::path& path) {
  const std::string origin = path.filename();
  WEIR_RETURN_IF_ERROR(CheckNodes(message.node_size()));
  for (proto::NodeDef& node : *message.mutable_node()) nodes.push_back(DecodeNode(std::move(node)));
  message.clear_node();
  if (message.versions().producer() < kScalarPlaceholdersVersion) {
    for (NodeRecord& node : nodes) {
      if (IsScalarPlaceholder(node)) node.attrs["shape"] = Shape::UnknownRank();
    }
  }
  WEIR_ASSIGN_OR_RETURN(nodes, InlineCalls(std::move(nodes), message.library(), ops, origin));
  SeparateContainers(nodes);
  if (!path.empty()) AllowAssets(nodes, path);
  return Import({std::move(nodes), message.SerializeAsString()}, ops, origin);
}

Result<Graph> Parse(std::string_view bytes, GraphFormat format, const OpTable& ops,
                    const std::filesystem::path& path) {
  WEIR_RETURN_IF_ERROR(CheckGraphDefSize(bytes.size()));
  proto::GraphDef message;
  if (format == GraphFormat::kText) {
    WEIR_RETURN_IF_ERROR(ParseText(bytes, "a text GraphDef", message));
  } else if (!message.ParseFromString(bytes)) {
    return NotBinaryGraph();
  }
  return Assemble({}, std::move(message), ops, path);
}

// Parses one node at a time, so that the weights are never all in memory.
Result<Graph> ReadBinary(const std::shared_ptr<const InputFile>& file, WeightReader& weights,
                         const OpTable& ops) {
  std::vector<NodeRecord> nodes;
  proto::GraphDef rest;
  for (size_t offset = 0; offset < file->size();) {
    WEIR_ASSIGN_OR_RETURN(const WireField field, ReadWireField(*file, offset, kBinaryGraph));
    WEIR_ASSIGN_OR_RETURN(const std::string bytes, file->Read(offset, field.head + field.body));
    if (field.number == proto::GraphDef::kNodeFieldNumber && field.delimited) {
      WEIR_RETURN_IF_ERROR(CheckNodes(std::ssize(nodes) + 1));
      WEIR_RETURN_IF_ERROR(CancelScope::Check());
      proto::NodeDef node;
      if (!node.ParseFromString(std::string_view(bytes).substr(field.head)))
        return NotBinaryGraph();
      nodes.push_back(DecodeNode(std::move(node), {file, offset, bytes, &weights}));
    } else if (!rest.MergeFromString(bytes)) {
      return NotBinaryGraph();
    }
    offset += bytes.size();
  }
  return Assemble(std::move(nodes), std::move(rest), ops, file->path());
}

Result<proto::GraphDef> Encode(const Graph& graph) {
  WEIR_RETURN_IF_ERROR(graph.status());
  WEIR_ASSIGN_OR_RETURN(const GraphRecord record, Export(graph));
  proto::GraphDef message;
  if (!message.ParseFromString(record.extras)) return Internal("the graph's extras are damaged");
  // An old graph keeps its version if it can: TensorFlow refuses some old ops in newer graphs.
  if (message.versions().producer() < kScalarPlaceholdersVersion &&
      (!message.has_versions() || std::ranges::any_of(record.nodes, IsScalarPlaceholder))) {
    message.mutable_versions()->set_producer(kScalarPlaceholdersVersion);
  }
  LibraryWriter writer(message);
  for (const NodeRecord& node : record.nodes) {
    WEIR_RETURN_IF_ERROR(writer.Encode(node, *message.add_node()));
  }
  WEIR_RETURN_IF_ERROR(CheckGraphDefSize(message.ByteSizeLong()));
  return message;
}

}  // namespace

GraphFormat FormatOf(const std::filesystem::path& path) {
  if (HasExtension(path, ".onnx")) return GraphFormat::kOnnx;
  return HasExtension(path, ".pbtxt") ? GraphFormat::kText : GraphFormat::kBinary;
}

Result<Graph> LoadGraphDef(const std::shared_ptr<const InputFile>& file, WeightReader& weights,
                           const OpTable& ops) {
  WEIR_RETURN_IF_ERROR(CheckGraphDefSize(file->size()));
  if (FormatOf(file->path()) == GraphFormat::kBinary) {
    Result<Graph> graph = ReadBinary(file, weights, ops);
    // tf.io.write_graph writes text by default, whatever the file is called.
    if (graph.ok() || !IsText(*file)) return graph;
  }
  WEIR_ASSIGN_OR_RETURN(const std::string text, file->Read(0, file->size()));
  return Parse(text, GraphFormat::kText, ops, file->path());
}

Result<Graph> ParseGraphDef(std::string_view bytes, GraphFormat format, const OpTable& ops) {
  Result<Graph> graph = Parse(bytes, format, ops, "");
  if (graph.ok() || format == GraphFormat::kText || !IsText(bytes)) return graph;
  return Parse(bytes, GraphFormat::kText, ops, "");
}

Result<std::string> SerializeGraphDef(const Graph& graph, GraphFormat format) {
  WEIR_ASSIGN_OR_RETURN(const proto::GraphDef message, Encode(graph));
  std::string bytes;
  if (format == GraphFormat::kText) {
    if (!TextFormat::PrintToString(message, &bytes)) return Internal("printing the graph failed");
  } else {
    bytes.resize(message.ByteSizeLong());
    io::ArrayOutputStream array(bytes.data(), static_cast<int>(bytes.size()));
    io::CodedOutputStream output(&array);
    output.SetSerializationDeterministic(true);  // Otherwise attributes come in any order.
    message.SerializeWithCachedSizes(&output);
  }
  return bytes;
}

}  // namespace weir
