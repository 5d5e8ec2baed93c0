#include "weir/session/draft.h"

#include <map>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_join.h"
#include "weir/core/errors.h"
#include "weir/graph/order.h"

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

// A node that TensorFlow colocates with another asks for that one's device.
const std::string& DeviceOf(const Node& node) {
  constexpr std::string_view kPrefix = "loc:@";
  for (const auto& group :
       AttrReader(node.attrs).Optional<std::vector<std::string>>("_class", {})) {
    const Node* leader =
        group.starts_with(kPrefix) ? node.graph->Find(group.substr(kPrefix.size())) : nullptr;
    if (leader != nullptr && !leader->device.empty()) return leader->device;
  }
  return node.device;
}

class Drafter {
 public:
  Result<Draft> Make(const Request& request) && {
    for (const Value& feed : request.feeds) WEIR_RETURN_IF_ERROR(AddFeed(feed));

    std::vector<const Node*> roots;
    for (const Node* target : request.targets) NeedNode(target, roots);
    for (const Value& fetch : request.fetches) NeedValue(fetch, roots);
    const Order order = PostOrder(roots, [&](const Node& node, std::vector<const Node*>& needed) {
      for (const Node* control : node.controls) NeedNode(control, needed);
      for (const Value& input : node.inputs) NeedValue(input, needed);
    });
    WEIR_RETURN_IF_ERROR(CheckSupported(order.nodes));
    if (!order.cycle.empty()) return CycleError(order.cycle);

    for (const Node* node : order.nodes) WEIR_RETURN_IF_ERROR(node->Blame(Copy(*node)));
    for (const Node* target : request.targets) Keep(target);
    for (const Value& fetch : request.fetches) {
      const Value copy = draft_.fetches.emplace_back(CopyOf(fetch));
      if (copy.index >= std::ssize(copy.node->outputs)) {
        return NotFound("No tensor '", fetch.name(), "': ", fetch.node->Describe(), " has ",
                        Counted(copy.node->outputs.size(), "output"));
      }
    }
    return std::move(draft_);
  }

 private:
  void NeedValue(Value value, std::vector<const Node*>& needed) const {
    if (!fed_.contains(value)) needed.push_back(value.node);
  }

  // Feeding a node's only output is as good as running it, unless it has an effect.
  void NeedNode(const Node* node, std::vector<const Node*>& needed) const {
    const bool stateful = node->op != nullptr && node->op->traits.stateful;
    if (stateful || node->outputs.size() > 1 || !fed_.contains(Value{node})) needed.push_back(node);
  }

  Value CopyOf(Value value) const {
    const auto fed = fed_.find(value);
    return fed != fed_.end() ? fed->second : Value{copies_.at(value.node), value.index};
  }

  void Keep(const Node* node) {
    const auto copy = copies_.find(node);
    if (copy == copies_.end()) return;
    for (int i = 0; i < std::ssize(copy->second->outputs); ++i) {
      draft_.kept.push_back({copy->second, i});
    }
  }

  Node& Add(const Node& source, const OpDef& op) {
    return GraphAccess::State(draft_.graph)
        ->Add({.name = source.name, .op_name = std::string(op.name), .op = &op, .source = &source});
  }

  Status AddFeed(Value value) {
    const Node& source = *value.node;
    if (source.op == &kPlaceholderOp) WEIR_RETURN_IF_ERROR(source.Blame(source.fault));
    const DType dtype = source.inferred ? value.dtype() : DTypeForReaders(value);
    if (dtype == kUnknownDType) {
      return source.Blame(
          InvalidArgument("it cannot be fed, as it has no output of a known dtype"));
    }
    Node& feed = Add(source, kPlaceholderOp);
    feed.name = value.name();
    feed.outputs = {{dtype, value.shape()}};
    feed.inferred = true;
    if (!fed_.emplace(value, Value{&feed}).second) {
      return InvalidArgument("'", value.name(), "' is fed twice");
    }
    draft_.feeds.push_back({&feed});
    return {};
  }

  Status Copy(const Node& source) {
    WEIR_RETURN_IF_ERROR(source.fault);
    if (source.op == &kPlaceholderOp) {
      return InvalidArgument("it must be fed with ", Value{&source}.dtype(),
                             Value{&source}.shape());
    }
    Node& copy = Add(source, *source.op);
    copies_.emplace(&source, &copy);
    copy.device = DeviceOf(source);
    copy.attrs = source.attrs;
    copy.params = source.params;
    for (const Value& input : source.inputs) copy.inputs.push_back(CopyOf(input));
    for (const Node* control : source.controls) Keep(control);
    if (source.op->traits.stateful) {
      if (draft_.last_effect != nullptr) copy.controls = {draft_.last_effect};
      draft_.last_effect = &copy;
    }
    return InferOutputs(copy);
  }

  Draft draft_;
  absl::flat_hash_map<Value, Value> fed_;
  absl::flat_hash_map<const Node*, const Node*> copies_;
};

}  // namespace

std::vector<const Node*> Draft::Order() const {
  std::vector<const Node*> roots;
  for (const std::vector<Value>* values : {&feeds, &fetches, &kept}) {
    for (const Value& value : *values) roots.push_back(value.node);
  }
  if (last_effect != nullptr) roots.push_back(last_effect);
  return PostOrder(roots).nodes;
}

Result<Draft> MakeDraft(const Request& request) { return Drafter().Make(request); }

}  // namespace weir
