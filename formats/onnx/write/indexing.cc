// Ops that pick or place elements by their positions.

#include <limits>

#include "weir/formats/onnx/write/writer.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/gather.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/logic.h"
#include "weir/ops/math.h"
#include "weir/ops/positional.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reduce.h"
#include "weir/ops/repeat.h"
#include "weir/ops/reshape.h"
#include "weir/ops/scatter.h"
#include "weir/ops/search.h"
#include "weir/ops/slice.h"

namespace weir::onnx::write {
namespace {

// ONNX clamps the bounds of a slice.
constexpr int64_t kPastEnd = std::numeric_limits<int64_t>::max(), kBeforeStart = -kPastEnd;

Output Wide(const Node& node, int input) { return Cast(node.input(input), kInt64); }

Written WriteSlice(Writer& writer, const Node& node) {
  const Output begins = Wide(node, 1), sizes = Wide(node, 2);
  return {writer.Add("Slice", {writer.Of(node.input(0)), writer.Int64s(begins),
                               writer.Int64s(Select(Less(sizes, 0), kPastEnd, begins + sizes))})};
}

// The entries after an ellipsis count their axes from the end, so no rank need be known.
Written WriteStridedSlice(Writer& writer, const Node& node) {
  const std::optional<Ints> strides = KnownInts(node.inputs[3]);
  if (!strides || strides->size() > 62) return {};
  const auto [open_begins, open_ends, ellipsis, added, dropped] =
      node.params.as<StridedSliceOptions>();
  const auto has = [](int64_t mask, int64_t entry) { return (mask >> entry & 1) != 0; };
  const int64_t count = std::ssize(*strides);
  const auto place = [&](int64_t entry, int64_t uncounted) {
    const bool from_end = (ellipsis & ((int64_t{1} << entry) - 1)) != 0;
    int64_t others = 0;
    for (int64_t i = from_end ? entry + 1 : 0; i < (from_end ? count : entry); ++i)
      others += !has(uncounted, i);
    return from_end ? -1 - others : others;
  };
  std::vector<Input> begins, ends;
  Ints axes, steps, squeezed, unsqueezed;
  for (int64_t i = 0; i < count; ++i) {
    if (has(ellipsis, i)) continue;
    if (has(added, i)) {
      unsqueezed.push_back(place(i, dropped & ~added));
      continue;
    }
    const Output begin = Gather(Wide(node, 1), i);
    const int64_t step = has(dropped, i) ? 1 : (*strides)[i];
    const auto bound = [&](bool is_start) {
      return Const(GraphOf(begin),
                   Tensor::Scalar((step > 0) == is_start ? kBeforeStart : kPastEnd));
    };
    if (has(dropped, i)) {
      squeezed.push_back(place(i, added));
      begins.emplace_back(begin);
      ends.emplace_back(Select(Equal(begin, -1), kPastEnd, begin + 1));
    } else if (step != 1 || !has(open_begins, i) || !has(open_ends, i)) {
      begins.emplace_back(has(open_begins, i) ? bound(true) : begin);
      ends.emplace_back(has(open_ends, i) ? bound(false) : Gather(Wide(node, 2), i));
    } else {
      continue;
    }
    axes.push_back(place(i, added));
    steps.push_back(step);
  }
  const Order order =
      squeezed.empty() && unsqueezed.empty() ? writer.OrderOf(node.inputs[0]) : Order();
  for (int64_t& axis : axes) axis = AxisIn(order, axis);
  std::string y = writer.Of(node.input(0), order);
  if (!axes.empty())
    y = writer.Add("Slice", {y, writer.Int64s(Stack(begins)), writer.Int64s(Stack(ends)),
                             writer.Int64s(axes), writer.Int64s(steps)});
  if (!squeezed.empty()) y = writer.Add("Squeeze", {y, writer.Int64s(squeezed)});
  if (!unsqueezed.empty()) y = writer.Add("Unsqueeze", {y, writer.Int64s(unsqueezed)});
  return {{y, order}};
}

Written WriteReverse(Writer& writer, const Node& node) {
  const Output axes = Wide(node, 1), back = -OnesLike(axes);
  if (axes.shape().num_elements() == 0) return {writer.Of(node.input(0))};
  return {writer.Add("Slice",
                     {writer.Of(node.input(0)), writer.Int64s(back), writer.Int64s(back * kPastEnd),
                      writer.Int64s(axes), writer.Int64s(back)})};
}

std::vector<Output> ComposeRoll(const Node& node) {
  const std::optional<Ints> axes = KnownInts(node.inputs[2]);
  if (!axes) return {};
  Output x = node.input(0);
  for (int i = 0; const int64_t axis : *axes) {
    const Output size = SizeAlong(x, static_cast<int>(axis)),
                 shift = Cast(Gather(Reshape(node.input(1), {-1}), i++), kInt32);
    x = Gather(x, FloorMod(Range(0, size) - shift, size), {.axis = axis});
  }
  return {x};
}

Written WriteGather(Writer& writer, const Node& node) {
  const std::optional<Ints> axis = KnownInts(node.inputs[2]);
  const auto batch = AttrOf<int64_t>(node, "batch_dims");
  if (!axis) return {};
  if (batch == 0)
    return {writer.Add("Gather", {writer.Of(node.input(0)), writer.Of(node.input(1))},
                       {{"axis", axis->front()}})};
  if (batch < 0 || axis->front() != batch) return {};
  return {writer.Add("GatherND",
                     {writer.Of(node.input(0)), writer.Of(ExpandDims(Wide(node, 1), -1))},
                     {{"batch_dims", batch}})};
}

Written WriteScatter(Writer& writer, const Node& node) {
  const std::string_view kind =
      std::string_view(node.op_name).substr(std::string_view("TensorScatter").size());
  const std::string reduction = kind == "Update" ? "none"
                                : kind == "Max"  ? "max"
                                : kind == "Min"  ? "min"
                                                 : "add";
  const Names inputs = {writer.Of(node.input(0)), writer.Of(Wide(node, 1)),
                        writer.Of(kind == "Sub" ? -node.input(2) : node.input(2))};
  return {writer.Add("ScatterND", inputs, {{"reduction", reduction}})};
}

// A row whose id is negative adds nothing.
std::vector<Output> ComposeSegmentSum(const Node& node) {
  const Output x = node.input(0), ids = Wide(node, 1), count = Reshape(Wide(node, 2), {1});
  const Output rest = Slice(ShapeOf(x, kInt64), Reshape(RankOf(ids), {1}), {-1});
  const Output sums = TensorScatterAdd(Fill(Concat({count + 1, rest}, 0), ScalarLike(x, 0)),
                                       ExpandDims(Maximum(ids, -1) + 1, -1), x);
  return {EnsureShape(StridedSlice(sums, {1}, {0}, {1}, {.end_mask = 1}), node.outputs[0].shape)};
}

std::vector<Output> ComposeOneHot(const Node& node) {
  const auto axis = AttrOf<int64_t>(node, "axis");
  const int rank = node.inputs[0].shape().rank();
  if (axis != -1 && rank == kAny) return {};
  Output places = Cast(Range(0, node.input(1)), kInt64);
  for (int64_t later = axis; axis != -1 && later < rank; ++later) places = ExpandDims(places, -1);
  return {Select(Equal(ExpandDims(Wide(node, 0), axis), places), node.input(2), node.input(3))};
}

std::vector<Output> ComposeBandPart(const Node& node) {
  const Output x = node.input(0),
               below = Cast(ExpandDims(Range(0, SizeAlong(x, -2)), 1) - Range(0, SizeAlong(x, -1)),
                            kInt64);
  const auto within = [&](const Output& distance, int input) {
    return LogicalOr(Less(Wide(node, input), 0), LessEqual(distance, Wide(node, input)));
  };
  return {Select(LogicalAnd(within(below, 1), within(-below, 2)), x, Tensor::Zeros(x.dtype(), {}))};
}

std::vector<Output> ComposePartition(const Node& node) {
  std::vector<Output> parts(node.outputs.size());
  const Output x = ExpandDims(node.input(0), 0), numbers = ExpandDims(node.input(1), 0);
  for (int i = 0; i < std::ssize(parts); ++i) parts[i] = GatherNd(x, Where(Equal(numbers, i)));
  return parts;
}

std::vector<Output> ComposeStitch(const Node& node) {
  const int count = static_cast<int>(node.inputs.size()) / 2;
  std::vector<Input> all = {Tensor::Of({-1}, {1})};
  for (int i = 0; i < count; ++i) all.emplace_back(Reshape(node.input(i), {-1}));
  const Output rest = Slice(ShapeOf(node.input(count)), Reshape(RankOf(node.input(0)), {1}), {-1});
  Output merged = Fill(Concat({Max(Concat(all, 0), 0, {.keep_dims = true}) + 1, rest}, 0),
                       Tensor::Zeros(node.outputs[0].dtype, {}));
  for (int i = 0; i < count; ++i)
    merged = TensorScatterUpdate(merged, ExpandDims(node.input(i), -1), node.input(count + i));
  return {EnsureShape(merged, node.outputs[0].shape)};
}

Written WriteSuppression(Writer& writer, const Node& node) {
  const Names inputs = {writer.Of(ExpandDims(Cast(node.input(0), kFloat32), 0)),
                        writer.Of(Reshape(Cast(node.input(1), kFloat32), {1, 1, -1})),
                        writer.Int64s(node.input(2)), writer.Of(Cast(node.input(3), kFloat32)),
                        writer.Of(Cast(node.input(4), kFloat32))};
  const std::string last = writer.Of(Const(GraphAccess::GraphOf(node), 2));
  return {AsIndices(
      writer, writer.Add("Gather", {writer.Add("NonMaxSuppression", inputs), last}, {{"axis", 1}}),
      kInt32)};
}

Written WriteReverseSequence(Writer& writer, const Node& node) {
  const auto time = AttrOf<int64_t>(node, "seq_dim"), batch = AttrOf<int64_t>(node, "batch_dim");
  if (time * batch != 0 || time + batch != 1) return {};
  return {writer.Add("ReverseSequence", {writer.Of(node.input(0)), writer.Int64s(node.input(1))},
                     {{"time_axis", time}, {"batch_axis", batch}})};
}

constexpr WriteRow kIndexingWriteRows[] = {
    {"DynamicPartition", nullptr, ComposePartition},
    {"DynamicStitch", nullptr, ComposeStitch},
    {"GatherNd",
     [](Writer& writer, const Node& node) {
       return Written{writer.Add("GatherND", {writer.Of(node.input(0)), writer.Of(Wide(node, 1))})};
     }},
    {"GatherV2", WriteGather},
    {"MatrixBandPart", nullptr, ComposeBandPart},
    {"NonMaxSuppressionV3", WriteSuppression},
    {"OneHot", nullptr, ComposeOneHot},
    {"Range",
     [](Writer& writer, const Node& node) {
       return Written{writer.Add("Range", {writer.Of(node.input(0)), writer.Of(node.input(1)),
                                           writer.Of(node.input(2))})};
     }},
    {"ReverseSequence", WriteReverseSequence},
    {"ReverseV2", WriteReverse},
    {"Roll", nullptr, ComposeRoll},
    {"ScatterNd", nullptr,
     [](const Node& node) {
       return std::vector{TensorScatterAdd(Fill(node.input(2), ScalarLike(node.input(1), 0)),
                                           node.input(0), node.input(1))};
     }},
    {"Slice", WriteSlice},
    {"StridedSlice", WriteStridedSlice},
    {"TensorScatterAdd", WriteScatter},
    {"TensorScatterMax", WriteScatter},
    {"TensorScatterMin", WriteScatter},
    {"TensorScatterSub", WriteScatter},
    {"TensorScatterUpdate", WriteScatter},
    {"UnsortedSegmentSum", nullptr, ComposeSegmentSum},
    {"Where",
     [](Writer& writer, const Node& node) {
       return Written{{writer.Add("NonZero", {writer.Of(node.input(0))}), {1, 0}}};
     }},
};

}  // namespace

std::span<const WriteRow> IndexingRows() { return kIndexingWriteRows; }

}  // namespace weir::onnx::write
