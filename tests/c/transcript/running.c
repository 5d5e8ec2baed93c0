#include "transcript.h"

static TF_Tensor* Pair(void) { return NewTensor(TF_FLOAT, DIMS(2), FLOATS(1, 2)); }

static void Mistakes(TF_Graph* graph, TF_Session* session) {
  const TF_Output x = Named(graph, "x"), y = Named(graph, "y");
  Run("no feed", session, kNoFeed, NULL, OUTPUTS(y));
  Run("a feed of another type", session, x, NewTensor(TF_INT32, DIMS(1), (int32_t[]){1}),
      OUTPUTS(y));
  Run("nothing to do", session, x, Pair(), NONE);
  Run("an output that is not there", session, x, Pair(), OUTPUTS({y.oper, 1}));

  const TF_Output index = Const(graph, "index", NewTensor(TF_INT32, NONE, (int32_t[]){5}));
  Run("an index out of range", session, x, Pair(),
      OUTPUTS(y, Finish(Start(graph, "Gather", "item", OUTPUTS(x, index)))));

  TF_Tensor *values[] = {Pair(), Pair()}, *result;
  TF_SessionRun(session, NULL, (TF_Output[]){x, x}, values, 2, &y, &result, 1, NONE, NULL, status);
  Outcome("two feeds of one tensor");
  TF_SessionRun(session, &(TF_Buffer){"\xff", 1, NULL}, &x, values, 1, &y, &result, 1, NONE, NULL,
                status);
  Outcome("options that do not parse");
  TF_Buffer* metadata = TF_NewBuffer();
  TF_SessionRun(session, NULL, &x, values, 1, &y, &result, 1, NONE, metadata, status);
  printf("null %d, %zu bytes, ", metadata->data == NULL, metadata->length);
  Outcome("metadata");
  PrintTensor(result);
  TF_DeleteBuffer(metadata);
  TF_DeleteTensor(values[0]);
  TF_DeleteTensor(values[1]);
}

static TF_Output Variable(TF_Graph* graph, const char* op, const char* name) {
  TF_OperationDescription* description = TF_NewOperation(graph, op, name);
  TF_SetAttrType(description, "dtype", TF_FLOAT);
  TF_SetAttrShape(description, "shape", DIMS(2));
  TF_SetAttrString(description, "shared_name", name, strlen(name));
  return Finish(description);
}

static void Variables(TF_Graph* graph, TF_Session* session) {
  const TF_Output step = Const(graph, "step", Pair());
  const TF_Output reference = Variable(graph, "VariableV2", "reference");
  const TF_Output assign = Finish(Start(graph, "Assign", "assign", OUTPUTS(reference, step)));
  const TF_Output add = Finish(Start(graph, "AssignAdd", "add", OUTPUTS(reference, step)));
  PrintOperation(graph, assign.oper);
  Run("a reference with no value", session, kNoFeed, NULL, OUTPUTS(add));
  RunTarget("assign", session, assign);
  RunTarget("add", session, add);
  Run("the reference", session, kNoFeed, NULL, OUTPUTS(reference));

  const TF_Output handle = Variable(graph, "VarHandleOp", "handle");
  TF_OperationDescription* description = Start(graph, "ReadVariableOp", "read", OUTPUTS(handle));
  TF_SetAttrType(description, "dtype", TF_FLOAT);
  const TF_Output read = Finish(description);
  PrintOperation(graph, handle.oper);
  PrintOperation(graph, read.oper);
  Run("a handle with no value", session, kNoFeed, NULL, OUTPUTS(read));
  RunTarget("write", session,
            Finish(Start(graph, "AssignVariableOp", "write", OUTPUTS(handle, add))));
  Run("the handle", session, kNoFeed, NULL, OUTPUTS(read));

  TF_Session* other = NewSession(graph);
  Run("in another session", other, kNoFeed, NULL, OUTPUTS(read));
  TF_DeleteSession(other, status);
}

static void Strings(TF_Graph* graph, TF_Session* session) {
  const char text[] = "a string that is longer than the room inside";
  const TF_Output words = Placeholder(graph, "words", TF_STRING, NULL, -1);
  const TF_Output order =
      Const(graph, "order", NewTensor(TF_INT32, DIMS(4), (int32_t[]){2, 1, 0, 2}));
  TF_Tensor* value = TF_AllocateTensor(TF_STRING, DIMS(3), 3 * sizeof(TF_TString));
  TF_TString* strings = TF_TensorData(value);
  for (int i = 0; i < 3; ++i) TF_TString_Init(&strings[i]);
  TF_TString_Copy(&strings[0], text, 8);
  TF_TString_AssignView(&strings[2], text, sizeof text - 1);
  Run("strings", session, words, value,
      OUTPUTS(Finish(Start(graph, "Gather", "picked", OUTPUTS(words, order)))));
}

static void Options(TF_Graph* graph) {
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_SetConfig(options, "\xff", 1, status);
  Outcome("a configuration that does not parse");
  TF_SetConfig(options, "\x0a\x07\x0a\x03GPU\x10\x00\x10\x01\x28\x01", 13, status);
  Outcome("one thread and no GPU");
  TF_Session* session = TF_NewSession(graph, options, status);
  TF_DeviceList* devices = TF_SessionListDevices(session, status);
  printf("%d device: %s %s %d\n", TF_DeviceListCount(devices),
         TF_DeviceListName(devices, 0, status), TF_DeviceListType(devices, 0, status),
         (int)TF_DeviceListMemoryBytes(devices, 0, status));
  printf("null %d, ", TF_DeviceListName(devices, 1, status) == NULL);
  Outcome("a device that is not there");
  TF_DeleteDeviceList(devices);
  TF_DeleteSession(session, status);

  TF_SetTarget(options, "nowhere");
  printf("null %d, ", TF_NewSession(graph, options, status) == NULL);
  Outcome("a target that is not there");
  TF_DeleteSessionOptions(options);
}

void Running(void) {
  printf("# Running\n");
  TF_Graph* graph = TF_NewGraph();
  TF_Session* session = NewSession(graph);
  const TF_Output x = Placeholder(graph, "x", TF_FLOAT, DIMS(-1));
  const TF_Output square = Finish(Start(graph, "Square", "square", OUTPUTS(x)));
  const TF_Output y = Finish(Start(graph, "Neg", "y", OUTPUTS(square)));
  Run("repeats", session, x, Pair(), OUTPUTS(y, square, y));
  Run("a feed in the middle", session, square, Pair(), OUTPUTS(y));
  Run("no elements", session, x, NewTensor(TF_FLOAT, DIMS(0), NULL), OUTPUTS(y));
  Run("a denormal result", session, x, NewTensor(TF_FLOAT, DIMS(1), FLOATS(1e-20F)),
      OUTPUTS(square));
  Mistakes(graph, session);
  Variables(graph, session);
  Strings(graph, session);
  Options(graph);

  TF_DeleteGraph(graph);
  Run("after the graph is deleted", session, x, Pair(), OUTPUTS(square));
  TF_CloseSession(session, status);
  Run("after the session is closed", session, x, Pair(), OUTPUTS(square));
  TF_DeleteSession(session, status);
}
