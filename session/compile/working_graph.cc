#include "weir/session/compile/working_graph.h"

#include <map>

#include "absl/strings/str_join.h"
#include "weir/core/cancel.h"
#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/graph/dataflow_ops.h"
#include "weir/graph/order.h"
#include "weir/session/compile/graph_copier.h"
#include "weir/session/control/assumptions.h"
#include "weir/session/control/raise.h"

namespace weir {
namespace {

Status CheckSupported(const Liveness& liveness) {
  std::vector<const Node*> nodes;
  liveness.FindUnsupported(nodes);
  std::map<std::string_view, std::vector<const Node*>> missing;
  for (const Node* node : nodes) missing[node->op_name].push_back(node);
  if (missing.empty()) return {};
  const auto format = [](std::string* out, const auto& entry) {
    const auto& [op, users] = entry;
    absl::StrAppend(
        out, op, " (",
        users.size() == 1 ? "node '" + users[0]->name + "'" : Counted(users.size(), "node"), ")");
  };
  return Unimplemented(missing.begin()->second[0]->origin, " needs ",
                       Counted(missing.size(), "unsupported op"), ": ",
                       absl::StrJoin(missing, ", ", format));
}

Status CycleError(std::span<const Node* const> cycle) {
  constexpr size_t kMostShown = 8;
  std::string path;
  for (const Node* node : cycle.first(std::min(cycle.size(), kMostShown))) {
    absl::StrAppend(&path, "'", node->name, "' needs ");
  }
  return cycle[0]->Blame(InvalidArgument("it is in a cycle: ", path,
                                         cycle.size() > kMostShown ? "... needs '" : "'",
                                         cycle[0]->name, "'"));
}

}  // namespace

Result<WorkingGraph> GraphCopier::Make(const Request& request) && {
  for (const Value& feed : request.feeds) WEIR_RETURN_IF_ERROR(AddFeed(feed));
  WEIR_RETURN_IF_ERROR(CheckSupported(liveness_));
  WEIR_RETURN_IF_ERROR(VisitAll());
  for (const Node* target : request.targets) Keep(target);
  for (const Value& fetch : request.fetches) {
    const Value copy = working_.fetches.emplace_back(CopyOf(fetch, *fetch.node));
    if (copy.index >= std::ssize(copy.node->outputs)) {
      return NotFound("No tensor '", fetch.name(), "': ", fetch.node->Describe(), " has ",
                      Counted(copy.node->outputs.size(), "output"));
    }
    if (copy.dtype() == kVariant) {
      return fetch.node->Blame(InvalidArgument("it is a list, which cannot be fetched. Stack it."));
    }
  }
  return std::move(working_);
}

Status GraphCopier::VisitAll() {
  const Order order = PostOrder(
      liveness_.roots(), [&](const Node& node, auto& needed) { liveness_.Needs(node, needed); });
  if (!order.cycle.empty()) return CycleError(order.cycle);
  for (const Node* node : order.nodes) {
    WEIR_RETURN_IF_ERROR(CancelScope::Check());
    WEIR_RETURN_IF_ERROR(node->Blame(Visit(*node)));
  }
  return {};
}

Status GraphCopier::Visit(const Node& source) {
  if (source.op == &kPlaceholderOp && copies_.contains(&source)) return {};  // A parameter.
  WEIR_RETURN_IF_ERROR(source.fault);
  if (source.op == &kPlaceholderOp) {
    return InvalidArgument("it must be fed with ", Value{&source}.dtype(), Value{&source}.shape());
  }
  if (in_function_ && (IsVariable(source) || RoleOf(source) != Dataflow::kNone)) {
    return Unimplemented("it is not implemented in the function of an If, a Case or a While");
  }
  std::vector<const Node*> needed;
  liveness_.Needs(source, needed);
  versions_.Inherit(source, needed);
  for (const Node* control : source.controls) Keep(control);

  if (IsVariable(source)) return AddVariable(source);
  if (const Liveness::Call* call = liveness_.CallOf(source)) return VisitCall(source, *call);
  if (source.op == &kTapOp) return VisitTap(source);
  if (const std::optional<Value> choice = liveness_.ChoiceOf(source)) {
    return Forward(source, CopyOf(*choice, source));
  }
  const auto variable = source.inputs.size() == 1 ? Referent(source.inputs[0]) : std::nullopt;
  if (variable && AsksIfInitialized(source)) return AskIfInitialized(source, *variable);
  if (variable && IsAlias(source, *variable)) return Refer(source, *variable);
  if (AsksIfInitialized(source)) return InvalidArgument("its input must be a variable");
  return Copy(source);
}

std::optional<int> GraphCopier::Referent(Value value) const {
  const auto found = referents_.find(value);
  if (found == referents_.end() || fed_.contains(value)) return std::nullopt;
  return found->second;
}

Value GraphCopier::CopyOf(Value value, const Node& reader) const {
  if (const auto fed = fed_.find(value); fed != fed_.end()) return fed->second;
  if (const std::optional<int> variable = Referent(value)) {
    return histories_[*variable][versions_.SeenBy(reader, *variable)];
  }
  const auto outputs = outputs_.find(value.node);
  if (outputs == outputs_.end()) return {copies_.at(value.node), value.index};
  const auto output = outputs->second.find(value.index);
  // One that the node does not have stays out of range, for its reader to report.
  return output != outputs->second.end() ? output->second : value;
}

void GraphCopier::Keep(const Node* node) {
  if (const auto outputs = outputs_.find(node); outputs != outputs_.end()) {
    for (const auto& [index, value] : outputs->second) {
      if (value.node->op != &kPlaceholderOp) working_.kept.push_back(value);
    }
  }
  const auto copy = copies_.find(node);
  // Naming a variable does not read it.
  if (copy == copies_.end() || copy->second->op == &kPlaceholderOp) return;
  for (int i = 0; i < std::ssize(copy->second->outputs); ++i) {
    working_.kept.push_back({copy->second, i});
  }
}

Node& GraphCopier::Add(const Node& source, const OpDef& op) {
  return GraphAccess::State(working_.graph)
      ->Add({.name = source.name,
             .op_name = std::string(op.name),
             .op = &op,
             .source = Original(&source)});
}

Node& GraphCopier::AddPlaceholder(const Node& source, const Operand& type) {
  Node& placeholder = Add(source, kPlaceholderOp);
  placeholder.outputs = {{type.dtype, type.shape}};
  placeholder.inferred = true;
  return placeholder;
}

void GraphCopier::Chain(Node& copy) {
  if (!copy.op->traits.stateful) return;
  if (working_.last_effect != nullptr) copy.controls = {working_.last_effect};
  working_.last_effect = &copy;
}

Status GraphCopier::AddFeed(Value value) {
  WEIR_ASSIGN_OR_RETURN(const Operand type, TypeOfFeed(value));
  const Node& feed = GraphAccess::State(working_.graph)
                         ->Add({.name = value.name(),
                                .op_name = std::string(kPlaceholderOp.name),
                                .op = &kPlaceholderOp,
                                .inferred = true,
                                .outputs = {{type.dtype, type.shape}},
                                .source = Original(value.node)});
  if (!fed_.emplace(value, Value{&feed}).second) {
    return InvalidArgument("'", value.name(), "' is fed twice");
  }
  working_.feeds.push_back({&feed});
  return {};
}

// In TensorFlow an Identity passes a handle on. The one that it colocates with a reference, as
// "name/read", shares its bytes, and graphs count on seeing later writes through it.
bool GraphCopier::IsAlias(const Node& source, int variable) const {
  return source.op == &kIdentityOp &&
         (IsHandle(*working_.variables[variable].source) || source.attrs.contains("_class"));
}

Status GraphCopier::AddVariable(const Node& source) {
  if (!source.inferred) return InvalidArgument("a variable takes no inputs");
  const std::string name = InfoOf(source).name;
  const Operand& type = source.outputs[0];
  const auto [entry, added] = variables_.emplace(name, working_.variables.size());
  if (added) {
    const Value before{&AddPlaceholder(source, type)};
    working_.variables.push_back({Original(&source), before, {&AddPlaceholder(source, {kBool})}});
    histories_.push_back({before});
  }
  const Value first{working_.variables[entry->second].source};
  if (first.dtype() != type.dtype || !first.shape().CompatibleWith(type.shape)) {
    return InvalidArgument("it is ", type.dtype, type.shape, ", but shares the name '", name,
                           "' with ", first.node->Describe(), ", which is ", first.dtype(),
                           first.shape());
  }
  return Refer(source, entry->second);
}

Status GraphCopier::Refer(const Node& source, int variable) {
  referents_.emplace(Value{&source}, variable);
  copies_.emplace(&source, working_.variables[variable].before.node);
  return {};
}

Status GraphCopier::AskIfInitialized(const Node& source, int variable) {
  const int version = versions_.SeenBy(source, variable);
  if (version == 0 && !in_function_) return Forward(source, working_.variables[variable].has_value);
  // A write that is in a branch or a loop may not have happened.
  const Value value = histories_[variable][version];
  const bool certain = value.node->op->traits.writes != 0;
  Node& answer = Add(source, certain ? kConstOp : kHasValueOp);
  copies_.emplace(&source, &answer);
  if (certain) {
    answer.attrs = ConstAttrs(Constant::Of(Tensor::Scalar(true)));
  } else {
    answer.inputs = {value};
  }
  WEIR_RETURN_IF_ERROR(ParseAttrs(answer));
  return InferOutputs(answer);
}

Status GraphCopier::Forward(const Node& source, Value value) {
  Node& identity = Add(source, kIdentityOp);
  copies_.emplace(&source, &identity);
  identity.attrs = {{"T", value.dtype()}};
  identity.inputs = {value};
  return InferOutputs(identity);
}

Status GraphCopier::Copy(const Node& source) {
  Node& copy = Add(source, *source.op);
  copies_.emplace(&source, &copy);
  const std::string& leaders_device = ColocationLeader(*copy.source).device;
  copy.device = leaders_device.empty() ? source.device : leaders_device;
  copy.attrs = source.attrs;
  copy.params = source.params;
  for (const Value& input : source.inputs) copy.inputs.push_back(CopyOf(input, source));
  Chain(copy);
  for (int i = 0; i < std::min<int>(source.op->traits.writes, copy.inputs.size()); ++i) {
    WEIR_RETURN_IF_ERROR(Write(source, copy, i));
  }
  return InferOutputs(copy);
}

// A write builds on all the earlier ones, whether or not it depends on them, so none is lost.
Status GraphCopier::Write(const Node& source, Node& copy, int position) {
  const std::optional<int> variable = Referent(source.inputs[position]);
  if (!variable) {
    return InvalidArgument("it changes '", source.inputs[position].name(), "', which is ",
                           fed_.contains(source.inputs[position]) ? "fed" : "not a variable");
  }
  const Value latest = histories_[*variable].back();
  if (latest.node == &copy) return InvalidArgument("it changes one variable twice");
  copy.inputs[position] = latest;
  AddVersion(source, *variable, {&copy, position});
  referents_.emplace(Value{&source, position}, *variable);
  return {};
}

void GraphCopier::AddVersion(const Node& source, int variable, Value value) {
  std::vector<Value>& history = histories_[variable];
  versions_.Write(source, variable, static_cast<int>(history.size()));
  working_.variables[variable].after = history.emplace_back(value);
}

const Node& ColocationLeader(const Node& node) {
  constexpr std::string_view kPrefix = "loc:@";
  for (const auto& group :
       AttrReader(node.attrs).Optional<std::vector<std::string>>("_class", {})) {
    if (!group.starts_with(kPrefix)) continue;
    if (const Node* leader = node.graph->Find(group.substr(kPrefix.size()))) return *leader;
  }
  return node;  // NOLINT(bugprone-return-const-ref-from-parameter): a node is never a temporary.
}

std::vector<const Node*> WorkingGraph::Roots() const {
  std::vector<const Node*> roots;
  roots.reserve(feeds.size());
  for (const Value& feed : feeds) roots.push_back(feed.node);
  ForEachRoot(*this, [&](Value value) { roots.push_back(value.node); });
  if (last_effect != nullptr) roots.push_back(last_effect);
  return roots;
}

std::vector<const Node*> WorkingGraph::Order() const { return PostOrder(Roots()).nodes; }

Result<WorkingGraph> MakeWorkingGraph(const Request& request) {
  WEIR_ASSIGN_OR_RETURN(std::optional<Raised> raised, Revise(request));
  if (!raised) {
    WEIR_ASSIGN_OR_RETURN(raised, Raise(request));
  }
  const Request& plain = raised ? raised->request : request;
  return GraphCopier(*Liveness::Of(plain)).Make(plain);
}

}  // namespace weir
