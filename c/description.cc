// Building an operation.

#include "weir/c/description.h"

#include <algorithm>
#include <mutex>

#include "weir/built_in.h"
#include "weir/c/buffer.h"
#include "weir/c/graph.h"
#include "weir/c/tensor.h"
#include "weir/formats/tensorflow/node_proto.h"
#include "weir/formats/tensorflow/tensor_proto.h"
#include "weir/graph/control_ops.h"

namespace weir::c_api {
namespace {

using proto::AttrValue;
using List = AttrValue::ListValue;

// Calls fill(value), which may return a Status, and then sets the attribute.
template <typename Fill>
void SetAttrOf(TF_OperationDescription* description, const char* name, TF_Status* status,
               const Fill& fill) {
  description->Change(status, [&]() -> Status {
    if (name == nullptr) return InvalidArgument("the name of an attribute is null");
    AttrValue value;
    if constexpr (std::is_void_v<decltype(fill(value))>) {
      fill(value);
    } else {
      WEIR_RETURN_IF_ERROR(fill(value).WithContext(absl::StrCat("the attribute '", name, "'")));
    }
    // An eager op keeps the first. cppflow counts on that: it sets types that the inputs
    // contradict.
    auto& attrs = *description->node.mutable_attr();
    if (description->graph != nullptr || !attrs.contains(name)) attrs[name] = std::move(value);
    return {};
  });
}

// Likewise with add(list, i) for each of `items`.
template <typename T, typename Add>
void SetList(TF_OperationDescription* description, const char* name, const T* items, int count,
             TF_Status* status, const Add& add) {
  SetAttrOf(description, name, status, [&](AttrValue& value) -> Status {
    WEIR_RETURN_IF_ERROR(ArrayOf(items, count, "items").status());
    List& list = *value.mutable_list();
    for (int i = 0; i < count; ++i) {
      if constexpr (std::is_void_v<decltype(add(list, i))>) {
        add(list, i);
      } else {
        WEIR_RETURN_IF_ERROR(add(list, i));
      }
    }
    return {};
  });
}

std::string_view Bytes(const void* data, size_t length) {
  return {static_cast<const char*>(data), length};
}

Status FillShape(const int64_t* dims, int num_dims, proto::TensorShapeProto& message) {
  WEIR_ASSIGN_OR_RETURN(const Shape shape, ShapeFrom(dims, std::max(num_dims, -1)));
  EncodeShape(shape, message);
  return {};
}

// Each call of TF_AddInput or TF_AddInputList must have been the right one for its argument.
Status CheckCalls(const proto::OpDef& signature, const TF_OperationDescription& description) {
  std::span<const InputList> lists = description.lists;
  int first = 0;
  for (const proto::OpDef::ArgDef& argument : signature.input_arg()) {
    const bool takes_list = !argument.number_attr().empty() || !argument.type_list_attr().empty();
    const bool has_list = !lists.empty() && lists[0].first == first;
    if (!has_list && first >= std::ssize(description.inputs)) {
      return InvalidArgument("its input '", argument.name(), "' is missing");
    }
    if (takes_list && !has_list) {
      return InvalidArgument("its input '", argument.name(), "' needs TF_AddInputList");
    }
    if (!takes_list && has_list && lists[0].count != 0) {
      return InvalidArgument("its input '", argument.name(), "' needs TF_AddInput");
    }
    first += takes_list ? lists[0].count : 1;
    if (takes_list) lists = lists.subspan(1);
  }
  return {};
}

Result<proto::NodeDef> TakeNode(TF_OperationDescription& description) {
  WEIR_RETURN_IF_ERROR(description.status());
  proto::NodeDef& node = description.node;
  WEIR_RETURN_IF_ERROR(CheckName(node.name()));
  const proto::OpDef* signature = description.graph->FindSignature(node.op());
  if (signature == nullptr) return InvalidArgument("Weir has no such op");
  WEIR_RETURN_IF_ERROR(CheckCalls(*signature, description));

  google::protobuf::RepeatedPtrField<std::string> controls = std::move(*node.mutable_input());
  node.clear_input();
  std::vector<int> types;
  for (const auto& [producer, index] : description.inputs) {
    types.push_back(producer->output_types[index]);
    node.add_input(absl::StrCat(producer->record.name, index == 0 ? "" : absl::StrCat(":", index)));
  }
  node.mutable_input()->MergeFrom(controls);
  InferAttrs(*signature, types, description.lists, node);
  return std::move(node);
}

// Applies the engine's shape rule, to shapes that TF_GraphSetTensorShape may have added to.
Status InferShapes(TF_Operation& operation) {
  Node node{.attrs = operation.record.attrs, .op = BuiltInOps().Find(operation.record.op)};
  if (node.op == nullptr || node.op->infer == InferControl) return {};
  WEIR_RETURN_IF_ERROR(ParseAttrs(node));
  std::vector<Operand> inputs;
  for (const TF_Output& input : operation.inputs) {
    if (!input.oper->node->inferred) return {};
    Operand& operand = inputs.emplace_back(ValueOf(input).operand());
    if (!IsOpaque(TF_OperationOutputType(input))) operand.shape = input.oper->shapes[input.index];
  }
  WEIR_ASSIGN_OR_RETURN(const std::vector<Operand> outputs, Infer(*node.op, node.params, inputs));
  operation.shapes.clear();
  for (const Operand& output : outputs) operation.shapes.push_back(output.shape);
  return {};
}

Result<TF_Operation*> Finish(TF_OperationDescription& description) {
  SharedGraph& graph = *description.graph;
  const std::unique_lock lock(graph.mutex);
  const std::string context =
      absl::StrCat(description.node.op(), " '", description.node.name(), "'");
  Result<proto::NodeDef> node = TakeNode(description);
  if (!node.ok()) return node.status().WithContext(context);
  std::vector<proto::NodeDef> nodes;
  nodes.push_back(std::move(*node));
  WEIR_ASSIGN_OR_RETURN(Operations prepared, graph.Prepare(std::move(nodes)));
  TF_Operation* operation = prepared[0].get();
  AllowAnyFile(operation->record);
  WEIR_RETURN_IF_ERROR(operation->Blame(InferShapes(*operation)));
  WEIR_RETURN_IF_ERROR(graph.Add(std::move(prepared)));
  return operation;
}

Status AddInput(TF_OperationDescription& description, TF_Output input) {
  const Status status = description.graph->Check(input);
  if (!status.ok())
    return InvalidArgument("input ", description.inputs.size(), ": ", status.message());
  description.inputs.push_back(input);
  return {};
}

}  // namespace

extern "C" {

TF_OperationDescription* TF_NewOperation(TF_Graph* graph, const char* op_type, const char* name) {
  auto* description = New<TF_OperationDescription>();
  if (description == nullptr) return nullptr;
  description->graph = graph->shared;
  description->Change(nullptr, [&] {
    description->node.set_op(absl::NullSafeStringView(op_type));
    description->node.set_name(absl::NullSafeStringView(name));
    return Status();
  });
  return description;
}

TF_Operation* TF_FinishOperation(TF_OperationDescription* description, TF_Status* status) {
  const std::unique_ptr<TF_OperationDescription> owned(description);
  return GuardOr<TF_Operation*>(nullptr, status, [&] { return Finish(*description); });
}

TF_OperationDescription* TF_NewOperationLocked(TF_Graph* graph, const char* op_type,
                                               const char* name) {
  return TF_NewOperation(graph, op_type, name);
}

TF_Operation* TF_FinishOperationLocked(TF_OperationDescription* description, TF_Status* status) {
  return TF_FinishOperation(description, status);
}

void TF_AddInput(TF_OperationDescription* description, TF_Output input) {
  description->Change(nullptr, [&] { return AddInput(*description, input); });
}

void TF_AddInputList(TF_OperationDescription* description, const TF_Output* inputs, int count) {
  description->Change(nullptr, [&]() -> Status {
    WEIR_ASSIGN_OR_RETURN(const std::span list, ArrayOf(inputs, count, "inputs"));
    description->lists.push_back({static_cast<int>(description->inputs.size()), count});
    for (const TF_Output& input : list) WEIR_RETURN_IF_ERROR(AddInput(*description, input));
    return {};
  });
}

void TF_AddControlInput(TF_OperationDescription* description, TF_Operation* input) {
  description->Change(nullptr, [&]() -> Status {
    WEIR_RETURN_IF_ERROR(description->graph->Check(input).WithContext("a control input"));
    description->node.add_input("^" + input->record.name);
    return {};
  });
}

void TF_SetDevice(TF_OperationDescription* description, const char* device) {
  description->Change(nullptr, [&] {
    description->node.set_device(absl::NullSafeStringView(device));
    return Status();
  });
}

void TF_ColocateWith(TF_OperationDescription* description, TF_Operation* other) {
  description->Change(nullptr, [&]() -> Status {
    WEIR_RETURN_IF_ERROR(description->graph->Check(other).WithContext("a colocation"));
    auto& groups = *(*description->node.mutable_attr())["_class"].mutable_list()->mutable_s();
    std::string group = "loc:@" + other->record.name;
    if (std::ranges::count(groups, group) == 0) groups.Add(std::move(group));
    std::sort(groups.begin(), groups.end());
    return {};
  });
}

void TF_SetAttrString(TF_OperationDescription* description, const char* name, const void* value,
                      size_t length) {
  SetAttrOf(description, name, nullptr, [&](AttrValue& attr) { attr.set_s(Bytes(value, length)); });
}

void TF_SetAttrStringList(TF_OperationDescription* description, const char* name,
                          const void* const* values, const size_t* lengths, int count) {
  SetList(description, name, values, count, nullptr,
          [&](List& list, int i) { list.add_s(Bytes(values[i], lengths[i])); });
}

void TF_SetAttrInt(TF_OperationDescription* description, const char* name, int64_t value) {
  SetAttrOf(description, name, nullptr, [&](AttrValue& attr) { attr.set_i(value); });
}

void TF_SetAttrIntList(TF_OperationDescription* description, const char* name,
                       const int64_t* values, int count) {
  SetList(description, name, values, count, nullptr,
          [&](List& list, int i) { list.add_i(values[i]); });
}

void TF_SetAttrFloat(TF_OperationDescription* description, const char* name, float value) {
  SetAttrOf(description, name, nullptr, [&](AttrValue& attr) { attr.set_f(value); });
}

void TF_SetAttrFloatList(TF_OperationDescription* description, const char* name,
                         const float* values, int count) {
  SetList(description, name, values, count, nullptr,
          [&](List& list, int i) { list.add_f(values[i]); });
}

void TF_SetAttrBool(TF_OperationDescription* description, const char* name, unsigned char value) {
  SetAttrOf(description, name, nullptr, [&](AttrValue& attr) { attr.set_b(value != 0); });
}

void TF_SetAttrBoolList(TF_OperationDescription* description, const char* name,
                        const unsigned char* values, int count) {
  SetList(description, name, values, count, nullptr,
          [&](List& list, int i) { list.add_b(values[i] != 0); });
}

void TF_SetAttrType(TF_OperationDescription* description, const char* name, TF_DataType value) {
  SetAttrOf(description, name, nullptr,
            [&](AttrValue& attr) { attr.set_type(static_cast<proto::DataType>(value)); });
}

void TF_SetAttrTypeList(TF_OperationDescription* description, const char* name,
                        const TF_DataType* values, int count) {
  SetList(description, name, values, count, nullptr,
          [&](List& list, int i) { list.add_type(static_cast<proto::DataType>(values[i])); });
}

void TF_SetAttrShape(TF_OperationDescription* description, const char* name, const int64_t* dims,
                     int num_dims) {
  SetAttrOf(description, name, nullptr,
            [&](AttrValue& attr) { return FillShape(dims, num_dims, *attr.mutable_shape()); });
}

void TF_SetAttrShapeList(TF_OperationDescription* description, const char* name,
                         const int64_t* const* dims, const int* num_dims, int count) {
  SetList(description, name, dims, count, nullptr,
          [&](List& list, int i) { return FillShape(dims[i], num_dims[i], *list.add_shape()); });
}

void TF_SetAttrTensorShapeProto(TF_OperationDescription* description, const char* name,
                                const void* bytes, size_t length, TF_Status* status) {
  SetAttrOf(description, name, status,
            [&](AttrValue& attr) { return Parse(bytes, length, *attr.mutable_shape()); });
}

void TF_SetAttrTensorShapeProtoList(TF_OperationDescription* description, const char* name,
                                    const void* const* bytes, const size_t* lengths, int count,
                                    TF_Status* status) {
  SetList(description, name, bytes, count, status,
          [&](List& list, int i) { return Parse(bytes[i], lengths[i], *list.add_shape()); });
}

void TF_SetAttrTensor(TF_OperationDescription* description, const char* name, TF_Tensor* value,
                      TF_Status* status) {
  SetAttrOf(description, name, status,
            [&](AttrValue& attr) { return ToProto(value, *attr.mutable_tensor()); });
}

void TF_SetAttrTensorList(TF_OperationDescription* description, const char* name,
                          TF_Tensor* const* values, int count, TF_Status* status) {
  SetList(description, name, values, count, status,
          [&](List& list, int i) { return ToProto(values[i], *list.add_tensor()); });
}

void TF_SetAttrPlaceholder(TF_OperationDescription* description, const char* name,
                           const char* placeholder) {
  SetAttrOf(description, name, nullptr,
            [&](AttrValue& attr) { attr.set_placeholder(absl::NullSafeStringView(placeholder)); });
}

void TF_SetAttrFuncName(TF_OperationDescription* description, const char* name,
                        const char* function, size_t length) {
  SetAttrOf(description, name, nullptr,
            [&](AttrValue& attr) { attr.mutable_func()->set_name(Bytes(function, length)); });
}

void TF_SetAttrValueProto(TF_OperationDescription* description, const char* name, const void* bytes,
                          size_t length, TF_Status* status) {
  SetAttrOf(description, name, status, [&](AttrValue& attr) { return Parse(bytes, length, attr); });
}

}  // extern "C"
}  // namespace weir::c_api
