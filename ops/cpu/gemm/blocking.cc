#include "weir/ops/cpu/gemm/blocking.h"

namespace weir::cpu {

Grid Shared(const Grid& whole, int64_t tasks, Split split) {
  if (split == Split::kGrid) return whole.SharedAmong(tasks);
  Grid grid = whole;
  if (split != Split::kDepth) {
    Cut& cut = split == Split::kRows ? grid.rows : grid.columns;
    cut.parts = std::min(tasks, Ceiling(cut.length, cut.unit));
  }
  return grid;
}

TaskSizes TaskSizesOf(const Grid& whole, int64_t tasks) {
  const Grid ruled = whole.SharedAmong(tasks);
  TaskSizes sizes = {TaskSize{ruled.rows.longest(), ruled.columns.longest()}};
  for (const Split split : {Split::kRows, Split::kColumns}) {
    const Grid grid = Shared(whole, tasks, split);
    const bool as_ruled =
        grid.rows.parts == ruled.rows.parts && grid.columns.parts == ruled.columns.parts;
    if (grid.tasks() < tasks || as_ruled) continue;
    sizes[static_cast<int>(split)] = {grid.rows.longest(), grid.columns.longest()};
  }
  return sizes;
}

}  // namespace weir::cpu
