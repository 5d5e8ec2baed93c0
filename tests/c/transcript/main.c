// Run it in the folder that has the models.

#include "transcript.h"

TF_Status* status;
const TF_Output kNoFeed = {NULL, 0};

void Outcome(const char* what) {
  printf("%s: %d\n", what, TF_GetCode(status));
  if (TF_GetCode(status) != TF_OK) fprintf(stderr, "%s: %s\n", what, TF_Message(status));
  TF_SetStatus(status, TF_OK, "");
}

void Must(void) {
  if (TF_GetCode(status) == TF_OK) return;
  Outcome("unexpected");
  exit(1);
}

TF_Tensor* NewTensor(TF_DataType type, const int64_t* dims, int rank, const void* elements) {
  size_t size = TF_DataTypeSize(type);
  for (int i = 0; i < rank; ++i) size *= dims[i];
  TF_Tensor* tensor = TF_AllocateTensor(type, dims, rank, size);
  if (size != 0) memcpy(TF_TensorData(tensor), elements, size);
  return tensor;
}

TF_Output Named(TF_Graph* graph, const char* name) {
  return (TF_Output){TF_GraphOperationByName(graph, name), 0};
}

TF_Output Finish(TF_OperationDescription* description) {
  TF_Operation* operation = TF_FinishOperation(description, status);
  Must();
  return (TF_Output){operation, 0};
}

TF_Output Placeholder(TF_Graph* graph, const char* name, TF_DataType type, const int64_t* dims,
                      int rank) {
  TF_OperationDescription* description = TF_NewOperation(graph, "Placeholder", name);
  TF_SetAttrType(description, "dtype", type);
  TF_SetAttrShape(description, "shape", dims, rank);
  return Finish(description);
}

TF_Output Const(TF_Graph* graph, const char* name, TF_Tensor* value) {
  TF_OperationDescription* description = TF_NewOperation(graph, "Const", name);
  TF_SetAttrType(description, "dtype", TF_TensorType(value));
  TF_SetAttrTensor(description, "value", value, status);
  TF_DeleteTensor(value);
  return Finish(description);
}

TF_OperationDescription* Start(TF_Graph* graph, const char* op, const char* name,
                               const TF_Output* inputs, int count) {
  TF_OperationDescription* description = TF_NewOperation(graph, op, name);
  for (int i = 0; i < count; ++i) TF_AddInput(description, inputs[i]);
  return description;
}

TF_Session* NewSession(TF_Graph* graph) {
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_Session* session = TF_NewSession(graph, options, status);
  TF_DeleteSessionOptions(options);
  Must();
  return session;
}

void Run(const char* what, TF_Session* session, TF_Output feed, TF_Tensor* value,
         const TF_Output* fetches, int count) {
  TF_Tensor* results[8];
  TF_SessionRun(session, NULL, &feed, &value, value != NULL, fetches, results, count, NONE, NULL,
                status);
  TF_DeleteTensor(value);
  Outcome(what);
  for (int i = 0; i < count; ++i) PrintTensor(results[i]);
}

void RunTarget(const char* what, TF_Session* session, TF_Output target) {
  const TF_Operation* operation = target.oper;
  TF_SessionRun(session, NULL, NULL, NONE, NULL, NONE, &operation, 1, NULL, status);
  Outcome(what);
}

int main(void) {
  status = TF_NewStatus();
  Tensors();
  Building();
  Importing();
  Running();
  Models();
  Eager();
  TF_DeleteStatus(status);
  return 0;
}
