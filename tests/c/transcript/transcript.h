// One C program that prints all that it sees through the API, but for the wording of errors.

#ifndef WEIR_TESTS_C_TRANSCRIPT_TRANSCRIPT_H_
#define WEIR_TESTS_C_TRANSCRIPT_TRANSCRIPT_H_

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/c_api.h"

// An array and its length, as two arguments.
#define LIST(type, ...) (type[]){__VA_ARGS__}, (int)(sizeof((type[]){__VA_ARGS__}) / sizeof(type))
#define DIMS(...) LIST(int64_t, __VA_ARGS__)
#define OUTPUTS(...) LIST(TF_Output, __VA_ARGS__)
#define FLOATS(...) ((float[]){__VA_ARGS__})
#define NONE NULL, 0

extern TF_Status* status;

// Prints the code that `status` has, and clears it, which some of TensorFlow's functions do not.
void Outcome(const char* what);
// Ends the program if `status` has an error.
void Must(void);

TF_Tensor* NewTensor(TF_DataType type, const int64_t* dims, int rank, const void* elements);

// This one deletes the tensor.
void PrintTensor(TF_Tensor* tensor);
void PrintOutput(TF_Output output);
void PrintAttr(TF_Operation* operation, const char* name);
void PrintOperation(TF_Graph* graph, TF_Operation* operation);
void PrintGraph(TF_Graph* graph);

TF_Output Named(TF_Graph* graph, const char* name);
TF_Output Finish(TF_OperationDescription* description);
TF_Output Placeholder(TF_Graph* graph, const char* name, TF_DataType type, const int64_t* dims,
                      int rank);
// It deletes the value.
TF_Output Const(TF_Graph* graph, const char* name, TF_Tensor* value);
TF_OperationDescription* Start(TF_Graph* graph, const char* op, const char* name,
                               const TF_Output* inputs, int count);

TF_Session* NewSession(TF_Graph* graph);
// Prints the outcome and the results of a run with at most one feed, whose value it deletes.
void Run(const char* what, TF_Session* session, TF_Output feed, TF_Tensor* value,
         const TF_Output* fetches, int count);
void RunTarget(const char* what, TF_Session* session, TF_Output target);

extern const TF_Output kNoFeed;

void Tensors(void);
void Building(void);
void Importing(void);
void Running(void);
void Models(void);
void Eager(void);

#endif  // WEIR_TESTS_C_TRANSCRIPT_TRANSCRIPT_H_
