#include "transcript.h"

static void Try(const char* what, TF_OperationDescription* description) {
  const TF_Operation* operation = TF_FinishOperation(description, status);
  printf("%s ", operation != NULL ? "made" : "no");
  Outcome(what);
}

static void Mistakes(TF_Graph* graph) {
  const TF_Output x = Named(graph, "x"), w = Named(graph, "w"), axis = Named(graph, "axis");
  Try("unknown op", Start(graph, "Nonesuch", "a", NONE));
  Try("taken name", Start(graph, "Neg", "x", OUTPUTS(x)));
  Try("too few inputs", Start(graph, "AddV2", "a", OUTPUTS(x)));
  Try("too many inputs", Start(graph, "Neg", "a", OUTPUTS(x, x)));
  Try("mixed types", Start(graph, "AddV2", "a", OUTPUTS(x, axis)));
  Try("type that is not allowed", Start(graph, "Softmax", "a", OUTPUTS(axis)));
  Try("shapes that clash", Start(graph, "MatMul", "a", OUTPUTS(w, w)));
  Try("tensor for a list", Start(graph, "AddN", "a", OUTPUTS(x)));
  Try("missing attribute", Start(graph, "Cast", "a", OUTPUTS(x)));
  Try("output that is not there", Start(graph, "Neg", "a", OUTPUTS({x.oper, 1})));
  TF_OperationDescription* description = TF_NewOperation(graph, "Neg", "a");
  TF_AddInputList(description, OUTPUTS(x));
  Try("list for a tensor", description);
  description = Start(graph, "MatMul", "a", OUTPUTS(x, w));
  TF_SetAttrInt(description, "transpose_a", 0);
  Try("attribute of the wrong kind", description);
  Try("name that had failed", Start(graph, "Neg", "a", OUTPUTS(x)));
}

static void Attributes(TF_Graph* graph) {
  TF_Tensor* tensors[] = {NewTensor(TF_FLOAT, DIMS(1), FLOATS(7)),
                          NewTensor(TF_FLOAT, NONE, FLOATS(8))};
  TF_OperationDescription* description = TF_NewOperation(graph, "NoOp", "notes");
  TF_SetAttrString(description, "_s", "text", 4);
  TF_SetAttrStringList(description, "_ss", (const void*[]){"a", "", "bc"}, LIST(size_t, 1, 0, 2));
  TF_SetAttrInt(description, "_i", -((int64_t)1 << 40));
  TF_SetAttrIntList(description, "_is", DIMS(1, -2));
  TF_SetAttrFloat(description, "_f", 0.5F);
  TF_SetAttrFloatList(description, "_fs", LIST(float, 1.5F, 2));
  TF_SetAttrBool(description, "_b", 2);
  TF_SetAttrBoolList(description, "_bs", LIST(unsigned char, 0, 1));
  TF_SetAttrType(description, "_t", TF_COMPLEX64);
  TF_SetAttrTypeList(description, "_ts", LIST(TF_DataType, TF_RESOURCE, TF_HALF));
  TF_SetAttrShape(description, "_unknown", NULL, -1);
  TF_SetAttrShapeList(description, "_shapes", (const int64_t*[]){(int64_t[]){2, -1}, NULL, NULL},
                      LIST(int, 2, 0, -1));
  TF_SetAttrTensorShapeProto(description, "_shape", "\x12\x02\x08\x05", 4, status);
  TF_SetAttrTensorList(description, "_tensors", tensors, 2, status);
  TF_SetAttrValueProto(description, "_value", "\x18\x07", 2, status);
  TF_SetAttrValueProto(description, "_value", "\xff", 1, status);
  Outcome("an attribute that does not parse");
  TF_SetAttrValueProto(description, "_value", "\x18\x07", 2, status);
  TF_Operation* notes = Finish(description).oper;
  TF_DeleteTensor(tensors[0]);
  TF_DeleteTensor(tensors[1]);
  PrintOperation(graph, notes);

  const char* const names[] = {"absent", "_f"};
  for (int i = 0; i < 2; ++i) {
    int64_t integers[2];
    char text[2];
    TF_Tensor* tensor;
    printf("reading %s\n", names[i]);
    TF_OperationGetAttrInt(notes, names[i], integers, status);
    Outcome("  as an integer");
    TF_OperationGetAttrIntList(notes, names[i], integers, 2, status);
    Outcome("  as a list");
    TF_OperationGetAttrString(notes, names[i], text, 2, status);
    Outcome("  as a string");
    TF_OperationGetAttrShape(notes, names[i], integers, 2, status);
    Outcome("  as a shape");
    TF_OperationGetAttrTensor(notes, names[i], &tensor, status);
    Outcome("  as a tensor");
    TF_OperationGetAttrMetadata(notes, names[i], status);
    Outcome("  its metadata");
  }
  char storage[2];
  TF_OperationGetAttrStringList(notes, "_ss", (void* [3]){0}, (size_t[3]){0}, 3, storage, 2,
                                status);
  Outcome("too little storage");
  TF_OperationGetAttrName(notes, 99, storage, status);
  Outcome("the name of an attribute that is not there");
  TF_Buffer* buffer = TF_NewBuffer();
  TF_OperationGetAttrValueProto(notes, "_value", buffer, status);
  printf("as a message: %d\n", buffer->length == 2 && memcmp(buffer->data, "\x18\x07", 2) == 0);
  TF_OperationGetAttrTensorShapeProto(notes, "_shape", buffer, status);
  Outcome("a buffer that is not empty");
  TF_DeleteBuffer(buffer);
}

static void Shapes(TF_Graph* graph) {
  const TF_Output any = Placeholder(graph, "any", TF_FLOAT, NULL, -1);
  TF_GraphSetTensorShape(graph, any, DIMS(-1, 5), status);
  TF_GraphSetTensorShape(graph, any, DIMS(4, -1), status);
  Outcome("adding to a shape");
  TF_GraphSetTensorShape(graph, any, DIMS(4, 6), status);
  Outcome("contradicting a shape");
  PrintOperation(graph, Finish(Start(graph, "Relu", "after", OUTPUTS(any))).oper);
  TF_GraphGetTensorShape(graph, any, DIMS(0, 0, 0), status);
  Outcome("a shape of another rank");

  const TF_Output outputs[] = {
      any, Finish(Start(graph, "Square", "square", OUTPUTS(Named(graph, "w"))))};
  for (int i = 0; i < 2; ++i) {
    TF_Tensor* value = NULL;
    printf("constant %d\n", TF_TryEvaluateConstant(graph, outputs[i], &value, status));
    PrintTensor(value);
  }
}

static void Gradients(TF_Graph* graph) {
  TF_Output y = Finish(Start(graph, "Square", "loss", OUTPUTS(Named(graph, "product"))));
  TF_Output xs[] = {Named(graph, "x"), Named(graph, "w")}, stray = Named(graph, "any"), dxs[3];
  TF_Output seed = Const(graph, "seed", NewTensor(TF_FLOAT, DIMS(1, 3), FLOATS(1, 0, -1)));
  TF_AddGradients(graph, &y, 1, xs, 2, NULL, status, dxs);
  Outcome("gradients");
  TF_AddGradientsWithPrefix(graph, "seeded", &y, 1, xs, 1, &seed, status, &dxs[2]);
  Outcome("gradients with a seed");
  printf("scopes %d %d\n", strncmp(TF_OperationName(dxs[0].oper), "gradients/", 10),
         strncmp(TF_OperationName(dxs[2].oper), "seeded/", 7));
  TF_Session* session = NewSession(graph);
  Run("their values", session, xs[0], NewTensor(TF_FLOAT, DIMS(1, 2), FLOATS(1, 2)), dxs, 3);
  TF_DeleteSession(session, status);
  TF_AddGradientsWithPrefix(graph, "seeded", &y, 1, xs, 1, NULL, status, dxs);
  Outcome("a prefix that is in use");
  TF_AddGradients(graph, &y, 1, &stray, 1, NULL, status, dxs);
  Outcome("an x that is not reached");
}

void Building(void) {
  printf("# Building\n");
  TF_Graph* graph = TF_NewGraph();
  const TF_Output x = Placeholder(graph, "x", TF_FLOAT, DIMS(-1, 2));
  const TF_Output w = Const(graph, "w", NewTensor(TF_FLOAT, DIMS(2, 3), FLOATS(1, 2, 3, 4, 5, 6)));
  const TF_Output axis = Const(graph, "axis", NewTensor(TF_INT32, NONE, (int32_t[]){1}));
  const TF_Output product = Finish(Start(graph, "MatMul", "product", OUTPUTS(x, w)));

  TF_OperationDescription* description = TF_NewOperation(graph, "ConcatV2", "joined");
  TF_AddInputList(description, OUTPUTS(product, x, product));
  TF_AddInput(description, axis);
  TF_AddControlInput(description, w.oper);
  TF_SetDevice(description, "/device:CPU:0");
  TF_ColocateWith(description, x.oper);
  const TF_Output joined = Finish(description);
  description = Start(graph, "Split", "halves", OUTPUTS(axis, joined));
  TF_SetAttrInt(description, "num_split", 2);
  const TF_Output halves = Finish(description);
  description = TF_NewOperation(graph, "IdentityN", "both");
  TF_AddInputList(description, OUTPUTS({halves.oper, 1}, axis));
  Finish(description);
  PrintGraph(graph);

  printf("lists %d", TF_OperationInputListLength(joined.oper, "values", status));
  printf(" %d", TF_OperationOutputListLength(halves.oper, "output", status));
  printf(" %d, ", TF_OperationOutputListLength(halves.oper, "value", status));
  Outcome("an output that is not there");
  TF_Input readers[2];
  TF_OperationOutputConsumers((TF_Output){halves.oper, 1}, readers, 2);
  printf("reader %s:%d\n", TF_OperationName(readers[0].oper), readers[0].index);
  TF_Buffer* buffer = TF_NewBuffer();
  TF_GraphGetOpDef(graph, "Nonesuch", buffer, status);
  Outcome("the signature of no op");
  TF_GraphVersions(graph, buffer, status);
  Outcome("versions");
  TF_DeleteBuffer(buffer);

  Mistakes(graph);
  Attributes(graph);
  Shapes(graph);
  Gradients(graph);
  TF_DeleteGraph(graph);
}
