// Dividing the rows and the columns of a product into blocks, and among threads.

#ifndef WEIR_OPS_CPU_SIMD_CUT_H_
#define WEIR_OPS_CPU_SIMD_CUT_H_

#include <algorithm>
#include <cstdint>

namespace weir::cpu {

inline int64_t Ceiling(int64_t a, int64_t b) { return (a + b - 1) / b; }

inline int64_t RoundedUp(int64_t a, int64_t unit) { return Ceiling(a, unit) * unit; }

inline constexpr int64_t kCacheLine = 64;

struct Stretch {
  int64_t size() const { return end - begin; }
  Stretch operator+(int64_t distance) const { return {begin + distance, end + distance}; }
  bool operator==(const Stretch&) const = default;

  int64_t begin;
  int64_t end;
};

// A division of a length into near-equal stretches, which start at multiples of `unit`.
struct Cut {
  static Cut AtMost(int64_t most, int64_t length, int64_t unit) {
    return {length, unit, Ceiling(Ceiling(length, unit), most / unit)};
  }

  Stretch operator[](int64_t part) const {
    if (parts == 1) return {0, length};
    const int64_t units = Ceiling(length, unit);
    return {units * part / parts * unit, std::min(length, units * (part + 1) / parts * unit)};
  }

  int64_t longest() const { return std::min(length, Ceiling(Ceiling(length, unit), parts) * unit); }

  int64_t length;
  int64_t unit;
  int64_t parts = 1;
};

// Bringing an element of a factor into a core's cache costs about this many multiply-adds.
inline constexpr int64_t kCostOfFetch = 16;

// A division of a product's result into tasks.
struct Grid {
  // The multiply-adds of the largest task, for each step of its sums.
  int64_t TaskCost() const {
    return (rows.longest() + kCostOfFetch) *
           (std::max(columns.longest(), kCostOfFetch) + kCostOfFetch);
  }

  // Of the grids with at most `tasks` tasks, the one whose tasks cost least.
  Grid SharedAmong(int64_t tasks) const {
    Grid best = *this, other = *this;
    for (other.rows.parts = 1; other.rows.parts <= std::min(tasks, Ceiling(rows.length, rows.unit));
         ++other.rows.parts) {
      other.columns.parts =
          std::min(tasks / other.rows.parts, Ceiling(columns.length, columns.unit));
      if (other.TaskCost() < best.TaskCost()) best = other;
    }
    return best;
  }

  int64_t tasks() const { return rows.parts * columns.parts; }
  Stretch RowsOf(int64_t task) const { return rows[task / columns.parts]; }
  Stretch ColumnsOf(int64_t task) const { return columns[task % columns.parts]; }

  Cut rows;
  Cut columns;
};

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_SIMD_CUT_H_
