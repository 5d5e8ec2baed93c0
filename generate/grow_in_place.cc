#include "weir/generate/grow_in_place.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "weir/core/errors.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/fused/cache.h"
#include "weir/ops/gather.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reshape.h"
#include "weir/ops/rewrites/stateful/rules.h"

namespace weir {
namespace {

constexpr Rewrite kStatefulRewrites[] = {ReadSizesAtSource, ShiftRange,      SumWholeBuffer,
                                         AttendInPlace,     RecogniseRotary, SliceRowsEarly,
                                         LeaveTableInFile,  NarrowWeights};
constexpr Rewrite kLastStatefulRewrites[] = {JoinProjections};

Output LengthOf(const Output& x, int axis) { return Gather(ShapeOf(x, kInt64), axis); }

Output InDType(const Output& x, DType dtype) { return x.dtype() == dtype ? x : Cast(x, dtype); }

class Grower {
 public:
  Grower(const StateLayout& layout, WorkingGraph& working)
      : layout_(layout),
        working_(working),
        graph_(*GraphAccess::State(working.graph)),
        old_nodes_(working.Order()) {}

  Status Run() {
    for (size_t i = 0; i < layout_.feed_shapes.size(); ++i)
      Declare(working_.feeds[i], working_.feeds[i].dtype(), layout_.feed_shapes[i]);
    TieSteps();
    StandFor(*working_.feeds[0].node);
    const Output given = Placeholder(working_.graph, "length", kInt64, {});
    length_ = GivenSize(given);
    std::vector<Output> buffers(layout_.kept.size());
    for (size_t i = 0; i < buffers.size(); ++i) {
      const StateLayout::Kept& kept = layout_.kept[i];
      if (kept.feed >= 0) {
        buffers[i] = Accumulate(kept);
      } else if (kept.grows()) {
        WEIR_ASSIGN_OR_RETURN(buffers[i],
                              Append(kept, working_.feeds[layout_.feed_shapes.size() + i],
                                     working_.fetches[layout_.num_fetches + i]));
      } else {
        DeclareBatch(kept, working_.feeds[layout_.feed_shapes.size() + i]);
      }
      if (kept.grows()) WEIR_RETURN_IF_ERROR(buffers[i].status());
    }
    working_.feeds.push_back(GraphAccess::ValueOf(given));
    const Output lengths = lengths_.empty() ? ExpandDims(given, 0) : Stack(lengths_);
    WEIR_RETURN_IF_ERROR(graph_.first_error());

    Redirect();
    working_.fetches.resize(layout_.num_fetches + buffers.size());
    for (size_t i = 0; i < buffers.size(); ++i) {
      if (buffers[i].ok())
        working_.fetches[layout_.num_fetches + i] = GraphAccess::ValueOf(buffers[i]);
    }
    working_.fetches.push_back(GraphAccess::ValueOf(lengths));
    working_.rewrites = kStatefulRewrites;
    working_.last_rewrites = kLastStatefulRewrites;
    return {};
  }

 private:
  void StandFor(const Node& node) { graph_.scopes.back().replacing = &node; }

  void Declare(Value feed, DType dtype, const Shape& shape) {
    graph_.node(feed.node->id).outputs[0] = {dtype, shape};
  }

  // A size that starts at zero may change.
  void DeclareBatch(const StateLayout::Kept& kept, Value feed) {
    Shape shape = feed.shape();
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (kept.shape[axis] != 0) shape.set(axis, kept.shape[axis]);
    }
    Declare(feed, kept.dtype, shape);
  }

  Shape BufferShape(const StateLayout::Kept& kept) const {
    Shape shape = kept.shape;
    shape.set(kept.axis, layout_.capacity);
    return shape;
  }

  Output Current(Value value) const {
    const auto found = replacements_.find(value);
    return found == replacements_.end() ? value.output() : found->second;
  }

  void TieSteps() {
    for (size_t i = 1; i < layout_.steps.size(); ++i) {
      const auto [position, axis] = layout_.steps[i];
      const Value feed = working_.feeds[position];
      StandFor(*feed.node);
      std::vector<Output> sizes(feed.shape().rank());
      for (int j = 0; j < std::ssize(sizes); ++j)
        sizes[j] = Const(working_.graph, Tensor::Scalar(feed.shape()[j]));
      sizes[axis] = LengthOf(working_.feeds[layout_.steps[0].feed].output(), layout_.steps[0].axis);
      replacements_[feed] = EnsureShape(Reshape(feed.output(), Stack(sizes)), feed.shape());
    }
  }

  // What the graph is to see of a buffer.
  Output Seen(const StateLayout::Kept& kept, const Output& buffer, const Output& length) const {
    return InDType(Prefix(buffer, length, kept.axis), kept.dtype);
  }

  Output Accumulate(const StateLayout::Kept& kept) {
    const Value feed = working_.feeds[kept.feed];
    StandFor(*feed.node);
    const Output rows = Current(feed),
                 buffer = Placeholder(working_.graph, "so_far", kept.dtype, BufferShape(kept));
    working_.feeds.push_back(GraphAccess::ValueOf(buffer));
    Output written = WriteAt(buffer, rows, length_, kept.axis);
    replacements_[feed] =
        Seen(kept, written, lengths_.emplace_back(length_ + LengthOf(rows, kept.axis)));
    return written;
  }

  // Its inputs go through an Identity, which is redirected as the old nodes are.
  Output Later(Value value) {
    Output same = Identity(value.output());
    if (same.ok()) old_nodes_.push_back(GraphAccess::ValueOf(same).node);
    return same;
  }

  Result<Output> Append(const StateLayout::Kept& kept, Value feed, Value fetch) {
    const std::optional<Growth> growth = GrowthOf(fetch, feed);
    if (!growth)
      return InvalidArgument("a value between the cache '", kept.name, "' and its fetch is fed");
    const Node& node = *growth->node;
    StandFor(node);
    Declare(feed, kept.stored_as, BufferShape(kept));
    replacements_[feed] = Seen(kept, feed.output(), length_);
    const bool joins = node.Is("ConcatV2");
    const Output rows = Later(node.inputs[1]);
    Output written =
        WriteAt(feed.output(),
                InDType(EnsureShape(rows, Shape::UnknownSizes(kept.shape.rank())), kept.stored_as),
                joins ? length_ : Later(node.inputs[2]), kept.axis);
    lengths_.push_back(joins ? length_ + LengthOf(rows, kept.axis)
                             : Maximum(length_, Later(node.inputs[0].node->inputs[1])));
    replacements_[{&node}] = Seen(kept, written, lengths_.back());
    return written;
  }

  void Redirect() {
    const auto redirect = [&](Value& value) {
      if (const auto found = replacements_.find(value); found != replacements_.end())
        value = GraphAccess::ValueOf(found->second);
    };
    for (const Node* node : old_nodes_)
      std::ranges::for_each(graph_.node(node->id).inputs, redirect);
    WorkingGraph::ForEachRoot(working_, redirect);
  }

  const StateLayout& layout_;
  WorkingGraph& working_;
  GraphState& graph_;
  std::vector<const Node*> old_nodes_;
  absl::flat_hash_map<Value, Output> replacements_;
  Output length_;                // Before the run.
  std::vector<Output> lengths_;  // After it.
};

}  // namespace

Status GrowInPlace(const StateLayout& layout, WorkingGraph& working) {
  return Grower(layout, working).Run();
}

}  // namespace weir
