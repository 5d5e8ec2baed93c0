#ifndef WEIR_OPS_CPU_KNOWN_KERNEL_H_
#define WEIR_OPS_CPU_KNOWN_KERNEL_H_

#include <numeric>
#include <utility>
#include <vector>

#include "weir/core/kernel.h"
#include "weir/core/memory.h"
#include "weir/core/problem.h"

namespace weir::cpu {

// For results that follow from the shapes of the inputs. It reads none of them.
class KnownKernel final : public Kernel {
 public:
  KnownKernel(const Problem& problem, std::vector<Tensor> results) : results_(std::move(results)) {
    needs_.unread_inputs.resize(problem.num_inputs);
    std::iota(needs_.unread_inputs.begin(), needs_.unread_inputs.end(), 0);
  }

  static Candidate For(const Problem& problem, std::vector<Tensor> results) {
    return {"weir:known",
            [&problem, results = std::move(results)]() -> Result<std::unique_ptr<Kernel>> {
              for (const Tensor& result : results) {
                if (!result.ok()) return result.status();
              }
              return std::make_unique<KnownKernel>(problem, results);
            }};
  }

  Status Run(const KernelArgs& args) const override {
    for (size_t i = 0; i < results_.size(); ++i) CopyElements(args.outputs[i], results_[i]);
    return {};
  }

 private:
  std::vector<Tensor> results_;
};

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_KNOWN_KERNEL_H_
