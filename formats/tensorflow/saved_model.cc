#include "weir/formats/tensorflow/saved_model.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_join.h"
#include "weir/core/errors.h"
#include "weir/formats/io/text_proto.h"
#include "weir/formats/tensorflow/functions.h"
#include "weir/formats/tensorflow/node_list.h"
#include "weir/formats/tensorflow/node_proto.h"
#include "weir/formats/tensorflow/saved_gradients.h"
#include "weir/formats/tensorflow/saved_variables.h"
#include "weir/graph/hints.h"
#include "weir/proto/saved_model.pb.h"

namespace weir {
namespace {

namespace fs = std::filesystem;
using proto::MetaGraph;
using proto::Signature;
using Tensors = std::map<std::string, Signature::Tensor>;  // By key.

constexpr std::string_view kDefaultSignature = "serving_default";

// A signature may give a variable's reference, whose dtype is that of its value plus this.
constexpr int kReferenceOffset = proto::DT_FLOAT_REF - proto::DT_FLOAT;

Result<DType> DTypeOf(const Signature::Tensor& tensor) {
  return DecodeDType(tensor.dtype() - (tensor.dtype() > kReferenceOffset ? kReferenceOffset : 0));
}

Shape DeclaredShape(const Signature::Tensor& tensor) {
  return tensor.has_tensor_shape() ? DecodeShape(tensor.tensor_shape()) : Shape::UnknownRank();
}

Result<proto::SavedModel> ReadModel(const fs::path& path) {
  WEIR_ASSIGN_OR_RETURN(const auto file, InputFile::Open(path));
  WEIR_ASSIGN_OR_RETURN(const std::string bytes, file->Read(0, file->size()));
  WEIR_RETURN_IF_ERROR(CheckNotLfsPointer(bytes));
  proto::SavedModel model;
  if (IsText(bytes) || path.filename() == kSavedModelTextFile) {
    WEIR_RETURN_IF_ERROR(ParseText(bytes, "a SavedModel", model, UnknownFields::kSkip));
  } else if (!model.ParseFromString(bytes)) {
    model.Clear();
  }
  if (model.meta_graphs().empty()) return Error(StatusCode::kDataLoss, "it is damaged");
  return model;
}

Result<MetaGraph> ReadMetaGraph(const fs::path& path) {
  WEIR_ASSIGN_OR_RETURN(proto::SavedModel model, ReadModel(path));
  const auto serves = [](const MetaGraph& graph) {
    return std::ranges::equal(graph.meta_info_def().tags(), std::array{"serve"});
  };
  auto& graphs = *model.mutable_meta_graphs();
  const auto served = std::ranges::find_if(graphs, serves);
  return std::move(served != graphs.end() ? *served : graphs[0]);
}

Result<Signature> ChooseSignature(const MetaGraph& graph, std::string_view key) {
  std::vector<std::string> keys;
  for (const auto& [name, signature] : graph.signature_def()) {
    if (!name.starts_with("__saved_model")) keys.push_back(name);
  }
  if (keys.empty()) return NotFound("it has no signatures. Save it again with some.");
  const std::string_view wanted = !key.empty()       ? key
                                  : keys.size() == 1 ? keys[0]
                                                     : kDefaultSignature;
  if (std::ranges::count(keys, wanted) != 0) return graph.signature_def().at(wanted);
  std::ranges::sort(keys);
  return NotFound("it has no signature '", wanted,
                  "'. Its signatures are: ", absl::StrJoin(keys, ", "));
}

// Puts the variables in the place of the names that AttachCustomGradients has used for them.
Status BindCaptures(NodeList& nodes, const std::map<int, std::string>& captures,
                    SavedVariables& variables) {
  if (captures.empty()) return {};
  WEIR_ASSIGN_OR_RETURN(const auto objects, variables.NodesOfObjects(nodes));
  absl::flat_hash_map<std::string, std::string> replacements;
  for (const auto& [position, name] : captures) {
    if (objects.contains(position)) replacements[WithIndex(name)] = objects.at(position);
  }
  nodes.Rewire(replacements);
  return {};
}

// Adds a node for each of the signature's tensors, with its key as its name, and returns the names.
Result<std::vector<std::string>> NameTensors(NodeList& nodes, const Signature& signature) {
  Tensors inputs(signature.inputs().begin(), signature.inputs().end());
  Tensors outputs(signature.outputs().begin(), signature.outputs().end());
  std::vector<std::pair<std::string, std::string>> names;  // As a node is added, and in the end.
  const auto add = [&](NodeRecord node, std::string_view role, const std::string& key) {
    const std::string scoped = absl::StrCat(role, "/", key);
    node.name = nodes.FreeName(scoped);
    names.emplace_back(node.name, inputs.contains(key) && outputs.contains(key) ? scoped : key);
    nodes.Add(std::move(node));
  };
  for (const Tensors* tensors : {&inputs, &outputs}) {
    for (const auto& [key, tensor] : *tensors) {
      if (tensor.name().empty()) return Unimplemented("'", key, "' is a sparse or ragged tensor");
      WEIR_RETURN_IF_ERROR(DTypeOf(tensor).status().WithContext("'" + key + "'"));
    }
  }

  for (int64_t position = 0; const auto& [key, tensor] : outputs) {
    const Attrs attrs = {{"T", *DTypeOf(tensor)},
                         {"_output_shapes", std::vector<Shape>{DeclaredShape(tensor)}},
                         {std::string(kOutputHint), position++}};
    add({.op = "Identity", .inputs = {tensor.name()}, .attrs = attrs}, "outputs", key);
  }
  absl::flat_hash_map<std::string, std::string> fed;
  for (const auto& [key, tensor] : inputs) {
    const NodeRecord* old = nodes.Find(tensor.name());
    const NodeRecord placeholder = {
        .op = "Placeholder",
        .attrs = {{"dtype", *DTypeOf(tensor)}, {"shape", DeclaredShape(tensor)}}};
    add(old != nullptr && old->op == "PlaceholderWithDefault" ? *old : placeholder, "inputs", key);
    fed[WithIndex(tensor.name())] = names.back().first;
  }
  nodes.Rewire(fed);

  std::vector<std::string> roots;
  for (const auto& [added, name] : names) {
    if (added != name && nodes.Find(name) != nullptr) {
      const std::string taken = nodes.Find(name)->name;
      nodes.Rename(taken, nodes.FreeName(taken + "_"));
    }
    if (added != name) nodes.Rename(added, name);
    roots.push_back(name);
  }
  return roots;
}

}  // namespace

fs::path SavedModelFileIn(const fs::path& folder) {
  for (const std::string_view name : {kSavedModelFile, kSavedModelTextFile}) {
    if (std::error_code error; fs::exists(folder / name, error)) return folder / name;
  }
  return {};
}

Result<proto::SavedModel> ReadSavedModel(const fs::path& folder) {
  const fs::path model = SavedModelFileIn(folder);
  return ReadModel(model.empty() ? folder / kSavedModelFile : model);
}

Result<std::vector<NodeRecord>> RestoreVariables(std::vector<NodeRecord> nodes,
                                                 const MetaGraph& meta, const fs::path& folder,
                                                 const OpTable& ops, const Backend& backend) {
  WeightReader weights;
  SavedVariables variables(meta, SavedModelFileIn(folder), weights);
  variables.Declare(nodes);
  AllowAssets(nodes, SavedModelFileIn(folder));
  std::vector<std::string> all, usable, reads;
  for (const NodeRecord& node : nodes) {
    all.push_back(node.name);
    if (node.op == "RestoreV2") reads.push_back("^" + node.name);
    // One of a dtype that Weir lacks is an error only for a run that needs it.
    const DType dtype = AttrReader(node.attrs).Optional("dtype", kUnknownDType);
    if (NamesVariable(node) && kAllDTypes.contains(dtype)) usable.push_back(node.name);
  }
  NodeList list(std::move(nodes));
  variables.FollowRestoreOp(list);
  WEIR_RETURN_IF_ERROR(variables.FollowInitOp(list, ops, backend));
  WEIR_RETURN_IF_ERROR(variables.Read(list, usable));
  // Run with the name of another checkpoint, it would now assign these values. It must fail.
  if (NodeRecord* restore = list.Find(variables.restore_op())) {
    restore->inputs.insert(restore->inputs.end(), reads.begin(), reads.end());
  }
  return std::move(list).TakeNeededBy(std::move(all));
}

Result<Graph> LoadSavedModel(const fs::path& model, std::string_view key, WeightReader& weights,
                             const OpTable& ops, const Backend& backend) {
  const std::string origin = model.filename();
  Result<MetaGraph> meta = ReadMetaGraph(model);
  WEIR_RETURN_IF_ERROR(meta.status().WithContext(origin));
  WEIR_ASSIGN_OR_RETURN(const Signature signature, ChooseSignature(*meta, key));
  const std::map<int, std::string> captures = AttachCustomGradients(*meta, ops);
  proto::GraphDef& message = *meta->mutable_graph_def();

  std::vector<NodeRecord> records;
  for (proto::NodeDef& node : *message.mutable_node())
    records.push_back(DecodeNode(std::move(node)));
  message.clear_node();
  SavedVariables variables(*meta, model, weights);
  variables.Declare(records);
  std::vector<std::string> roots = {variables.restore_op(), variables.init_op()};
  for (const auto& [name, tensor] : signature.outputs()) roots.push_back(tensor.name());
  WEIR_ASSIGN_OR_RETURN(records, InlineCalls(NodeList(std::move(records)).TakeNeededBy(roots),
                                             message.library(), ops, origin));

  NodeList nodes(std::move(records));
  variables.FollowRestoreOp(nodes);
  WEIR_RETURN_IF_ERROR(BindCaptures(nodes, captures, variables));
  WEIR_RETURN_IF_ERROR(variables.FollowInitOp(nodes, ops, backend));
  WEIR_ASSIGN_OR_RETURN(roots, NameTensors(nodes, signature));
  WEIR_RETURN_IF_ERROR(variables.Read(nodes, roots));
  return Import({std::move(nodes).TakeNeededBy(roots), message.SerializeAsString()}, ops, origin);
}

}  // namespace weir
