// Walking two strided arrays in step, which is what broadcasting and strided copying both do.

#ifndef WEIR_OPS_GEOMETRY_LOOP_NEST_H_
#define WEIR_OPS_GEOMETRY_LOOP_NEST_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "weir/core/shape.h"

namespace weir {

// A distance in elements, in each of the two arrays.
using Offsets = std::array<int64_t, 2>;

struct Loop {
  int64_t size = 1;
  Offsets strides = {0, 0};
};

// The strides of a dense row-major array of `shape`, broadcast to `rank` axes: the stride is zero
// along axes that it lacks or whose size is 1.
std::vector<int64_t> StridesOf(const Shape& shape, int rank);
inline std::vector<int64_t> StridesOf(const Shape& shape) { return StridesOf(shape, shape.rank()); }

// Nested loops, outermost first. There is always at least one.
class LoopNest {
 public:
  // No size is zero. Loops of size 1 are dropped, and neighbours that act as one loop are merged.
  LoopNest(const Shape& sizes, std::span<const int64_t> strides0,
           std::span<const int64_t> strides1);

  std::span<const Loop> loops() const { return loops_; }
  const Loop& inner() const { return loops_.back(); }
  int64_t size() const;

  // Takes out one loop, so that the caller can run it.
  Loop Remove(size_t position);
  Loop RemoveInner() { return Remove(loops_.size() - 1); }

  void MoveInnermost(size_t position);

  // Covers iterations [begin, end) with calls of body(first, offsets, count). Each call stands for
  // `count` steps of the inner loop, from iteration `first`, which lies at `offsets`.
  template <typename Body>
  void ForEachRun(int64_t begin, int64_t end, const Body& body) const {
    const int last = static_cast<int>(loops_.size()) - 1;
    std::array<int64_t, kMaxDepth> index;
    Offsets at = {0, 0};
    const auto move = [&](int level, int64_t steps) {
      index[level] += steps;
      at[0] += steps * loops_[level].strides[0];
      at[1] += steps * loops_[level].strides[1];
    };
    std::fill_n(index.begin(), loops_.size(), 0);
    for (int64_t level = last, rest = begin; rest > 0; rest /= loops_[level--].size) {
      move(level, rest % loops_[level].size);
    }
    while (begin < end) {
      const int64_t count = std::min(end - begin, inner().size - index[last]);
      body(begin, at, count);
      begin += count;
      move(last, count);
      for (int level = last; level > 0 && index[level] == loops_[level].size; --level) {
        move(level, -index[level]);
        move(level - 1, 1);
      }
    }
  }

 private:
  // Sizes are at least 2, and their product fits an int64_t.
  static constexpr int kMaxDepth = 63;

  std::vector<Loop> loops_;
};

}  // namespace weir

#endif  // WEIR_OPS_GEOMETRY_LOOP_NEST_H_
