#include "weir/ops/blocks.h"

#include <algorithm>

#include "weir/graph/builder.h"
#include "weir/graph/node.h"
#include "weir/ops/families.h"
#include "weir/ops/geometry/params.h"
#include "weir/ops/geometry/window.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/op_rows.h"

namespace weir {
namespace {

Result<int64_t> DivideSize(std::string_view name, int64_t size, int64_t divisor) {
  if (size == kAny) return kAny;
  if (size % divisor == 0) return size / divisor;
  return InvalidArgument(name, " ", size, " is not a multiple of ", divisor);
}

Params ParseBlock(AttrReader& attrs) {
  const BlockParams block = {attrs.Get<int64_t>("block_size"), ParseDataFormat(attrs)};
  if (block.size < 2)
    attrs.Fail("block_size", absl::StrCat("is ", block.size, " but must be at least 2"));
  return Params::Of(block);
}

template <bool kToDepth>
Result<Shape> ShuffledShape(const Inference& node) {
  const auto& block = node.params<BlockParams>();
  Result<Shape> shape = Merge(node.shape(0), Shape::UnknownSizes(4));
  if (!shape.ok()) return InvalidArgument("the input must have 4 axes");
  WEIR_ASSIGN_OR_RETURN(const int64_t area, MultiplySizes(block.size, block.size));
  for (int axis = 1; axis < 4; ++axis) {
    const bool channels = axis == (block.format == kNHWC ? 3 : 1);
    const int64_t size = (*shape)[axis], factor = channels ? area : block.size;
    WEIR_ASSIGN_OR_RETURN(const int64_t scaled, channels == kToDepth
                                                    ? MultiplySizes(size, factor)
                                                    : DivideSize("the size", size, factor));
    shape->set(axis, scaled);
  }
  return shape;
}

// The size of one spatial axis, given its block and its paddings or crops.
template <bool kToBatch>
Result<int64_t> SpatialSize(int64_t size, int64_t block, int64_t before, int64_t after) {
  WEIR_ASSIGN_OR_RETURN(const int64_t margins, AddSizes(before, after));
  WEIR_ASSIGN_OR_RETURN(const int64_t whole,
                        kToBatch ? AddSizes(size, margins) : MultiplySizes(size, block));
  if (kToBatch) return DivideSize("the padded size", whole, block);
  if (whole == kAny) return kAny;
  if (margins > whole) return InvalidArgument("it crops ", margins, " of ", whole, " cells");
  return whole - margins;
}

template <bool kToBatch>
Result<Shape> RebatchedShape(const Inference& node) {
  const std::string_view margins_name = kToBatch ? "the paddings" : "the crops";
  Shape shape = node.shape(0);
  WEIR_ASSIGN_OR_RETURN(const int axes, CheckPerAxis("the block", node.shape(1), kAny));
  if (!node.shape(2).CompatibleWith({axes, 2})) {
    return InvalidArgument(margins_name, " must have the shape ", Shape{axes, 2});
  }
  if (shape.has_rank() && shape.rank() <= axes) {
    return InvalidArgument("the input needs a batch axis and the block's ", axes);
  }
  if (!shape.has_rank() || node.value(1) == nullptr || node.value(2) == nullptr) {
    return Shape::UnknownSizes(shape.rank());
  }
  const std::vector<int64_t> block = ToIntegers(*node.value(1));
  if (std::ranges::any_of(block, [](int64_t size) { return size < 1; })) {
    return InvalidArgument("the block ", ListToString(block), " has a size below 1");
  }
  WEIR_ASSIGN_OR_RETURN(const Shape margins, ToShape(margins_name, ToIntegers(*node.value(2))));
  int64_t volume = 1;
  for (int i = 0; i < axes; ++i) {
    WEIR_ASSIGN_OR_RETURN(volume, MultiplySizes(volume, block[i]));
    WEIR_ASSIGN_OR_RETURN(
        const int64_t size,
        SpatialSize<kToBatch>(shape[i + 1], block[i], margins[2 * i], margins[2 * i + 1]));
    shape.set(i + 1, size);
  }
  WEIR_ASSIGN_OR_RETURN(const int64_t batch, kToBatch
                                                 ? MultiplySizes(shape[0], volume)
                                                 : DivideSize("the batch size", shape[0], volume));
  shape.set(0, batch);
  return shape;
}

// Each of these ops is the adjoint of the one that undoes it.
std::vector<Output> ShuffleGradient(const Backward& op) {
  const auto [size, format] = op.params<BlockParams>();
  return {(op.node().Is("SpaceToDepth") ? DepthToSpace : SpaceToDepth)(op.dy(), size, format)};
}

std::vector<Output> RebatchGradient(const Backward& op) {
  return {
      (op.node().Is("SpaceToBatchND") ? BatchToSpace : SpaceToBatch)(op.dy(), op.x(1), op.x(2))};
}

constexpr OpDef Shuffle(std::string_view name, Status (*infer)(Inference&)) {
  return {.name = name,
          .schema = {"input: T -> output: T; block_size: int, data_format: string = 'NHWC'",
                     kAllDTypes},
          .parse = ParseBlock,
          .infer = infer,
          .gradient = ShuffleGradient};
}

constexpr OpDef Rebatch(std::string_view name, std::string_view schema, Status (*infer)(Inference&),
                        Lowering lower = nullptr) {
  return {.name = name,
          .schema = {schema, kAllDTypes},
          .infer = infer,
          .shape_inputs = {1, 2},
          .lower = lower,
          .gradient = RebatchGradient};
}

// A copy has only its inputs to copy from, so it is given the zero to pad with as a fourth.
constexpr OpDef kSpaceToBatchWithZero =
    Rebatch("_SpaceToBatch",
            "input: T, block_shape: Tblock_shape, paddings: Tpaddings, zero: T -> output: T",
            InferWithShape<RebatchedShape<true>>);

std::vector<Output> LowerSpaceToBatch(const Node& node) {
  const Tensor zero = Tensor::Zeros(node.inputs[0].dtype(), {});
  return {AddNode(kSpaceToBatchWithZero, {node.input(0), node.input(1), node.input(2), zero})};
}

constexpr OpDef kBlocksOps[] = {
    Shuffle("SpaceToDepth", InferWithShape<ShuffledShape<true>>),
    Shuffle("DepthToSpace", InferWithShape<ShuffledShape<false>>),
    Rebatch("SpaceToBatchND",
            "input: T, block_shape: Tblock_shape, paddings: Tpaddings -> output: T; Tblock_shape: "
            "type = int32, Tpaddings: type = int32",
            InferWithShape<RebatchedShape<true>>, LowerSpaceToBatch),
    Rebatch("BatchToSpaceND",
            "input: T, block_shape: Tblock_shape, crops: Tcrops -> output: T; Tblock_shape: type = "
            "int32, Tcrops: type = int32",
            InferWithShape<RebatchedShape<false>>),
};

Attrs BlockAttrs(int64_t block, DataFormat format) {
  return {{"block_size", block}, {"data_format", std::string(NameOf(format))}};
}

consteval const OpDef& BlocksOp(std::string_view name) { return OpNamed(kBlocksOps, name); }

}  // namespace

std::span<const OpDef> BlockOps() { return kBlocksOps; }

Output SpaceToDepth(const Input& images, int64_t block, DataFormat format) {
  return AddNode(BlocksOp("SpaceToDepth"), {images}, BlockAttrs(block, format));
}

Output DepthToSpace(const Input& images, int64_t block, DataFormat format) {
  return AddNode(BlocksOp("DepthToSpace"), {images}, BlockAttrs(block, format));
}

Output SpaceToBatch(const Input& x, const Input& block, const Paddings& paddings) {
  return AddNode(BlocksOp("SpaceToBatchND"), {x, block, paddings.matrix()});
}

Output BatchToSpace(const Input& x, const Input& block, const Paddings& crops) {
  return AddNode(BlocksOp("BatchToSpaceND"), {x, block, crops.matrix()});
}

}  // namespace weir
