#include "transcript.h"

static TF_Tensor* Images(void) {
  float pixels[2 * 16];
  for (int i = 0; i < 2 * 16; ++i) pixels[i] = (float)(i * i % 7 - (i < 16 ? 0 : 3)) / 4;
  return NewTensor(TF_FLOAT, DIMS(2, 4, 4, 1), pixels);
}

static void Frozen(void) {
  static char bytes[1 << 16];
  FILE* file = fopen("frozen.pb", "rb");
  if (file == NULL) exit(2);
  const TF_Buffer buffer = {bytes, fread(bytes, 1, sizeof bytes, file), NULL};
  fclose(file);
  TF_Graph* graph = TF_NewGraph();
  TF_ImportGraphDefOptions* options = TF_NewImportGraphDefOptions();
  TF_GraphImportGraphDef(graph, &buffer, options, status);
  TF_DeleteImportGraphDefOptions(options);
  Outcome("the frozen graph");
  PrintGraph(graph);
  TF_Session* session = NewSession(graph);
  Run("its logits and probabilities", session, Named(graph, "images"), Images(),
      OUTPUTS(Named(graph, "logits"), Named(graph, "Identity")));
  TF_DeleteSession(session, status);
  TF_DeleteGraph(graph);
}

static TF_Session* Load(const char* folder, const char* tag, TF_Graph* graph,
                        TF_Buffer* meta_graph) {
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_Session* session =
      TF_LoadSessionFromSavedModel(options, NULL, folder, &tag, 1, graph, meta_graph, status);
  TF_DeleteSessionOptions(options);
  printf("%s for %s, null %d, ", folder, tag, session == NULL);
  Outcome("loaded");
  return session;
}

// The fields may come in any order, so this prints what does not depend on that.
static void PrintMessage(TF_Buffer* buffer) {
  unsigned sum = 0;
  for (size_t i = 0; i < buffer->length; ++i) sum += ((const unsigned char*)buffer->data)[i];
  printf("  %zu bytes, whose sum is %u\n", buffer->length, sum);
  TF_DeleteBuffer(buffer);
}

static void Version1(void) {
  TF_Graph* graph = TF_NewGraph();
  Load("nowhere", "serve", graph, NULL);
  Load("version_1", "train", graph, NULL);
  TF_Buffer* meta_graph = TF_NewBuffer();
  TF_Session* session = Load("version_1", "serve", graph, meta_graph);
  PrintMessage(meta_graph);
  Load("version_1", "serve", graph, NULL);
  PrintGraph(graph);
  Run("y", session, Named(graph, "x"), NewTensor(TF_FLOAT, DIMS(2), FLOATS(3, 5)),
      OUTPUTS(Named(graph, "y"), Named(graph, "scale")));
  TF_DeleteSession(session, status);
  TF_DeleteGraph(graph);
}

static void Version2(void) {
  TF_Graph* graph = TF_NewGraph();
  TF_Buffer* meta_graph = TF_NewBuffer();
  TF_Session* session = Load("version_2", "serve", graph, meta_graph);
  PrintMessage(meta_graph);
  printf("%d functions\n", TF_GraphNumFunctions(graph));
  PrintGraph(graph);

  const TF_Output images = Named(graph, "serving_default_images");
  const TF_Output label = Named(graph, "StatefulPartitionedCall"), logits = {label.oper, 1};
  Run("serving", session, images, Images(), OUTPUTS(label, logits));
  Run("training", session, Named(graph, "train_steps"), NewTensor(TF_INT32, NONE, (int32_t[]){3}),
      OUTPUTS(Named(graph, "StatefulPartitionedCall_1")));
  const TF_Output negated = Finish(Start(graph, "Neg", "negated", OUTPUTS(logits)));
  Run("serving again, with a new node", session, images, Images(), OUTPUTS(label, negated));
  TF_DeleteSession(session, status);
  TF_DeleteGraph(graph);
}

void Models(void) {
  printf("# Models\n");
  Frozen();
  Version1();
  Version2();
}
