// The schedules of Gemm that a tuner chooses between.

#ifndef WEIR_OPS_CPU_GEMM_GEMM_SPACE_H_
#define WEIR_OPS_CPU_GEMM_GEMM_SPACE_H_

#include "weir/core/search_space.h"
#include "weir/ops/cpu/gemm/gemm.h"

namespace weir::cpu {

const SearchSpace& GemmSpace();

GemmSchedule ScheduleOf(const Setting& setting);

// Tells the settings that are worth trying for a batch.
class GemmValidator {
 public:
  // `b` is the second factor, if that is constant.
  GemmValidator(const GemmBatch& batch, const Constant* b, const ThreadPool& pool);

  bool operator()(const Setting& setting) const;

 private:
  std::optional<ProductSizes> TaskOf(Split split) const;
  bool TakesLoops(const GemmSchedule& schedule, const ProductSizes& task) const;

  GemmBatch batch_;
  bool packed_;
  bool by_dots_;
  int64_t threads_;
  TaskSizes tasks_;
};

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_GEMM_GEMM_SPACE_H_
