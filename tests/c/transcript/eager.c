#include "tensorflow/c/eager/c_api.h"
#include "transcript.h"

#define HANDLES(...) LIST(TFE_TensorHandle*, __VA_ARGS__)

static TFE_Context* context;

static TFE_TensorHandle* HandleOf(TF_Tensor* tensor) {
  TFE_TensorHandle* handle = TFE_NewTensorHandle(tensor, status);
  TF_DeleteTensor(tensor);
  return handle;
}

static TFE_Op* NewOp(const char* type, TFE_TensorHandle** inputs, int count) {
  TFE_Op* op = TFE_NewOp(context, type, status);
  for (int i = 0; i < count; ++i) TFE_OpAddInput(op, inputs[i], status);
  return op;
}

// It deletes the op.
static void Execute(const char* what, TFE_Op* op, int room) {
  TFE_TensorHandle* results[4];
  TFE_Execute(op, results, &room, status);
  TFE_DeleteOp(op);
  const int count = TF_GetCode(status) == TF_OK ? room : 0;
  Outcome(what);
  for (int i = 0; i < count; ++i) {
    TF_Tensor* tensor = TFE_TensorHandleResolve(results[i], status);
    TFE_DeleteTensorHandle(results[i]);
    PrintTensor(tensor);
  }
}

// It deletes the tensor.
static void Format(TF_Tensor* tensor, int ends) {
  TFE_TensorHandle* handle = HandleOf(tensor);
  TFE_Op* op = NewOp("StringFormat", NONE);
  TFE_OpAddInputList(op, HANDLES(handle), status);
  TFE_DeleteTensorHandle(handle);
  TFE_OpSetAttrString(op, "template", "<%s>", 4);
  TFE_OpSetAttrInt(op, "summarize", ends);
  Execute("as text", op, 1);
}

static void Formats(void) {
  int32_t ramp[18];
  for (int i = 0; i < 18; ++i) ramp[i] = i;
  Format(NewTensor(TF_INT32, DIMS(3, 2, 3), ramp), 1);
  Format(NewTensor(TF_INT32, DIMS(2, 7), ramp), -1);
  Format(NewTensor(TF_INT32, DIMS(2, 2), ramp), 0);
  Format(NewTensor(TF_INT32, DIMS(2, 0), ramp), 3);
  Format(NewTensor(TF_INT32, NONE, ramp), 3);
  Format(NewTensor(TF_FLOAT, DIMS(5), FLOATS(0.1F, 1.0F / 3, 1e10F, -2, 1234567)), 3);
  Format(NewTensor(TF_DOUBLE, DIMS(2), (double[]){0.1, 1.0 / 3}), 3);
  Format(NewTensor(TF_HALF, DIMS(1), (uint16_t[]){0x3555}), 3);
  Format(NewTensor(TF_BOOL, DIMS(2), (uint8_t[]){1, 0}), 3);
  Format(NewTensor(TF_INT8, DIMS(1), (int8_t[]){-65}), 3);
  for (int rank = 0; rank < 2; ++rank) {
    TF_Tensor* words = TF_AllocateTensor(TF_STRING, (int64_t[]){1}, rank, sizeof(TF_TString));
    TF_TString_Init(TF_TensorData(words));
    TF_TString_Copy(TF_TensorData(words), "a \"b\"\n", 6);
    Format(words, 3);
  }
}

static void Ops(TFE_TensorHandle* matrix, TFE_TensorHandle* one) {
  TFE_Op* op = NewOp("MatMul", HANDLES(matrix, matrix));
  TFE_OpSetAttrBool(op, "transpose_b", 1);
  Execute("a product", op, 4);
  Execute("a shape", NewOp("Shape", HANDLES(matrix)), 1);
  Execute("a sum", NewOp("Sum", HANDLES(matrix, one)), 1);
  Execute("the largest", NewOp("TopKV2", HANDLES(matrix, one)), 2);
  op = NewOp("Cast", HANDLES(matrix));
  TFE_OpSetAttrType(op, "DstT", TF_UINT8);
  TFE_OpSetAttrType(op, "DstT", TF_INT32);
  TFE_OpSetAttrType(op, "SrcT", TF_INT32);
  Execute("a cast whose attributes are set again", op, 1);

  op = NewOp("ConcatV2", NONE);
  TFE_OpAddInputList(op, HANDLES(matrix, matrix), status);
  TFE_OpAddInput(op, one, status);
  printf("%s has %d of %d inputs in its list\n", TFE_OpGetName(op, status),
         TFE_OpGetInputLength(op, "values", status), TFE_OpGetFlatInputCount(op, status));
  Execute("a list", op, 1);
  op = NewOp("AddN", NONE);
  TFE_OpSetAttrInt(op, "N", 2);
  TFE_OpSetAttrType(op, "T", TF_FLOAT);
  for (int i = 0; i < 2; ++i) TFE_OpAddInput(op, matrix, status);
  Execute("a list that comes one by one", op, 1);

  Execute("shapes that clash", NewOp("MatMul", HANDLES(matrix, matrix)), 1);
  Execute("mixed types", NewOp("AddV2", HANDLES(matrix, one)), 1);
  Execute("too few inputs", NewOp("AddV2", HANDLES(matrix)), 1);
  Execute("too little room", NewOp("TopKV2", HANDLES(matrix, one)), 1);
  printf("null %d, ", TFE_NewOp(context, "Nonesuch", status) == NULL);
  Outcome("an unknown op");
  unsigned char is_list;
  printf("strides are of kind %d",
         TFE_OpNameGetAttrType(context, "Conv2D", "strides", &is_list, status));
  printf(", list %d\n", is_list);
  TFE_OpNameGetAttrType(context, "Conv2D", "absent", &is_list, status);
  Outcome("an unknown attribute");
}

void Eager(void) {
  printf("# Eager\n");
  TFE_ContextOptions* options = TFE_NewContextOptions();
  context = TFE_NewContext(options, status);
  TFE_DeleteContextOptions(options);
  TFE_TensorHandle* matrix = HandleOf(NewTensor(TF_FLOAT, DIMS(2, 3), FLOATS(1, 2, 3, 6, 5, 4)));
  TFE_TensorHandle* one = HandleOf(NewTensor(TF_INT32, NONE, (int32_t[]){1}));
  printf("type %d, rank %d, size %d, elements %d, on %s\n", TFE_TensorHandleDataType(matrix),
         TFE_TensorHandleNumDims(matrix, status), (int)TFE_TensorHandleDim(matrix, 1, status),
         (int)TFE_TensorHandleNumElements(matrix, status),
         TFE_TensorHandleDeviceName(matrix, status));
  printf("rank %d, ", TFE_TensorHandleNumDims(NULL, status));
  Outcome("no handle");
  TFE_TensorHandleCopyToDevice(matrix, context, "/device:GPU:7", status);
  Outcome("a device that is not there");
  Ops(matrix, one);
  Formats();
  TFE_DeleteTensorHandle(matrix);
  TFE_DeleteTensorHandle(one);
  TFE_DeleteContext(context);
}
