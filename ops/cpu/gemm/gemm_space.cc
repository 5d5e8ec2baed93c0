#include "weir/ops/cpu/gemm/gemm_space.h"

#include <algorithm>

namespace weir::cpu {
namespace {

constexpr std::string_view kOrders[] = {"columns", "rows"};
constexpr std::string_view kSources[] = {"in_place", "copied"};

constexpr TuningParameter kParameters[] = {{"rows", kBlockRows},       {"depth", kBlockDepths},
                                           {"columns", kBlockColumns}, OneOf("order", kOrders),
                                           OneOf("a", kSources),       SplitsUpTo(Split::kDepth)};

constexpr SearchSpace kSpace = {"weir:gemm", 1, kParameters};

// No processor's L2 cache gains from a larger block of a factor.
constexpr int64_t kMostBlockFloats = 256 << 10;

// One thread adds up the slices of the depth, so their sums should be few and long.
constexpr int64_t kMostPartialSums = 64 << 10;
constexpr int64_t kShallowestSlice = 128;

}  // namespace

const SearchSpace& GemmSpace() { return kSpace; }

GemmSchedule ScheduleOf(const Setting& setting) {
  const auto& [rows, depth, columns, order, a, split] = setting;
  return {{rows, depth, columns}, order == 1, a == 1, static_cast<Split>(split)};
}

GemmValidator::GemmValidator(const GemmBatch& batch, const Constant* b, const ThreadPool& pool)
    : batch_(batch),
      packed_(b != nullptr && batch.ShouldPack(*b)),
      by_dots_(!packed_ && batch.IsThin()),
      threads_(batch.Threads(pool)),
      tasks_(TaskSizesOf(batch.Results(), batch.TasksPerMatrix(pool))) {}

std::optional<ProductSizes> GemmValidator::TaskOf(Split split) const {
  const auto& [rows, depth, columns, a_strides, b_strides] = batch_.geometry;
  if (split == Split::kDepth) {
    if (by_dots_ || batch_.matrices > 1 || threads_ == 1 || depth < kShallowestSlice * threads_ ||
        rows * columns * threads_ > kMostPartialSums) {
      return std::nullopt;
    }
    return ProductSizes{rows, Ceiling(depth, threads_), columns};
  }
  const std::optional<TaskSize>& task = tasks_[static_cast<int>(split)];
  if (!task) return std::nullopt;
  // Dot products have no blocks, so the smallest stand for all.
  return by_dots_ ? ProductSizes{1, 1, 1} : ProductSizes{task->rows, depth, task->columns};
}

bool GemmValidator::TakesLoops(const GemmSchedule& schedule, const ProductSizes& task) const {
  const Blocking& block = schedule.blocking;
  const bool one_band = block.rows >= task.rows, one_strip = block.columns >= task.columns;
  if (*schedule.by_rows) {
    // The innermost loop is then over the columns, which need no blocks once they are packed.
    if (one_band && one_strip) return false;
    if (packed_ && !one_strip && block.columns != std::ranges::max(kBlockColumns)) return false;
  }
  if (!*schedule.copies_a) return !batch_.makes_a;
  if (packed_ && !*schedule.by_rows && !one_strip) return false;  // It would copy again and again.
  // Dense rows are worth copying only if they lie far apart and are read several times.
  const bool dense = batch_.geometry.a_strides[1] == 1;
  return !by_dots_ && (batch_.makes_a || !dense ||
                       (task.columns > 2 * kBlockColumns[0] && block.depth < task.depth));
}

bool GemmValidator::operator()(const Setting& setting) const {
  const GemmSchedule schedule = ScheduleOf(setting);
  const auto [rows, depth, columns] = schedule.blocking;
  const std::optional<ProductSizes> task = TaskOf(schedule.split);
  if (!task || !IsDistinct(kBlockRows, setting[0], task->rows) ||
      !IsDistinct(kBlockDepths, setting[1], task->depth) ||
      !IsDistinct(kBlockColumns, setting[2], task->columns)) {
    return false;
  }
  const int64_t longest =
      std::max(std::min(rows, task->rows), packed_ ? 0 : std::min(columns, task->columns));
  return longest * std::min(depth, task->depth) <= kMostBlockFloats &&
         TakesLoops(schedule, *task) && batch_.Suits(schedule.blocking);
}

}  // namespace weir::cpu
