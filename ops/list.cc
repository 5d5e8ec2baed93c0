#include "weir/ops/list.h"

#include <algorithm>

#include "weir/ops/families.h"
#include "weir/ops/gather.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/list_rows.h"
#include "weir/ops/lists/list_items.h"
#include "weir/ops/lists/list_steps.h"
#include "weir/ops/logic.h"
#include "weir/ops/positional.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/repeat.h"
#include "weir/ops/reshape.h"
#include "weir/ops/scatter.h"
#include "weir/ops/search.h"
#include "weir/ops/slice.h"

namespace weir {
namespace {

Params ParseList(AttrReader& attrs) {
  const bool has_items = attrs.op() != "TensorListElementShape";
  return Params::Of(
      ListParams{has_items ? ParseDType(attrs, "element_dtype", kAllValues) : kUnknownDType,
                 ParseDType(attrs, "shape_type", kIndices, kInt32),
                 std::max(attrs.Optional<int64_t>("num_elements", kAny), kAny),
                 attrs.Optional("resize_if_index_out_of_bounds", false)});
}

// Shape rules.

Result<Shape> ItemShapeFrom(const Inference& node, int input) {
  if (node.value(input) != nullptr) return ReadPartialShape(*node.value(input));
  return node.shape(input).rank() == 1 ? ShapeFrom(node, input) : Shape::UnknownRank();
}

// The item is the last output, and its shape is the last input.
template <bool kGivesList>
Status InferItem(Inference& node) {
  WEIR_ASSIGN_OR_RETURN(Shape shape, ItemShapeFrom(node, node.num_inputs() - 1));
  if (kGivesList) node.AddOutput(kVariant, {});
  const DType dtype = node.params<ListParams>().dtype;
  node.AddOutput(dtype, dtype == kVariant ? Shape() : std::move(shape));
  return {};
}

Status InferStack(Inference& node) {
  const auto& params = node.params<ListParams>();
  WEIR_ASSIGN_OR_RETURN(const Shape item, ItemShapeFrom(node, node.num_inputs() - 1));
  const int64_t length = node.num_inputs() == 2 ? params.length : node.shape(1).num_elements();
  node.AddOutput(params.dtype, params.dtype == kVariant ? Shape{length} : Joined({length}, item));
  return {};
}

Status InferConcat(Inference& node) {
  const DType dtype = node.params<ListParams>().dtype;
  WEIR_ASSIGN_OR_RETURN(Shape shape, ItemShapeFrom(node, 1));
  if (shape.rank() > 0) shape.set(0, kAny);
  node.AddOutput(dtype, std::move(shape));
  node.AddOutput(kInt64, {kAny});
  return dtype == kVariant ? InvalidArgument("lists cannot be joined") : Status();
}

Status InferItemShape(Inference& node) {
  node.AddOutput(node.params<ListParams>().shape_dtype, Shape::UnknownRank());
  return {};
}

// Gradients. That of a list is a list of the same length, in which an item that is not set is zero.

Output AddListOp(std::string_view op, const std::vector<Input>& inputs,
                 DType dtype = kUnknownDType);

// An input that gives the shape of `item`.
Input ShapeOfItem(const Output& item) {
  return item.dtype() == kVariant ? Input(Tensor::Scalar(-1)) : SizesOf(item);
}

std::vector<Output> FromTensorGradient(const Backward& op) {
  return {
      AddListOp("TensorListStack", {op.dy(), Slice(SizesOf(op.x()), {1}, {-1})}, op.x().dtype())};
}

std::vector<Output> StackGradient(const Backward& op) { return {TensorListFromTensor(op.dy())}; }

std::vector<Output> ListSplitGradient(const Backward& op) {
  const Output rest = Slice(SizesOf(op.x()), {1}, {-1});
  const Output shape = Concat({Tensor::Of({-1}, {1}), rest}, 0);
  return {AddListOp("TensorListConcatV2", {op.dy(), shape, op.x(2)}, op.x().dtype())};
}

std::vector<Output> ListConcatGradient(const Backward& op) {
  return {AddListOp("TensorListSplit", {op.dy(), Tensor::Scalar(-1), op.y(1)}, op.y().dtype())};
}

std::vector<Output> PushBackGradient(const Backward& op) {
  return AllOutputs(
      AddListOp("TensorListPopBack", {op.dy(), ShapeOfItem(op.x(1))}, op.x(1).dtype()), 2);
}

std::vector<Output> PopBackGradient(const Backward& op) {
  return {TensorListPushBack(op.dy(), op.dy(1))};
}

std::vector<Output> GetItemGradient(const Backward& op) {
  return {TensorListSetItem(UnsetLike(op.x()), op.x(1), op.dy())};
}

std::vector<Output> ResizeGradient(const Backward& op) {
  return {AddListOp("TensorListResize", {op.dy(), TensorListLength(op.x())})};
}

std::vector<Output> UnsetItemGradient(const Backward& op) {
  return {AddListOp("WeirListUnsetItem", {op.dy(), op.x(1)})};
}

std::vector<Output> SetItemGradient(const Backward& op) {
  Output others = UnsetItemGradient(op)[0];
  if (op.params<ListParams>().grows) {
    others = AddListOp("TensorListResize", {others, TensorListLength(op.x())});
  }
  return {
      others, Output(),
      AddListOp("TensorListGetItem", {op.dy(), op.x(1), ShapeOfItem(op.x(2))}, op.x(2).dtype())};
}

std::vector<Output> ListGatherGradient(const Backward& op) {
  const UniqueResult unique = Unique(op.x(1));
  const Output sums = UnsortedSegmentSum(op.dy(), unique.indices, NumElementsOf(unique.values));
  return {AddListOp("TensorListScatterIntoExistingList", {UnsetLike(op.x()), sums, unique.values})};
}

// Of the rows that go to one item, only the last counts.
Output ScatteredRowsGradient(const Output& dy, const Output& rows, const Output& indices) {
  const Output order = Range(0, NumElementsOf(indices)),
               last = Gather(UnsortedSegmentMax(order, indices, TensorListLength(dy)), indices);
  const Output items =
      AddListOp("TensorListGather", {dy, indices, Slice(SizesOf(rows), {1}, {-1})}, rows.dtype());
  return GatherOrZeros(items, Select(Equal(last, order), order, -1));
}

std::vector<Output> ListScatterGradient(const Backward& op) {
  return {ScatteredRowsGradient(op.dy(), op.x(0), op.x(1))};
}

std::vector<Output> ScatterIntoGradient(const Backward& op) {
  return EachWanted(op, [&](int i) {
    if (i == 1) return ScatteredRowsGradient(op.dy(), op.x(1), op.x(2));
    const Output others =
        AddListOp("TensorListScatterIntoExistingList", {op.dy(), ZerosLike(op.x(1)), op.x(2)});
    return AddListOp("TensorListResize", {others, TensorListLength(op.x())});
  });
}

constexpr OpDef ListRow(std::string_view name, const Schema& schema, Apply apply,
                        GradientRule gradient = nullptr,
                        Status (*infer)(Inference&) = InferScalars<kVariant>) {
  const bool has_attrs =
      name.starts_with("TensorList") && name != "TensorListLength" && name != "TensorListResize";
  return {.name = name,
          .schema = schema,
          .parse = has_attrs || name == "EmptyTensorList" ? ParseList : nullptr,
          .infer = infer,
          .traits = {.dynamic = true},
          .gradient = gradient,
          .no_gradient = "Weir has no rule for it",
          .apply = apply};
}

constexpr OpDef kListOps[] = {
    ListRow("EmptyTensorList",
            "element_shape: shape_type, max_num_elements: int32 -> handle: variant; element_dtype: "
            "type",
            lists::Empty),
    ListRow(
        "TensorListReserve",
        "element_shape: shape_type, num_elements: int32 -> handle: variant; element_dtype: type",
        lists::Reserve),
    ListRow(
        "TensorListFromTensor",
        {"tensor: element_dtype, element_shape: shape_type -> output_handle: variant", kAllValues},
        lists::FromTensor, FromTensorGradient),
    ListRow("TensorListSplit",
            {"tensor: element_dtype, element_shape: shape_type, lengths: int64 -> output_handle: "
             "variant",
             kAllDTypes},
            lists::Split, ListSplitGradient),
    ListRow(
        "TensorListScatterV2",
        {"tensor: element_dtype, indices: int32, element_shape: shape_type, num_elements: int32 -> "
         "output_handle: variant",
         kAllDTypes},
        lists::Scatter, ListScatterGradient),
    ListRow(
        "TensorListScatterIntoExistingList",
        {"input_handle: variant, tensor: element_dtype, indices: int32 -> output_handle: variant",
         kAllDTypes},
        lists::ScatterInto, ScatterIntoGradient),
    ListRow("TensorListPushBack",
            {"input_handle: variant, tensor: element_dtype -> output_handle: variant", kAllValues},
            lists::PushBack, PushBackGradient),
    ListRow("TensorListPopBack",
            "input_handle: variant, element_shape: int32 -> output_handle: variant, tensor: "
            "element_dtype",
            lists::PopBack, PopBackGradient, InferItem<true>),
    ListRow("TensorListSetItem",
            {"input_handle: variant, index: int32, item: element_dtype -> output_handle: variant; "
             "resize_if_index_out_of_bounds: bool = false",
             kAllValues},
            lists::Set, SetItemGradient),
    ListRow("TensorListGetItem",
            "input_handle: variant, index: int32, element_shape: int32 -> item: element_dtype",
            lists::Get, GetItemGradient, InferItem<false>),
    ListRow("TensorListResize", "input_handle: variant, size: int32 -> output_handle: variant",
            lists::SetLength, ResizeGradient),
    ListRow(
        "TensorListStack",
        "input_handle: variant, element_shape: int32 -> tensor: element_dtype; num_elements: int = "
        "-1",
        lists::Stack, StackGradient, InferStack),
    ListRow("TensorListGather",
            "input_handle: variant, indices: int32, element_shape: int32 -> values: element_dtype",
            lists::Gather, ListGatherGradient, InferStack),
    ListRow("TensorListConcatV2",
            "input_handle: variant, element_shape: shape_type, leading_dims: int64 -> tensor: "
            "element_dtype, lengths: int64",
            lists::Concat, ListConcatGradient, InferConcat),
    ListRow("TensorListLength", "input_handle: variant -> length: int32", lists::Length, nullptr,
            InferScalars<kInt32>),
    ListRow("TensorListElementShape", "input_handle: variant -> element_shape: shape_type",
            lists::ItemShape, nullptr, InferItemShape),
    ListRow("WeirListUnsetItem", "list: variant, index: int32 -> output: variant", lists::UnsetItem,
            UnsetItemGradient),
    ListRow("WeirListUnsetLike", "list: variant -> output: variant", lists::UnsetLike,
            ZeroGradient),
    ListRow("_ListZerosLike", "list: variant -> output: variant", lists::Zeros),
    ListRow("_ListAdd", "a: variant, b: variant -> output: variant", lists::Add),
};

Output AddListOp(std::string_view op, const std::vector<Input>& inputs, DType dtype) {
  Attrs attrs;
  if (dtype != kUnknownDType) attrs["element_dtype"] = dtype;
  return AddNode(*std::ranges::find(kListOps, op, &OpDef::name), inputs, std::move(attrs));
}

}  // namespace

std::span<const OpDef> ListOps() { return kListOps; }

Output EmptyTensorList(const Graph& graph, const ItemType& type, std::source_location here) {
  return AddNode(OpNamed(kListOps, "EmptyTensorList"),
                 {WritePartialShape(type.shape), Tensor::Scalar(-1)},
                 {{"element_dtype", type.dtype}}, {.graph = &graph, .here = here});
}

Output TensorListReserve(const Input& length, const ItemType& type) {
  return AddNode(OpNamed(kListOps, "TensorListReserve"), {WritePartialShape(type.shape), length},
                 {{"element_dtype", type.dtype}}, {.here = GraphAccess::Location(length)});
}

Output TensorListFromTensor(const Input& x) {
  return AddListOp("TensorListFromTensor", {x, Tensor::Scalar(-1)});
}

Output TensorListLength(const Input& list) { return AddListOp("TensorListLength", {list}); }

Output TensorListPushBack(const Input& list, const Input& item) {
  return AddListOp("TensorListPushBack", {list, item});
}

Output TensorListSetItem(const Input& list, const Input& index, const Input& item) {
  return AddListOp("TensorListSetItem", {list, index, item});
}

Output TensorListGetItem(const Input& list, const Input& index, const ItemType& type) {
  return AddListOp("TensorListGetItem", {list, index, WritePartialShape(type.shape)}, type.dtype);
}

Output TensorListStack(const Input& list, const ItemType& type) {
  return AddListOp("TensorListStack", {list, WritePartialShape(type.shape)}, type.dtype);
}

Output TensorListConcat(const Input& list, const ItemType& type) {
  return AddListOp("TensorListConcatV2",
                   {list, WritePartialShape(type.shape), Tensor::Zeros(kInt64, {0})}, type.dtype);
}

Output UnsetLike(const Output& list) { return AddListOp("WeirListUnsetLike", {list}); }
Output ZerosLikeList(const Output& list) { return AddListOp("_ListZerosLike", {list}); }
Output AddLists(const Output& a, const Output& b) { return AddListOp("_ListAdd", {a, b}); }

}  // namespace weir
