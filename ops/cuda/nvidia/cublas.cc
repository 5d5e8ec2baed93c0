#include "weir/ops/cuda/nvidia/cublas.h"

#include <cublasLt.h>
#include <vector>

#include "weir/core/errors.h"
#include "weir/ops/cuda/nvidia/cuda_stream.h"
#include "weir/ops/cuda/nvidia/one_per_gpu.h"

namespace weir::cuda {
namespace {

constexpr uint64_t kMostWorkspaceBytes = 32 << 20;  // What cuBLAS recommends for Hopper.
constexpr uint32_t kAlignment = 16;                 // It would otherwise count on 256 bytes.

Status Check(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return {};
  return Unimplemented("cuBLASLt: ", cublasLtGetStatusString(status));
}

Result<cublasLtHandle_t*> HandleOn(int gpu) {
  return OnePerGpu<cublasLtHandle_t>(
      gpu, [](cublasLtHandle_t& handle) { return Check(cublasLtCreate(&handle)); });
}

cublasLtEpilogue_t EpilogueFor(const MatmulCall& call) {
  const bool bias = call.adds_bias;
  // clang-format off
  switch (call.activation) {
    case MatmulCall::kRelu:     return bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
    case MatmulCall::kGeluTanh: return bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
    case MatmulCall::kNone:     break;
  }
  // clang-format on
  return bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
}

// They hold the bias's address, so each run has its own. They need no freeing.
struct Descriptors {
  Status Describe(const MatmulCall& call, const void* bias) {
    const cublasComputeType_t sums =
        call.tensor_float ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    WEIR_RETURN_IF_ERROR(Check(cublasLtMatmulDescInit(&operation, sums, CUDA_R_32F)));
    const auto set = [&](cublasLtMatmulDescAttributes_t name, auto value) {
      return Check(cublasLtMatmulDescSetAttribute(&operation, name,
                                                  static_cast<const void*>(&value), sizeof(value)));
    };
    WEIR_RETURN_IF_ERROR(
        set(CUBLASLT_MATMUL_DESC_TRANSA, call.a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N));
    WEIR_RETURN_IF_ERROR(
        set(CUBLASLT_MATMUL_DESC_TRANSB, call.b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N));
    WEIR_RETURN_IF_ERROR(set(CUBLASLT_MATMUL_DESC_EPILOGUE, EpilogueFor(call)));
    if (call.adds_bias) WEIR_RETURN_IF_ERROR(set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias));
    WEIR_RETURN_IF_ERROR(Lay(a, call.a, call.batch));
    WEIR_RETURN_IF_ERROR(Lay(b, call.b, call.batch));
    return Lay(d, call.d, call.batch);
  }

  static Status Lay(cublasLtMatrixLayoutOpaque_t& layout, const MatmulCall::Layout& matrix,
                    int32_t batch) {
    const cudaDataType_t type = matrix.dtype == kFloat16    ? CUDA_R_16F
                                : matrix.dtype == kBFloat16 ? CUDA_R_16BF
                                                            : CUDA_R_32F;
    WEIR_RETURN_IF_ERROR(Check(
        cublasLtMatrixLayoutInit(&layout, type, matrix.rows, matrix.columns, matrix.leading)));
    if (batch == 1) return {};
    const auto set = [&](cublasLtMatrixLayoutAttribute_t name, auto value) {
      return Check(cublasLtMatrixLayoutSetAttribute(&layout, name, &value, sizeof(value)));
    };
    WEIR_RETURN_IF_ERROR(set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch));
    return set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.batch_stride);
  }

  cublasLtMatmulDescOpaque_t operation;
  cublasLtMatrixLayoutOpaque_t a;
  cublasLtMatrixLayoutOpaque_t b;
  cublasLtMatrixLayoutOpaque_t d;
};

class CublasAlgorithm final : public VendorPlan {
 public:
  CublasAlgorithm(cublasLtHandle_t handle, const MatmulCall& call,
                  const cublasLtMatmulHeuristicResult_t& choice)
      : handle_(handle), call_(call), choice_(choice) {}

  size_t workspace_bytes() const override { return choice_.workspaceSize; }

  Status Run(Stream& stream, std::span<void* const> at, void* workspace) const override {
    Descriptors of;
    WEIR_RETURN_IF_ERROR(of.Describe(call_, at[MatmulCall::kBias]));
    const float alpha = 1, beta = call_.adds_c ? 1 : 0;
    return Check(cublasLtMatmul(handle_, &of.operation, &alpha, at[MatmulCall::kA], &of.a,
                                at[MatmulCall::kB], &of.b, &beta, at[MatmulCall::kC], &of.d,
                                at[MatmulCall::kD], &of.d, &choice_.algo, workspace,
                                choice_.workspaceSize, static_cast<CudaStream&>(stream).handle()));
  }

 private:
  cublasLtHandle_t handle_;
  const MatmulCall call_;
  const cublasLtMatmulHeuristicResult_t choice_;
};

}  // namespace

std::string CublasName() {
  const size_t version = cublasLtGetVersion();
  return absl::StrCat("cublaslt ", version / 10000, ".", version / 100 % 100, ".", version % 100);
}

Vendor::Plan CublasPlan(int gpu, const MatmulCall& call, int rank) {
  const OnGpu scope(gpu);
  WEIR_ASSIGN_OR_RETURN(const cublasLtHandle_t* handle, HandleOn(gpu));
  alignas(kAlignment) const char any_bias = 0;  // The heuristic looks only at its alignment.
  Descriptors of;
  WEIR_RETURN_IF_ERROR(of.Describe(call, &any_bias));

  cublasLtMatmulPreferenceOpaque_t preference;
  WEIR_RETURN_IF_ERROR(Check(cublasLtMatmulPreferenceInit(&preference)));
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
    return Check(cublasLtMatmulPreferenceSetAttribute(&preference, name, &value, sizeof(value)));
  };
  WEIR_RETURN_IF_ERROR(prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMostWorkspaceBytes));
  // The other ways to split a sum add its parts in the result's dtype.
  WEIR_RETURN_IF_ERROR(prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                              uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE}));
  for (const auto operand :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
    WEIR_RETURN_IF_ERROR(prefer(operand, kAlignment));
  }
  std::vector<cublasLtMatmulHeuristicResult_t> choices(rank + 1);
  int found = 0;
  WEIR_RETURN_IF_ERROR(
      Check(cublasLtMatmulAlgoGetHeuristic(*handle, &of.operation, &of.a, &of.b, &of.d, &of.d,
                                           &preference, rank + 1, choices.data(), &found)));
  if (found <= rank)
    return Unimplemented("cuBLASLt has ", Counted(found, "algorithm"), " for this product");
  WEIR_RETURN_IF_ERROR(Check(choices[rank].state));
  return std::make_unique<CublasAlgorithm>(*handle, call, choices[rank]);
}

}  // namespace weir::cuda
