// An operation's edges and arguments.

#include <algorithm>
#include <mutex>

#include "weir/c/buffer.h"
#include "weir/c/graph.h"
#include "weir/c/signature.h"
#include "weir/c/status.h"
#include "weir/formats/tensorflow/node_proto.h"

weir::Status TF_Operation::Blame(const weir::Status& status) const {
  return status.ok() ? status : status.WithContext(absl::StrCat(record.op, " '", record.name, "'"));
}

weir::Result<weir::proto::NodeDef> TF_Operation::ToNodeDef() const {
  weir::proto::NodeDef message;
  WEIR_RETURN_IF_ERROR(Blame(EncodeNode(record, message)));
  return message;
}

namespace weir::c_api {
namespace {

// The item, or zero if there is none.
template <typename T>
T ItemOf(const std::vector<T>& items, int index) {
  return 0 <= index && index < std::ssize(items) ? items[index] : T();
}

// Copies as many as there is room for, and returns the number of all.
template <typename T>
int CopyOut(const std::vector<T>& items, T* to, int room) {
  const int count = static_cast<int>(items.size());
  std::copy_n(items.begin(), std::min(count, room), to);
  return count;
}

int ListLength(const TF_Operation& operation, bool input, const char* argument, TF_Status* status) {
  return GuardOr(-1, status, [&]() -> Result<int> {
    const proto::OpDef* signature = operation.signature;
    if (signature == nullptr) return operation.Blame(NotFound("Weir does not know its arguments"));
    WEIR_ASSIGN_OR_RETURN(const proto::NodeDef node, operation.ToNodeDef());
    return LengthOf(input ? signature->input_arg() : signature->output_arg(),
                    absl::NullSafeStringView(argument), node);
  });
}

}  // namespace

extern "C" {

const char* TF_OperationName(TF_Operation* oper) { return oper->record.name.c_str(); }

const char* TF_OperationOpType(TF_Operation* oper) { return oper->record.op.c_str(); }

const char* TF_OperationDevice(TF_Operation* oper) { return oper->record.device.c_str(); }

void TF_OperationToNodeDef(TF_Operation* oper, TF_Buffer* node_def, TF_Status* status) {
  Guard(status, [&]() -> Status {
    WEIR_ASSIGN_OR_RETURN(const proto::NodeDef message, oper->ToNodeDef());
    return Serialize(message, node_def);
  });
}

int TF_OperationNumOutputs(TF_Operation* oper) {
  return static_cast<int>(oper->output_types.size());
}

TF_DataType TF_OperationOutputType(TF_Output output) {
  return static_cast<TF_DataType>(ItemOf(output.oper->output_types, output.index));
}

int TF_OperationOutputListLength(TF_Operation* oper, const char* argument, TF_Status* status) {
  return ListLength(*oper, /*input=*/false, argument, status);
}

int TF_OperationNumInputs(TF_Operation* oper) { return static_cast<int>(oper->inputs.size()); }

TF_DataType TF_OperationInputType(TF_Input input) {
  return static_cast<TF_DataType>(ItemOf(input.oper->input_types, input.index));
}

int TF_OperationInputListLength(TF_Operation* oper, const char* argument, TF_Status* status) {
  return ListLength(*oper, /*input=*/true, argument, status);
}

TF_Output TF_OperationInput(TF_Input input) { return ItemOf(input.oper->inputs, input.index); }

void TF_OperationAllInputs(TF_Operation* oper, TF_Output* inputs, int room) {
  CopyOut(oper->inputs, inputs, room);
}

int TF_OperationOutputNumConsumers(TF_Output output) {
  return TF_OperationOutputConsumers(output, nullptr, 0);
}

int TF_OperationOutputConsumers(TF_Output output, TF_Input* consumers, int room) {
  const std::shared_lock lock(output.oper->graph->mutex);
  int count = 0;
  for (const TF_Input& consumer : output.oper->consumers) {
    if (TF_OperationInput(consumer).index != output.index) continue;
    if (count < room) consumers[count] = consumer;
    ++count;
  }
  return count;
}

int TF_OperationNumControlInputs(TF_Operation* oper) {
  return static_cast<int>(oper->controls.size());
}

int TF_OperationGetControlInputs(TF_Operation* oper, TF_Operation** inputs, int room) {
  return CopyOut(oper->controls, inputs, room);
}

int TF_OperationNumControlOutputs(TF_Operation* oper) {
  return TF_OperationGetControlOutputs(oper, nullptr, 0);
}

int TF_OperationGetControlOutputs(TF_Operation* oper, TF_Operation** outputs, int room) {
  const std::shared_lock lock(oper->graph->mutex);
  return CopyOut(oper->control_outputs, outputs, room);
}

}  // extern "C"
}  // namespace weir::c_api
