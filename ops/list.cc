#include "weir/ops/list.h"

#include <algorithm>

#include "weir/ops/families.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/list_items.h"
#include "weir/ops/list_rows.h"
#include "weir/ops/list_steps.h"
#include "weir/ops/rearrange.h"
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
  node.AddOutput(params.dtype, Joined({length}, item));
  return params.dtype == kVariant ? InvalidArgument("lists cannot be stacked") : Status();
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

std::vector<Output> SplitGradient(const Backward& op) {
  const Output rest = Slice(SizesOf(op.x()), {1}, {-1});
  const Output shape = Concat({Tensor::Of({-1}, {1}), rest}, 0);
  return {AddListOp("TensorListConcatV2", {op.dy(), shape, op.x(2)}, op.x().dtype())};
}

std::vector<Output> ConcatGradient(const Backward& op) {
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

constexpr InputTypes ItemsAt(int input, DTypeSet dtypes = kAllValues) {
  return {"element_dtype", dtypes, {input, input}};
}
constexpr InputTypes ShapeAt(int input) { return {"shape_type", kIndices, {input, input}}; }

constexpr OpDef Row(std::string_view name, int arity, std::array<InputTypes, 4> types, Apply apply,
                    GradientRule gradient = nullptr,
                    Status (*infer)(Inference&) = InferScalars<kVariant>) {
  const bool has_attrs =
      name.starts_with("TensorList") && name != "TensorListLength" && name != "TensorListResize";
  return {.name = name,
          .arity = arity,
          .types = types,
          .parse = has_attrs || name == "EmptyTensorList" ? ParseList : nullptr,
          .infer = infer,
          .traits = {.dynamic = true},
          .gradient = gradient,
          .no_gradient = "Weir has no rule for it",
          .apply = apply};
}

constexpr InputTypes kList = VariantAt(0);
constexpr InputTypes kTensorFirst = ItemsAt(0, kAllDTypes);

constexpr OpDef kOps[] = {
    Row("EmptyTensorList", 2, {ShapeAt(0), Int32At(1)}, lists::Empty),
    Row("TensorListReserve", 2, {ShapeAt(0), Int32At(1)}, lists::Reserve),
    Row("TensorListFromTensor", 2, {kTensorFirst, ShapeAt(1)}, lists::FromTensor,
        FromTensorGradient),
    Row("TensorListSplit", 3, {kTensorFirst, ShapeAt(1), Int64At(2)}, lists::Split, SplitGradient),
    Row("TensorListScatterV2", 4, {kTensorFirst, Int32At(1), ShapeAt(2), Int32At(3)},
        lists::Scatter),
    Row("TensorListScatterIntoExistingList", 3, {kList, ItemsAt(1, kAllDTypes), Int32At(2)},
        lists::ScatterInto),
    Row("TensorListPushBack", 2, {kList, ItemsAt(1)}, lists::PushBack, PushBackGradient),
    Row("TensorListPopBack", 2, {kList, Int32At(1)}, lists::PopBack, PopBackGradient,
        InferItem<true>),
    Row("TensorListSetItem", 3, {kList, Int32At(1), ItemsAt(2)}, lists::Set, SetItemGradient),
    Row("TensorListGetItem", 3, {kList, Int32At(1, 2)}, lists::Get, GetItemGradient,
        InferItem<false>),
    Row("TensorListResize", 2, {kList, Int32At(1)}, lists::SetLength, ResizeGradient),
    Row("TensorListStack", 2, {kList, Int32At(1)}, lists::Stack, StackGradient, InferStack),
    Row("TensorListGather", 3, {kList, Int32At(1, 2)}, lists::Gather, nullptr, InferStack),
    Row("TensorListConcatV2", 3, {kList, ShapeAt(1), Int64At(2)}, lists::Concat, ConcatGradient,
        InferConcat),
    Row("TensorListLength", 1, {kList}, lists::Length, nullptr, InferScalars<kInt32>),
    Row("TensorListElementShape", 1, {kList}, lists::ItemShape, nullptr, InferItemShape),
    Row("WeirListUnsetItem", 2, {kList, Int32At(1)}, lists::UnsetItem, UnsetItemGradient),
    Row("WeirListUnsetLike", 1, {kList}, lists::UnsetLike, ZeroGradient),
    Row("_ListZerosLike", 1, {kList}, lists::Zeros),
    Row("_ListAdd", 2, {kList, VariantAt(1)}, lists::Add),
};

Output AddListOp(std::string_view op, const std::vector<Input>& inputs, DType dtype) {
  Attrs attrs;
  if (dtype != kUnknownDType) attrs["element_dtype"] = dtype;
  return AddNode(*std::ranges::find(kOps, op, &OpDef::name), inputs, std::move(attrs));
}

}  // namespace

std::span<const OpDef> ListOps() { return kOps; }

Output EmptyTensorList(const Graph& graph, const ItemType& type, std::source_location here) {
  return AddNode(OpNamed(kOps, "EmptyTensorList"),
                 {WritePartialShape(type.shape), Tensor::Scalar(-1)},
                 {{"element_dtype", type.dtype}}, {.graph = &graph, .here = here});
}

Output TensorListReserve(const Input& length, const ItemType& type) {
  return AddNode(OpNamed(kOps, "TensorListReserve"), {WritePartialShape(type.shape), length},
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
