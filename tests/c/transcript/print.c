#include <ctype.h>
#include <inttypes.h>

#include "transcript.h"

enum { kRoom = 64 };

static void PrintDims(const int64_t* dims, int64_t rank) {
  printf(rank < 0 ? "[..." : "[");
  for (int i = 0; i < rank; ++i) printf("%s%" PRId64, i == 0 ? "" : ",", dims[i]);
  printf("]");
}

static void PrintBytes(const char* bytes, size_t size) {
  for (size_t i = 0; i < size; ++i) {
    if (isprint((unsigned char)bytes[i]) || bytes[i] == '\n') continue;
    printf(" %zu bytes", size);
    return;
  }
  printf(" '%.*s'", (int)size, bytes);
}

static void PrintElements(TF_Tensor* tensor) {
  int64_t dims[kRoom];
  for (int i = 0; i < TF_NumDims(tensor); ++i) dims[i] = TF_Dim(tensor, i);
  printf(" %d", TF_TensorType(tensor));
  PrintDims(dims, TF_NumDims(tensor));
  const void* data = TF_TensorData(tensor);
  for (int64_t i = 0; i < TF_TensorElementCount(tensor); ++i) {
    const TF_DataType type = TF_TensorType(tensor);
    if (type == TF_FLOAT) printf(" %.5g", ((const float*)data)[i] + 0.0);
    if (type == TF_INT32) printf(" %d", ((const int32_t*)data)[i]);
    if (type == TF_INT64) printf(" %" PRId64, ((const int64_t*)data)[i]);
    if (type == TF_BOOL || type == TF_UINT8) printf(" %d", ((const uint8_t*)data)[i]);
    if (type != TF_STRING) continue;
    const TF_TString* string = (const TF_TString*)data + i;
    PrintBytes(TF_TString_GetDataPointer(string), TF_TString_GetSize(string));
  }
  TF_DeleteTensor(tensor);
}

void PrintTensor(TF_Tensor* tensor) {
  printf(tensor != NULL ? " " : "  null");
  if (tensor != NULL) PrintElements(tensor);
  printf("\n");
}

void PrintOutput(TF_Output output) {
  printf(" %s:%d", TF_OperationName(output.oper), output.index);
}

static void PrintSingle(TF_Operation* operation, const char* name, TF_AttrMetadata metadata) {
  char text[4 * kRoom];
  int64_t dims[kRoom];
  int64_t integer;
  float number;
  unsigned char flag;
  TF_DataType type;
  TF_Tensor* tensor;
  switch (metadata.type) {
    case TF_ATTR_STRING:
      TF_OperationGetAttrString(operation, name, text, sizeof text, status);
      PrintBytes(text, metadata.total_size);
      break;
    case TF_ATTR_INT:
      TF_OperationGetAttrInt(operation, name, &integer, status);
      printf(" %" PRId64, integer);
      break;
    case TF_ATTR_FLOAT:
      TF_OperationGetAttrFloat(operation, name, &number, status);
      printf(" %g", number);
      break;
    case TF_ATTR_BOOL:
      TF_OperationGetAttrBool(operation, name, &flag, status);
      printf(flag ? " true" : " false");
      break;
    case TF_ATTR_TYPE:
      TF_OperationGetAttrType(operation, name, &type, status);
      printf(" type %d", type);
      break;
    case TF_ATTR_SHAPE:
      TF_OperationGetAttrShape(operation, name, dims, kRoom, status);
      PrintDims(dims, metadata.total_size);
      break;
    case TF_ATTR_TENSOR:
      TF_OperationGetAttrTensor(operation, name, &tensor, status);
      PrintElements(tensor);
      break;
    default:
      printf(" kind %d", metadata.type);
  }
}

static void PrintList(TF_Operation* operation, const char* name, TF_AttrMetadata metadata) {
  const int count = (int)metadata.list_size;
  char text[4 * kRoom];
  void* strings[kRoom];
  size_t lengths[kRoom];
  int64_t integers[kRoom];
  int64_t* dims[kRoom];
  int ranks[kRoom];
  float numbers[kRoom];
  unsigned char flags[kRoom];
  TF_DataType types[kRoom];
  TF_Tensor* tensors[kRoom];
  // TensorFlow leaves the type unset for an empty list that the op does not declare.
  printf(" list %d", count == 0 && name[0] == '_' ? -1 : (int)metadata.type);
  if (count == 0) return;
  switch (metadata.type) {
    case TF_ATTR_STRING:
      TF_OperationGetAttrStringList(operation, name, strings, lengths, count, text,
                                    metadata.total_size, status);
      for (int i = 0; i < count; ++i) PrintBytes(strings[i], lengths[i]);
      break;
    case TF_ATTR_INT:
      TF_OperationGetAttrIntList(operation, name, integers, count, status);
      PrintDims(integers, count);
      break;
    case TF_ATTR_FLOAT:
      TF_OperationGetAttrFloatList(operation, name, numbers, count, status);
      for (int i = 0; i < count; ++i) printf(" %g", numbers[i]);
      break;
    case TF_ATTR_BOOL:
      TF_OperationGetAttrBoolList(operation, name, flags, count, status);
      for (int i = 0; i < count; ++i) printf(" %d", flags[i]);
      break;
    case TF_ATTR_TYPE:
      TF_OperationGetAttrTypeList(operation, name, types, count, status);
      for (int i = 0; i < count; ++i) printf(" %d", types[i]);
      break;
    case TF_ATTR_SHAPE:
      TF_OperationGetAttrShapeList(operation, name, dims, ranks, count, integers,
                                   (int)metadata.total_size, status);
      for (int i = 0; i < count; ++i) PrintDims(dims[i], ranks[i]);
      break;
    case TF_ATTR_TENSOR:
      TF_OperationGetAttrTensorList(operation, name, tensors, count, status);
      for (int i = 0; i < count; ++i) PrintElements(tensors[i]);
      break;
    default:
      printf(" of %d", count);
  }
}

void PrintAttr(TF_Operation* operation, const char* name) {
  const TF_AttrMetadata metadata = TF_OperationGetAttrMetadata(operation, name, status);
  Must();
  printf(" %s", name);
  (metadata.is_list ? PrintList : PrintSingle)(operation, name, metadata);
  printf(";");
  Must();
}

static int CompareNames(const void* a, const void* b) { return strcmp(a, b); }

// TensorFlow's order is that of a hash table.
static void PrintAttrs(TF_Operation* operation) {
  char names[kRoom][kRoom] = {{0}};
  const int count = TF_OperationGetNumAttrs(operation);
  for (int i = 0; i < count; ++i) {
    if (TF_OperationGetAttrNameLength(operation, i) < kRoom)
      TF_OperationGetAttrName(operation, i, names[i], status);
  }
  qsort(names, count, kRoom, CompareNames);
  for (int i = 0; i < count; ++i) PrintAttr(operation, names[i]);
}

void PrintOperation(TF_Graph* graph, TF_Operation* operation) {
  printf("  %s = %s@%s(", TF_OperationName(operation), TF_OperationOpType(operation),
         TF_OperationDevice(operation));
  for (int i = 0; i < TF_OperationNumInputs(operation); ++i) {
    PrintOutput(TF_OperationInput((TF_Input){operation, i}));
    printf(" %d", TF_OperationInputType((TF_Input){operation, i}));
  }
  TF_Operation* controls[kRoom];
  char names[kRoom][kRoom];
  const int count = TF_OperationGetControlInputs(operation, controls, kRoom);
  for (int i = 0; i < count; ++i) snprintf(names[i], kRoom, "%s", TF_OperationName(controls[i]));
  qsort(names, count, kRoom, CompareNames);
  for (int i = 0; i < count; ++i) printf(" ^%s", names[i]);
  printf(" ) before %d ->", TF_OperationNumControlOutputs(operation));
  for (int i = 0; i < TF_OperationNumOutputs(operation); ++i) {
    const TF_Output output = {operation, i};
    int64_t dims[kRoom];
    const int rank = TF_GraphGetTensorNumDims(graph, output, status);
    TF_GraphGetTensorShape(graph, output, dims, rank, status);
    Must();
    printf(" %d", TF_OperationOutputType(output));
    PrintDims(dims, rank);
    printf(" to %d", TF_OperationOutputNumConsumers(output));
  }
  printf(" |");
  PrintAttrs(operation);
  printf("\n");
}

void PrintGraph(TF_Graph* graph) {
  size_t position = 0;
  for (TF_Operation* next = TF_GraphNextOperation(graph, &position); next != NULL;
       next = TF_GraphNextOperation(graph, &position)) {
    PrintOperation(graph, next);
  }
}
