#include "weir/session/compile/schedule.h"

#include <algorithm>
#include <ranges>
#include <tuple>

#include "absl/container/flat_hash_set.h"
#include "weir/core/errors.h"
#include "weir/graph/control_ops.h"
#include "weir/graph/order.h"
#include "weir/session/compile/commit_point.h"
#include "weir/session/compile/legalise.h"

namespace weir {
namespace {

bool IsSource(const Node& node) { return node.op == &kConstOp || node.op == &kPlaceholderOp; }

bool IsUpdate(const Node& node) { return node.op->traits.writes != 0; }

bool IsShapeInput(const Node& node, int input) {
  return node.op->shape_inputs.contains(input, static_cast<int>(node.inputs.size()));
}

// Depth first, from the shallowest root on. In a backward pass each weight's gradient then comes
// right after the gradient of its layer's output, which need not be kept any longer.
std::vector<const Node*> RunningOrder(const WorkingGraph& working) {
  std::vector<int> depths(GraphAccess::State(working.graph)->size());
  for (const Node* node : working.Order()) {
    for (const Value& input : node->inputs) {
      depths[node->id] = std::max(depths[node->id], depths[input.node->id] + 1);
    }
  }
  std::vector<const Node*> roots = working.Roots();
  std::ranges::stable_sort(roots, {}, [&](const Node* root) { return depths[root->id]; });
  return PostOrder(roots).nodes;
}

class Scheduler {
 public:
  Scheduler(const WorkingGraph& working, Runtime& runtime)
      : runtime_(runtime),
        order_(RunningOrder(working)),
        facts_(GraphAccess::State(working.graph)->size()) {
    PutUpdatesLast();
    WorkingGraph::ForEachRoot(working,
                              [&](Value value) { Read(*value.node, /*for_shape=*/false); });
    for (const Node* node : std::views::reverse(order_)) {
      for (int i = 0; i < std::ssize(node->inputs); ++i) {
        Read(*node->inputs[i].node, IsShapeInput(*node, i) || OnlyShapesRead(*node));
      }
    }
  }

  Result<std::vector<NodeGroup>> Run() && {
    int first_late_segment = 0;  // Every early result has its shape by then.
    for (const Node* node : order_) {
      if (IsSource(*node)) continue;
      NodeGroup group = Time(*node);
      if (facts_[node->id].late) {
        group.segment = std::max(group.segment, first_late_segment);
      } else {
        const bool measured = node->op->traits.dynamic && !IsHostStep(*node);
        first_late_segment = std::max(first_late_segment, group.segment + measured);
      }
      if (!group.at_bind && !node->op->traits.view && !OnlyShapesRead(*node) &&
          !IsHostStep(*node)) {
        WEIR_ASSIGN_OR_RETURN(group.device, Place(*node));
      }
      const auto is_on_gpu = [&](Value input) { return facts_[input.node->id].on_gpu; };
      facts_[node->id].on_gpu = node->op->traits.view ? std::ranges::any_of(node->inputs, is_on_gpu)
                                                      : group.device == kGpu;
      JoinProducer(*node, group);
      group.nodes.push_back(node);
      facts_[node->id].group = static_cast<int>(groups_.size());
      groups_.push_back(std::move(group));
    }
    std::erase_if(groups_, [](const NodeGroup& group) { return group.nodes.empty(); });
    FollowRefusals();
    GatherUpdates();
    std::ranges::stable_sort(groups_, {}, [](const NodeGroup& group) {
      return std::pair(group.segment, !IsHostStep(*group.nodes[0]));
    });
    return std::move(groups_);
  }

 private:
  struct Facts {
    int reads = 0;
    int shape_reads = 0;  // By shape rules, or by nodes that only they read.
    int group = -1;
    bool on_gpu = false;
    int updates_before = 0;  // On the longest way to it.
    bool late = false;  // Whether it is an update or needs one, and all that needs it is late too.
  };

  // A variable's other readers have then finished, and so has all that can fail, so it is updated
  // in place. An update that something fallible needs stays where it is.
  void PutUpdatesLast() {
    for (const Node* node : order_) {
      bool& late = facts_[node->id].late;
      late = IsUpdate(*node);
      for (const Value& input : node->inputs) {
        const Facts& before = facts_[input.node->id];
        late |= before.late;
        int& updates = facts_[node->id].updates_before;
        updates = std::max(updates, before.updates_before + (IsUpdate(*input.node) ? 1 : 0));
      }
    }
    for (const Node* node : std::views::reverse(order_)) {
      bool& late = facts_[node->id].late;
      late = late && !node->outputs.empty() && CannotFail(*node->op, node->outputs[0].dtype);
      for (const Value& input : node->inputs) facts_[input.node->id].late &= late;
    }
    std::ranges::stable_partition(order_, [&](const Node* node) { return !facts_[node->id].late; });
  }

  void Read(const Node& node, bool for_shape) {
    ++facts_[node.id].reads;
    facts_[node.id].shape_reads += for_shape;
  }

  // Such a node stays on the host, where its value is needed.
  bool OnlyShapesRead(const Node& node) const {
    const Facts& facts = facts_[node.id];
    return facts.reads > 0 && facts.reads == facts.shape_reads && !node.op->traits.shape_only &&
           FitsCpu(node);
  }

  // Only a node that was legal on the GPU may not.
  bool FitsCpu(const Node& node) const {
    return runtime_.WantedDevice(node) == kCpu || !runtime_.OpenGpu().ok() ||
           Runs(runtime_, kCpu, node);
  }

  // Such as a loop's counter and its condition, which the host would otherwise have to wait for.
  bool CountsOnHost(const Node& node) const {
    const auto is_count = [](const Operand& operand) {
      return !kFloats.contains(operand.dtype) && operand.shape.num_elements() == 1;
    };
    const auto is_host_count = [&](Value input) {
      const Node& producer = *input.node;
      const bool is_variable = producer.op == &kPlaceholderOp && producer.source != nullptr &&
                               IsVariable(*producer.source);
      return is_count(input.operand()) && !facts_[producer.id].on_gpu && !is_variable;
    };
    return !node.inputs.empty() && !IsUpdate(node) && std::ranges::all_of(node.outputs, is_count) &&
           std::ranges::all_of(node.inputs, is_host_count) && FitsCpu(node);
  }

  const NodeGroup& GroupOf(const Node& node) const { return groups_[facts_[node.id].group]; }

  // The earliest segment in which the node's shape rule has all that it reads.
  NodeGroup Time(const Node& node) const {
    const OpTraits& traits = node.op->traits;
    NodeGroup group{.at_bind = !traits.stateful && !traits.dynamic && FitsCpu(node)};
    const auto comes_first = [&](const Node& other) {
      return IsHostStep(node) && !IsHostStep(other);
    };
    for (const Node* control : node.controls) {
      group.segment = std::max(group.segment, GroupOf(*control).segment + comes_first(*control));
    }
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const Node& producer = *node.inputs[i].node;
      const bool known = IsSource(producer) ? producer.op == &kConstOp : GroupOf(producer).at_bind;
      group.at_bind &= known || traits.shape_only;
      if (IsSource(producer)) continue;
      const bool unbound = producer.op->traits.dynamic || (IsShapeInput(node, i) && !known);
      const bool waits = comes_first(producer) || (unbound && !IsHostStep(producer));
      group.segment = std::max(group.segment, GroupOf(producer).segment + waits);
    }
    return group;
  }

  Result<DeviceType> Place(const Node& node) {
    const std::optional<DeviceType> wanted = runtime_.WantedDevice(node);
    if (wanted == kCpu || CountsOnHost(node)) return kCpu;

    Status refusal = runtime_.OpenGpu();
    if (refusal.ok()) {
      if (Runs(runtime_, kGpu, node)) return kGpu;
      const DType dtype = node.inputs[0].dtype();
      refusal = Unimplemented("the GPU has no kernel for ", node.op_name, " of ", dtype,
                              ", and placement is strict");
    }
    if (wanted == kGpu && runtime_.options().strict_placement) return node.Blame(refusal);
    refused_.insert(&ColocationLeader(*node.source));
    return kCpu;
  }

  // Nodes that are colocated stay together when one of them falls back to the CPU.
  void FollowRefusals() {
    const auto leader = [](const Node* node) { return &ColocationLeader(*node->source); };
    // The nodes that one node was lowered to have the same leader, but are free of each other.
    absl::flat_hash_set<const Node*> leaders;
    for (const Node* node : order_) {
      if (!refused_.empty() && leader(node) != node->source) leaders.insert(leader(node));
    }
    const auto bound = [&](const Node* node) {
      return leaders.contains(leader(node)) && refused_.contains(leader(node));
    };
    for (bool moved = !leaders.empty(); std::exchange(moved, false);) {
      for (NodeGroup& group : groups_) {
        if (group.device == kCpu || std::ranges::none_of(group.nodes, bound)) continue;
        if (!std::ranges::all_of(group.nodes, [&](auto* node) { return FitsCpu(*node); })) continue;
        group.device = kCpu;
        for (const Node* node : group.nodes) moved |= refused_.insert(leader(node)).second;
      }
    }
  }

  // On the GPU, the last updates that have one op and wait for no other become one group.
  void GatherUpdates() {
    const auto is_late = [&](const NodeGroup& group) {
      return facts_[group.nodes.back()->id].late;
    };
    const auto is_gathered = [](const NodeGroup& group) {
      return group.device == kGpu && IsUpdate(*group.nodes[0]);
    };
    const std::ranges::subrange late(std::ranges::find_if(groups_, is_late), groups_.end());
    if (std::ranges::count_if(late, is_gathered) < 2) return;
    const auto turn = [&](const NodeGroup& group) {
      const Node& last = *group.nodes.back();
      return std::tuple(facts_[last.id].updates_before, IsUpdate(last) ? last.op->name : "",
                        IsUpdate(last) ? last.outputs[0].dtype : kUnknownDType);
    };
    std::ranges::stable_sort(late, {}, turn);
    NodeGroup* open = nullptr;
    for (NodeGroup& group : late) {
      if (is_gathered(group) && open != nullptr && turn(*open) == turn(group) &&
          open->segment == group.segment) {
        open->nodes.push_back(std::exchange(group.nodes, {})[0]);
        open->side_by_side = true;
      } else {
        open = is_gathered(group) ? &group : nullptr;
      }
    }
    std::erase_if(groups_, [](const NodeGroup& group) { return group.nodes.empty(); });
  }

  // Moves a group that `node` can extend into `group`, so that it runs in the node's turn. Nothing
  // can need it sooner, as the node is its only reader. The earliest rule that finds any decides,
  // and takes the latest group.
  void JoinProducer(const Node& node, NodeGroup& group) {
    const Backend& backend = runtime_.backend();
    for (const Fusion fusion : group.device == kGpu ? backend.gpu_fusions : backend.fusions) {
      int best = -1;
      for (const Value& input : node.inputs) {
        const Facts& facts = facts_[input.node->id];
        if (facts.group <= best || facts.reads != 1) continue;
        const NodeGroup& other = groups_[facts.group];
        if (!other.at_bind && !group.at_bind && other.device == group.device &&
            other.segment == group.segment && fusion(other.nodes, node)) {
          best = facts.group;
        }
      }
      if (best < 0) continue;
      group.nodes = std::exchange(groups_[best].nodes, {});
      return;
    }
  }

  Runtime& runtime_;
  std::vector<const Node*> order_;
  std::vector<Facts> facts_;  // By node id.
  std::vector<NodeGroup> groups_;
  absl::flat_hash_set<const Node*> refused_;  // The leaders of nodes that the GPU could not take.
};

}  // namespace

bool IsHostStep(const Node& node) {
  return node.op->apply != nullptr || node.op->infer == InferControl;
}

Result<std::vector<NodeGroup>> Schedule(const WorkingGraph& working, Runtime& runtime) {
  return Scheduler(working, runtime).Run();
}

}  // namespace weir
