#include <errno.h>

#include "transcript.h"

static void PrintPayload(const char* key, const char* value, void* lead) {
  printf("%s %s=%s\n", (const char*)lead, key, value);
}

static void Statuses(void) {
  TF_SetStatus(status, TF_ABORTED, "stop");
  TF_SetPayload(status, "key", "value");
  printf("status %d '%s'\n", TF_GetCode(status), TF_Message(status));
  TF_ForEachPayload(status, PrintPayload, "payload");
  TF_SetStatusFromIOError(status, ENOENT, "file");
  printf("status %d '%s'\n", TF_GetCode(status), TF_Message(status));
  TF_SetStatus(status, TF_OK, "ignored");
  TF_ForEachPayload(status, PrintPayload, "payload");
  printf("status %d '%s'\n", TF_GetCode(status), TF_Message(status));
}

static void Count(void* data, size_t length, void* calls) {
  (void)data;
  (void)length;
  ++*(int*)calls;
}

static void Ownership(void) {
  _Alignas(64) static float values[6] = {1, 2, 3, 4, 5, 6};
  int calls = 0;
  TF_Tensor* tensor = TF_NewTensor(TF_FLOAT, DIMS(2, 3), values, sizeof values, Count, &calls);
  printf("wrapped: in place %d, %zu bytes, movable %d, freed %d\n", TF_TensorData(tensor) == values,
         TF_TensorByteSize(tensor), TF_TensorMaybeMove(tensor) != NULL, calls);

  TF_Tensor* bits = TF_AllocateTensor(TF_INT32, DIMS(0), 0);
  TF_TensorBitcastFrom(tensor, TF_INT32, bits, DIMS(5), status);
  Outcome("a bitcast to too few bytes");
  TF_TensorBitcastFrom(tensor, TF_INT32, bits, DIMS(6), status);
  Outcome("a bitcast");
  TF_SetShape(tensor, DIMS(3, 2));
  PrintTensor(tensor);
  printf("shared: in place %d, freed %d\n", TF_TensorData(bits) == values, calls);
  PrintTensor(bits);
  printf("deleted: freed %d\n", calls);

  tensor = TF_NewTensor(TF_FLOAT, DIMS(7), values, sizeof values, Count, &calls);
  printf("too short: null %d, freed %d\n", tensor == NULL, calls);
  tensor = TF_NewTensor(TF_UINT16, DIMS(2), (char*)values + 1, 4, Count, &calls);
  printf("unaligned: aligned %d, freed %d\n", TF_TensorIsAligned(tensor), calls);
  TF_DeleteTensor(tensor);
  tensor = TF_AllocateTensor(TF_COMPLEX64, DIMS(2), 16);
  printf("allocated: movable %d, freed %d\n", TF_TensorMaybeMove(tensor) != NULL, calls);
  TF_DeleteTensor(tensor);
}

// What one side writes, the other reads.
static void Strings(void) {
  const char text[] = "a string that is longer than the room inside";
  const size_t lengths[] = {0, 22, 23, sizeof text - 1, 3};
  TF_TString string;
  TF_StringInit(&string);
  for (int i = 0; i < 5; ++i) {
    TF_StringCopy(&string, text, lengths[i]);
    printf("string %d '%s'", TF_TString_GetType(&string), TF_TString_GetDataPointer(&string));
    TF_TString_AppendN(&string, "!", 1);
    printf(" then %d %zu '%s'\n", TF_StringGetType(&string), TF_StringGetSize(&string),
           TF_StringGetDataPointer(&string));
  }
  TF_StringAssignView(&string, text, 8);
  printf("view %d %d %zu\n", TF_TString_GetType(&string),
         TF_TString_GetDataPointer(&string) == text, TF_StringGetCapacity(&string));
  TF_StringDealloc(&string);
}

void Tensors(void) {
  printf("# Statuses, tensors and strings\n");
  Statuses();
  printf("sizes:");
  for (int type = TF_FLOAT; type <= TF_UINT4; ++type) printf(" %zu", TF_DataTypeSize(type));
  printf("\n");
  Ownership();
  Strings();

  const char message[] = "\x08\x03\x12\x04\x12\x02\x08\x03\x3a\x02\x07\x09";  // int32[3] of 7, 9.
  TF_Buffer* buffer = TF_NewBufferFromString(message, sizeof message - 1);
  TF_Tensor* tensor = TF_AllocateTensor(TF_FLOAT, DIMS(0), 0);
  TF_TensorFromProto(buffer, tensor, status);
  Outcome("a tensor from its message");
  PrintTensor(tensor);
  TF_DeleteBuffer(buffer);
}
