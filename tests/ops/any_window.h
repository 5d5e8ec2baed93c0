// Random windows over images, for RapidCheck properties.

#ifndef WEIR_TESTS_OPS_ANY_WINDOW_H_
#define WEIR_TESTS_OPS_ANY_WINDOW_H_

#include <rapidcheck.h>

#include <algorithm>

#include "weir/ops/window_options.h"
#include "weir/tests/ops/kernel_testing.h"

namespace weir::kernel_testing {

inline int64_t Between(int64_t least, int64_t most) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1));
}

inline void Require(const testing::AssertionResult& result) {
  if (!result) RC_FAIL(result.message());
}

// A window along one axis of an image, worked out with none of the library's arithmetic.
struct Axis {
  int64_t image, taps, stride, dilation, before, after;

  static Axis Any(bool same, bool pooling, int64_t widest_image = 9, int64_t widest_window = 4) {
    Axis axis{Between(1, widest_image), Between(1, widest_window), Between(1, 3),
              pooling ? 1 : Between(1, 2)};
    if (same) {
      const int64_t last_start = (axis.image - 1) / axis.stride * axis.stride;
      const int64_t padding = std::max<int64_t>(last_start + axis.span() - axis.image, 0);
      axis.before = padding / 2;
      axis.after = padding - axis.before;
    } else {
      axis.before = Between(0, pooling ? axis.taps - 1 : 4);
      axis.after = Between(0, pooling ? axis.taps - 1 : 4);
      axis.image = std::max(axis.image, axis.span());
    }
    return axis;
  }

  int64_t span() const { return (taps - 1) * dilation + 1; }
  int64_t cell(int64_t output, int64_t tap) const {
    return output * stride + tap * dilation - before;
  }
  bool has(int64_t cell) const { return 0 <= cell && cell < image; }
  int64_t outputs() const { return (before + image + after - span()) / stride + 1; }
};

struct Scene {
  Scene(bool same, bool pooling, int64_t widest_image = 9, int64_t widest_window = 4)
      : y(Axis::Any(same, pooling)), x(Axis::Any(same, pooling, widest_image, widest_window)) {
    padding = same ? Padding(kSame) : ExplicitPadding{y.before, y.after, x.before, x.after};
  }

  Scene(const Axis& y, const Axis& x)
      : y(y), x(x), padding(ExplicitPadding{y.before, y.after, x.before, x.after}) {}

  // Calls visit(i, j, row, column) for each tap of output `at` that is on the image.
  void ForEachTap(const Index& at, const auto& visit) const {
    ForEachIndex({y.taps, x.taps}, [&](const Index& tap) {
      const int64_t row = y.cell(at[1], tap[0]);
      const int64_t column = x.cell(at[2], tap[1]);
      if (y.has(row) && x.has(column)) visit(tap[0], tap[1], row, column);
    });
  }

  Axis y, x;
  Padding padding;
};

}  // namespace weir::kernel_testing

#endif  // WEIR_TESTS_OPS_ANY_WINDOW_H_
