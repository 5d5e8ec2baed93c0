#include "weir/c/eager_op.h"

#include <algorithm>

#include "weir/built_in.h"
#include "weir/c/graph.h"
#include "weir/formats/tensorflow/node_proto.h"

namespace weir::c_api {
namespace {

Result<const proto::OpDef*> SignatureOf(const char* op_type) {
  const std::string_view op = absl::NullSafeStringView(op_type);
  if (const proto::OpDef* signature = FindSignature(op)) return signature;
  return NotFound("Weir has no op '", op, "'");
}

std::vector<int> InputTypes(const TFE_Op& op) {
  std::vector<int> types;
  types.reserve(op.inputs.size());
  for (const TFE_TensorHandle& input : op.inputs) types.push_back(input.tensor.type);
  return types;
}

// The node, if it is whole and its results are tensors that fit in `room`.
Result<NodeRecord> Checked(const TFE_Op& op, int room) {
  WEIR_RETURN_IF_ERROR(op.description.status());
  proto::NodeDef node = op.description.node;
  WEIR_RETURN_IF_ERROR(CompleteAttrs(*op.signature, node));
  WEIR_ASSIGN_OR_RETURN(const std::vector<int> wanted, TypesOf(op.signature->input_arg(), node));
  WEIR_RETURN_IF_ERROR(CheckInputTypes(wanted, InputTypes(op)));
  WEIR_ASSIGN_OR_RETURN(const std::vector<int> results, TypesOf(op.signature->output_arg(), node));
  if (std::ranges::any_of(results,
                          [](int type) { return IsOpaque(type) || type != BaseType(type); })) {
    return Unimplemented("variables and lists exist only in graphs");
  }
  if (std::ssize(results) > room)
    return InvalidArgument("it has ", Counted(results.size(), "result"), ", and there is room for ",
                           room);
  NodeRecord record = DecodeNode(std::move(node));
  AllowAnyFile(record);
  return record;
}

Result<int> Execute(TFE_Op& op, std::span<TFE_TensorHandle*> results) {
  const Result<NodeRecord> node = Checked(op, static_cast<int>(results.size()));
  if (!node.ok()) return node.status().WithContext(op.signature->name());
  std::vector<Tensor> inputs;
  for (const TFE_TensorHandle& input : op.inputs) {
    WEIR_ASSIGN_OR_RETURN(inputs.emplace_back(), ToEngine(&input.tensor));
  }
  WEIR_ASSIGN_OR_RETURN(std::vector<Tensor> outputs, op.context->Run(*node, inputs));
  if (outputs.size() > results.size())
    return Internal(node->op, " has more results than it declares");
  std::vector<std::unique_ptr<TFE_TensorHandle>> handles;
  const bool forwards = ForwardsInput(BuiltInOps().Find(node->op));
  for (Tensor& output : outputs) {
    WEIR_ASSIGN_OR_RETURN(const auto tensor, FromEngine(std::move(output), forwards));
    handles.push_back(std::make_unique<TFE_TensorHandle>(std::move(*tensor)));
  }
  for (size_t i = 0; i < handles.size(); ++i) results[i] = handles[i].release();
  // As in TensorFlow, the op keeps its attributes and can be given new inputs.
  op.inputs.clear();
  op.description.lists.clear();
  return static_cast<int>(handles.size());
}

Status AddInputs(TFE_Op& op, std::span<TFE_TensorHandle* const> inputs, bool as_list) {
  if (std::ranges::count(inputs, nullptr) != 0) return InvalidArgument("an input is null");
  std::vector<InputList>& lists = op.description.lists;
  if (as_list) lists.emplace_back(op.inputs.size(), inputs.size());
  for (const TFE_TensorHandle* input : inputs) op.inputs.push_back(*input);
  InferAttrs(*op.signature, InputTypes(op), lists, op.description.node);
  return {};
}

int EagerListLength(const TFE_Op& op, const Arguments& arguments, const char* name,
                    TF_Status* status) {
  return GuardOr(-1, status, [&] {
    return LengthOf(arguments, absl::NullSafeStringView(name), op.description.node);
  });
}

// For a setter that has a status here and none for a graph.
void ReportKept(TFE_Op& op, TF_Status* status) {
  Guard(status, [&] { return op.description.status(); });
}

}  // namespace

extern "C" {

TFE_Op* TFE_NewOp(TFE_Context* context, const char* op_type, TF_Status* status) {
  return GuardOr<TFE_Op*>(nullptr, status, [&]() -> Result<TFE_Op*> {
    if (context == nullptr) return InvalidArgument("the context is null");
    WEIR_ASSIGN_OR_RETURN(const proto::OpDef* signature, SignatureOf(op_type));
    auto op = std::make_unique<TFE_Op>(context, signature);
    op->description.node.set_op(op_type);
    return op.release();
  });
}

void TFE_DeleteOp(TFE_Op* op) { delete op; }

const char* TFE_OpGetName(const TFE_Op* op, TF_Status* status) {
  Report({}, status);
  return op->signature->name().c_str();
}

TFE_Context* TFE_OpGetContext(const TFE_Op* op, TF_Status* status) {
  Report({}, status);
  return op->context;
}

void TFE_OpSetDevice(TFE_Op* op, const char* device, TF_Status* status) {
  Guard(status, [&]() -> Status {
    WEIR_RETURN_IF_ERROR(CheckDevice(device));
    op->description.node.set_device(absl::NullSafeStringView(device));
    return {};
  });
}

const char* TFE_OpGetDevice(const TFE_Op* op, TF_Status* status) {
  Report({}, status);
  return op->description.node.device().c_str();
}

void TFE_OpAddInput(TFE_Op* op, TFE_TensorHandle* input, TF_Status* status) {
  Guard(status, [&] { return AddInputs(*op, {&input, 1}, /*as_list=*/false); });
}

void TFE_OpAddInputList(TFE_Op* op, TFE_TensorHandle** inputs, int count, TF_Status* status) {
  Guard(status, [&]() -> Status {
    WEIR_ASSIGN_OR_RETURN(const std::span list, ArrayOf(inputs, count, "inputs"));
    return AddInputs(*op, list, /*as_list=*/true);
  });
}

int TFE_OpGetFlatInputCount(const TFE_Op* op, TF_Status* status) {
  Report({}, status);
  return static_cast<int>(op->inputs.size());
}

TFE_TensorHandle* TFE_OpGetFlatInput(const TFE_Op* op, int index, TF_Status* status) {
  return GuardOr<TFE_TensorHandle*>(nullptr, status, [&]() -> Result<TFE_TensorHandle*> {
    if (index < 0 || index >= std::ssize(op->inputs))
      return InvalidArgument("there is no input ", index);
    return const_cast<TFE_TensorHandle*>(&op->inputs[index]);
  });
}

int TFE_OpGetInputLength(TFE_Op* op, const char* argument, TF_Status* status) {
  return EagerListLength(*op, op->signature->input_arg(), argument, status);
}

int TFE_OpGetOutputLength(TFE_Op* op, const char* argument, TF_Status* status) {
  return EagerListLength(*op, op->signature->output_arg(), argument, status);
}

TF_AttrType TFE_OpGetAttrType(TFE_Op* op, const char* name, unsigned char* is_list,
                              TF_Status* status) {
  return TFE_OpNameGetAttrType(op->context, op->signature->name().c_str(), name, is_list, status);
}

TF_AttrType TFE_OpNameGetAttrType(TFE_Context*, const char* op_type, const char* name,
                                  unsigned char* is_list, TF_Status* status) {
  return GuardOr(TF_ATTR_INT, status, [&]() -> Result<TF_AttrType> {
    WEIR_ASSIGN_OR_RETURN(const proto::OpDef* signature, SignatureOf(op_type));
    const std::string_view attr = absl::NullSafeStringView(name);
    const std::optional<AttrKind> kind = DeclaredKind(*signature, attr);
    if (!kind) return InvalidArgument(op_type, " has no attribute '", attr, "'");
    *is_list = kind->is_list;
    return kind->type;
  });
}

void TFE_OpSetAttrString(TFE_Op* op, const char* name, const void* value, size_t length) {
  TF_SetAttrString(&op->description, name, value, length);
}

void TFE_OpSetAttrStringList(TFE_Op* op, const char* name, const void* const* values,
                             const size_t* lengths, int count) {
  TF_SetAttrStringList(&op->description, name, values, lengths, count);
}

void TFE_OpSetAttrInt(TFE_Op* op, const char* name, int64_t value) {
  TF_SetAttrInt(&op->description, name, value);
}

void TFE_OpSetAttrIntList(TFE_Op* op, const char* name, const int64_t* values, int count) {
  TF_SetAttrIntList(&op->description, name, values, count);
}

void TFE_OpSetAttrFloat(TFE_Op* op, const char* name, float value) {
  TF_SetAttrFloat(&op->description, name, value);
}

void TFE_OpSetAttrFloatList(TFE_Op* op, const char* name, const float* values, int count) {
  TF_SetAttrFloatList(&op->description, name, values, count);
}

void TFE_OpSetAttrBool(TFE_Op* op, const char* name, unsigned char value) {
  TF_SetAttrBool(&op->description, name, value);
}

void TFE_OpSetAttrBoolList(TFE_Op* op, const char* name, const unsigned char* values, int count) {
  TF_SetAttrBoolList(&op->description, name, values, count);
}

void TFE_OpSetAttrType(TFE_Op* op, const char* name, TF_DataType value) {
  TF_SetAttrType(&op->description, name, value);
}

void TFE_OpSetAttrTypeList(TFE_Op* op, const char* name, const TF_DataType* values, int count) {
  TF_SetAttrTypeList(&op->description, name, values, count);
}

void TFE_OpSetAttrShape(TFE_Op* op, const char* name, const int64_t* dims, int num_dims,
                        TF_Status* status) {
  TF_SetAttrShape(&op->description, name, dims, num_dims);
  ReportKept(*op, status);
}

void TFE_OpSetAttrShapeList(TFE_Op* op, const char* name, const int64_t** dims, const int* num_dims,
                            int count, TF_Status* status) {
  TF_SetAttrShapeList(&op->description, name, dims, num_dims, count);
  ReportKept(*op, status);
}

void TFE_OpSetAttrTensor(TFE_Op* op, const char* name, TF_Tensor* value, TF_Status* status) {
  TF_SetAttrTensor(&op->description, name, value, status);
}

void TFE_Execute(TFE_Op* op, TFE_TensorHandle** results, int* count, TF_Status* status) {
  Guard(status, [&]() -> Status {
    if (op == nullptr) return InvalidArgument("the op is null");
    WEIR_ASSIGN_OR_RETURN(const std::span room, ArrayOf(results, *count, "results"));
    WEIR_ASSIGN_OR_RETURN(*count, Execute(*op, room));
    return {};
  });
}

}  // extern "C"
}  // namespace weir::c_api
