// ArgMax, ArgMin, Cumsum and Cumprod.

#include <algorithm>
#include <array>
#include <concepts>
#include <functional>
#include <limits>
#include <type_traits>

#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/simd/instance.h"
#include "weir/ops/geometry/axes.h"
#include "weir/ops/scan.h"

namespace weir::cpu {
namespace {

// Neighbouring columns go along the axis together, so that whole cache lines are used.
constexpr int64_t kMostColumns = 64;

// A walk through `length` rows of `columns` elements. The next row is `step` elements on.
struct Walk {
  int64_t length = 0;
  int64_t step = 0;
  int64_t columns = 0;
  bool exclusive = false;  // Only for running totals.
  bool to_int32 = false;   // Only for positions.
};

using WalkLoop = void (*)(const void* x, void* y, const Walk& walk);

// With one column known at compile time, the running value stays in a register.
template <typename Body>
void WithColumns(int64_t columns, const Body& body) {
  columns == 1 ? body(std::integral_constant<int64_t, 1>()) : body(columns);
}

template <typename Better>
struct Search {
  template <typename T>
  static void Run(const void* values, void* y, const Walk& walk) {
    using Limits = std::numeric_limits<T>;
    constexpr T kLowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    constexpr T kHighest = Limits::has_infinity ? Limits::infinity() : Limits::max();
    WithColumns(walk.columns, [&](auto columns) {
      std::array<T, kMostColumns> best;
      std::array<int64_t, kMostColumns> position;
      std::fill_n(best.begin(), int64_t{columns}, Better()(1, 0) ? kLowest : kHighest);
      std::fill_n(position.begin(), int64_t{columns}, 0);
      const T* x = static_cast<const T*>(values);
      for (int64_t row = 0; row < walk.length; ++row) {
        for (int64_t i = 0; i < columns; ++i) {
          const T value = x[row * walk.step + i];
          if (Better()(value, best[i])) [[unlikely]] {
            best[i] = value;
            position[i] = row;
          }
        }
      }
      if (walk.to_int32) {
        std::copy_n(position.begin(), int64_t{columns}, static_cast<int32_t*>(y));
      } else {
        std::copy_n(position.begin(), int64_t{columns}, static_cast<int64_t*>(y));
      }
    });
  }

  template <typename T>
  static WalkLoop For() {
    return &Run<T>;
  }
};

// A total of floats is at least as wide as `Real`. A long sum in float32 would drift.
template <typename Combine, int kIdentity, typename Real = float>
struct Accumulate {
  template <typename T>
  static void Run(const void* values, void* totals, const Walk& walk) {
    // Integers wrap around.
    using Total = std::conditional_t<std::integral<T>, uint64_t, std::common_type_t<T, Real>>;
    WithColumns(walk.columns, [=](auto columns) {
      std::array<Total, kMostColumns> total;
      std::fill_n(total.begin(), int64_t{columns}, kIdentity);
      for (int64_t row = 0; row < walk.length; ++row) {
        const T* x = static_cast<const T*>(values) + row * walk.step;
        T* y = static_cast<T*>(totals) + row * walk.step;
        for (int64_t i = 0; i < columns; ++i) {
          const Total before = total[i];
          total[i] = Combine()(before, static_cast<Total>(x[i]));
          y[i] = static_cast<T>(walk.exclusive ? before : total[i]);
        }
      }
    });
  }

  template <typename T>
  static WalkLoop For() {
    return &Run<T>;
  }
};

// Sees the input as [outer, length, inner], and shares its outer * inner columns among the threads.
class WalkKernel final : public Kernel {
 public:
  static constexpr std::string_view kName = "weir:scan";

  WalkKernel(const Problem& problem, ThreadPool& pool, WalkLoop (*loop_for)(DType),
             bool accumulates)
      : pool_(pool),
        loop_(loop_for(problem.input(0).dtype == kBool ? kUInt8 : problem.input(0).dtype)),
        accumulates_(accumulates),
        x_size_(SizeOf(problem.input(0).dtype)),
        y_size_(SizeOf(problem.output(0).dtype)) {
    const Shape& shape = problem.input(0).shape;
    const int axis = *ResolveAxis(ToIntegers(*problem.input(1).constant->held())[0], shape.rank());
    const ScanOptions options = accumulates ? problem.params<ScanOptions>() : ScanOptions();
    inner_ = AxesFrom(shape, axis + 1).num_elements();
    walk_ = {.length = shape[axis],
             .step = options.reverse ? -inner_ : inner_,
             .exclusive = options.exclusive,
             .to_int32 = problem.output(0).dtype == kInt32};
    first_row_ = options.reverse ? walk_.length - 1 : 0;
    split_ = SplitByBytes(pool, shape.num_elements() / walk_.length, kElementCost * walk_.length);
    needs_.unread_inputs = {1};
  }

  Status Run(const KernelArgs& args) const override {
    split_.Run(pool_, [&](int, int64_t begin, int64_t end) {
      for (Walk walk = walk_; begin < end; begin += walk.columns) {
        const int64_t column = begin % inner_;
        const int64_t start = (begin / inner_ * walk.length + first_row_) * inner_ + column;
        walk.columns = std::min({kMostColumns, end - begin, inner_ - column});
        loop_(At(args.inputs[0], start, x_size_),
              At(args.outputs[0], accumulates_ ? start : begin, y_size_), walk);
      }
    });
    return {};
  }

 private:
  static constexpr int64_t kElementCost = 16;  // In streamed bytes. These loops are scalar.

  ThreadPool& pool_;
  WalkLoop loop_;
  bool accumulates_;
  int64_t x_size_;
  int64_t y_size_;
  int64_t inner_ = 0;
  int64_t first_row_ = 0;
  Walk walk_;
  WorkSplit split_;
};

constexpr CpuKernels kScanRows[] = {
    {"ArgMax", Offer<WalkKernel, InstanceFor<Search<std::greater<>>, kNumbers>, false>},
    {"ArgMin", Offer<WalkKernel, InstanceFor<Search<std::less<>>, kNumbers>, false>},
    {"Cumprod", Offer<WalkKernel, InstanceFor<Accumulate<std::multiplies<>, 1>, kNumbers>, true>},
    {"Cumsum", Offer<WalkKernel, InstanceFor<Accumulate<std::plus<>, 0, double>, kNumbers>, true>},
};

}  // namespace

std::span<const CpuKernels> ScanKernels() { return kScanRows; }

}  // namespace weir::cpu
