#include "weir/session/draft.h"

#include <map>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_join.h"
#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/graph/order.h"
#include "weir/session/versions.h"

namespace weir {
namespace {

Status CheckSupported(std::span<const Node* const> nodes) {
  std::map<std::string_view, std::vector<const Node*>> missing;
  for (const Node* node : nodes) {
    if (node->op == nullptr) missing[node->op_name].push_back(node);
  }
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

// The dtype of a value whose node could not be inferred, as the nodes that read it declare it.
DType DTypeForReaders(Value value) {
  for (const Node* reader : value.node->graph->nodes()) {
    const int count = static_cast<int>(reader->inputs.size());
    for (int i = 0; i < count && reader->op != nullptr; ++i) {
      for (const InputTypes& types : reader->op->types) {
        if (reader->inputs[i] != value || !types.inputs.contains(i, count)) continue;
        const DType dtype = AttrReader(reader->attrs).Optional(types.attr, kUnknownDType);
        if (dtype != kUnknownDType) return dtype;
      }
    }
  }
  return kUnknownDType;
}

class Drafter {
 public:
  Result<Draft> Make(const Request& request) && {
    for (const Value& feed : request.feeds) WEIR_RETURN_IF_ERROR(AddFeed(feed));

    Order order = Needed(request);
    if (std::ranges::any_of(order.nodes, [](const Node* node) { return IsTrainingStep(*node); })) {
      phase_ = Phase::kTraining;
      order = Needed(request);
    }
    WEIR_RETURN_IF_ERROR(CheckSupported(order.nodes));
    if (!order.cycle.empty()) return CycleError(order.cycle);

    for (const Node* node : order.nodes) WEIR_RETURN_IF_ERROR(node->Blame(Visit(*node)));
    for (const Node* target : request.targets) Keep(target);
    for (const Value& fetch : request.fetches) {
      const Value copy = draft_.fetches.emplace_back(CopyOf(fetch, *fetch.node));
      if (copy.index >= std::ssize(copy.node->outputs)) {
        return NotFound("No tensor '", fetch.name(), "': ", fetch.node->Describe(), " has ",
                        Counted(copy.node->outputs.size(), "output"));
      }
    }
    return std::move(draft_);
  }

 private:
  static bool ChoosesByPhase(const Node& node) {
    return node.op == &kIfTrainingOp && node.inputs.size() == 2;
  }

  Order Needed(const Request& request) const {
    std::vector<const Node*> roots;
    for (const Node* target : request.targets) NeedNode(target, roots);
    for (const Value& fetch : request.fetches) NeedValue(fetch, roots);
    return PostOrder(roots, [&](const Node& node, auto& needed) { Needs(node, needed); });
  }

  void Needs(const Node& node, std::vector<const Node*>& needed) const {
    for (const Node* control : node.controls) NeedNode(control, needed);
    if (ChoosesByPhase(node)) return NeedValue(InputInPhase(node, phase_), needed);
    for (const Value& input : node.inputs) NeedValue(input, needed);
  }

  void NeedValue(Value value, std::vector<const Node*>& needed) const {
    if (!fed_.contains(value)) needed.push_back(value.node);
  }

  // Feeding a node's only output is as good as running it, unless it has an effect.
  void NeedNode(const Node* node, std::vector<const Node*>& needed) const {
    const bool effect =
        node->op != nullptr && (node->op->traits.stateful || node->op->traits.writes != 0);
    if (effect || node->outputs.size() > 1 || !fed_.contains(Value{node})) needed.push_back(node);
  }

  // The variable that `value` stands for, if any.
  std::optional<int> Referent(Value value) const {
    const auto found = referents_.find(value);
    if (found == referents_.end() || fed_.contains(value)) return std::nullopt;
    return found->second;
  }

  // What `reader` finds when it reads `value`.
  Value CopyOf(Value value, const Node& reader) const {
    if (const auto fed = fed_.find(value); fed != fed_.end()) return fed->second;
    if (const std::optional<int> variable = Referent(value)) {
      return histories_[*variable][versions_.SeenBy(reader, *variable)];
    }
    return {copies_.at(value.node), value.index};
  }

  void Keep(const Node* node) {
    const auto copy = copies_.find(node);
    // Naming a variable does not read it.
    if (copy == copies_.end() || copy->second->op == &kPlaceholderOp) return;
    for (int i = 0; i < std::ssize(copy->second->outputs); ++i) {
      draft_.kept.push_back({copy->second, i});
    }
  }

  Node& Add(const Node& source, const OpDef& op) {
    return GraphAccess::State(draft_.graph)
        ->Add({.name = source.name, .op_name = std::string(op.name), .op = &op, .source = &source});
  }

  Node& AddPlaceholder(const Node& source, DType dtype, const Shape& shape) {
    Node& placeholder = Add(source, kPlaceholderOp);
    placeholder.outputs = {{dtype, shape}};
    placeholder.inferred = true;
    return placeholder;
  }

  Status AddFeed(Value value) {
    const Node& source = *value.node;
    if (source.op == &kPlaceholderOp) WEIR_RETURN_IF_ERROR(source.Blame(source.fault));
    const DType dtype = source.inferred ? value.dtype() : DTypeForReaders(value);
    if (dtype == kUnknownDType) {
      return source.Blame(
          InvalidArgument("it cannot be fed, as it has no output of a known dtype"));
    }
    Node& feed = AddPlaceholder(source, dtype, value.shape());
    feed.name = value.name();
    if (!fed_.emplace(value, Value{&feed}).second) {
      return InvalidArgument("'", value.name(), "' is fed twice");
    }
    draft_.feeds.push_back({&feed});
    return {};
  }

  Status Visit(const Node& source) {
    WEIR_RETURN_IF_ERROR(source.fault);
    if (source.op == &kPlaceholderOp) {
      return InvalidArgument("it must be fed with ", Value{&source}.dtype(),
                             Value{&source}.shape());
    }
    std::vector<const Node*> needed;
    Needs(source, needed);
    versions_.Inherit(source, needed);
    for (const Node* control : source.controls) Keep(control);

    if (IsVariable(source)) return AddVariable(source);
    if (ChoosesByPhase(source))
      return Forward(source, CopyOf(InputInPhase(source, phase_), source));
    const auto variable = source.inputs.size() == 1 ? Referent(source.inputs[0]) : std::nullopt;
    if (variable && AsksIfInitialized(source)) return AskIfInitialized(source, *variable);
    if (variable && IsAlias(source, *variable)) return Refer(source, *variable);
    if (AsksIfInitialized(source)) return InvalidArgument("its input must be a variable");
    return Copy(source);
  }

  // In TensorFlow an Identity passes a handle on. The one that it colocates with a reference, as
  // "name/read", shares its bytes, and graphs count on seeing later writes through it.
  bool IsAlias(const Node& source, int variable) const {
    return source.op == &kIdentityOp &&
           (IsHandle(*draft_.variables[variable].source) || source.attrs.contains("_class"));
  }

  Status AddVariable(const Node& source) {
    if (!source.inferred) return InvalidArgument("a variable takes no inputs");
    const std::string name = InfoOf(source).name;
    const auto& [dtype, shape, constant] = source.outputs[0];
    const auto [entry, added] = variables_.emplace(name, draft_.variables.size());
    if (added) {
      const Value before{&AddPlaceholder(source, dtype, shape)};
      draft_.variables.push_back({&source, before, {&AddPlaceholder(source, kBool, {})}});
      histories_.push_back({before});
    }
    const Value first{draft_.variables[entry->second].source};
    if (first.dtype() != dtype || !first.shape().CompatibleWith(shape)) {
      return InvalidArgument("it is ", dtype, shape, ", but shares the name '", name, "' with ",
                             first.node->Describe(), ", which is ", first.dtype(), first.shape());
    }
    return Refer(source, entry->second);
  }

  Status Refer(const Node& source, int variable) {
    referents_.emplace(Value{&source}, variable);
    copies_.emplace(&source, draft_.variables[variable].before.node);
    return {};
  }

  Status AskIfInitialized(const Node& source, int variable) {
    if (versions_.SeenBy(source, variable) == 0) {
      return Forward(source, draft_.variables[variable].has_value);
    }
    Node& yes = Add(source, kConstOp);
    copies_.emplace(&source, &yes);
    yes.attrs = ConstAttrs(Constant::Of(Tensor::Scalar(true)));
    WEIR_RETURN_IF_ERROR(ParseAttrs(yes));
    return InferOutputs(yes);
  }

  Status Forward(const Node& source, Value value) {
    Node& identity = Add(source, kIdentityOp);
    copies_.emplace(&source, &identity);
    identity.attrs = {{"T", value.dtype()}};
    identity.inputs = {value};
    return InferOutputs(identity);
  }

  Status Copy(const Node& source) {
    Node& copy = Add(source, *source.op);
    copies_.emplace(&source, &copy);
    const std::string& leaders_device = ColocationLeader(source).device;
    copy.device = leaders_device.empty() ? source.device : leaders_device;
    copy.attrs = source.attrs;
    copy.params = source.params;
    for (const Value& input : source.inputs) copy.inputs.push_back(CopyOf(input, source));
    if (source.op->traits.stateful) {
      if (draft_.last_effect != nullptr) copy.controls = {draft_.last_effect};
      draft_.last_effect = &copy;
    }
    for (int i = 0; i < std::min<int>(source.op->traits.writes, copy.inputs.size()); ++i) {
      WEIR_RETURN_IF_ERROR(Write(source, copy, i));
    }
    return InferOutputs(copy);
  }

  // A write builds on all the earlier ones, whether or not it depends on them, so none is lost.
  Status Write(const Node& source, Node& copy, int position) {
    const std::optional<int> variable = Referent(source.inputs[position]);
    if (!variable) {
      return InvalidArgument("it changes '", source.inputs[position].name(), "', which is ",
                             fed_.contains(source.inputs[position]) ? "fed" : "not a variable");
    }
    std::vector<Value>& history = histories_[*variable];
    if (history.back().node == &copy) return InvalidArgument("it changes one variable twice");
    copy.inputs[position] = history.back();
    versions_.Write(source, *variable, static_cast<int>(history.size()));
    draft_.variables[*variable].after = history.emplace_back(&copy, position);
    referents_.emplace(Value{&source, position}, *variable);
    return {};
  }

  Draft draft_;
  Phase phase_ = Phase::kInference;
  absl::flat_hash_map<Value, Value> fed_;
  absl::flat_hash_map<const Node*, const Node*> copies_;

  absl::flat_hash_map<std::string, int> variables_;  // By their names in the store.
  absl::flat_hash_map<Value, int> referents_;
  std::vector<std::vector<Value>> histories_;  // By variable, and then by version.
  Versions versions_;
};

}  // namespace

const Node& ColocationLeader(const Node& node) {
  constexpr std::string_view kPrefix = "loc:@";
  for (const auto& group :
       AttrReader(node.attrs).Optional<std::vector<std::string>>("_class", {})) {
    if (!group.starts_with(kPrefix)) continue;
    if (const Node* leader = node.graph->Find(group.substr(kPrefix.size()))) return *leader;
  }
  return node;  // NOLINT(bugprone-return-const-ref-from-parameter): a node is never a temporary.
}

std::vector<const Node*> Draft::Roots() const {
  std::vector<const Node*> roots;
  roots.reserve(feeds.size());
  for (const Value& feed : feeds) roots.push_back(feed.node);
  ForEachRoot(*this, [&](Value value) { roots.push_back(value.node); });
  if (last_effect != nullptr) roots.push_back(last_effect);
  return roots;
}

std::vector<const Node*> Draft::Order() const { return PostOrder(Roots()).nodes; }

Result<Draft> MakeDraft(const Request& request) { return Drafter().Make(request); }

}  // namespace weir
