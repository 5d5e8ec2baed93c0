// Runs the GraphDef in a file through TensorFlow's C API, feeding "x" and printing "y".

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/c_api.h"

static void Check(const TF_Status* status) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "%s\n", TF_Message(status));
  exit(1);
}

int main(int argc, char** argv) {
  static char bytes[1 << 16];
  FILE* file = argc == 2 ? fopen(argv[1], "rb") : NULL;
  if (file == NULL) return 2;
  TF_Buffer* graph_def = TF_NewBufferFromString(bytes, fread(bytes, 1, sizeof bytes, file));
  fclose(file);

  TF_Status* status = TF_NewStatus();
  TF_Graph* graph = TF_NewGraph();
  TF_ImportGraphDefOptions* import = TF_NewImportGraphDefOptions();
  TF_GraphImportGraphDef(graph, graph_def, import, status);
  Check(status);
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_Session* session = TF_NewSession(graph, options, status);
  Check(status);

  const float values[] = {0, 3};
  const int64_t shape[] = {1, 2};
  TF_Tensor* input = TF_AllocateTensor(TF_FLOAT, shape, 2, sizeof values);
  memcpy(TF_TensorData(input), values, sizeof values);
  const TF_Output x = {TF_GraphOperationByName(graph, "x"), 0};
  const TF_Output y = {TF_GraphOperationByName(graph, "y"), 0};
  TF_Tensor* output = NULL;
  TF_SessionRun(session, NULL, &x, &input, 1, &y, &output, 1, NULL, 0, NULL, status);
  Check(status);
  const float* result = TF_TensorData(output);
  printf("%g %g\n", result[0], result[1]);

  TF_DeleteTensor(output);
  TF_DeleteTensor(input);
  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(options);
  TF_DeleteImportGraphDefOptions(import);
  TF_DeleteGraph(graph);
  TF_DeleteBuffer(graph_def);
  TF_DeleteStatus(status);
  return 0;
}
