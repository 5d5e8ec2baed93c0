#include "weir/ops/cuda/nvidia/libraries.h"

#include "weir/ops/cuda/nvidia/cublas.h"
#include "weir/ops/cuda/nvidia/cudnn.h"
#include "weir/ops/cuda/nvidia/one_per_gpu.h"

namespace weir::cuda {
namespace {

struct Libraries final : Vendor {
  std::string cublas_name() const override { return CublasName(); }
  std::string cudnn_name() const override { return CudnnName(); }

  Plan PlanFor(const MatmulCall& call, int rank) override { return CublasPlan(gpu, call, rank); }
  Plan PlanFor(const ConvolutionCall& call, int rank) override {
    return CudnnPlan(gpu, call, rank);
  }
  Plan PlanFor(const AttentionCall& call, int rank) override { return CudnnPlan(gpu, call, rank); }

  int gpu = 0;
};

}  // namespace

Vendor& LibrariesOn(int gpu) {
  return **OnePerGpu<Libraries>(gpu, [gpu](Libraries& libraries) {
    libraries.gpu = gpu;
    return Status();
  });
}

}  // namespace weir::cuda
