#include "weir/session/compile/storage.h"

#include <algorithm>
#include <ranges>

#include "weir/session/compile/legalise.h"

namespace weir {
namespace {

Status InferRecast(Inference& node) {
  node.AddOutput(node.params<DType>(), node.shape(0));
  return {};
}

// A cast whose input is already stored as its result would be.
constexpr OpDef kRecastOp = {.name = "_Recast",
                             .schema = {"x: SrcT -> y: DstT", kFloats},
                             .infer = InferRecast,
                             .traits = {.view = true}};

// float32 stands for no 16-bit dtype.
class StorageChooser {
 public:
  StorageChooser(std::span<const NodeGroup> groups, Runtime& runtime)
      : groups_(groups), runtime_(runtime) {}

  StorageChoice Run(const WorkingGraph& working) && {
    for (const NodeGroup& group : groups_) {
      for (const Node* node : group.nodes) Visit(*node, group);
    }
    WorkingGraph::ForEachRoot(working, [&](Value value) { FactsOf(value).must_be_wide = true; });
    FindWaysToProducts();
    for (const auto& [value, root] : roots_) {
      const DType dtype = root.dtype() == kFloat32 ? Choose(root) : kFloat32;
      if (dtype != kFloat32) choice_.narrow.emplace(value, dtype);
    }
    for (const NodeGroup& group : groups_) {
      if (group.nodes.size() == 1 && KindOf(*group.nodes[0], group) != Narrowing::kNone) {
        SpareCast(*group.nodes[0]);
      }
    }
    return std::move(choice_);
  }

 private:
  // Of a value and its views.
  struct Facts {
    int segment = 0;
    bool may_be_narrow = false;  // As far as its producer goes.
    bool must_be_wide = false;
    DType allowed = kFloat32;  // What its producer may round to.
    bool is_exact = false;     // Whether `allowed` loses nothing.
    bool is_rough = false;     // Whether it comes from 16 bits by ops that pass them on.
    bool ends_product = false;
    bool leads_to_product = false;

    bool is_passed_on = false;
    int reads = 0;
    // The readers that round it to `rounded`, and those that the user wrote in that dtype.
    DType rounded = kFloat32;
    int rounding_reads = 0;
    int declared_reads = 0;
  };

  Facts& FactsOf(Value value) { return facts_[roots_.try_emplace(value, value).first->second]; }

  Narrowing NarrowingOf(const Node& node, const NodeGroup& group) const {
    if (group.device == kCpu || group.at_bind) return {};
    return runtime_.device(group.device)->NarrowingOf(node.op->name);
  }
  Narrowing::Kind KindOf(const Node& node, const NodeGroup& group) const {
    return NarrowingOf(node, group).kind;
  }

  DType AllowedFor(const Node& node) const {
    const Precision precision = runtime_.options().precision;
    return DeclaredHalf(node).value_or(precision == Precision::kFloat16    ? kFloat16
                                       : precision == Precision::kBFloat16 ? kBFloat16
                                                                           : kFloat32);
  }

  // A cast that truncates must see all the bits.
  static bool IsPlainCast(const Node& node) {
    const auto truncate = node.attrs.find("Truncate");
    return node.Is("Cast") && (truncate == node.attrs.end() || !std::get<bool>(truncate->second));
  }

  void Visit(const Node& node, const NodeGroup& group) {
    const auto [kind, factors] = NarrowingOf(node, group);
    const bool is_view = node.op->traits.view && !group.at_bind;
    const DType allowed = AllowedFor(node);
    if (kind == Narrowing::kRounds && allowed != kFloat32) choice_.factors.emplace(&node, allowed);

    bool is_rough = kind == Narrowing::kRounds;
    for (int i = 0; const Value& input : node.inputs) {
      Facts& facts = FactsOf(input);
      facts.must_be_wide |= !input.constant() && facts.segment != group.segment;
      if (is_view) {
        const Value root = roots_.at(input);
        roots_.emplace(Value{&node, i}, root);
      } else if (!node.op->traits.shape_only) {
        facts.must_be_wide |= kind == Narrowing::kNone || (node.Is("Cast") && !IsPlainCast(node));
        facts.is_passed_on |= kind >= Narrowing::kPasses;
        is_rough |= kind == Narrowing::kPasses && facts.is_rough;
        const DType cast = node.Is("Cast") ? node.outputs[0].dtype : kFloat32;
        Read(facts, i < factors ? allowed : cast, DeclaredHalf(node).value_or(kFloat32));
      }
      ++i;
    }
    if (is_view) return;

    const bool widens = node.Is("Cast") && kHalves.contains(node.inputs[0].dtype());
    for (int i = 0; i < std::ssize(node.outputs); ++i) {
      FactsOf({&node, i}) = {.segment = group.segment,
                             .may_be_narrow = kind != Narrowing::kNone,
                             .allowed = widens ? node.inputs[0].dtype() : allowed,
                             .is_exact = widens,
                             .is_rough = widens || (is_rough && allowed != kFloat32),
                             .ends_product = KindOf(*group.nodes[0], group) == Narrowing::kRounds};
    }
  }

  static void Read(Facts& facts, DType rounds_to, DType declared) {
    ++facts.reads;
    const bool rounds = kHalves.contains(rounds_to);
    const DType dtype = rounds ? rounds_to : declared;
    if (facts.rounded == kFloat32) facts.rounded = dtype;
    if (dtype == facts.rounded) ++(rounds ? facts.rounding_reads : facts.declared_reads);
  }

  void FindWaysToProducts() {
    for (const NodeGroup& group : std::views::reverse(groups_)) {
      for (const Node* node : std::views::reverse(group.nodes)) {
        bool leads = choice_.factors.contains(node);
        for (int i = 0; i < std::ssize(node->outputs); ++i) {
          leads |= FactsOf({node, i}).leads_to_product;
        }
        for (const Value& input : node->inputs) FactsOf(input).leads_to_product |= leads;
      }
    }
  }

  DType Choose(Value root) const {
    const Facts& facts = facts_.at(root);
    const bool is_constant = root.node->op == &kConstOp;
    if (facts.must_be_wide || !(facts.may_be_narrow || is_constant)) return kFloat32;
    if (facts.is_exact) return facts.allowed;
    if (facts.rounding_reads == facts.reads) return facts.rounded;
    // A small one may be a rule's own, such as an epsilon, which 16 bits would lose.
    if (is_constant) {
      const bool is_weight = root.constant()->held() == nullptr;
      const bool all_agree = facts.rounding_reads + facts.declared_reads == facts.reads;
      return is_weight && all_agree ? facts.rounded : kFloat32;
    }
    if (facts.rounding_reads > 0 && facts.rounded == facts.allowed) return facts.allowed;
    // Scores that a mask was added to go only to a softmax, and may be far below -65504.
    const bool goes_on = facts.is_passed_on || facts.ends_product;
    return facts.is_rough && facts.leads_to_product && goes_on ? facts.allowed : kFloat32;
  }

  DType StoredAs(Value value) const {
    const auto found = choice_.narrow.find(value);
    return found == choice_.narrow.end() ? value.dtype() : found->second;
  }

  void SpareCast(const Node& cast) {
    const DType stored = StoredAs({&cast});
    if (!cast.Is("Cast") || !kHalves.contains(stored) || StoredAs(cast.inputs[0]) != stored) return;
    Node& node = cast.graph->node(cast.id);
    node.op = &kRecastOp;
    node.params = Params::Of(cast.outputs[0].dtype);
  }

  const std::span<const NodeGroup> groups_;
  Runtime& runtime_;
  absl::flat_hash_map<Value, Value> roots_;
  absl::flat_hash_map<Value, Facts> facts_;  // By root.
  StorageChoice choice_;
};

}  // namespace

StorageChoice ChooseStorage(const WorkingGraph& working, std::span<const NodeGroup> groups,
                            Runtime& runtime) {
  if (std::ranges::count(groups, kGpu, &NodeGroup::device) == 0) return {};
  return StorageChooser(groups, runtime).Run(working);
}

}  // namespace weir
