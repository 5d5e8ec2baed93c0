#include "weir/ops/lists/list_steps.h"

#include <numeric>

#include "weir/ops/geometry/axes.h"
#include "weir/ops/lists/list_items.h"

namespace weir::lists {
namespace {

DType DTypeOf(const Params& params) { return params.as<ListParams>().dtype; }

Result<TensorList*> NewList(const Params& params, const Tensor& item_shape, Tensor& output) {
  auto list = std::make_shared<TensorList>();
  list->dtype = DTypeOf(params);
  WEIR_ASSIGN_OR_RETURN(list->item_shape, ReadPartialShape(item_shape));
  output = Box(list);
  return list.get();
}

// The list of input 0, as output 0, where it may be changed.
Result<TensorList*> TakeList(Tensors in, Tensors out) {
  WEIR_ASSIGN_OR_RETURN(const TensorList* list, Unbox<TensorList>(in[0]));
  out[0] = IsSoleOwner(in[0]) ? std::move(in[0]) : Box(std::make_shared<TensorList>(*list));
  return Unbox<TensorList>(out[0]);
}

Status Append(TensorList& list, Tensor item) {
  WEIR_RETURN_IF_ERROR(Resize(list, std::ssize(list.items) + 1));
  return SetItem(list, std::ssize(list.items) - 1, std::move(item));
}

Status AppendAll(TensorList& list, Result<std::vector<Tensor>> items) {
  WEIR_RETURN_IF_ERROR(items.status());
  for (Tensor& item : *items) WEIR_RETURN_IF_ERROR(Append(list, std::move(item)));
  return {};
}

Status SetOrGrow(TensorList& list, int64_t index, Tensor item) {
  if (index >= std::ssize(list.items)) WEIR_RETURN_IF_ERROR(Resize(list, index + 1));
  return SetItem(list, index, std::move(item));
}

Status ScatterRows(TensorList& list, const Tensor& x, const Tensor& positions) {
  WEIR_ASSIGN_OR_RETURN(auto rows, RowsWithIndices(x, positions));
  for (auto& [index, row] : rows) WEIR_RETURN_IF_ERROR(SetOrGrow(list, index, std::move(row)));
  return {};
}

}  // namespace

Status Empty(const Params& params, Tensors in, Tensors out) {
  return NewList(params, in[0], out[0]).status();
}

Status Reserve(const Params& params, Tensors in, Tensors out) {
  WEIR_ASSIGN_OR_RETURN(TensorList * list, NewList(params, in[0], out[0]));
  WEIR_ASSIGN_OR_RETURN(const int64_t length, ReadInteger(in[1]));
  return Resize(*list, length);
}

Status FromTensor(const Params& params, Tensors in, Tensors out) {
  WEIR_ASSIGN_OR_RETURN(TensorList * list, NewList(params, in[1], out[0]));
  if (in[0].shape().rank() > 0 && in[0].shape()[0] == 0) {  // No item will say what they are like.
    WEIR_ASSIGN_OR_RETURN(list->item_shape, Merge(list->item_shape, AxesFrom(in[0].shape(), 1)));
  }
  return AppendAll(*list, Unstacked(in[0]));
}

Status Split(const Params& params, Tensors in, Tensors out) {
  WEIR_ASSIGN_OR_RETURN(TensorList * list, NewList(params, in[1], out[0]));
  WEIR_ASSIGN_OR_RETURN(const std::vector<int64_t> lengths, ReadIntegers(in[2]));
  return AppendAll(*list, Cut(in[0], lengths));
}

Status Scatter(const Params& params, Tensors in, Tensors out) {
  WEIR_ASSIGN_OR_RETURN(TensorList * list, NewList(params, in[2], out[0]));
  WEIR_ASSIGN_OR_RETURN(const int64_t length, ReadInteger(in[3]));
  if (length != kAny) WEIR_RETURN_IF_ERROR(Resize(*list, length));
  return ScatterRows(*list, in[0], in[1]);
}

Status ScatterInto(const Params& /*params*/, Tensors in, Tensors out) {
  WEIR_ASSIGN_OR_RETURN(TensorList * list, TakeList(in, out));
  return ScatterRows(*list, in[1], in[2]);
}

Status PushBack(const Params& /*params*/, Tensors in, Tensors out) {
  WEIR_ASSIGN_OR_RETURN(TensorList * list, TakeList(in, out));
  return Append(*list, std::move(in[1]));
}

Status PopBack(const Params& params, Tensors in, Tensors out) {
  WEIR_ASSIGN_OR_RETURN(TensorList * list, TakeList(in, out));
  if (list->items.empty()) return InvalidArgument("the list is empty");
  WEIR_ASSIGN_OR_RETURN(const Shape shape, ReadPartialShape(in[1]));
  WEIR_ASSIGN_OR_RETURN(out[1],
                        GetItem(*list, std::ssize(list->items) - 1, DTypeOf(params), shape));
  list->items.pop_back();
  return {};
}

Status Set(const Params& params, Tensors in, Tensors out) {
  WEIR_ASSIGN_OR_RETURN(TensorList * list, TakeList(in, out));
  WEIR_ASSIGN_OR_RETURN(const int64_t index, ReadInteger(in[1]));
  return (params.as<ListParams>().grows ? SetOrGrow : SetItem)(*list, index, std::move(in[2]));
}

Status UnsetItem(const Params& /*params*/, Tensors in, Tensors out) {
  WEIR_ASSIGN_OR_RETURN(TensorList * list, TakeList(in, out));
  WEIR_ASSIGN_OR_RETURN(const int64_t index, ReadInteger(in[1]));
  WEIR_RETURN_IF_ERROR(CheckIndex(*list, index));
  list->items[index] = Tensor();
  return {};
}

Status UnsetLike(const Params& /*params*/, Tensors in, Tensors out) {
  WEIR_ASSIGN_OR_RETURN(const TensorList* like, Unbox<TensorList>(in[0]));
  auto list = std::make_shared<TensorList>();
  list->dtype = like->dtype;
  list->item_shape = like->item_shape;
  list->items.resize(like->items.size());
  out[0] = Box(std::move(list));
  return {};
}

Status SetLength(const Params& /*params*/, Tensors in, Tensors out) {
  WEIR_ASSIGN_OR_RETURN(TensorList * list, TakeList(in, out));
  WEIR_ASSIGN_OR_RETURN(const int64_t length, ReadInteger(in[1]));
  return Resize(*list, length);
}

Status Get(const Params& params, Tensors in, Tensors out) {
  WEIR_ASSIGN_OR_RETURN(const TensorList* list, Unbox<TensorList>(in[0]));
  WEIR_ASSIGN_OR_RETURN(const int64_t index, ReadInteger(in[1]));
  WEIR_ASSIGN_OR_RETURN(const Shape shape, ReadPartialShape(in[2]));
  WEIR_ASSIGN_OR_RETURN(out[0], GetItem(*list, index, DTypeOf(params), shape));
  return {};
}

Status Stack(const Params& params, Tensors in, Tensors out) {
  WEIR_ASSIGN_OR_RETURN(const TensorList* list, Unbox<TensorList>(in[0]));
  const int64_t length = params.as<ListParams>().length;
  if (length != kAny && length != std::ssize(list->items)) {
    return InvalidArgument("the list has ", Counted(list->items.size(), "item"), ", not ", length);
  }
  std::vector<int64_t> indices(list->items.size());
  std::iota(indices.begin(), indices.end(), 0);
  WEIR_ASSIGN_OR_RETURN(const Shape shape, ReadPartialShape(in[1]));
  WEIR_ASSIGN_OR_RETURN(out[0], StackItems(*list, indices, DTypeOf(params), shape));
  return {};
}

Status Gather(const Params& params, Tensors in, Tensors out) {
  WEIR_ASSIGN_OR_RETURN(const TensorList* list, Unbox<TensorList>(in[0]));
  WEIR_ASSIGN_OR_RETURN(const std::vector<int64_t> indices, ReadIntegers(in[1]));
  WEIR_ASSIGN_OR_RETURN(const Shape shape, ReadPartialShape(in[2]));
  WEIR_ASSIGN_OR_RETURN(out[0], StackItems(*list, indices, DTypeOf(params), shape));
  return {};
}

Status Concat(const Params& params, Tensors in, Tensors out) {
  WEIR_ASSIGN_OR_RETURN(const TensorList* list, Unbox<TensorList>(in[0]));
  WEIR_ASSIGN_OR_RETURN(const Shape shape, ReadPartialShape(in[1]));
  WEIR_ASSIGN_OR_RETURN(const std::vector<int64_t> lengths, ReadIntegers(in[2]));
  return ConcatItems(*list, DTypeOf(params), shape, lengths, out);
}

Status Length(const Params& /*params*/, Tensors in, Tensors out) {
  WEIR_ASSIGN_OR_RETURN(const TensorList* list, Unbox<TensorList>(in[0]));
  out[0] = Tensor::Scalar(static_cast<int32_t>(list->items.size()));
  return {};
}

Status ItemShape(const Params& params, Tensors in, Tensors out) {
  WEIR_ASSIGN_OR_RETURN(const TensorList* list, Unbox<TensorList>(in[0]));
  out[0] = WritePartialShape(list->item_shape, params.as<ListParams>().shape_dtype);
  return {};
}

Status Zeros(const Params& /*params*/, Tensors in, Tensors out) {
  WEIR_ASSIGN_OR_RETURN(out[0], ZerosFor(in[0]));
  return {};
}

Status Add(const Params& /*params*/, Tensors in, Tensors out) {
  WEIR_ASSIGN_OR_RETURN(out[0], SumOf(in[0], in[1]));
  return {};
}

}  // namespace weir::lists
