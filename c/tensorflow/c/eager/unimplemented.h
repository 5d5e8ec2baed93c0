// The eager functions that Weir exports only so that programs link. Each that takes a status sets
// it to TF_UNIMPLEMENTED, and what they return is null or zero.

#ifndef TENSORFLOW_C_EAGER_UNIMPLEMENTED_H_
#define TENSORFLOW_C_EAGER_UNIMPLEMENTED_H_

#include "tensorflow/c/eager/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TFE_TensorDebugInfo TFE_TensorDebugInfo;

// Functions. After any of the last three, TFE_Execute reports the error.
TF_CAPI_EXPORT void TFE_ContextAddFunction(TFE_Context*, TF_Function*, TF_Status* status);
TF_CAPI_EXPORT void TFE_ContextAddFunctionDef(TFE_Context*, const char*, size_t, TF_Status* status);
TF_CAPI_EXPORT void TFE_ContextRemoveFunction(TFE_Context*, const char*, TF_Status* status);
TF_CAPI_EXPORT unsigned char TFE_ContextHasFunction(TFE_Context*, const char*);
TF_CAPI_EXPORT void TFE_OpSetAttrFunction(TFE_Op* op, const char*, const TFE_Op*);
TF_CAPI_EXPORT void TFE_OpSetAttrFunctionList(TFE_Op* op, const char*, const TFE_Op**, int);
TF_CAPI_EXPORT void TFE_OpSetAttrFunctionName(TFE_Op* op, const char*, const char*, size_t);

// Servers.
TF_CAPI_EXPORT void TFE_ContextSetServerDef(TFE_Context*, int, const void*, size_t,
                                            TF_Status* status);

// Tracing and debugging.
TF_CAPI_EXPORT void TFE_ContextEnableRunMetadata(TFE_Context*);
TF_CAPI_EXPORT void TFE_ContextDisableRunMetadata(TFE_Context*);
TF_CAPI_EXPORT void TFE_ContextExportRunMetadata(TFE_Context*, TF_Buffer*, TF_Status* status);
TF_CAPI_EXPORT void TFE_ContextStartStep(TFE_Context*);
TF_CAPI_EXPORT void TFE_ContextEndStep(TFE_Context*);
TF_CAPI_EXPORT TFE_TensorDebugInfo* TFE_TensorHandleTensorDebugInfo(TFE_TensorHandle*,
                                                                    TF_Status* status);
TF_CAPI_EXPORT int TFE_TensorDebugInfoOnDeviceNumDims(TFE_TensorDebugInfo*);
TF_CAPI_EXPORT int64_t TFE_TensorDebugInfoOnDeviceDim(TFE_TensorDebugInfo*, int);
TF_CAPI_EXPORT void TFE_DeleteTensorDebugInfo(TFE_TensorDebugInfo*);

#ifdef __cplusplus
}
#endif

#endif  // TENSORFLOW_C_EAGER_UNIMPLEMENTED_H_
