// The functions that Weir exports only so that programs link. Each that takes a status sets it to
// TF_UNIMPLEMENTED, and what they return is null or zero.

#ifndef TENSORFLOW_C_UNIMPLEMENTED_H_
#define TENSORFLOW_C_UNIMPLEMENTED_H_

#include "tensorflow/c/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TF_ApiDefMap TF_ApiDefMap;
typedef struct TF_DeprecatedSession TF_DeprecatedSession;
typedef struct TF_Function TF_Function;
typedef struct TF_FunctionOptions TF_FunctionOptions;
typedef struct TF_Library TF_Library;
typedef struct TF_Server TF_Server;

typedef struct TF_WhileParams {
  const int ninputs;
  TF_Graph* const cond_graph;
  const TF_Output* const cond_inputs;
  TF_Output cond_output;
  TF_Graph* const body_graph;
  const TF_Output* const body_inputs;
  TF_Output* const body_outputs;
  const char* name;
} TF_WhileParams;

// Functions as objects. Those in an imported graph do run.
TF_CAPI_EXPORT TF_Function* TF_GraphToFunction(const TF_Graph*, const char*, unsigned char, int,
                                               const TF_Operation* const*, int, const TF_Output*,
                                               int, const TF_Output*, const char* const*,
                                               const TF_FunctionOptions*, const char*,
                                               TF_Status* status);
TF_CAPI_EXPORT TF_Function* TF_GraphToFunctionWithControlOutputs(
    const TF_Graph*, const char*, unsigned char, int, const TF_Operation* const*, int,
    const TF_Output*, int, const TF_Output*, const char* const*, int, const TF_Operation* const*,
    const char* const*, const TF_FunctionOptions*, const char*, TF_Status* status);
TF_CAPI_EXPORT TF_Function* TF_FunctionImportFunctionDef(const void*, size_t, TF_Status* status);
TF_CAPI_EXPORT void TF_FunctionToFunctionDef(TF_Function*, TF_Buffer*, TF_Status* status);
TF_CAPI_EXPORT void TF_FunctionSetAttrValueProto(TF_Function*, const char*, const void*, size_t,
                                                 TF_Status* status);
TF_CAPI_EXPORT void TF_FunctionGetAttrValueProto(TF_Function*, const char*, TF_Buffer*,
                                                 TF_Status* status);
TF_CAPI_EXPORT void TF_GraphCopyFunction(TF_Graph*, const TF_Function*, const TF_Function*,
                                         TF_Status* status);
TF_CAPI_EXPORT int TF_GraphGetFunctions(TF_Graph*, TF_Function**, int, TF_Status* status);
TF_CAPI_EXPORT const char* TF_FunctionName(TF_Function*);
TF_CAPI_EXPORT void TF_DeleteFunction(TF_Function*);

// Building loops. Those in an imported graph do run.
TF_CAPI_EXPORT TF_WhileParams TF_NewWhile(TF_Graph*, TF_Output*, int, TF_Status* status);
TF_CAPI_EXPORT void TF_FinishWhile(const TF_WhileParams*, TF_Status* status, TF_Output*);
TF_CAPI_EXPORT void TF_AbortWhile(const TF_WhileParams*);

// Changing an operation. After one of the four that take a graph and no status, the graph reports
// the error when it is next exported or compiled.
TF_CAPI_EXPORT void TF_UpdateEdge(TF_Graph*, TF_Output, TF_Input, TF_Status* status);
TF_CAPI_EXPORT void TF_SetAttr(TF_Graph*, TF_Operation*, const char*, TF_Buffer*,
                               TF_Status* status);
TF_CAPI_EXPORT void TF_ClearAttr(TF_Graph*, TF_Operation*, const char*, TF_Status* status);
TF_CAPI_EXPORT void TF_AddWhileInputHack(TF_Graph*, TF_Output, TF_Operation*, TF_Status* status);
TF_CAPI_EXPORT void TF_AddOperationControlInput(TF_Graph* graph, TF_Operation*, TF_Operation*);
TF_CAPI_EXPORT void TF_RemoveAllControlInputs(TF_Graph* graph, TF_Operation*);
TF_CAPI_EXPORT void TF_SetRequestedDevice(TF_Graph* graph, TF_Operation*, const char*);
TF_CAPI_EXPORT void TF_SetFullType(TF_Graph* graph, TF_Operation*, const TF_Buffer*);

// Hooks for TensorFlow's Python layer.
TF_CAPI_EXPORT TF_ImportGraphDefResults* TF_GraphImportGraphDefWithResultsNoSerialization(
    TF_Graph*, const TF_Buffer*, const TF_ImportGraphDefOptions*, TF_Status* status);
TF_CAPI_EXPORT void TF_SetHandleShapeAndType(TF_Graph*, TF_Output, const void*, size_t,
                                             TF_Status* status);
TF_CAPI_EXPORT TF_Buffer* TF_GetHandleShapeAndType(TF_Graph*, TF_Output);
TF_CAPI_EXPORT void TF_SetRequireShapeInferenceFns(TF_Graph*, bool);
TF_CAPI_EXPORT void TF_RegisterLogListener(void (*)(const char*));

// Partial runs.
TF_CAPI_EXPORT void TF_SessionPRunSetup(TF_Session*, const TF_Output*, int, const TF_Output*, int,
                                        const TF_Operation* const*, int, const char** handle,
                                        TF_Status* status);
TF_CAPI_EXPORT void TF_SessionPRun(TF_Session*, const char*, const TF_Output*, TF_Tensor* const*,
                                   int, const TF_Output*, TF_Tensor**, int,
                                   const TF_Operation* const*, int, TF_Status* status);
TF_CAPI_EXPORT void TF_DeletePRunHandle(const char*);

// Deprecated sessions.
TF_CAPI_EXPORT TF_DeprecatedSession* TF_NewDeprecatedSession(const TF_SessionOptions*,
                                                             TF_Status* status);
TF_CAPI_EXPORT void TF_CloseDeprecatedSession(TF_DeprecatedSession*, TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteDeprecatedSession(TF_DeprecatedSession*, TF_Status* status);
TF_CAPI_EXPORT TF_DeviceList* TF_DeprecatedSessionListDevices(TF_DeprecatedSession*,
                                                              TF_Status* status);
TF_CAPI_EXPORT void TF_Reset(const TF_SessionOptions*, const char**, int, TF_Status* status);
TF_CAPI_EXPORT void TF_ExtendGraph(TF_DeprecatedSession*, const void*, size_t, TF_Status* status);
TF_CAPI_EXPORT void TF_Run(TF_DeprecatedSession*, const TF_Buffer*, const char**, TF_Tensor**, int,
                           const char**, TF_Tensor**, int, const char**, int, TF_Buffer*,
                           TF_Status* status);
TF_CAPI_EXPORT void TF_PRunSetup(TF_DeprecatedSession*, const char**, int, const char**, int,
                                 const char**, int, const char**, TF_Status* status);
TF_CAPI_EXPORT void TF_PRun(TF_DeprecatedSession*, const char*, const char**, TF_Tensor**, int,
                            const char**, TF_Tensor**, int, const char**, int, TF_Status* status);

// Plug-ins.
TF_CAPI_EXPORT TF_Library* TF_LoadLibrary(const char*, TF_Status* status);
TF_CAPI_EXPORT TF_Library* TF_LoadPluggableDeviceLibrary(const char*, TF_Status* status);
TF_CAPI_EXPORT void TF_RegisterFilesystemPlugin(const char*, TF_Status* status);
TF_CAPI_EXPORT TF_Buffer TF_GetOpList(TF_Library*);
TF_CAPI_EXPORT void TF_DeleteLibraryHandle(TF_Library*);
TF_CAPI_EXPORT void TF_DeletePluggableDeviceLibraryHandle(TF_Library*);

// The documentation of ops, and the lists of kernels.
TF_CAPI_EXPORT TF_ApiDefMap* TF_NewApiDefMap(TF_Buffer*, TF_Status* status);
TF_CAPI_EXPORT void TF_ApiDefMapPut(TF_ApiDefMap*, const char*, size_t, TF_Status* status);
TF_CAPI_EXPORT TF_Buffer* TF_ApiDefMapGet(TF_ApiDefMap*, const char*, size_t, TF_Status* status);
TF_CAPI_EXPORT TF_Buffer* TF_GetAllRegisteredKernels(TF_Status* status);
TF_CAPI_EXPORT TF_Buffer* TF_GetRegisteredKernelsForOp(const char*, TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteApiDefMap(TF_ApiDefMap*);

// Servers.
TF_CAPI_EXPORT TF_Server* TF_NewServer(const void*, size_t, TF_Status* status);
TF_CAPI_EXPORT void TF_ServerStart(TF_Server*, TF_Status* status);
TF_CAPI_EXPORT void TF_ServerStop(TF_Server*, TF_Status* status);
TF_CAPI_EXPORT void TF_ServerJoin(TF_Server*, TF_Status* status);
TF_CAPI_EXPORT const char* TF_ServerTarget(TF_Server*);
TF_CAPI_EXPORT void TF_DeleteServer(TF_Server*);

#ifdef __cplusplus
}
#endif

#endif  // TENSORFLOW_C_UNIMPLEMENTED_H_
