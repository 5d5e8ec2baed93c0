// A maximum separates: first down each column of the window's rows, and then across. That takes R +
// S steps for each result where the definition takes R x S.

#include <algorithm>
#include <limits>

#include "weir/ops/cpu/simd/plane_loops.h"
#include "weir/ops/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd/pool_loops.cc"
#include "hwy/foreach_target.h"
#include "weir/ops/cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weir::cpu::HWY_NAMESPACE {
namespace {

template <typename T>
constexpr T kLowest = -std::numeric_limits<T>::infinity();

// Like ForEachVector, for a body that may do an element twice: the last vector ends where the row
// does.
template <typename T, typename Body>
HWY_INLINE void CoverRow(int64_t count, const Body& body) {
  const hn::ScalableTag<T> d;
  const int64_t lanes = hn::Lanes(d);
  if (count < lanes) {
    for (int64_t i = 0; i < count; ++i) body(hn::CappedTag<T, 1>(), i);
    return;
  }
  for (int64_t i = 0; i < count; i += lanes) body(d, std::min(i, count - lanes));
}

// The rows of the image that the windows at position `p` have.
struct Rows {
  Rows(const Sweep& height, int64_t p)
      : first(std::max<int64_t>(height.cell(p, 0), 0)),
        count(std::min(height.cell(p, height.size), height.input) - first) {}

  int64_t first;
  int64_t count;
};

template <typename T>
void MaxPool(const image::Job& job, const PlaneBuffers& buffers, int64_t begin, int64_t end) {
  const hn::ScalableTag<T> d;
  const Sweep height = job.height;
  const Sweep width = job.width;
  const int64_t cell = buffers.cell_size, in_row = width.input * cell,
                out_row = width.output * cell;
  T* down = static_cast<T*>(buffers.scratch);
  T* across = down + PoolRowLength(job) * cell;
  std::fill(down, across, kLowest<T>);
  T* out = static_cast<T*>(buffers.output) + begin * out_row;
  int64_t plane = begin / height.output, p = begin % height.output;
  for (int64_t line = begin; line < end; ++line, out += out_row) {
    const Rows rows(height, p);
    const T* top =
        static_cast<const T*>(buffers.input) + (plane * height.input + rows.first) * in_row;
    if (++p == height.output) p = 0, ++plane;
    CoverRow<T>(rows.count > 0 ? in_row : 0, [&](auto tag, int64_t x) HWY_ATTR {
      auto most = hn::LoadU(tag, top + x);
      for (int64_t r = 1; r < rows.count; ++r)
        most = Maximum(hn::LoadU(tag, top + r * in_row + x), most);
      hn::StoreU(most, tag, down + width.pad_before * cell + x);
    });
    // Whole vectors at every position cost less than single lanes at those that a stride picks.
    for (int64_t x = 0; x < ((width.output - 1) * width.stride + 1) * cell; x += hn::Lanes(d)) {
      auto most = hn::LoadU(d, down + x);
      for (int64_t s = 1; s < width.size; ++s)
        most = Maximum(hn::LoadU(d, down + x + s * cell), most);
      hn::StoreU(most, d, across + x);
    }
    if (width.stride == 1) {
      std::copy_n(across, out_row, out);
      continue;
    }
    for (int64_t c = 0; c < cell; ++c) {
      for (int64_t x = 0; x < out_row; x += cell) out[x + c] = across[x * width.stride + c];
    }
  }
}

// Whether `a` is larger than `b`, with NaN as the largest of all if there may be one.
template <bool kNan, typename V>
HWY_INLINE auto Beats(V a, V b) {
  return kNan ? hn::AndNot(hn::IsNaN(b), hn::Or(hn::Gt(a, b), hn::IsNaN(a))) : hn::Gt(a, b);
}

// Beside each maximum goes the tap row that it is in. Of equal maxima across the window the one in
// the highest row wins, and of those the leftmost, which makes it the first in row-major order.
template <typename T, bool kNan>
void MaxPoolBackward(const image::Job& job, const PlaneBuffers& buffers, int64_t begin,
                     int64_t end) {
  using Tap = hwy::MakeSigned<T>;
  const hn::ScalableTag<T> d;
  const hn::RebindToSigned<decltype(d)> taps;
  const Sweep height = job.height;
  const Sweep width = job.width;
  const int64_t length = PoolRowLength(job);
  T* down = static_cast<T*>(buffers.scratch);
  Tap* down_rows = reinterpret_cast<Tap*>(down + length);
  Tap* best_rows = down_rows + length;
  Tap* best_columns = best_rows + length;
  std::fill_n(down, length, kLowest<T>);
  std::fill_n(down_rows, length, std::numeric_limits<Tap>::max());  // Padding loses even to -inf.

  const int64_t area = height.input * width.input;
  const T* gradient =
      static_cast<const T*>(buffers.gradient) + begin * height.output * width.output;
  for (int64_t plane = begin; plane < end; ++plane) {
    std::fill_n(static_cast<T*>(buffers.output) + plane * area, area, T{0});
    for (int64_t p = 0; p < height.output; ++p) {
      const Rows rows(height, p);
      const int64_t corner = plane * area + rows.first * width.input;
      const T* top = static_cast<const T*>(buffers.input) + corner;
      CoverRow<T>(width.input, [&](auto tag, int64_t x) HWY_ATTR {
        const hn::RebindToSigned<decltype(tag)> tap_tag;
        auto most = hn::LoadU(tag, top + x);
        auto row = hn::Zero(tap_tag);
        for (Tap r = 1; r < rows.count; ++r) {
          const auto cell = hn::LoadU(tag, top + r * width.input + x);
          const auto wins = Beats<kNan>(cell, most);
          most = hn::IfThenElse(wins, cell, most);
          row = hn::IfThenElse(hn::RebindMask(tap_tag, wins), hn::Set(tap_tag, r), row);
        }
        hn::StoreU(most, tag, down + width.pad_before + x);
        hn::StoreU(row, tap_tag, down_rows + width.pad_before + x);
      });
      for (int64_t x = 0; x <= (width.output - 1) * width.stride; x += hn::Lanes(d)) {
        auto most = hn::LoadU(d, down + x);
        auto row = hn::LoadU(taps, down_rows + x);
        auto column = hn::Zero(taps);
        for (Tap s = 1; s < width.size; ++s) {
          const auto cell = hn::LoadU(d, down + x + s);
          const auto cell_row = hn::LoadU(taps, down_rows + x + s);
          const auto higher = hn::RebindMask(d, hn::Lt(cell_row, row));
          const auto wins =
              hn::Or(Beats<kNan>(cell, most), hn::AndNot(Beats<kNan>(most, cell), higher));
          most = hn::IfThenElse(wins, cell, most);
          row = hn::IfThenElse(hn::RebindMask(taps, wins), cell_row, row);
          column = hn::IfThenElse(hn::RebindMask(taps, wins), hn::Set(taps, s), column);
        }
        hn::StoreU(row, taps, best_rows + x);
        hn::StoreU(column, taps, best_columns + x);
      }
      T* out = static_cast<T*>(buffers.output) + corner;
      for (int64_t q = 0, x = 0; q < width.output; ++q, x += width.stride) {
        out[best_rows[x] * width.input + width.cell(q, best_columns[x])] += *gradient++;
      }
    }
  }
}

// Minding NaN doubles the work of each comparison, and one look at the plane shows if it is needed.
template <typename T>
void MaxPoolBackwardByPlane(const image::Job& job, const PlaneBuffers& buffers, int64_t begin,
                            int64_t end) {
  const int64_t area = job.height.input * job.width.input;
  for (int64_t plane = begin; plane < end; ++plane) {
    const T* cells = static_cast<const T*>(buffers.input) + plane * area;
    bool has_nan = false;
    CoverRow<T>(area, [&](auto d, int64_t i) HWY_ATTR {
      has_nan |= !hn::AllFalse(d, hn::IsNaN(hn::LoadU(d, cells + i)));
    });
    (has_nan ? MaxPoolBackward<T, true> : MaxPoolBackward<T, false>)(job, buffers, plane,
                                                                     plane + 1);
  }
}

PlaneLoop PoolLoopOf(const image::Job& job, DType dtype) {
  if (job.primitive == image::Primitive::kMaxPool)
    return dtype == kFloat32 ? MaxPool<float> : MaxPool<double>;
  return dtype == kFloat32 ? MaxPoolBackwardByPlane<float> : MaxPoolBackwardByPlane<double>;
}

}  // namespace
}  // namespace weir::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::cpu {

HWY_EXPORT(PoolLoopOf);

PlaneLoop FindPoolLoop(const image::Job& job, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(PoolLoopOf)(job, dtype);
}

}  // namespace weir::cpu
#endif
