#include "weir/ops/cuda/gpu_device.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "weir/core/errors.h"
#include "weir/ops/cuda/launch.h"

namespace weir::cuda {
namespace {

class GpuDevice final : public Device {
 public:
  explicit GpuDevice(const GpuContext& context) : context_(context), memory_(context.gpu.driver()) {
    for (const auto family : AllFamilies()) {
      for (const GpuKernels& row : family) rows_[row.op] = &row;
    }
  }

  const std::shared_ptr<Memory>& memory() const override { return memory_; }
  const std::shared_ptr<Memory>& pinned_memory() const override {
    return context_.gpu.driver()->pinned_memory();
  }

  // Such as "gpu-tf32-nvidia-h100-80gb-hbm3".
  Chip chip() const override {
    const GpuProperties& gpu = context_.gpu.driver()->properties();
    const std::string words =
        absl::StrReplaceAll(absl::AsciiStrToLower(gpu.name), {{" ", "-"}, {"/", "-"}});
    return {.architecture =
                absl::StrCat("gpu-", context_.tensor_float ? "tf32" : "float32", "-", words),
            .name = gpu.name,
            .cache_bytes = gpu.cache_bytes};
  }

  Result<std::unique_ptr<Queue>> NewQueue() override {
    WEIR_ASSIGN_OR_RETURN(std::unique_ptr<Stream> stream, context_.gpu.driver()->NewStream());
    return stream;
  }

  bool Supports(const Problem& problem) const override {
    const auto found = rows_.find(problem.op());
    return found != rows_.end() && found->second->supports(problem);
  }

  Narrowing NarrowingOf(std::string_view op) const override {
    const auto found = rows_.find(op);
    return found == rows_.end() ? Narrowing() : found->second->narrowing;
  }

  Candidates CandidatesFor(const Problem& problem) override {
    if (!Supports(problem)) return {};
    const GpuKernels& row = *rows_.at(problem.op());
    if (problem.operations.size() > 1 && !row.fuses) return {};
    for (const Operand& operand : problem.operands) {
      if (operand.shape.num_elements() > kMaxElements) {
        return Refusal(TooLarge(absl::StrCat("a tensor of shape ", operand.shape)));
      }
    }
    Candidates candidates = row.offer(problem, context_);
    std::ranges::stable_sort(candidates, {}, &Candidate::cost);
    return candidates;
  }

 private:
  const GpuContext context_;
  const std::shared_ptr<Memory> memory_;
  std::map<std::string_view, const GpuKernels*> rows_;
};

}  // namespace

std::shared_ptr<Device> MakeGpuDevice(Gpu& gpu, const DeviceOptions& options, Vendor* vendor) {
  return std::make_shared<GpuDevice>(
      GpuContext{gpu, options.precision == Precision::kTensorFloat32, vendor});
}

}  // namespace weir::cuda
