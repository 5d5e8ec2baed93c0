#include "weir/ops/cuda/nvidia/cublas.h"

#include <cublasLt.h>

#include "weir/core/errors.h"
#include "weir/ops/cuda/channelwise.h"
#include "weir/ops/cuda/nvidia/cuda_stream.h"

namespace weir::cuda {
namespace {

constexpr uint64_t kMaxScratchBytes = 32 << 20;  // What cuBLAS recommends for Hopper.

Status Check(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return {};
  return Internal("cuBLASLt: ", cublasLtGetStatusString(status));
}

cublasComputeType_t ComputeTypeOf(Math math) {
  if (math == Math::kFloat32) return CUBLAS_COMPUTE_32F;
  return math == Math::kBFloat16 ? CUBLAS_COMPUTE_32F_FAST_16BF : CUBLAS_COMPUTE_32F_FAST_TF32;
}

// cuBLASLt is column-major, and so sees each matrix transposed: it computes output' = filter'
// input'.
class CublasKernel final : public Kernel {
 public:
  Status Prepare(const Convolution& product) {
    cublasLtHandle_t handle = nullptr;
    WEIR_RETURN_IF_ERROR(Check(cublasLtCreate(&handle)));
    handle_.reset(handle);
    WEIR_RETURN_IF_ERROR(
        Check(cublasLtMatmulDescInit(&operation_, ComputeTypeOf(product.math), CUDA_R_32F)));
    const int rows = product.rows();
    const int columns = product.output_channels;
    const int depth = product.depth();
    WEIR_RETURN_IF_ERROR(Describe(filter_, depth, columns, product.transpose_filter));
    WEIR_RETURN_IF_ERROR(Describe(input_, rows, depth, product.transpose_input));
    WEIR_RETURN_IF_ERROR(Describe(output_, rows, columns, false));
    if (product.transpose_filter) WEIR_RETURN_IF_ERROR(Transpose(CUBLASLT_MATMUL_DESC_TRANSA));
    if (product.transpose_input) WEIR_RETURN_IF_ERROR(Transpose(CUBLASLT_MATMUL_DESC_TRANSB));
    return ChooseAlgorithm();
  }

  Status Run(const KernelArgs& args) const override {
    const float one = 1;
    const float zero = 0;
    return Check(cublasLtMatmul(handle_.get(), &operation_, &one, args.inputs[1], &filter_,
                                args.inputs[0], &input_, &zero, args.outputs[0], &output_,
                                args.outputs[0], &output_, &algorithm_, args.scratch,
                                needs_.scratch_bytes, CudaStreamOf(args)));
  }

 private:
  // A row-major matrix of `rows` by `columns`, or the transpose of one.
  static Status Describe(cublasLtMatrixLayoutOpaque_t& layout, int rows, int columns,
                         bool transposed) {
    if (transposed) std::swap(rows, columns);
    return Check(cublasLtMatrixLayoutInit(&layout, CUDA_R_32F, columns, rows, columns));
  }

  Status Transpose(cublasLtMatmulDescAttributes_t operand) {
    const cublasOperation_t transposed = CUBLAS_OP_T;
    return Check(
        cublasLtMatmulDescSetAttribute(&operation_, operand, &transposed, sizeof(transposed)));
  }

  Status ChooseAlgorithm() {
    cublasLtMatmulPreferenceOpaque_t preference;
    WEIR_RETURN_IF_ERROR(Check(cublasLtMatmulPreferenceInit(&preference)));
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
      return Check(cublasLtMatmulPreferenceSetAttribute(&preference, name, &value, sizeof(value)));
    };
    WEIR_RETURN_IF_ERROR(prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMaxScratchBytes));
    // It would otherwise count on 256 bytes.
    for (const auto operand :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
      WEIR_RETURN_IF_ERROR(prefer(operand, uint32_t{sizeof(float)}));
    }
    cublasLtMatmulHeuristicResult_t best;
    int found = 0;
    WEIR_RETURN_IF_ERROR(
        Check(cublasLtMatmulAlgoGetHeuristic(handle_.get(), &operation_, &filter_, &input_,
                                             &output_, &output_, &preference, 1, &best, &found)));
    if (found == 0) return Unimplemented("cuBLASLt has no algorithm for this product");
    algorithm_ = best.algo;
    needs_.scratch_bytes = best.workspaceSize;
    return {};
  }

  Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
  // cuBLASLt only reads these, but takes them as pointers to non-const.
  mutable cublasLtMatmulDescOpaque_t operation_;
  mutable cublasLtMatrixLayoutOpaque_t filter_;
  mutable cublasLtMatrixLayoutOpaque_t input_;
  mutable cublasLtMatrixLayoutOpaque_t output_;
  cublasLtMatmulAlgo_t algorithm_;
};

}  // namespace

Candidate CublasCandidate(Gpu& gpu, const Convolution& product) {
  return {"cublaslt", [&gpu, product]() -> Result<std::unique_ptr<Kernel>> {
            auto kernel = std::make_unique<CublasKernel>();
            WEIR_RETURN_IF_ERROR(kernel->Prepare(product));
            return WithEpilogue(gpu, product, std::move(kernel));
          }};
}

}  // namespace weir::cuda
