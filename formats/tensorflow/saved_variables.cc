#include "weir/formats/tensorflow/saved_variables.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "weir/core/budget.h"
#include "weir/core/errors.h"
#include "weir/formats/tensorflow/node_proto.h"
#include "weir/formats/tensorflow/saved_tables.h"
#include "weir/graph/builder.h"
#include "weir/graph/control_ops.h"
#include "weir/graph/hints.h"
#include "weir/graph/order.h"
#include "weir/graph/variable_ops.h"

namespace weir {
namespace {

using proto::CheckpointObjects;
using proto::MetaGraph;

// The handles that eager TensorFlow makes all have this name, which there means a new variable.
constexpr std::string_view kAnonymous = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

constexpr std::string_view kObjectsKey = "_CHECKPOINTABLE_OBJECT_GRAPH";

// TensorFlow takes the first of these that there is.
std::string InitOpOf(const MetaGraph& graph) {
  if (const auto init = graph.signature_def().find(kInitSignature);
      init != graph.signature_def().end() && !init->second.outputs().empty()) {
    return init->second.outputs().begin()->second.name();
  }
  for (const std::string_view key : {"saved_model_main_op", "legacy_init_op"}) {
    const auto found = graph.collection_def().find(key);
    if (found != graph.collection_def().end() && !found->second.node_list().value().empty()) {
      return found->second.node_list().value(0);
    }
  }
  return "";
}

// The variables that TensorFlow 1 trains. Nothing if the graph does not list its variables at all.
std::optional<std::set<std::string, std::less<>>> ListedAsTrainable(const MetaGraph& graph) {
  const auto& collections = graph.collection_def();
  std::set<std::string, std::less<>> nodes;
  const auto trainable = collections.find("trainable_variables");
  if (trainable == collections.end()) {
    const bool listed =
        collections.contains("variables") || collections.contains("local_variables");
    return listed ? std::optional(nodes) : std::nullopt;
  }
  for (const std::string& name : trainable->second.node_list().value()) {
    nodes.emplace(SplitOutputName(name).first);
  }
  for (const std::string& bytes : trainable->second.bytes_list().value()) {
    proto::VariableDef variable;
    if (variable.ParseFromString(bytes))
      nodes.emplace(SplitOutputName(variable.variable_name()).first);
  }
  return nodes;
}

// Keras 2 freezes a layer without telling its variables, so only the model's own lists show it.
std::set<int> FrozenByKeras(const CheckpointObjects& objects) {
  std::map<std::string_view, std::set<int>> lists;
  for (int i = 0; objects.nodes_size() > 0 && i < objects.nodes(0).children_size(); ++i) {
    const CheckpointObjects::Child& list = objects.nodes(0).children(i);
    if (list.node_id() < 0 || list.node_id() >= objects.nodes_size()) continue;
    if (list.local_name() != "variables" && list.local_name() != "trainable_variables") continue;
    std::set<int>& items = lists[list.local_name()];
    for (const auto& item : objects.nodes(list.node_id()).children()) items.insert(item.node_id());
  }
  if (lists.size() != 2) return {};
  std::erase_if(lists["variables"],
                [&](int id) { return lists["trainable_variables"].contains(id); });
  return lists["variables"];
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

bool Assigns(const NodeRecord& node) {
  return (node.op == "Assign" || node.op == "AssignVariableOp") && node.inputs.size() >= 2;
}

std::string InitialValueOf(const NodeRecord& node) {
  return AttrReader(node.attrs).Optional<std::string>(kInitialValueHint, "");
}

// `values` is by the variables' names in the store, which several nodes may share.
void SetInitialValues(NodeList& nodes, const std::map<std::string, std::string>& values) {
  for (NodeRecord& node : nodes.all()) {
    const auto value = NamesVariable(node) ? values.find(SharedNameOf(node)) : values.end();
    if (value != values.end()) node.attrs[std::string(kInitialValueHint)] = value->second;
  }
}

void FollowAssignments(NodeList& nodes, const std::string& op) {
  std::map<std::string, std::string> values;
  for (const std::string& name : nodes.NeededBy({op}, NodeList::kInputsOnly)) {
    const NodeRecord& assign = *nodes.Find(name);
    const NodeRecord* variable =
        Assigns(assign) ? nodes.Find(Origin(nodes, assign.inputs[0])) : nullptr;
    if (variable != nullptr && NamesVariable(*variable)) {
      values[SharedNameOf(*variable)] = Origin(nodes, assign.inputs[1]);
    }
  }
  SetInitialValues(nodes, values);
}

// Whether all that `op` does with variables is to assign to some of them, once each.
bool OnlyAssigns(NodeList& nodes, const std::string& op) {
  std::set<std::string> assigned;
  for (const std::string& name : nodes.NeededBy({op}, NodeList::kInputsOnly)) {
    const NodeRecord& node = *nodes.Find(name);
    for (size_t i = 0; i < node.inputs.size() && !node.inputs[i].starts_with('^'); ++i) {
      const NodeRecord* input = nodes.Find(node.inputs[i]);
      if (input == nullptr || !NamesVariable(*input)) continue;
      if (i != 0 || !Assigns(node) || !assigned.insert(SharedNameOf(*input)).second) return false;
    }
  }
  return true;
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

// The RestoreV2 node whose output `input` is, or null.
const NodeRecord* RestoreBehind(NodeList& nodes, const std::string& input) {
  const NodeRecord* node = input.starts_with('^') ? nullptr : nodes.Find(input);
  return node != nullptr && node->op == "RestoreV2" ? node : nullptr;
}

std::string AddConstant(NodeList& nodes, std::string name, const ConstantPtr& value) {
  name = nodes.FreeName(std::move(name));
  nodes.Add({.name = name, .op = "Const", .attrs = ConstAttrs(value)});
  return name;
}

// An init op may need an op that Weir lacks, or a placeholder. Such an obstacle matters only to
// the variables and the tables whose writes depend on it.
struct Runnable {
  std::vector<Output> targets;
  std::map<std::string, std::string> obstacles;        // From those variables' names to the nodes'.
  std::map<std::string, std::string> table_obstacles;  // From those tables' nodes.
};

Runnable RunnablePartOf(const Graph& graph, const std::vector<std::string>& names) {
  Runnable runnable;
  std::vector<const Node*> roots;
  for (const std::string& name : names) {
    if (const Node* root = GraphAccess::State(graph)->Find(SplitOutputName(name).first))
      roots.push_back(root);
  }
  absl::flat_hash_map<const Node*, const Node*> obstacles, variables;
  for (const Node* node : PostOrder(roots).nodes) {
    std::vector<const Node*> needed;
    InputsAndControls(*node, needed);
    const bool unsupported =
        node->op == nullptr || node->fault.code() == StatusCode::kUnimplemented;
    const Node* obstacle = unsupported || node->op == &kPlaceholderOp ? node : nullptr;
    for (const Node* other : needed) obstacle = obstacle ? obstacle : obstacles[other];
    obstacles[node] = obstacle;

    const int writes = ControlOf(*node) ? static_cast<int>(node->inputs.size())
                       : node->op       ? node->op->traits.writes
                                        : 0;
    const bool passes_on = !node->inputs.empty() && (node->op == &kIdentityOp || writes != 0);
    const Node* variable = passes_on ? variables[node->inputs[0].node] : nullptr;
    variables[node] = IsVariable(*node) && node->inferred ? node : variable;
    if (obstacle == nullptr) {
      if (writes != 0 || WritesTable(node->op_name) || std::ranges::count(roots, node) != 0)
        runnable.targets.push_back(Value{node}.output());
      continue;
    }
    if (WritesTable(node->op_name) && !node->inputs.empty())
      runnable.table_obstacles[node->inputs[0].node->name] = obstacle->name;
    for (const Value& input : node->inputs | std::views::take(writes)) {
      const Node* blocked = variables[input.node];
      if (blocked != nullptr) runnable.obstacles[InfoOf(*blocked).name] = obstacle->name;
    }
  }
  return runnable;
}

}  // namespace

SavedVariables::SavedVariables(const MetaGraph& meta, std::filesystem::path model,
                               WeightReader& weights)
    : meta_(meta), model_(std::move(model)), weights_(weights), init_op_(InitOpOf(meta)) {}

void SavedVariables::Declare(std::span<NodeRecord> nodes) const {
  const auto trainable = ListedAsTrainable(meta_);
  for (NodeRecord& node : nodes) {
    if (!NamesVariable(node)) continue;
    node.attrs[std::string(kSeldomWrittenHint)] = true;
    if (trainable) node.attrs[std::string(kTrainableHint)] = trainable->contains(node.name);
    // The store's name must not change if the node's does.
    const std::string name = SharedNameOf(node);
    node.attrs["shared_name"] = name == kAnonymous ? node.name : name;
  }
  SeparateContainers(nodes);
  BindAssets(meta_, nodes);
}

void SavedVariables::FollowRestoreOp(NodeList& nodes) const {
  FollowAssignments(nodes, restore_op());
}

Result<std::map<int, std::string>> SavedVariables::NodesOfObjects(NodeList& nodes) {
  std::map<int, std::string> names;
  for (const NodeRecord& node : nodes.all()) {
    WEIR_ASSIGN_OR_RETURN(const Object* object, ObjectOf(nodes, node));
    if (object != nullptr) names.emplace(object->position, node.name);
  }
  return names;
}

Status SavedVariables::FollowInitOp(NodeList& nodes, const OpTable& ops, const Backend& backend) {
  const auto is_table = [](const NodeRecord& node) { return NamesTable(node.op); };
  if (!OnlyAssigns(nodes, init_op_) || std::ranges::any_of(nodes.all(), is_table)) {
    return RunInitOp(nodes, ops, backend).WithContext(absl::StrCat("its init op '", init_op_, "'"));
  }
  FollowAssignments(nodes, init_op_);
  return {};
}

Status SavedVariables::RunInitOp(NodeList& nodes, const OpTable& ops, const Backend& backend) {
  const std::vector<std::string> restorers = TableWritersOf(nodes, restore_op());
  std::vector<std::string> roots = restorers;
  roots.push_back(init_op_);
  WEIR_RETURN_IF_ERROR(Read(nodes, roots));
  GraphRecord record;
  for (const std::string& name : nodes.NeededBy(roots)) record.nodes.push_back(*nodes.Find(name));
  AllowAssets(record.nodes, model_);
  WEIR_ASSIGN_OR_RETURN(const Graph graph,
                        Import(std::move(record), ops, model_.filename().native()));
  const Session session = MakeSession(graph, {.threads = 1, .limits = CurrentLimits()}, backend);
  // A run that needs a blocked variable or table tries to compute its obstacle, and reports that.
  std::map<std::string, std::string> values;
  for (const std::vector<std::string>& step : {restorers, {init_op_}}) {
    Runnable runnable = RunnablePartOf(graph, step);
    WEIR_RETURN_IF_ERROR(session.Run({}, {}, runnable.targets).status());
    values.merge(runnable.obstacles);
    for (const auto& [table, obstacle] : runnable.table_obstacles)
      nodes.Find(table)->inputs.push_back("^" + obstacle);
  }
  WEIR_RETURN_IF_ERROR(KeepTables(session, nodes));
  for (const std::string& name : session.store().names()) {
    if (values.contains(name)) continue;
    WEIR_ASSIGN_OR_RETURN(Tensor value, session.store().Get(name));
    const std::string constant = absl::StrCat(init_op_, "/value_", values.size());
    values[name] = AddConstant(nodes, constant, Constant::Of(std::move(value)));
  }
  SetInitialValues(nodes, values);
  return {};
}

Status SavedVariables::Read(NodeList& nodes, const std::vector<std::string>& roots) {
  absl::flat_hash_map<std::string, std::string> constants;
  for (const std::string& name : nodes.NeededBy(roots)) {
    WEIR_ASSIGN_OR_RETURN(const Object* object, ObjectOf(nodes, *nodes.Find(name)));
    if (object != nullptr) nodes.Find(name)->attrs[std::string(kTrainableHint)] = object->trainable;

    std::vector<std::string> inputs = nodes.Find(name)->inputs;
    inputs.push_back(InitialValueOf(*nodes.Find(name)));
    for (const std::string& input : inputs) {
      const NodeRecord* restore = RestoreBehind(nodes, input);
      if (restore == nullptr || constants.contains(WithIndex(input))) continue;
      const int index = SplitOutputName(input).second;
      WEIR_ASSIGN_OR_RETURN(const std::string key, StringIn(nodes, *restore, 1, index));
      WEIR_ASSIGN_OR_RETURN(const std::string slice, StringIn(nodes, *restore, 2, index));
      WEIR_RETURN_IF_ERROR(OpenBundle());
      WEIR_ASSIGN_OR_RETURN(const ConstantPtr value, bundle_->Find(key, slice, weights_));
      constants[WithIndex(input)] = AddConstant(nodes, name + "/saved", value);
    }
  }
  nodes.Rewire(constants);
  return {};
}

Status SavedVariables::OpenBundle() {
  if (bundle_) return {};
  Result<Bundle> bundle = Bundle::Beside(model_);
  if (bundle.status().code() == StatusCode::kNotFound) {
    return NotFound(
        "its weights are missing: there is no variables/variables.index. Copy the whole folder, "
        "and not just ",
        model_.filename().native(), ".");
  }
  WEIR_ASSIGN_OR_RETURN(bundle_, std::move(bundle));
  return bundle_->Has(kObjectsKey) ? ReadObjects() : Status();
}

// TensorFlow 2 numbers its objects alike in the model, which has their flags, and in the bundle,
// which has their keys. The variables' names need not be unique.
Status SavedVariables::ReadObjects() {
  const auto& described = meta_.object_graph_def().nodes();
  if (described.empty()) return {};
  WEIR_ASSIGN_OR_RETURN(const ConstantPtr constant, bundle_->Find(kObjectsKey, "", weights_));
  WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<const Tensor> bytes, constant->Load());
  CheckpointObjects objects;
  if (bytes->dtype() != kString || bytes->num_elements() != 1 ||
      !objects.ParseFromString((*bytes->view<std::string>())[0])) {
    return Error(StatusCode::kDataLoss, "the list of its variables' objects is damaged");
  }
  const std::set<int> frozen = FrozenByKeras(objects);
  for (int i = 0; i < std::min(objects.nodes_size(), described.size()); ++i) {
    if (!described[i].has_variable()) continue;
    const bool trainable = described[i].variable().trainable() && !frozen.contains(i);
    for (const auto& tensor : objects.nodes(i).attributes()) {
      objects_[tensor.checkpoint_key()] = {i, trainable};
    }
  }
  return {};
}

// Null unless the node is a variable that is yet to be read, and the model is TensorFlow 2's.
Result<const SavedVariables::Object*> SavedVariables::ObjectOf(NodeList& nodes,
                                                               const NodeRecord& variable) {
  const Object* const none = nullptr;
  const std::string value = InitialValueOf(variable);
  const NodeRecord* restore = RestoreBehind(nodes, value);
  if (restore == nullptr) return none;
  WEIR_ASSIGN_OR_RETURN(const std::string key,
                        StringIn(nodes, *restore, 1, SplitOutputName(value).second));
  WEIR_RETURN_IF_ERROR(OpenBundle());
  const auto found = objects_.find(key);
  return found == objects_.end() ? none : &found->second;
}

}  // namespace weir
