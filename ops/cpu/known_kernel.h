#ifndef WEIR_OPS_CPU_KNOWN_KERNEL_H_
#define WEIR_OPS_CPU_KNOWN_KERNEL_H_

#include <numeric>
#include <utility>

#include "weir/core/kernel.h"
#include "weir/core/memory.h"
#include "weir/core/problem.h"

namespace weir::cpu {

// For a result that follows from the shapes of the inputs. It reads none of them.
class KnownKernel final : public Kernel {
 public:
  KnownKernel(const Problem& problem, Tensor result) : result_(std::move(result)) {
    needs_.unread_inputs.resize(problem.num_inputs);
    std::iota(needs_.unread_inputs.begin(), needs_.unread_inputs.end(), 0);
  }

  static Candidate For(const Problem& problem, Tensor result) {
    return {"weir:known",
            [&problem, result = std::move(result)]() -> Result<std::unique_ptr<Kernel>> {
              if (!result.ok()) return result.status();
              return std::make_unique<KnownKernel>(problem, result);
            }};
  }

  Status Run(const KernelArgs& args) const override {
    CopyElements(args.outputs[0], result_);
    return {};
  }

 private:
  Tensor result_;
};

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_KNOWN_KERNEL_H_
