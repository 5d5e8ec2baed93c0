// Ops that reshape, join, split and pad.

#include "weir/formats/onnx/write/writer.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/gather.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/image_format.h"
#include "weir/ops/logic.h"
#include "weir/ops/math.h"
#include "weir/ops/positional.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reduce.h"
#include "weir/ops/repeat.h"
#include "weir/ops/reshape.h"
#include "weir/ops/slice.h"

namespace weir::onnx::write {
namespace {

std::vector<Output> FirstInput(const Node& node) { return {node.input(0)}; }

Written WriteTranspose(Writer& writer, const Node& node) {
  std::optional<Ints> axes = KnownInts(node.inputs[1]);
  if (!axes) return {};
  for (int64_t& axis : *axes) axis += axis < 0 ? std::ssize(*axes) : 0;
  const Order before = writer.OrderOf(node.inputs[0]);
  Order order(axes->size());
  for (int64_t i = 0; i < std::ssize(order); ++i)
    order[i] = AxisIn(*axes, before.empty() ? i : before[i]);
  return {{writer.Of(node.input(0), before), order}};
}

Written WriteShape(Writer& writer, const Node& node) {
  const Order order = writer.OrderOf(node.inputs[0]);
  std::string sizes =
      writer.Add(node.Is("Size") ? "Size" : "Shape", {writer.Of(node.input(0), order)});
  if (node.Is("Rank")) sizes = writer.Add("Size", {sizes});
  if (node.Is("Shape") && !order.empty()) {
    Ints places(order.size());
    for (int64_t axis = 0; axis < std::ssize(order); ++axis) places[axis] = AxisIn(order, axis);
    sizes = writer.Add("Gather", {sizes, writer.Int64s(places)});
  }
  return {AsIndices(writer, sizes, node.outputs[0].dtype)};
}

Written WriteSqueeze(Writer& writer, const Node& node) {
  Names inputs = {writer.Of(node.input(0))};
  if (const auto axes = AttrOf<Ints>(node, "squeeze_dims"); !axes.empty())
    inputs.push_back(writer.Int64s(axes));
  return {writer.Add("Squeeze", inputs)};
}

Written WriteConcat(Writer& writer, const Node& node) {
  const std::optional<Ints> axis = KnownInts(node.inputs.back());
  if (!axis) return {};
  const Order order = writer.OrderOf(node.inputs[0]);
  Names parts;
  for (int i = 0; i + 1 < std::ssize(node.inputs); ++i)
    parts.push_back(writer.Of(node.input(i), order));
  return {{writer.Add("Concat", parts, {{"axis", AxisIn(order, axis->front())}}), order}};
}

std::vector<Output> ComposePack(const Node& node) {
  const auto axis = AttrOf<int64_t>(node, "axis");
  std::vector<Input> parts;
  parts.reserve(node.inputs.size());
  for (const Value& input : node.inputs) parts.emplace_back(ExpandDims(input.output(), axis));
  return {parts.size() == 1 ? *GraphAccess::OutputOf(parts[0]) : Concat(parts, axis)};
}

Written WriteSplit(Writer& writer, const Node& node) {
  const bool even = node.Is("Split");
  const std::optional<Ints> axis = KnownInts(node.inputs[even ? 0 : 2]);
  if (!axis) return {};
  const Value x = node.inputs[even ? 1 : 0];
  const Order order = writer.OrderOf(x);
  Names inputs = {writer.Of(x.output(), order)};
  Attributes attributes = {{"axis", AxisIn(order, axis->front())}};
  if (even) {
    attributes["num_outputs"] = std::ssize(node.outputs);
  } else {
    const Output given = Cast(node.input(1), kInt64),
                 length = Cast(SizeAlong(x.output(), static_cast<int>(axis->front())), kInt64);
    inputs.push_back(writer.Int64s(Select(Less(given, 0), length - Sum(given, 0) - 1, given)));
  }
  Written parts;
  for (const std::string& part : writer.AddMany("Split", inputs, attributes, node.outputs.size()))
    parts.emplace_back(part, order);
  return parts;
}

std::vector<Output> ComposeUnpack(const Node& node) {
  std::vector<Output> parts(node.outputs.size());
  for (int i = 0; i < std::ssize(parts); ++i)
    parts[i] = Gather(node.input(0), i, {.axis = AttrOf<int64_t>(node, "axis")});
  return parts;
}

Written WritePad(Writer& writer, const Node& node) {
  const bool mirrors = node.Is("MirrorPad");
  if (mirrors && AttrOf<std::string>(node, "mode") != "REFLECT") return {};
  if (node.inputs[1].shape().num_elements() == 0) return {writer.Of(node.input(0))};
  const Order order = writer.OrderOf(node.inputs[0]);
  const Output margins = order.empty() ? node.input(1) : Gather(node.input(1), order);
  Names inputs = {writer.Of(node.input(0), order), writer.Int64s(Transpose(margins, {1, 0}))};
  if (!mirrors) inputs.push_back(writer.Of(node.input(2)));
  return {{writer.Add("Pad", inputs, {{"mode", mirrors ? "reflect" : "constant"}}), order}};
}

// The edge is repeated, which ONNX's Pad cannot do.
std::vector<Output> ComposeSymmetricPad(const Node& node) {
  Output x = node.input(0);
  const Output margins = Cast(node.input(1), kInt32);
  for (int axis = 0; axis < node.inputs[0].shape().rank(); ++axis) {
    const Output own = Gather(margins, axis), size = SizeAlong(x, axis),
                 places = Range(-Gather(own, 0), size + Gather(own, 1));
    x = Gather(x, Minimum(Maximum(places, -1 - places), 2 * size - 1 - places), {.axis = axis});
  }
  return node.inputs[0].shape().has_rank() ? std::vector{x} : std::vector<Output>();
}

Written WriteBlocks(Writer& writer, const Node& node) {
  const Order order = AttrOf<std::string>(node, "data_format") == "NHWC" ? NhwcToNchw(4) : Order();
  return {{writer.Add(node.op_name, {writer.Of(node.input(0), order)},
                      {{"blocksize", AttrOf<int64_t>(node, "block_size")}}),
           order}};
}

std::vector<Output> ComposeBatchToSpace(const Node& node) {
  const std::optional<Ints> block = KnownInts(node.inputs[1]);
  const int rank = node.inputs[0].shape().rank();
  if (!block || rank == kAny) return {};
  const int count = static_cast<int>(block->size());
  const Output x = node.input(0), sizes = SizesOf(x), blocks = Cast(node.input(1), kInt32),
               crops = Cast(node.input(2), kInt32);
  const Output batch = FloorDiv(Slice(sizes, {0}, {1}), Prod(blocks, 0)),
               grown = Slice(sizes, {1}, {count}) * blocks,
               rest = Slice(sizes, {count + 1}, {rank - count - 1});
  Ints axes = {count};
  for (int i = 0; i < count; ++i) axes.insert(axes.end(), {count + 1 + i, i});
  for (int i = 2 * count + 1; i < rank + count; ++i) axes.push_back(i);
  const Output woven =
      Transpose(Reshape(x, Concat({blocks, batch, Slice(sizes, {1}, {rank - 1})}, 0)), axes);
  const Output begin = Pad(Gather(crops, 0, {.axis = 1}), {{1, rank - count - 1}});
  return {EnsureShape(Slice(Reshape(woven, Concat({batch, grown, rest}, 0)), begin,
                            Concat({batch, grown - Sum(crops, 1), rest}, 0)),
                      node.outputs[0].shape)};
}

std::vector<Output> ComposeSpaceToBatch(const Node& node) {
  const std::optional<Ints> block = KnownInts(node.inputs[1]);
  const int rank = node.inputs[0].shape().rank();
  if (!block || rank == kAny) return {};
  const int count = static_cast<int>(block->size());
  const Output x = Pad(node.input(0), Pad(node.input(2), {{1, rank - count - 1}, {0, 0}})),
               sizes = SizesOf(x), blocks = Cast(node.input(1), kInt32);
  const Output batch = Slice(sizes, {0}, {1}),
               shrunk = FloorDiv(Slice(sizes, {1}, {count}), blocks),
               rest = Slice(sizes, {count + 1}, {rank - count - 1});
  Ints axes;
  for (int i = 0; i < count; ++i) axes.push_back(2 * i + 2);
  axes.push_back(0);
  for (int i = 0; i < count; ++i) axes.push_back(2 * i + 1);
  for (int i = 2 * count + 1; i < rank + count; ++i) axes.push_back(i);
  const Output apart = Transpose(
      Reshape(x, Concat({batch, Reshape(Stack({shrunk, blocks}, 1), {-1}), rest}, 0)), axes);
  return {EnsureShape(Reshape(apart, Concat({batch * Prod(blocks, 0), shrunk, rest}, 0)),
                      node.outputs[0].shape)};
}

std::vector<Output> ComposeBroadcastArgs(const Node& node) {
  const Output rank = Maximum(NumElementsOf(node.input(0)), NumElementsOf(node.input(1)));
  const auto full = [&](const Output& sizes) {
    return Concat({Fill(Reshape(rank - NumElementsOf(sizes), {1}), ScalarLike(sizes, 1)), sizes},
                  0);
  };
  const Output first = full(node.input(0));
  return {Select(Equal(first, 1), full(node.input(1)), first)};
}

// For an op that takes a tensor and a list.
template <int kTensor>
Written WithList(Writer& writer, const Node& node, std::string_view op,
                 Attributes attributes = {}) {
  return {writer.Add(op, {writer.Of(node.input(kTensor)), writer.Int64s(node.input(1 - kTensor))},
                     std::move(attributes))};
}

constexpr WriteRow kMovementWriteRows[] = {
    {"BatchToSpaceND", nullptr, ComposeBatchToSpace},
    {"BroadcastArgs", nullptr, ComposeBroadcastArgs},
    {"BroadcastTo",
     [](Writer& writer, const Node& node) { return WithList<0>(writer, node, "Expand"); }},
    {"CheckNumerics", nullptr, FirstInput},
    {"ConcatV2", WriteConcat},
    {"DepthToSpace", WriteBlocks},
    {"EnsureShape",
     [](Writer& writer, const Node& node) {
       return Written{{writer.Of(node.input(0), writer.OrderOf(node.inputs[0])),
                       writer.OrderOf(node.inputs[0])}};
     }},
    {"ExpandDims",
     [](Writer& writer, const Node& node) { return WithList<0>(writer, node, "Unsqueeze"); }},
    {"Fill", [](Writer& writer, const Node& node) { return WithList<1>(writer, node, "Expand"); }},
    {"MirrorPad", WritePad, ComposeSymmetricPad},
    {"Pack", nullptr, ComposePack},
    {"PadV2", WritePad},
    {"Rank", WriteShape},
    {"Reshape",
     [](Writer& writer, const Node& node) {
       return WithList<0>(writer, node, "Reshape", {{"allowzero", 1}});
     }},
    {"Shape", WriteShape},
    {"Size", WriteShape},
    {"SpaceToDepth", WriteBlocks},
    {"Split", WriteSplit},
    {"SplitV", WriteSplit},
    {"Squeeze", WriteSqueeze},
    {"Tile", [](Writer& writer, const Node& node) { return WithList<0>(writer, node, "Tile"); }},
    {"Transpose", WriteTranspose},
    {"Unpack", nullptr, ComposeUnpack},
    {"_SpaceToBatch", nullptr, ComposeSpaceToBatch},
};

}  // namespace

std::span<const WriteRow> MovementRows() { return kMovementWriteRows; }

}  // namespace weir::onnx::write
