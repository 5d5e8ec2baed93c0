#include "weir/session/control/regions.h"

#include <algorithm>
#include <ranges>

#include "weir/core/budget.h"
#include "weir/core/errors.h"
#include "weir/graph/order.h"
#include "weir/graph/variable_ops.h"

namespace weir {
namespace {

// The compiler may copy a loop twice for each that is around it.
constexpr int kMostLoops = 16;

Dataflow RoleOfValue(const Value& value) { return RoleOf(*value.node); }

bool IsLoopLevel(const Level& level) { return level.loop != nullptr; }

DataflowLoop* InnermostLoop(const Region& region) {
  const auto level = std::find_if(region.rbegin(), region.rend(), IsLoopLevel);
  return level == region.rend() ? nullptr : level->loop;
}

bool Contains(const Region& region, const Level& level) {
  return std::ranges::count(region, level) != 0;
}

bool Encloses(const Region& outer, const Region& inner) {
  return std::ranges::mismatch(outer, inner).in1 == outer.end();
}

// Where both are alive, given that they are in one loop.
Region Joined(Region a, const Region& b) {
  if (Encloses(a, b)) return b;
  for (const Level& level : b) {
    if (!Contains(a, level)) a.push_back(level);
  }
  return a;
}

Status CheckForm(const Node& node) {
  WEIR_RETURN_IF_ERROR(node.fault);
  const int count = static_cast<int>(node.inputs.size());
  if (count < node.op->schema.arity().least || count > node.op->schema.arity().most) {
    return InvalidArgument("it has ", Counted(count, "input"));
  }
  return {};
}

}  // namespace

bool IsLoopMerge(const Node& node) {
  const auto has = [&](Dataflow role) {
    return std::ranges::count(node.inputs, role, RoleOfValue);
  };
  return RoleOf(node) == Dataflow::kMerge && node.inputs.size() == 2 && has(Dataflow::kEnter) &&
         has(Dataflow::kNextIteration);
}

bool EntersInvariant(const Node& node) {
  return RoleOf(node) == Dataflow::kEnter && node.params.as<EnterParams>().invariant;
}

bool IsLoopSwitch(const Node& node) {
  return RoleOf(node) == Dataflow::kSwitch && RoleOfValue(node.inputs[1]) == Dataflow::kLoopCond;
}

const Node& InputOfLoopMerge(const Node& merge, Dataflow role) {
  return *std::ranges::find(merge.inputs, role, RoleOfValue)->node;
}

Result<Regions> Regions::Of(std::span<const Node* const> nodes, const Fed& fed) {
  Regions regions(fed);
  for (const Node* node : nodes) {
    Facts& facts = regions.facts_[node];
    if (RoleOf(*node) == Dataflow::kNone) continue;
    WEIR_RETURN_IF_ERROR(node->Blame(CheckForm(*node)));
    const auto is_fed = [&](Value input) { return fed.Has(input); };
    if (IsLoopMerge(*node) && std::ranges::any_of(node->inputs, is_fed)) {
      return node->Blame(InvalidArgument("a value inside a loop cannot be fed"));
    }
    if (RoleOf(*node) != Dataflow::kEnter) continue;
    facts.loop = &regions.loops_[node->params.as<EnterParams>().frame];
    facts.loop->enters.push_back(node);
  }

  // Back edges are left out, and a loop starts only when all that enters it is there.
  const Order order = PostOrder(nodes, [&](const Node& node, std::vector<const Node*>& needed) {
    std::vector<const Node*> direct;
    fed.AddNeeded(node.controls, node.inputs, direct);
    for (const Node* other : direct) {
      if (RoleOf(*other) == Dataflow::kEnter) {
        std::ranges::copy(regions.LoopOf(*other).enters, std::back_inserter(needed));
      } else if (RoleOf(*other) != Dataflow::kNextIteration || !IsLoopMerge(node)) {
        needed.push_back(other);
      }
    }
  });
  if (!order.cycle.empty()) {
    return order.cycle[0]->Blame(InvalidArgument("it is in a cycle that is not a loop"));
  }
  for (const Node* node : order.nodes) WEIR_RETURN_IF_ERROR(node->Blame(regions.Locate(*node)));
  for (const Node* node : std::views::reverse(order.nodes)) regions.PassStageBack(*node);
  return regions;
}

Region Regions::OfNode(const Node& node) const {
  const Facts& facts = facts_.at(&node);
  if (RoleOf(node) != Dataflow::kEnter) return facts.region;
  Region region = *facts.loop->outside;
  region.push_back({.loop = facts.loop, .source = facts.loop->enters[0]});
  return region;
}

Region Regions::OfValue(Value value) const {
  if (fed_->Has(value)) return {};
  const Node& node = *value.node;
  if (RoleOf(node) != Dataflow::kSwitch || IsLoopSwitch(node)) return OfNode(node);
  const Level level{.predicate = PredicateOf(node), .side = value.index == 1, .source = &node};
  Region region = OfNode(node);
  if (!Contains(region, level)) region.push_back(level);
  return region;
}

const Regions::Choice* Regions::ChoiceOf(const Node& merge) const {
  const auto found = choices_.find(&merge);
  return found == choices_.end() ? nullptr : &found->second;
}

Status Regions::Locate(const Node& node) {
  const Dataflow role = RoleOf(node);
  std::vector<Region> around;
  if (role == Dataflow::kMerge) {
    WEIR_RETURN_IF_ERROR(LocateMerge(node, around.emplace_back()));
  } else {
    for (const Value& input : node.inputs) around.push_back(OfValue(input));
  }
  for (const Node* control : node.controls) {
    if (!fed_->Replaces(*control)) around.push_back(OfNode(*control));
  }

  Facts& facts = facts_.at(&node);
  if (role == Dataflow::kEnter && facts.loop->outside) around.push_back(*facts.loop->outside);
  Region region;
  for (const Region& other : around) {
    if (InnermostLoop(other) != InnermostLoop(around[0])) {
      return InvalidArgument("its inputs are in different loops");
    }
    region = Joined(std::move(region), other);
  }
  WEIR_RETURN_IF_ERROR(CheckNesting(std::ssize(region)));
  if (std::ranges::count_if(region, IsLoopLevel) > kMostLoops) {
    return InvalidArgument("it is inside more than ", kMostLoops, " loops");
  }

  DataflowLoop* const loop = InnermostLoop(region);
  if (role == Dataflow::kEnter) {
    facts.loop->outside = region;
  } else if (role == Dataflow::kControlTrigger) {  // It runs whether or not its inputs did.
    while (!region.empty() && !IsLoopLevel(region.back())) region.pop_back();
  } else if (role == Dataflow::kLoopCond) {
    if (loop == nullptr || loop->condition != nullptr) {
      return InvalidArgument("it must be the one condition of a loop");
    }
    loop->condition = &node;
  } else if (role == Dataflow::kExit) {
    const auto [fork, side] = node.inputs[0];
    if (loop == nullptr || side != 0 || RoleOf(*fork) != Dataflow::kSwitch ||
        !IsLoopSwitch(*fork) || !IsLoopMerge(*fork->inputs[0].node)) {
      return InvalidArgument("it must read the false side of the Switch after a loop's Merge");
    }
    facts.loop = loop;
    region = *loop->outside;
  }
  facts.region = std::move(region);
  return {};
}

Status Regions::LocateMerge(const Node& merge, Region& region) {
  if (IsLoopMerge(merge)) {
    region = OfNode(InputOfLoopMerge(merge, Dataflow::kEnter));
    return {};
  }
  if (merge.inputs.size() == 1) {
    region = OfValue(merge.inputs[0]);
    return {};
  }
  for (int first = 0; first < 2 && merge.inputs.size() == 2; ++first) {
    const Region a = OfValue(merge.inputs[first]), b = OfValue(merge.inputs[1 - first]);
    const auto parts = std::ranges::find_if(a, [&](const Level& level) {
      return !Contains(b, level) && Contains(b, level.Opposite());
    });
    if (parts == a.end() || InnermostLoop(a) != InnermostLoop(b)) continue;
    choices_[&merge] = {*parts, {first, 1 - first}};
    std::ranges::copy_if(a, std::back_inserter(region),
                         [&](const Level& level) { return Contains(b, level); });
    return {};
  }
  return Unimplemented("a Merge of anything but the two sides of one predicate is not implemented");
}

void Regions::PassStageBack(const Node& node) {
  const Facts& facts = facts_.at(&node);
  const Dataflow role = RoleOf(node);
  if (role == Dataflow::kExit) {
    facts.loop->stage = std::max(facts.loop->stage, facts.stage);
    return;
  }
  const int stage = role == Dataflow::kEnter ? facts.loop->stage : facts.stage;
  const Region& region = role == Dataflow::kEnter ? *facts.loop->outside : facts.region;
  const auto pass = [&](const Node* producer, const Region& from) {
    const bool leaves = choices_.contains(&node) || !Encloses(from, region);
    int& earlier = facts_.at(producer).stage;
    earlier = std::max(earlier, stage + leaves);
  };
  for (const Node* control : node.controls) {
    if (!fed_->Replaces(*control)) pass(control, OfNode(*control));
  }
  for (const Value& input : node.inputs) {
    if (!fed_->Has(input) && !IsLoopMerge(node)) pass(input.node, OfValue(input));
  }
}

// Graphs pass one predicate through many Identity, Switch and Enter nodes.
Value Regions::PredicateOf(const Node& fork) const {
  Value value = fork.inputs[1];
  while (!fed_->Has(value)) {
    const Node& node = *value.node;
    const bool forwards = (RoleOf(node) == Dataflow::kSwitch && !IsLoopSwitch(node)) ||
                          EntersInvariant(node) ||
                          (node.op == &kIdentityOp && node.inputs.size() == 1);
    if (!forwards) break;
    // Two reads of a variable may differ.
    const Node& before = *node.inputs[0].node;
    if (IsVariable(before) || (before.op != nullptr && before.op->traits.writes != 0)) break;
    value = node.inputs[0];
  }
  return value;
}

}  // namespace weir
