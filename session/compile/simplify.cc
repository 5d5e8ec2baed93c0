#include "weir/session/compile/simplify.h"

#include <algorithm>
#include <ranges>

#include "absl/container/flat_hash_map.h"
#include "weir/core/cancel.h"
#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/graph/hints.h"
#include "weir/graph/sizes.h"
#include "weir/session/compile/legalise.h"

namespace weir {
namespace {

// One sweep does nearly everything. Another finds what waited for a value to lose a reader.
constexpr int kMostSweeps = 8;

// A folded constant is remade from its inputs, and those from theirs. If that takes more steps than
// this it is kept in memory instead, which bounds the recursion and the repeated work.
constexpr int kLongestRecipe = 64;

// What the sweeps remember of the constants that they have made.
struct Folds {
  absl::flat_hash_map<ConstantPtr, const Node*> sources;
  absl::flat_hash_map<ConstantPtr, int> steps;
};

bool KeepsTies(const Node& node) { return node.attrs.contains(kKeepsTiesHint); }

void KeepTies(Node& node) {
  if (!node.inputs.empty()) node.attrs.emplace(kKeepsTiesHint, true);
}

// High-level ops are first made wherever their pieces are found, and then taken apart where the
// device lacks them. The two must not meet, or they would undo each other without end.
enum class Stage : uint8_t { kRecognise, kFinish, kDecompose };

// Visits each node after its inputs. When a node is replaced, none of its readers has been visited,
// so they follow a forwarding address in their turn and no node needs a list of its readers.
class Sweep final : public Uses {
 public:
  Sweep(WorkingGraph& working, Runtime& runtime, Stage stage, Folds& folds)
      : working_(working),
        graph_(*GraphAccess::State(working.graph)),
        runtime_(runtime),
        stage_(stage),
        folds_(folds),
        sizes_(runtime.device(kCpu), /*reckons=*/true) {}

  int Count(Value value) const override {
    const auto found = uses_.find(value);
    return found == uses_.end() ? 0 : found->second;
  }

  Sizes& sizes() const override { return sizes_; }

  std::span<const Node* const> Readers(Value value) const override {
    if (readers_.empty()) {
      for (const auto& [reader, input] : edges_) readers_[input].push_back(reader);
    }
    const auto found = readers_.find(value);
    return found == readers_.end() ? std::span<const Node* const>() : found->second;
  }

  const Node* Unfolded(Value constant) const override {
    const auto found = folds_.sources.find(constant.constant());
    return found == folds_.sources.end() ? nullptr : found->second;
  }

  // Whether anything changed.
  Result<bool> Run() {
    const std::vector<const Node*> order = working_.Order();
    for (const Node* node : order) {
      for (const Value& input : node->inputs) {
        ++uses_[input];
        edges_.emplace_back(node, input);
      }
    }
    WorkingGraph::ForEachRoot(working_, [&](Value value) {
      ++uses_[value];
      edges_.emplace_back(nullptr, value);
    });
    for (const Node* node : order) {
      WEIR_RETURN_IF_ERROR(CancelScope::Check());
      WEIR_RETURN_IF_ERROR(Visit(graph_.node(node->id)));
    }
    WorkingGraph::ForEachRoot(working_, [&](Value& value) { value = Current(value); });
    return !forwards_.empty();
  }

  const absl::flat_hash_map<Value, Value>& forwards() const { return forwards_; }

 private:
  Value Current(Value value) const {
    for (auto next = forwards_.find(value); next != forwards_.end(); next = forwards_.find(value)) {
      value = next->second;
    }
    return value;
  }

  bool Live(const Node& node) const {
    if (node.op->traits.stateful) return true;
    for (int i = 0; i < std::ssize(node.outputs); ++i) {
      if (Count({&node, i}) > 0) return true;
    }
    return false;
  }

  // Adds readers to a value, or takes them away. A node reads its inputs only while it is live.
  void AddUses(Value first, int count) {
    std::vector<std::pair<Value, int>> pending = {{first, count}};
    while (!pending.empty()) {
      const auto [value, change] = pending.back();
      pending.pop_back();
      const bool was_live = Live(*value.node);
      uses_[value] += change;
      if (Live(*value.node) == was_live) continue;
      for (const Value& input : value.node->inputs) {
        pending.emplace_back(Current(input), was_live ? -1 : 1);
      }
    }
  }

  Status Visit(Node& node) {
    if (node.op == &kPlaceholderOp || !Live(node)) return {};
    for (Value& input : node.inputs) input = Current(input);
    // The inputs may be better known than they were.
    WEIR_RETURN_IF_ERROR(node.Blame(InferOutputs(node)));
    if (node.op->traits.stateful) return {};

    const int first_new = graph_.size();
    graph_.scopes.back().replacing = &node;
    WEIR_ASSIGN_OR_RETURN(const Edit edit, Improve(node));
    if (edit.empty()) return {};
    WEIR_RETURN_IF_ERROR(Replace(node, edit));
    for (int id = first_new, end = graph_.size(); id < end; ++id) {
      if (KeepsTies(node)) KeepTies(graph_.node(id));
      WEIR_RETURN_IF_ERROR(Visit(graph_.node(id)));
    }
    return {};
  }

  // Rules come before folding because a node may have no kernel until they have applied.
  Result<Edit> Improve(const Node& node) {
    Edit edit = Merge(node);
    if (edit.empty() && node.op->lower != nullptr) edit = node.op->lower(node);
    if (edit.empty()) edit = Widen(runtime_, node);
    if (edit.empty()) edit = Rewritten(node);
    if (edit.empty() && stage_ != Stage::kDecompose) edit = Specialised(node);
    if (!edit.empty()) return edit;
    if (MustDecompose(runtime_, node))
      return stage_ == Stage::kDecompose ? node.op->decompose(node) : Edit();
    if (!ConstantFolder::CanFold(node)) return edit;
    Result<Edit> folded = Fold(node);
    return folded.ok() ? folded : node.Blame(folded.status());
  }

  Edit Rewritten(const Node& node) const {
    const std::span<const Rewrite> own =
        stage_ == Stage::kRecognise ? working_.rewrites : std::span<const Rewrite>();
    for (const std::span<const Rewrite> rewrites : {own, runtime_.backend().rewrites}) {
      for (const Rewrite rewrite : rewrites) {
        if (Edit edit = rewrite(node, *this); !edit.empty()) return edit;
      }
    }
    return {};
  }

  Edit Specialised(const Node& node) const {
    const auto is_welcome = [&](int id) {
      const Node& added = graph_.node(id);
      return added.op->lower != nullptr || added.op->decompose != nullptr ||
             IsLegal(runtime_, added);
    };
    for (const Rewrite rewrite :
         stage_ == Stage::kFinish ? working_.last_rewrites : runtime_.backend().specialisations) {
      const int first_new = graph_.size();
      Edit edit = rewrite(node, *this);
      if (!edit.empty() &&
          std::ranges::all_of(std::views::iota(first_new, graph_.size()), is_welcome))
        return edit;
    }
    return {};
  }

  Edit Merge(const Node& node) {
    std::string key = absl::StrCat(node.op_name, "@", node.device, "(");
    for (const Value& input : node.inputs)
      absl::StrAppend(&key, input.node->id, ":", input.index, ",");
    AppendIdentity(node.attrs, key);
    // A widened op may round where the user's own float32 one may not.
    if (const auto half = DeclaredHalf(node); half && !node.inputs.empty() && !node.Is("Cast")) {
      absl::StrAppend(&key, *half);
    }
    const Node*& twin = seen_[key];
    if (twin == nullptr || !Live(*twin) || (KeepsTies(node) && !KeepsTies(*twin))) twin = &node;
    if (twin == &node) return {};
    return AllOutputs(Value{twin}.output(), static_cast<int>(node.outputs.size()));
  }

  Result<Edit> Fold(const Node& node) {
    int steps = 1;
    for (const Value& input : node.inputs) steps += folds_.steps[input.constant()];
    WEIR_ASSIGN_OR_RETURN(std::vector<ConstantPtr> constants, runtime_.folder().Fold(node));
    Edit edit;
    for (ConstantPtr& constant : constants) {
      if (steps > kLongestRecipe && !constant->held()) {
        WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<const Tensor> value, constant->Load());
        constant = Constant::Of(*value);
      }
      if (!constant->held()) folds_.steps[constant] = steps;
      if (!node.op->traits.shape_only) folds_.sources.emplace(constant, &node);
      edit.push_back(AddNode(kConstOp, {}, ConstAttrs(constant), {.graph = &working_.graph}));
    }
    return edit;
  }

  Status Replace(const Node& node, const Edit& edit) {
    for (const Output& output : edit) WEIR_RETURN_IF_ERROR(output.status());
    const auto matches = [](const Output& output, const Operand& old) {
      return output.dtype() == old.dtype && output.shape().CompatibleWith(old.shape);
    };
    if (!std::ranges::equal(edit, node.outputs, matches)) {
      return node.Blame(Internal("a rewrite of ", node.op_name, " changed a dtype or a shape"));
    }
    // The new values gain their readers first, so that what they share with the old ones stays
    // live.
    for (int i = 0; i < std::ssize(edit); ++i) {
      AddUses(GraphAccess::ValueOf(edit[i]), Count({&node, i}));
    }
    for (int i = 0; i < std::ssize(edit); ++i) {
      AddUses({&node, i}, -Count({&node, i}));
      forwards_.emplace(Value{&node, i}, GraphAccess::ValueOf(edit[i]));
    }
    return {};
  }

  WorkingGraph& working_;
  GraphState& graph_;
  Runtime& runtime_;
  const Stage stage_;
  Folds& folds_;
  mutable Sizes sizes_;
  absl::flat_hash_map<Value, int> uses_;
  std::vector<std::pair<const Node*, Value>> edges_;                      // As the sweep began.
  mutable absl::flat_hash_map<Value, std::vector<const Node*>> readers_;  // Few rules ask for them.
  absl::flat_hash_map<Value, Value> forwards_;
  absl::flat_hash_map<std::string, const Node*> seen_;
};

Status SweepUntilSettled(WorkingGraph& working, Runtime& runtime, Stage stage, Folds& folds,
                         absl::flat_hash_map<Value, Value>* forwards = nullptr) {
  bool changed = true;
  for (int i = 0; changed && i < kMostSweeps; ++i) {
    Sweep sweep(working, runtime, stage, folds);
    WEIR_ASSIGN_OR_RETURN(changed, sweep.Run());
    if (forwards != nullptr) forwards->insert(sweep.forwards().begin(), sweep.forwards().end());
  }
  return {};
}

}  // namespace

Result<absl::flat_hash_map<Value, Value>> Recognise(WorkingGraph& working, Runtime& runtime) {
  Folds folds;
  absl::flat_hash_map<Value, Value> forwards;
  WEIR_RETURN_IF_ERROR(SweepUntilSettled(working, runtime, Stage::kRecognise, folds, &forwards));
  return forwards;
}

Status Simplify(WorkingGraph& working, Runtime& runtime) {
  if (const auto find_ties = runtime.backend().find_ties) {
    for (const Node* node : find_ties(working.Order())) {
      KeepTies(node->graph->node(node->id));
    }
  }
  Folds folds;
  WEIR_RETURN_IF_ERROR(SweepUntilSettled(working, runtime, Stage::kRecognise, folds));
  if (!working.last_rewrites.empty())
    WEIR_RETURN_IF_ERROR(Sweep(working, runtime, Stage::kFinish, folds).Run().status());
  const auto illegal = [&](const Node* node) { return MustDecompose(runtime, *node); };
  if (std::ranges::none_of(working.Order(), illegal)) return {};
  return SweepUntilSettled(working, runtime, Stage::kDecompose, folds);
}

}  // namespace weir
