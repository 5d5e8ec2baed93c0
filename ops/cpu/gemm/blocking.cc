#include "weir/ops/cpu/gemm/blocking.h"

namespace weir::cpu {

Grid Shared(const Grid& whole, int64_t tasks, Split split) {
  // Results that another core wrote are slow to fetch. So a core keeps its rows from layer to
  // layer, if they are enough to hide its reading all the weights.
  constexpr int64_t kFewestKeptRows = 60;
  if (split == Split::kGrid && whole.rows.length >= kFewestKeptRows * whole.rows.unit * tasks)
    split = Split::kRows;
  if (split == Split::kGrid) return whole.SharedAmong(tasks);
  Grid grid = whole;
  if (split != Split::kDepth) {
    Cut& cut = split == Split::kRows ? grid.rows : grid.columns;
    cut.parts = std::min(tasks, Ceiling(cut.length, cut.unit));
  }
  return grid;
}

TaskSizes TaskSizesOf(const Grid& whole, int64_t tasks) {
  const Grid ruled = Shared(whole, tasks, Split::kGrid);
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
