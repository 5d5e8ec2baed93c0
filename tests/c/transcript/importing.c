#include "transcript.h"

// y = -x + c, where the negation waits for "start" and y is beside x.
static TF_Buffer* Exported(void) {
  TF_Graph* graph = TF_NewGraph();
  const TF_Output x = Placeholder(graph, "x", TF_FLOAT, DIMS(2));
  const TF_Output start = Finish(Start(graph, "NoOp", "start", NONE));
  const TF_Output c = Const(graph, "in/c", NewTensor(TF_FLOAT, NONE, FLOATS(10)));
  TF_OperationDescription* description = Start(graph, "Neg", "neg", OUTPUTS(x));
  TF_AddControlInput(description, start.oper);
  const TF_Output neg = Finish(description);
  description = Start(graph, "AddV2", "y", OUTPUTS(neg, c));
  TF_ColocateWith(description, x.oper);
  Finish(description);
  TF_Buffer* buffer = TF_NewBuffer();
  TF_GraphToGraphDef(graph, buffer, status);
  Must();
  TF_DeleteGraph(graph);
  return buffer;
}

// It deletes the options.
static void Import(const char* what, TF_Graph* graph, const TF_Buffer* buffer,
                   TF_ImportGraphDefOptions* options) {
  TF_GraphImportGraphDef(graph, buffer, options, status);
  TF_DeleteImportGraphDefOptions(options);
  Outcome(what);
}

static TF_ImportGraphDefOptions* WithPrefix(const char* prefix) {
  TF_ImportGraphDefOptions* options = TF_NewImportGraphDefOptions();
  TF_ImportGraphDefOptionsSetPrefix(options, prefix);
  return options;
}

static void Mistakes(TF_Graph* graph, const TF_Buffer* buffer) {
  Import("names that are taken", graph, buffer, WithPrefix(""));
  Import("a bad prefix", graph, buffer, WithPrefix("a b"));
  Import("half a GraphDef", graph, &(TF_Buffer){buffer->data, 40, NULL}, WithPrefix("bad"));
  // One node, a = Neg(b), and then one with no attributes, a = Const().
  const char dangling[] =
      "\x0a\x14\x0a\x01\x61\x12\x03Neg\x1a\x01\x62\x2a\x07\x0a\x01T\x12\x02\x30\x01";
  const char bare[] = "\x0a\x0a\x0a\x01\x61\x12\x05\x43onst";
  Import("an input that is not there", graph, &(TF_Buffer){dangling, sizeof dangling - 1, NULL},
         WithPrefix("bad"));
  Import("a missing attribute", graph, &(TF_Buffer){bare, sizeof bare - 1, NULL},
         WithPrefix("bad"));

  TF_ImportGraphDefOptions* options = WithPrefix("bad");
  TF_ImportGraphDefOptionsAddReturnOutput(options, "y", 1);
  TF_GraphImportGraphDefWithReturnOutputs(graph, buffer, options, NONE, status);
  Outcome("too little room for the outputs");
  Import("an output that is not there", graph, buffer, options);
  options = WithPrefix("bad");
  TF_ImportGraphDefOptionsAddReturnOperation(options, "z");
  Import("an operation that is not there", graph, buffer, options);
  options = WithPrefix("bad");
  TF_ImportGraphDefOptionsAddInputMapping(options, "x", 0,
                                          Placeholder(graph, "integers", TF_INT32, DIMS(2)));
  Import("a mapping to another type", graph, buffer, options);
}

static TF_Output Mapped(TF_Graph* graph, const TF_Buffer* buffer) {
  TF_ImportGraphDefOptions* options = WithPrefix("in");
  TF_ImportGraphDefOptionsSetUniquifyPrefix(options, 1);
  TF_ImportGraphDefOptionsSetDefaultDevice(options, "/device:CPU:0");
  TF_ImportGraphDefOptionsAddInputMapping(options, "x", 0, Named(graph, "y"));
  TF_ImportGraphDefOptionsAddInputMapping(options, "y", 0, Named(graph, "x"));
  TF_ImportGraphDefOptionsAddInputMapping(options, "nowhere", 3, Named(graph, "x"));
  TF_ImportGraphDefOptionsRemapControlDependency(options, "start", Named(graph, "neg").oper);
  TF_ImportGraphDefOptionsAddControlDependency(options, Named(graph, "start").oper);
  TF_ImportGraphDefOptionsAddReturnOutput(options, "neg", 0);
  TF_ImportGraphDefOptionsAddReturnOutput(options, "x", 0);
  TF_ImportGraphDefOptionsAddReturnOperation(options, "y");
  TF_ImportGraphDefResults* results =
      TF_GraphImportGraphDefWithResults(graph, buffer, options, status);
  TF_DeleteImportGraphDefOptions(options);
  Must();

  int count;
  TF_Output* outputs;
  TF_Operation** operations;
  const char** names;
  int* indices;
  printf("returned");
  TF_ImportGraphDefResultsReturnOutputs(results, &count, &outputs);
  for (int i = 0; i < count; ++i) PrintOutput(outputs[i]);
  TF_ImportGraphDefResultsMissingUnusedInputMappings(results, &count, &names, &indices);
  for (int i = 0; i < count; ++i) printf(", missing %s:%d", names[i], indices[i]);
  TF_ImportGraphDefResultsReturnOperations(results, &count, &operations);
  printf(", and %d operation\n", count);
  const TF_Output y = {operations[0], 0};
  TF_DeleteImportGraphDefResults(results);
  return y;
}

void Importing(void) {
  printf("# Importing\n");
  TF_Buffer* buffer = Exported();
  TF_Graph* graph = TF_NewGraph();
  Import("plainly", graph, buffer, WithPrefix(""));
  Mistakes(graph, buffer);
  const TF_Output y = Mapped(graph, buffer);
  TF_ImportGraphDefOptions* options = WithPrefix("");
  TF_ImportGraphDefOptionsSetUniquifyNames(options, 1);
  Import("with new names", graph, buffer, options);
  TF_DeleteBuffer(buffer);
  PrintGraph(graph);

  TF_Session* session = NewSession(graph);
  Run("through both", session, Named(graph, "x"), NewTensor(TF_FLOAT, DIMS(2), FLOATS(1, 2)),
      OUTPUTS(Named(graph, "y"), y));
  TF_DeleteSession(session, status);
  TF_DeleteGraph(graph);
}
