// TensorFlow 1's tensor arrays and stacks. Each is a list behind a handle, which lives for one run.
// Its ops are stateful, so they keep the order that their "flow" inputs and control edges give
// them.

#include <map>

#include "weir/ops/families.h"
#include "weir/ops/list_rows.h"
#include "weir/ops/lists/list_items.h"

namespace weir {
namespace {

using Tensors = std::span<Tensor>;

struct ArrayParams {
  DType dtype;
  Shape item_shape;
  bool grows;
  std::string source;  // Names a gradient.
};

struct Array final : Buffer {
  static constexpr std::string_view kName = "a tensor array or a stack";

  TensorList list;
  bool grows = false;

  // In the array of a gradient, writes to one item add up, and an item that nobody wrote is zeros
  // like that of the forward array.
  bool is_gradient = false;
  std::vector<Shape> forward_shapes;
  std::map<std::string, Tensor> gradients;
};

template <bool kNeedsDType>
Params ParseArray(AttrReader& attrs) {
  Shape shape = attrs.Optional("element_shape", Shape::UnknownRank());
  if (attrs.op() == "TensorArrayConcatV3") {
    shape = Joined({kAny}, attrs.Optional("element_shape_except0", shape));
  }
  if (std::ranges::any_of(shape, [](int64_t size) { return size < kAny; })) {
    attrs.Fail("element_shape", absl::StrCat("has a negative size: ", shape));
  }
  return Params::Of(ArrayParams{
      kNeedsDType ? ParseDType(attrs, "dtype", kAllDTypes) : kUnknownDType, std::move(shape),
      attrs.Optional("dynamic_size", false), attrs.Optional<std::string>("source", "")});
}

// A stack may hold the handles of arrays, whose dtype in a file is one that Weir does not have.
Params ParseStack(AttrReader& attrs) {
  const auto type = attrs.all().find("elem_type");
  const bool handles =
      type != attrs.all().end() && std::holds_alternative<OpaqueAttr>(type->second);
  return Params::Of(ArrayParams{handles ? kVariant : ParseDType(attrs, "elem_type", kAllDTypes)});
}

Status InferArrayItem(Inference& node) {
  const DType dtype = node.params<ArrayParams>().dtype;
  node.AddOutput(dtype, dtype == kVariant ? Shape() : Shape::UnknownRank());
  return {};
}

Status InferGather(Inference& node) {
  const auto& params = node.params<ArrayParams>();
  node.AddOutput(params.dtype, Joined({node.shape(1).num_elements()}, params.item_shape));
  return {};
}

Status InferArrayConcat(Inference& node) {
  const auto& params = node.params<ArrayParams>();
  node.AddOutput(params.dtype, params.item_shape);
  node.AddOutput(kInt64, {kAny});
  return {};
}

// The op gives back its last input: a flow, or the item that it pushes.
Status InferLast(Inference& node) {
  node.AddOutput(node.dtype(node.num_inputs() - 1), node.shape(node.num_inputs() - 1));
  return {};
}

Status WriteItem(Array& array, int64_t index, Tensor item) {
  TensorList& list = array.list;
  if (array.grows && index >= std::ssize(list.items)) WEIR_RETURN_IF_ERROR(Resize(list, index + 1));
  WEIR_RETURN_IF_ERROR(CheckIndex(list, index));
  if (list.items[index].ok()) {
    if (!array.is_gradient) return InvalidArgument("item ", index, " has been written already");
    WEIR_ASSIGN_OR_RETURN(item, SumOf(list.items[index], item));
  }
  return SetItem(list, index, std::move(item));
}

// Readers find zeros of the right shape even where the items' shapes differ.
Status FillIn(Array& array, int64_t index) {
  WEIR_RETURN_IF_ERROR(CheckIndex(array.list, index));
  Tensor& item = array.list.items[index];
  if (item.ok() || !array.is_gradient || !array.forward_shapes[index].known()) return {};
  item = Tensor::Zeros(array.list.dtype, array.forward_shapes[index]);
  return item.status();
}

// A flow's value means nothing, so any is as good as another.
Tensor NewFlow() { return Tensor::Scalar(0.0F); }

Status NewArray(const Params& params, Tensors in, Tensors out) {
  const auto& [dtype, item_shape, grows, source] = params.as<ArrayParams>();
  auto array = std::make_shared<Array>();
  array->list.dtype = dtype;
  array->list.item_shape = item_shape;
  array->grows = grows;
  WEIR_ASSIGN_OR_RETURN(const int64_t length, ReadInteger(in[0]));
  WEIR_RETURN_IF_ERROR(Resize(array->list, length));
  out[0] = Box(std::move(array));
  out[1] = NewFlow();
  return {};
}

Status GradientArray(const Params& params, Tensors in, Tensors out) {
  WEIR_ASSIGN_OR_RETURN(Array * forward, Unbox<Array>(in[0]));
  Tensor& handle = forward->gradients[params.as<ArrayParams>().source];
  if (!handle.ok()) {
    auto array = std::make_shared<Array>();
    array->is_gradient = true;
    array->list = forward->list;
    if (++array->list.depth > kDeepestList)
      return InvalidArgument("gradients are nested too deeply");
    for (Tensor& item : array->list.items) {
      array->forward_shapes.push_back(item.ok() ? item.shape() : Shape::UnknownRank());
      item = Tensor();
    }
    handle = Box(std::move(array));
  }
  out[0] = handle;
  out[1] = NewFlow();
  return {};
}

Status Write(const Params& /*params*/, Tensors in, Tensors out) {
  WEIR_ASSIGN_OR_RETURN(Array * array, Unbox<Array>(in[0]));
  WEIR_ASSIGN_OR_RETURN(const int64_t index, ReadInteger(in[1]));
  out[0] = in[3];
  return WriteItem(*array, index, std::move(in[2]));
}

Status ScatterItems(const Params& /*params*/, Tensors in, Tensors out) {
  WEIR_ASSIGN_OR_RETURN(Array * array, Unbox<Array>(in[0]));
  WEIR_ASSIGN_OR_RETURN(auto rows, RowsWithIndices(in[2], in[1]));
  for (auto& [index, row] : rows) WEIR_RETURN_IF_ERROR(WriteItem(*array, index, std::move(row)));
  out[0] = in[3];
  return {};
}

Status Split(const Params& /*params*/, Tensors in, Tensors out) {
  WEIR_ASSIGN_OR_RETURN(Array * array, Unbox<Array>(in[0]));
  WEIR_ASSIGN_OR_RETURN(const std::vector<int64_t> lengths, ReadIntegers(in[2]));
  WEIR_ASSIGN_OR_RETURN(std::vector<Tensor> items, Cut(in[1], lengths));
  for (int64_t i = 0; Tensor& item : items)
    WEIR_RETURN_IF_ERROR(WriteItem(*array, i++, std::move(item)));
  out[0] = in[3];
  return {};
}

Status Read(const Params& params, Tensors in, Tensors out) {
  WEIR_ASSIGN_OR_RETURN(Array * array, Unbox<Array>(in[0]));
  WEIR_ASSIGN_OR_RETURN(const int64_t index, ReadInteger(in[1]));
  WEIR_RETURN_IF_ERROR(FillIn(*array, index));
  WEIR_ASSIGN_OR_RETURN(
      out[0], GetItem(array->list, index, params.as<ArrayParams>().dtype, Shape::UnknownRank()));
  return {};
}

Status Gather(const Params& params, Tensors in, Tensors out) {
  WEIR_ASSIGN_OR_RETURN(Array * array, Unbox<Array>(in[0]));
  WEIR_ASSIGN_OR_RETURN(const std::vector<int64_t> indices, ReadIntegers(in[1]));
  for (const int64_t index : indices) WEIR_RETURN_IF_ERROR(FillIn(*array, index));
  const auto& wanted = params.as<ArrayParams>();
  WEIR_ASSIGN_OR_RETURN(out[0], StackItems(array->list, indices, wanted.dtype, wanted.item_shape));
  return {};
}

Status Concat(const Params& params, Tensors in, Tensors out) {
  WEIR_ASSIGN_OR_RETURN(Array * array, Unbox<Array>(in[0]));
  for (int64_t i = 0; i < std::ssize(array->list.items); ++i)
    WEIR_RETURN_IF_ERROR(FillIn(*array, i));
  const auto& wanted = params.as<ArrayParams>();
  return ConcatItems(array->list, wanted.dtype, wanted.item_shape, {}, out);
}

Status ArraySize(const Params& /*params*/, Tensors in, Tensors out) {
  WEIR_ASSIGN_OR_RETURN(const Array* array, Unbox<Array>(in[0]));
  out[0] = Tensor::Scalar(static_cast<int32_t>(array->list.items.size()));
  return {};
}

Status Close(const Params& /*params*/, Tensors in, Tensors /*out*/) {
  WEIR_ASSIGN_OR_RETURN(Array * array, Unbox<Array>(in[0]));
  return Resize(array->list, 0);
}

Status NewStack(const Params& params, Tensors /*in*/, Tensors out) {
  auto stack = std::make_shared<Array>();
  stack->list.dtype = params.as<ArrayParams>().dtype;
  stack->grows = true;
  out[0] = Box(std::move(stack));
  return {};
}

Status Push(const Params& /*params*/, Tensors in, Tensors out) {
  WEIR_ASSIGN_OR_RETURN(Array * stack, Unbox<Array>(in[0]));
  out[0] = in[1];
  if (in[1].dtype() != kVariant) return WriteItem(*stack, std::ssize(stack->list.items), in[1]);
  // What holds handles is held by nothing, so there is no cycle that would never be freed.
  WEIR_ASSIGN_OR_RETURN(const Array* array, Unbox<Array>(in[1]));
  if (array->list.dtype == kVariant || stack->list.dtype != kVariant) {
    return InvalidArgument("only a stack of handles takes one, and only that of a tensor array");
  }
  stack->list.items.push_back(in[1]);
  return {};
}

Status Pop(const Params& params, Tensors in, Tensors out) {
  WEIR_ASSIGN_OR_RETURN(Array * stack, Unbox<Array>(in[0]));
  const int64_t top = std::ssize(stack->list.items) - 1;
  if (top < 0) return InvalidArgument("the stack is empty");
  WEIR_ASSIGN_OR_RETURN(
      out[0], GetItem(stack->list, top, params.as<ArrayParams>().dtype, Shape::UnknownRank()));
  return Resize(stack->list, top);
}

constexpr OpDef ArrayRow(std::string_view name, const Schema& schema, Apply apply,
                         Status (*infer)(Inference&), Params (*parse)(AttrReader&) = nullptr) {
  return {.name = name,
          .schema = schema,
          .parse = parse,
          .infer = infer,
          .traits = {.dynamic = true, .stateful = true},
          .no_gradient = "only lists have one",
          .apply = apply};
}

constexpr OpDef kTensorArrayOps[] = {
    ArrayRow(
        "TensorArrayV3",
        "size: int32 -> handle: resource, flow: float32; dtype: type, element_shape: shape = ?, "
        "dynamic_size: bool = false, clear_after_read: bool = true, identical_element_shapes: bool "
        "= false, tensor_array_name: string = ''",
        NewArray, InferScalars<kVariant, kFloat32>, ParseArray<true>),
    ArrayRow(
        "TensorArrayGradV3",
        "handle: resource, flow_in: float32 -> grad_handle: resource, flow_out: float32; source: "
        "string",
        GradientArray, InferScalars<kVariant, kFloat32>, ParseArray<false>),
    ArrayRow("TensorArrayWriteV3",
             {"handle: resource, index: int32, value: T, flow_in: float32 -> flow_out: float32",
              kAllDTypes},
             Write, InferLast),
    ArrayRow("TensorArrayScatterV3",
             {"handle: resource, indices: int32, value: T, flow_in: float32 -> flow_out: float32",
              kAllDTypes},
             ScatterItems, InferLast),
    ArrayRow("TensorArraySplitV3",
             {"handle: resource, value: T, lengths: int64, flow_in: float32 -> flow_out: float32",
              kAllDTypes},
             Split, InferLast),
    ArrayRow("TensorArrayReadV3",
             "handle: resource, index: int32, flow_in: float32 -> value: dtype", Read,
             InferArrayItem, ParseArray<true>),
    ArrayRow(
        "TensorArrayGatherV3",
        "handle: resource, indices: int32, flow_in: float32 -> value: dtype; element_shape: shape "
        "= ?",
        Gather, InferGather, ParseArray<true>),
    ArrayRow("TensorArrayConcatV3",
             "handle: resource, flow_in: float32 -> value: dtype, lengths: int64; "
             "element_shape_except0: shape = ?",
             Concat, InferArrayConcat, ParseArray<true>),
    ArrayRow("TensorArraySizeV3", "handle: resource, flow_in: float32 -> size: int32", ArraySize,
             InferScalars<kInt32>),
    ArrayRow("TensorArrayCloseV3", "handle: resource ->", Close, InferScalars<>),
    ArrayRow("StackV2",
             "max_size: int32 -> handle: resource; elem_type: type, stack_name: string = ''",
             NewStack, InferScalars<kVariant>, ParseStack),
    ArrayRow("StackPushV2",
             {"handle: resource, elem: T -> output: T; swap_memory: bool = false", kAllValues},
             Push, InferLast),
    ArrayRow("StackPopV2", "handle: resource -> elem: elem_type", Pop, InferArrayItem, ParseStack),
    ArrayRow("StackCloseV2", "handle: resource ->", Close, InferScalars<>),
};

}  // namespace

std::span<const OpDef> TensorArrayOps() { return kTensorArrayOps; }

}  // namespace weir
