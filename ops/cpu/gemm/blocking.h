// The sizes of blocks and the ways of sharing work that the tuned kernels have in common.

#ifndef WEIR_OPS_CPU_GEMM_BLOCKING_H_
#define WEIR_OPS_CPU_GEMM_BLOCKING_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "weir/core/search_space.h"
#include "weir/ops/cpu/simd/cut.h"

namespace weir::cpu {

// The largest blocks that a product is taken in. By default one of the first factor, of up to
// 256 KiB, stays in L2 while the panels of the second pass by it.
struct Blocking {
  int64_t rows = 132;
  int64_t depth = 512;
  int64_t columns = 256;
};

inline constexpr int kBlockRows[] = {24, 48, 96, 192, 384};
inline constexpr int kBlockDepths[] = {64, 128, 256, 512, 1024, 2048};
inline constexpr int kBlockColumns[] = {64, 256, 1024};

// Whether `size` cuts `length` otherwise than the size before it in `sizes` does.
inline bool IsDistinct(std::span<const int> sizes, int size, int64_t length) {
  return size == sizes.front() || *(std::ranges::find(sizes, size) - 1) < length;
}

// What the threads divide. With kGrid it is the rows, the columns or both, by Grid's own rule.
enum class Split : uint8_t { kGrid, kRows, kColumns, kDepth };

inline constexpr int kOrdinals[] = {0, 1, 2, 3};
inline constexpr std::string_view kSplitWords[] = {"grid", "rows", "columns", "depth"};

// A parameter whose values count through `words`.
constexpr TuningParameter OneOf(std::string_view name, std::span<const std::string_view> words) {
  return {name, std::span(kOrdinals).first(words.size()), words};
}

constexpr TuningParameter SplitsUpTo(Split last) {
  TuningParameter split = OneOf("split", std::span(kSplitWords).first(static_cast<int>(last) + 1));
  split.shares_work = true;
  return split;
}

// `whole` in at most `tasks` tasks. kDepth leaves it whole.
Grid Shared(const Grid& whole, int64_t tasks, Split split);

// The rows and the columns of the largest task.
struct TaskSize {
  int64_t rows;
  int64_t columns;
};

// For each split before kDepth. It has none if it would leave a thread idle, or do as kGrid does.
using TaskSizes = std::array<std::optional<TaskSize>, 3>;
TaskSizes TaskSizesOf(const Grid& whole, int64_t tasks);

// The candidate that `prepare` makes of the rule's `schedule`, with a variant for the schedule of
// each setting that `takes`.
template <typename Schedule>
Candidate Tunable(const SearchSpace& space, auto takes, const auto& prepare,
                  const Schedule& schedule, Schedule (*schedule_of)(const Setting&)) {
  return {std::string(space.kernel), [=] { return prepare(schedule); },
          std::make_shared<Variants>(space, std::move(takes), [=](const Setting& setting) {
            return prepare(schedule_of(setting));
          })};
}

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_GEMM_BLOCKING_H_
