#include <algorithm>
#include <cstring>
#include <numeric>

#include "weir/ops/cpu/simd/copy_loops.h"
#include "weir/ops/cpu/simd/plane_loops.h"
#include "weir/ops/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd/column_loops.cc"
#include "hwy/foreach_target.h"
#include "weir/ops/cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weir::cpu::HWY_NAMESPACE {
namespace {

// Copies `runs` runs of `bytes` each, `step` apart, end to end. A run is too short to be worth a
// call of memcpy, so it goes as vectors of kChunk bytes, the last of which ends where the run does.
template <size_t kChunk>
HWY_INLINE void CopyRuns(const uint8_t* from, int64_t step, uint8_t* to, int64_t runs,
                         int64_t bytes) {
  const hn::CappedTag<uint8_t, kChunk> d;
  const int64_t last = bytes - hn::Lanes(d);
  if (last <= static_cast<int64_t>(hn::Lanes(d))) {
    for (; runs > 0; --runs, from += step, to += bytes) {
      hn::StoreU(hn::LoadU(d, from), d, to);
      hn::StoreU(hn::LoadU(d, from + last), d, to + last);
    }
    return;
  }
  for (; runs > 0; --runs, from += step, to += bytes) {
    for (int64_t i = 0; i < last; i += hn::Lanes(d)) hn::StoreU(hn::LoadU(d, from + i), d, to + i);
    hn::StoreU(hn::LoadU(d, from + last), d, to + last);
  }
}

// One plane's part of a window that is dilated across, or that has padding in it.
template <typename T>
void CopyEdgeWindow(const image::Job& job, const T* plane, int64_t p, int64_t q, T* to) {
  const Sweep& height = job.height;
  const Sweep& width = job.width;
  for (int64_t r = 0; r < height.size; ++r) {
    const int64_t row = height.cell(p, r);
    for (int64_t s = 0; s < width.size; ++s) {
      const int64_t column = width.cell(q, s);
      const bool inside = 0 <= row && row < height.input && 0 <= column && column < width.input;
      *to++ = inside ? plane[row * width.input + column] : T();
    }
  }
}

template <typename T, size_t kChunk>
void Im2Col(const image::Job& job, const PlaneBuffers& buffers, int64_t begin, int64_t end) {
  const Sweep height = job.height;
  const Sweep width = job.width;
  const int64_t channels = job.channels;
  const int64_t taps = height.size * width.size;
  const int64_t area = height.input * width.input;
  T* to = static_cast<T*>(buffers.output) + begin * width.output * channels * taps;
  for (int64_t item = begin; item < end; ++item) {
    const T* planes = static_cast<const T*>(buffers.input) + item / height.output * channels * area;
    const int64_t p = item % height.output;
    const int64_t top = height.cell(p, 0);
    const bool whole_rows = width.dilation == 1 && top >= 0 && top + height.span() <= height.input;
    for (int64_t q = 0; q < width.output; ++q) {
      const int64_t left = width.cell(q, 0);
      const bool whole = whole_rows && left >= 0 && left + width.size <= width.input;
      for (int64_t c = 0; c < channels; ++c, to += taps) {
        if (HWY_LIKELY(whole)) {
          CopyRuns<kChunk>(
              reinterpret_cast<const uint8_t*>(planes + c * area + top * width.input + left),
              height.dilation * width.input * sizeof(T), reinterpret_cast<uint8_t*>(to),
              height.size, width.size * sizeof(T));
        } else {
          CopyEdgeWindow(job, planes + c * area, p, q, to);
        }
      }
    }
  }
}

// The entries of one plane's columns that fall on one row of the image: for each window along the
// row, `count` runs of taps that are `step` apart.
template <typename T>
struct RowSources {
  const T* first;  // For the first window.
  int64_t count;
  int64_t step;
  int64_t window_step;
};

// Adds taps [s, s + lanes) of windows [begin, end) to `row`. The runs are summed in a register
// first, so the row is updated once for each window. Neighbouring windows overlap, and a load that
// straddles a recent store stalls, so the windows are visited `lanes` apart.
template <typename D, typename T>
HWY_INLINE void AddTaps(D d, const RowSources<T>& sources, const Sweep& width, int64_t s,
                        int64_t begin, int64_t end, T* row) {
  const int64_t lanes = hn::Lanes(d);
  for (int64_t phase = begin; phase < std::min(begin + lanes, end); ++phase) {
    for (int64_t q = phase; q < end; q += lanes) {
      const T* from = sources.first + q * sources.window_step + s;
      auto sum = hn::LoadU(d, from);
      for (int64_t i = 1; i < sources.count; ++i)
        sum = hn::Add(sum, hn::LoadU(d, from + i * sources.step));
      T* to = row + width.cell(q, s);
      hn::StoreU(hn::Add(sum, hn::LoadU(d, to)), d, to);
    }
  }
}

// The first position at which `tap` is at or beyond `cell`.
HWY_INLINE int64_t FirstPosition(const Sweep& sweep, int64_t tap, int64_t cell) {
  const int64_t distance = cell - sweep.cell(0, tap);
  const int64_t position =
      sweep.stride == 1 ? distance : (distance + sweep.stride - 1) / sweep.stride;
  return std::clamp<int64_t>(position, 0, sweep.output);
}

// Adds the taps from `s` on of the windows [begin, end), which have no padding, with ever narrower
// vectors.
template <size_t kLanes, typename T>
HWY_INLINE void AddWholeWindows(const RowSources<T>& sources, const Sweep& width, int64_t s,
                                int64_t begin, int64_t end, T* row) {
  const hn::CappedTag<T, kLanes> d;
  for (; s + static_cast<int64_t>(hn::Lanes(d)) <= width.size; s += hn::Lanes(d))
    AddTaps(d, sources, width, s, begin, end, row);
  if constexpr (kLanes > 1) AddWholeWindows<kLanes / 2>(sources, width, s, begin, end, row);
}

template <typename T>
void AddRow(const RowSources<T>& sources, const Sweep& width, T* row) {
  const int64_t begin = FirstPosition(width, 0, 0);
  const int64_t end = width.dilation == 1
                          ? std::max(begin, FirstPosition(width, width.size - 1, width.input))
                          : begin;
  AddWholeWindows<32 / sizeof(T)>(sources, width, 0, begin, end, row);
  for (int64_t s = 0; s < width.size && end - begin != width.output; ++s) {
    const hn::CappedTag<T, 1> d;
    const int64_t first = FirstPosition(width, s, 0);
    const int64_t last = FirstPosition(width, s, width.input);
    AddTaps(d, sources, width, s, first, std::min(begin, last), row);
    AddTaps(d, sources, width, s, std::max(end, first), last, row);
  }
}

template <typename T>
void Col2Im(const image::Job& job, const PlaneBuffers& buffers, int64_t begin, int64_t end) {
  const Sweep height = job.height;
  const Sweep width = job.width;
  const int64_t taps = height.size * width.size;
  const int64_t window_step = job.channels * taps;
  const int64_t row_step = width.output * window_step;
  // The taps that land on one row are `period` apart, and their windows `skip` apart.
  const int64_t period = height.stride / std::gcd(height.stride, height.dilation);
  const int64_t skip = period * height.dilation / height.stride;
  for (int64_t plane = begin; plane < end; ++plane) {
    const T* columns = static_cast<const T*>(buffers.input) +
                       plane / job.channels * height.output * row_step +
                       plane % job.channels * taps;
    for (int64_t y = 0; y < height.input; ++y) {
      T* row = static_cast<T*>(buffers.output) + (plane * height.input + y) * width.input;
      std::fill_n(row, width.input, T{0});
      for (int64_t r = 0; r < height.size; ++r) {
        const int64_t p = FirstPosition(height, r, y);
        if (p == height.output || height.cell(p, r) != y) continue;
        const int64_t count = std::min((height.size - 1 - r) / period, p / skip) + 1;
        AddRow<T>({columns + p * row_step + r * width.size, count,
                   period * width.size - skip * row_step, window_step},
                  width, row);
        break;
      }
    }
  }
}

// A row of a small image is too short to be worth a call of memcpy. A store across two cache lines
// costs double, so all but the first and the last are aligned.
HWY_INLINE void CopyRow(const uint8_t* from, uint8_t* to, int64_t bytes) {
  const hn::CappedTag<uint8_t, 32> d;
  const int64_t lanes = hn::Lanes(d);
  if (bytes < lanes || bytes > 2048) return static_cast<void>(std::memcpy(to, from, bytes));
  hn::StoreU(hn::LoadU(d, from), d, to);
  int64_t i = lanes - reinterpret_cast<uintptr_t>(to) % lanes;
  HWY_UNROLL(4)
  for (; i < bytes - lanes; i += lanes) hn::Store(hn::LoadU(d, from + i), d, to + i);
  hn::StoreU(hn::LoadU(d, from + bytes - lanes), d, to + bytes - lanes);
}

// Margins are mostly a cell or two, which is less than a call of memset costs.
template <typename T>
HWY_INLINE void Clear(T* begin, T* end) {
  if (end - begin > 2) return static_cast<void>(std::memset(begin, 0, (end - begin) * sizeof(T)));
  if (begin != end) *begin = end[-1] = T();
}

// The margins between two rows are one run of zeros.
template <typename T>
void Pad(const image::Job& job, const PlaneBuffers& buffers, int64_t begin, int64_t end) {
  const Sweep height = job.height;
  const Sweep width = job.width;
  const int64_t area = height.output * width.output;
  const T* from = static_cast<const T*>(buffers.input) + begin * height.input * width.input;
  T* const output = static_cast<T*>(buffers.output);
  T* written = output + begin * area;
  for (int64_t plane = begin; plane < end && width.input > 0; ++plane) {
    T* to = output + plane * area + height.pad_before * width.output + width.pad_before;
    for (int64_t y = 0; y < height.input; ++y, from += width.input, to += width.output) {
      Clear(written, to);
      CopyRow(reinterpret_cast<const uint8_t*>(from), reinterpret_cast<uint8_t*>(to),
              width.input * sizeof(T));
      written = to + width.input;
    }
  }
  Clear(written, output + end * area);
}

template <typename T>
void Crop(const image::Job& job, const PlaneBuffers& buffers, int64_t begin, int64_t end) {
  const Sweep height = job.height;
  const Sweep width = job.width;
  T* to = static_cast<T*>(buffers.output) + begin * height.input * width.input;
  for (int64_t plane = begin; plane < end; ++plane) {
    const T* from = static_cast<const T*>(buffers.input) +
                    (plane * height.output + height.pad_before) * width.output + width.pad_before;
    for (int64_t y = 0; y < height.input; ++y, from += width.output, to += width.input) {
      CopyRow(reinterpret_cast<const uint8_t*>(from), reinterpret_cast<uint8_t*>(to),
              width.input * sizeof(T));
    }
  }
}

template <typename T, size_t kChunk = 32>
PlaneLoop Im2ColFor(size_t run_bytes) {
  if constexpr (kChunk > sizeof(T)) {
    if (run_bytes < kChunk) return Im2ColFor<T, kChunk / 2>(run_bytes);
  }
  return Im2Col<T, kChunk>;
}

template <typename T>
PlaneLoop MoverFor(const image::Job& job) {
  if (job.primitive == image::Primitive::kIm2Col) return Im2ColFor<T>(job.width.size * sizeof(T));
  return job.primitive == image::Primitive::kPad ? Pad<T> : Crop<T>;
}

PlaneLoop ColumnLoopOf(const image::Job& job, DType dtype) {
  if (job.primitive == image::Primitive::kCol2Im)
    return dtype == kFloat32 ? Col2Im<float> : Col2Im<double>;
  const size_t size = SizeOf(dtype);
  return (size == 1   ? MoverFor<Bytes<1>>
          : size == 2 ? MoverFor<Bytes<2>>
          : size == 4 ? MoverFor<Bytes<4>>
                      : MoverFor<Bytes<8>>)(job);
}

}  // namespace
}  // namespace weir::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::cpu {

HWY_EXPORT(ColumnLoopOf);

PlaneLoop FindColumnLoop(const image::Job& job, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(ColumnLoopOf)(job, dtype);
}

}  // namespace weir::cpu
#endif
