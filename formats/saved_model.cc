// A SavedModel restores and initialises its variables by running ops that assign to them. Here each
// variable instead gets what would be assigned as its initial value, and so no op reads a file.

#include "weir/formats/saved_model.h"

#include <algorithm>
#include <map>
#include <optional>

#include "absl/strings/str_join.h"
#include "weir/core/errors.h"
#include "weir/formats/bundle.h"
#include "weir/formats/functions.h"
#include "weir/formats/node_list.h"
#include "weir/formats/node_proto.h"
#include "weir/graph/builder.h"
#include "weir/graph/hints.h"
#include "weir/graph/node.h"
#include "weir/proto/saved_model.pb.h"

namespace weir {
namespace {

using proto::MetaGraph;
using proto::Signature;
using Tensors = std::map<std::string, Signature::Tensor>;  // By key.

constexpr std::string_view kDefaultSignature = "serving_default";
constexpr std::string_view kInitSignature = "__saved_model_init_op";

// The handles that eager TensorFlow makes all have this name, which there means a new variable.
constexpr std::string_view kAnonymous = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

Result<MetaGraph> ReadMetaGraph(const std::filesystem::path& folder) {
  WEIR_ASSIGN_OR_RETURN(proto::SavedModel model, ReadSavedModel(folder));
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

// The nodes that TensorFlow runs as it loads the model, in order.
std::vector<std::string> SetUpNodes(const MetaGraph& graph) {
  std::vector<std::string> nodes = {graph.saver_def().restore_op_name()};
  if (const auto init = graph.signature_def().find(kInitSignature);
      init != graph.signature_def().end()) {
    for (const auto& [key, tensor] : init->second.outputs()) nodes.push_back(tensor.name());
  }
  for (const std::string_view key : {"legacy_init_op", "saved_model_main_op"}) {
    const auto found = graph.collection_def().find(key);
    if (found == graph.collection_def().end()) continue;
    for (const std::string& name : found->second.node_list().value()) nodes.push_back(name);
  }
  return nodes;
}

// What an input comes to, through any Identity nodes. One that is in a cycle stays such a node.
std::string Origin(NodeList& nodes, std::string input) {
  constexpr int kLongestChain = 100;
  for (int i = 0; i < kLongestChain; ++i) {
    const NodeRecord* node = nodes.Find(input);
    if (node == nullptr || node->op != "Identity" || node->inputs.empty()) break;
    input = node->inputs[0];
  }
  return input;
}

bool NamesVariable(const NodeRecord* node) {
  return node != nullptr && (node->op == "VarHandleOp" || node->op == "VariableV2");
}

void MarkAsSaved(NodeRecord& variable) {
  variable.attrs[std::string(kSeldomWrittenHint)] = true;
  // The store's name must not change if the node's does.
  const auto name = AttrReader(variable.attrs).Optional<std::string>("shared_name", "");
  if (name.empty() || name == kAnonymous) variable.attrs["shared_name"] = variable.name;
}

void GiveInitialValues(NodeList& nodes, const std::string& set_up_node) {
  for (const std::string& name : nodes.NeededBy({set_up_node})) {
    const NodeRecord& assign = *nodes.Find(name);
    if ((assign.op != "Assign" && assign.op != "AssignVariableOp") || assign.inputs.size() < 2)
      continue;
    NodeRecord* variable = nodes.Find(Origin(nodes, assign.inputs[0]));
    if (!NamesVariable(variable)) continue;
    variable->attrs[std::string(kInitialValueHint)] = Origin(nodes, assign.inputs[1]);
  }
}

// Element `index` of a constant list of strings.
Result<std::string> StringIn(NodeList& nodes, const NodeRecord& restore, size_t input, int index) {
  const NodeRecord* node =
      input < restore.inputs.size() ? nodes.Find(Origin(nodes, restore.inputs[input])) : nullptr;
  const ConstantPtr list =
      node ? AttrReader(node->attrs).Optional<ConstantPtr>("value", {}) : nullptr;
  if (list == nullptr || list->dtype() != kString || index >= list->shape().num_elements()) {
    return InvalidArgument("'", restore.name, "' does not name the tensors that it restores");
  }
  WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<const Tensor> strings, list->Load());
  return (*strings->view<std::string>())[index];
}

Result<Bundle> OpenVariables(const std::filesystem::path& folder) {
  Result<Bundle> bundle = Bundle::Beside(folder / kSavedModelFile);
  if (bundle.status().code() != StatusCode::kNotFound) return bundle;
  return NotFound(
      "its weights are missing: there is no variables/variables.index. Copy the whole "
      "folder, and not just ",
      kSavedModelFile, ".");
}

// Puts constants in the place of the outputs of RestoreV2 nodes that `roots` need.
Status RestoreFromBundle(NodeList& nodes, const std::vector<std::string>& roots,
                         const std::filesystem::path& folder) {
  std::optional<Bundle> bundle;
  absl::flat_hash_map<std::string, std::string> constants;
  for (const std::string& name : nodes.NeededBy(roots)) {
    std::vector<std::string> inputs = nodes.Find(name)->inputs;
    inputs.push_back(
        AttrReader(nodes.Find(name)->attrs).Optional<std::string>(kInitialValueHint, ""));
    for (const std::string& input : inputs) {
      const NodeRecord* restore = nodes.Find(input);
      if (restore == nullptr || restore->op != "RestoreV2" || input.starts_with('^')) continue;
      const int index = SplitOutputName(input).second;
      WEIR_ASSIGN_OR_RETURN(const std::string key, StringIn(nodes, *restore, 1, index));
      WEIR_ASSIGN_OR_RETURN(const std::string slice, StringIn(nodes, *restore, 2, index));
      if (!bundle) {
        WEIR_ASSIGN_OR_RETURN(bundle, OpenVariables(folder));
      }
      WEIR_ASSIGN_OR_RETURN(const ConstantPtr value, bundle->Find(key, slice));
      const std::string constant = constants[WithIndex(input)] = nodes.FreeName(name + "/saved");
      nodes.Add({.name = constant, .op = "Const", .attrs = ConstAttrs(value)});
    }
  }
  nodes.Rewire(constants);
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
      WEIR_RETURN_IF_ERROR(DecodeDType(tensor.dtype()).status().WithContext("'" + key + "'"));
    }
  }

  for (int64_t position = 0; const auto& [key, tensor] : outputs) {
    const Attrs attrs = {{"T", *DecodeDType(tensor.dtype())},
                         {std::string(kOutputHint), position++}};
    add({.op = "Identity", .inputs = {tensor.name()}, .attrs = attrs}, "outputs", key);
  }
  absl::flat_hash_map<std::string, std::string> fed;
  for (const auto& [key, tensor] : inputs) {
    const NodeRecord* old = nodes.Find(tensor.name());
    const Shape shape =
        tensor.has_tensor_shape() ? DecodeShape(tensor.tensor_shape()) : Shape::UnknownRank();
    const NodeRecord placeholder = {
        .op = "Placeholder", .attrs = {{"dtype", *DecodeDType(tensor.dtype())}, {"shape", shape}}};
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

Result<proto::SavedModel> ReadSavedModel(const std::filesystem::path& folder) {
  WEIR_ASSIGN_OR_RETURN(const auto file, InputFile::Open(folder / kSavedModelFile));
  WEIR_ASSIGN_OR_RETURN(const std::string bytes, file->Read(0, file->size()));
  WEIR_RETURN_IF_ERROR(CheckNotLfsPointer(bytes));
  proto::SavedModel model;
  if (!model.ParseFromString(bytes) || model.meta_graphs().empty()) {
    return Error(StatusCode::kDataLoss, "it is damaged");
  }
  return model;
}

Result<std::vector<NodeRecord>> RestoreVariables(std::vector<NodeRecord> nodes,
                                                 const MetaGraph& meta,
                                                 const std::filesystem::path& folder) {
  std::vector<std::string> all, variables, reads;
  for (NodeRecord& node : nodes) {
    all.push_back(node.name);
    if (node.op == "RestoreV2") reads.push_back("^" + node.name);
    // One of a dtype that Weir lacks is an error only for a run that needs it.
    const DType dtype = AttrReader(node.attrs).Optional("dtype", kUnknownDType);
    if (!NamesVariable(&node) || !kAllDTypes.contains(dtype)) continue;
    MarkAsSaved(node);
    variables.push_back(node.name);
  }
  NodeList list(std::move(nodes));
  for (const std::string& node : SetUpNodes(meta)) GiveInitialValues(list, node);
  WEIR_RETURN_IF_ERROR(RestoreFromBundle(list, variables, folder));
  // Run with the name of another checkpoint, it would now assign these values. It must fail.
  if (NodeRecord* restore = list.Find(meta.saver_def().restore_op_name())) {
    restore->inputs.insert(restore->inputs.end(), reads.begin(), reads.end());
  }
  return std::move(list).TakeNeededBy(std::move(all));
}

Result<Graph> LoadSavedModel(const std::filesystem::path& folder, std::string_view key,
                             const OpTable& ops) {
  Result<MetaGraph> meta = ReadMetaGraph(folder);
  WEIR_RETURN_IF_ERROR(meta.status().WithContext(kSavedModelFile));
  WEIR_ASSIGN_OR_RETURN(const Signature signature, ChooseSignature(*meta, key));
  proto::GraphDef& message = *meta->mutable_graph_def();

  std::vector<NodeRecord> records;
  for (proto::NodeDef& node : *message.mutable_node()) {
    NodeRecord& record = records.emplace_back(DecodeNode(std::move(node)));
    if (NamesVariable(&record)) MarkAsSaved(record);
  }
  message.clear_node();
  const std::vector<std::string> set_up = SetUpNodes(*meta);
  std::vector<std::string> roots = set_up;
  for (const auto& [name, tensor] : signature.outputs()) roots.push_back(tensor.name());
  WEIR_ASSIGN_OR_RETURN(records, InlineCalls(NodeList(std::move(records)).TakeNeededBy(roots),
                                             message.library(), ops, kSavedModelFile));

  NodeList nodes(std::move(records));
  for (const std::string& node : set_up) GiveInitialValues(nodes, node);
  WEIR_ASSIGN_OR_RETURN(roots, NameTensors(nodes, signature));
  WEIR_RETURN_IF_ERROR(RestoreFromBundle(nodes, roots, folder));
  return Import({std::move(nodes).TakeNeededBy(roots), message.SerializeAsString()}, ops,
                kSavedModelFile);
}

}  // namespace weir
