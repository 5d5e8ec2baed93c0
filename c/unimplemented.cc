// The functions that exist only so that programs link.

#include <type_traits>

#include "tensorflow/c/eager/c_api.h"
#include "weir/c/eager_op.h"
#include "weir/c/graph.h"
#include "weir/c/status.h"

namespace weir::c_api {
namespace {

Status Missing(const char* function) { return Unimplemented("Weir does not implement ", function); }

// Reports the caller as missing, and gives the nothing that it returns.
template <typename T = void>
T Refuse(TF_Status* status, const char* function) {
  Guard(status, [&] { return Missing(function); });
  if constexpr (!std::is_void_v<T>) return {};
}

void Refuse(TFE_Op* op, const char* function) {
  op->description.Change(nullptr, [&] { return Missing(function); });
}

}  // namespace

extern "C" {

TF_Function* TF_GraphToFunction(const TF_Graph*, const char*, unsigned char, int,
                                const TF_Operation* const*, int, const TF_Output*, int,
                                const TF_Output*, const char* const*, const TF_FunctionOptions*,
                                const char*, TF_Status* status) {
  return Refuse<TF_Function*>(status, __func__);
}

TF_Function* TF_GraphToFunctionWithControlOutputs(const TF_Graph*, const char*, unsigned char, int,
                                                  const TF_Operation* const*, int, const TF_Output*,
                                                  int, const TF_Output*, const char* const*, int,
                                                  const TF_Operation* const*, const char* const*,
                                                  const TF_FunctionOptions*, const char*,
                                                  TF_Status* status) {
  return Refuse<TF_Function*>(status, __func__);
}

TF_Function* TF_FunctionImportFunctionDef(const void*, size_t, TF_Status* status) {
  return Refuse<TF_Function*>(status, __func__);
}

void TF_FunctionToFunctionDef(TF_Function*, TF_Buffer*, TF_Status* status) {
  Refuse(status, __func__);
}

void TF_FunctionSetAttrValueProto(TF_Function*, const char*, const void*, size_t,
                                  TF_Status* status) {
  Refuse(status, __func__);
}

void TF_FunctionGetAttrValueProto(TF_Function*, const char*, TF_Buffer*, TF_Status* status) {
  Refuse(status, __func__);
}

void TF_GraphCopyFunction(TF_Graph*, const TF_Function*, const TF_Function*, TF_Status* status) {
  Refuse(status, __func__);
}

int TF_GraphGetFunctions(TF_Graph*, TF_Function**, int, TF_Status* status) {
  return Refuse<int>(status, __func__);
}

const char* TF_FunctionName(TF_Function*) { return {}; }

void TF_DeleteFunction(TF_Function*) {}

TF_WhileParams TF_NewWhile(TF_Graph*, TF_Output*, int, TF_Status* status) {
  return Refuse<TF_WhileParams>(status, __func__);
}

void TF_FinishWhile(const TF_WhileParams*, TF_Status* status, TF_Output*) {
  Refuse(status, __func__);
}

void TF_AbortWhile(const TF_WhileParams*) {}

void TF_UpdateEdge(TF_Graph*, TF_Output, TF_Input, TF_Status* status) { Refuse(status, __func__); }

void TF_SetAttr(TF_Graph*, TF_Operation*, const char*, TF_Buffer*, TF_Status* status) {
  Refuse(status, __func__);
}

void TF_ClearAttr(TF_Graph*, TF_Operation*, const char*, TF_Status* status) {
  Refuse(status, __func__);
}

void TF_AddWhileInputHack(TF_Graph*, TF_Output, TF_Operation*, TF_Status* status) {
  Refuse(status, __func__);
}

void TF_AddOperationControlInput(TF_Graph* graph, TF_Operation*, TF_Operation*) {
  graph->shared->Spoil(__func__);
}

void TF_RemoveAllControlInputs(TF_Graph* graph, TF_Operation*) { graph->shared->Spoil(__func__); }

void TF_SetRequestedDevice(TF_Graph* graph, TF_Operation*, const char*) {
  graph->shared->Spoil(__func__);
}

void TF_SetFullType(TF_Graph* graph, TF_Operation*, const TF_Buffer*) {
  graph->shared->Spoil(__func__);
}

TF_ImportGraphDefResults* TF_GraphImportGraphDefWithResultsNoSerialization(
    TF_Graph*, const TF_Buffer*, const TF_ImportGraphDefOptions*, TF_Status* status) {
  return Refuse<TF_ImportGraphDefResults*>(status, __func__);
}

void TF_SetHandleShapeAndType(TF_Graph*, TF_Output, const void*, size_t, TF_Status* status) {
  Refuse(status, __func__);
}

TF_Buffer* TF_GetHandleShapeAndType(TF_Graph*, TF_Output) { return {}; }

void TF_SetRequireShapeInferenceFns(TF_Graph*, bool) {}

void TF_RegisterLogListener(void (*)(const char*)) {}

void TF_SessionPRunSetup(TF_Session*, const TF_Output*, int, const TF_Output*, int,
                         const TF_Operation* const*, int, const char** handle, TF_Status* status) {
  *handle = nullptr;
  Refuse(status, __func__);
}

void TF_SessionPRun(TF_Session*, const char*, const TF_Output*, TF_Tensor* const*, int,
                    const TF_Output*, TF_Tensor**, int, const TF_Operation* const*, int,
                    TF_Status* status) {
  Refuse(status, __func__);
}

void TF_DeletePRunHandle(const char*) {}

TF_DeprecatedSession* TF_NewDeprecatedSession(const TF_SessionOptions*, TF_Status* status) {
  return Refuse<TF_DeprecatedSession*>(status, __func__);
}

void TF_CloseDeprecatedSession(TF_DeprecatedSession*, TF_Status* status) {
  Refuse(status, __func__);
}

void TF_DeleteDeprecatedSession(TF_DeprecatedSession*, TF_Status* status) {
  Refuse(status, __func__);
}

TF_DeviceList* TF_DeprecatedSessionListDevices(TF_DeprecatedSession*, TF_Status* status) {
  return Refuse<TF_DeviceList*>(status, __func__);
}

void TF_Reset(const TF_SessionOptions*, const char**, int, TF_Status* status) {
  Refuse(status, __func__);
}

void TF_ExtendGraph(TF_DeprecatedSession*, const void*, size_t, TF_Status* status) {
  Refuse(status, __func__);
}

void TF_Run(TF_DeprecatedSession*, const TF_Buffer*, const char**, TF_Tensor**, int, const char**,
            TF_Tensor**, int, const char**, int, TF_Buffer*, TF_Status* status) {
  Refuse(status, __func__);
}

void TF_PRunSetup(TF_DeprecatedSession*, const char**, int, const char**, int, const char**, int,
                  const char**, TF_Status* status) {
  Refuse(status, __func__);
}

void TF_PRun(TF_DeprecatedSession*, const char*, const char**, TF_Tensor**, int, const char**,
             TF_Tensor**, int, const char**, int, TF_Status* status) {
  Refuse(status, __func__);
}

TF_Library* TF_LoadLibrary(const char*, TF_Status* status) {
  return Refuse<TF_Library*>(status, __func__);
}

TF_Library* TF_LoadPluggableDeviceLibrary(const char*, TF_Status* status) {
  return Refuse<TF_Library*>(status, __func__);
}

void TF_RegisterFilesystemPlugin(const char*, TF_Status* status) { Refuse(status, __func__); }

TF_Buffer TF_GetOpList(TF_Library*) { return {}; }

void TF_DeleteLibraryHandle(TF_Library*) {}

void TF_DeletePluggableDeviceLibraryHandle(TF_Library*) {}

TF_ApiDefMap* TF_NewApiDefMap(TF_Buffer*, TF_Status* status) {
  return Refuse<TF_ApiDefMap*>(status, __func__);
}

void TF_ApiDefMapPut(TF_ApiDefMap*, const char*, size_t, TF_Status* status) {
  Refuse(status, __func__);
}

TF_Buffer* TF_ApiDefMapGet(TF_ApiDefMap*, const char*, size_t, TF_Status* status) {
  return Refuse<TF_Buffer*>(status, __func__);
}

TF_Buffer* TF_GetAllRegisteredKernels(TF_Status* status) {
  return Refuse<TF_Buffer*>(status, __func__);
}

TF_Buffer* TF_GetRegisteredKernelsForOp(const char*, TF_Status* status) {
  return Refuse<TF_Buffer*>(status, __func__);
}

void TF_DeleteApiDefMap(TF_ApiDefMap*) {}

TF_Server* TF_NewServer(const void*, size_t, TF_Status* status) {
  return Refuse<TF_Server*>(status, __func__);
}

void TF_ServerStart(TF_Server*, TF_Status* status) { Refuse(status, __func__); }

void TF_ServerStop(TF_Server*, TF_Status* status) { Refuse(status, __func__); }

void TF_ServerJoin(TF_Server*, TF_Status* status) { Refuse(status, __func__); }

const char* TF_ServerTarget(TF_Server*) { return {}; }

void TF_DeleteServer(TF_Server*) {}

void TFE_ContextAddFunction(TFE_Context*, TF_Function*, TF_Status* status) {
  Refuse(status, __func__);
}

void TFE_ContextAddFunctionDef(TFE_Context*, const char*, size_t, TF_Status* status) {
  Refuse(status, __func__);
}

void TFE_ContextRemoveFunction(TFE_Context*, const char*, TF_Status* status) {
  Refuse(status, __func__);
}

unsigned char TFE_ContextHasFunction(TFE_Context*, const char*) { return {}; }

void TFE_OpSetAttrFunction(TFE_Op* op, const char*, const TFE_Op*) { Refuse(op, __func__); }

void TFE_OpSetAttrFunctionList(TFE_Op* op, const char*, const TFE_Op**, int) {
  Refuse(op, __func__);
}

void TFE_OpSetAttrFunctionName(TFE_Op* op, const char*, const char*, size_t) {
  Refuse(op, __func__);
}

void TFE_ContextSetServerDef(TFE_Context*, int, const void*, size_t, TF_Status* status) {
  Refuse(status, __func__);
}

void TFE_ContextEnableRunMetadata(TFE_Context*) {}

void TFE_ContextDisableRunMetadata(TFE_Context*) {}

void TFE_ContextExportRunMetadata(TFE_Context*, TF_Buffer*, TF_Status* status) {
  Refuse(status, __func__);
}

void TFE_ContextStartStep(TFE_Context*) {}

void TFE_ContextEndStep(TFE_Context*) {}

TFE_TensorDebugInfo* TFE_TensorHandleTensorDebugInfo(TFE_TensorHandle*, TF_Status* status) {
  return Refuse<TFE_TensorDebugInfo*>(status, __func__);
}

int TFE_TensorDebugInfoOnDeviceNumDims(TFE_TensorDebugInfo*) { return {}; }

int64_t TFE_TensorDebugInfoOnDeviceDim(TFE_TensorDebugInfo*, int) { return {}; }

void TFE_DeleteTensorDebugInfo(TFE_TensorDebugInfo*) {}

}  // extern "C"
}  // namespace weir::c_api
