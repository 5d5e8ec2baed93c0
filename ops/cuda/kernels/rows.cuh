// Kernels that fold each row along the last axis, and then rewrite it. The output may be an input.
#ifndef WEIR_OPS_CUDA_KERNELS_ROWS_CUH_
#define WEIR_OPS_CUDA_KERNELS_ROWS_CUH_

#include "weir/ops/cuda/kernels/chain.cuh"
#include "weir/ops/cuda/kernels/intrinsics.cuh"

namespace weir::cuda {

// A thread's part of a row. Up to kPacks packs stay in registers. With none, each pass over the row
// computes it again. Shared memory has a double for each warp.
template <typename Chain, int kPackWidth, int kPacks>
class Row {
 public:
  static constexpr int kWidth = kPackWidth;
  using Value = typename Chain::Value;
  using Values = Pack<Value, kWidth>;

  Row(const RowParams& r, const ChainParams& p)
      : p_(p),
        lanes_(r.lanes),
        index_(blockIdx.x * (blockDim.x / r.lanes) + threadIdx.x / r.lanes),
        length_(index_ < r.rows ? r.length : 0) {
    AwaitPreviousKernel();
    ForEachColumn([&](int pack, int column) {
      if constexpr (kPacks > 0) held_[pack] = At(column);
    });
  }

  int index() const { return index_; }

  // Gives every thread of the row the reduction of term(value).
  template <typename Reducer>
  auto Fold(auto term) const {
    using Total = typename Reducer::Total;
    Total total = Reducer::Start();
    ForEach([&](int, const Values& values) {
#pragma unroll
      for (int i = 0; i < kWidth; ++i) total = Reducer::Combine(total, term(values[i]));
    });
    for (int lanes = 16; lanes > 0; lanes /= 2) {
      total = Reducer::Combine(total, __shfl_xor_sync(~0U, total, lanes));
    }
    if (lanes_ > 32) {
      Total* const warps = SharedMemory<Total>();
      if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = total;
      __syncthreads();
      total = warps[0];
      for (int i = 1; i < lanes_ / 32; ++i) total = Reducer::Combine(total, warps[i]);
      __syncthreads();
    }
    return Reducer::Finish(total, length_);
  }

  // Calls visit(column, values) for each of this thread's packs.
  void ForEach(auto visit) const {
    ForEachColumn(
        [&](int pack, int column) { visit(column, kPacks > 0 ? held_[pack] : At(column)); });
  }

  template <typename Out>
  void Store(Out* output, int column, const auto& values) const {
    values.template As<Out>().Store(output + index_ * length_ + column);
  }

  // Stores result(column, value) for each element.
  void Map(auto* output, auto result) const {
    ForEach([&](int column, const Values& values) {
      Pack<decltype(result(0, values[0])), kWidth> results;
#pragma unroll
      for (int i = 0; i < kWidth; ++i) results[i] = result(column + i, values[i]);
      Store(output, column, results);
    });
  }

 private:
  Values At(int column) const { return Chain::template At<kWidth>(p_, index_ * length_ + column); }

  void ForEachColumn(auto visit) const {
    const int first = threadIdx.x % lanes_ * kWidth, step = lanes_ * kWidth;
    if constexpr (kPacks > 0) {
#pragma unroll
      for (int i = 0; i < kPacks; ++i) {
        if (first + i * step < length_) visit(i, first + i * step);
      }
    } else {
      for (int column = first; column < length_; column += step) visit(0, column);
    }
  }

  const ChainParams& p_;
  const int lanes_;
  const int index_;
  const int length_;
  Values held_[kPacks > 0 ? kPacks : 1];
};

template <typename T>
struct Shares {
  explicit Shares(const auto& logits) {
    most = logits.template Fold<MaxReducer<T>>([](T x) { return x; });
    sum = logits.template Fold<SumReducer<T>>([&](T x) { return exp(x - most); });
  }

  T Of(T logit) const { return exp(logit - most) * (1 / sum); }
  T LogOf(T logit) const { return logit - most - log(sum); }

  T most;
  T sum;
};

template <typename Row, typename Out, bool kLogarithm, bool kZeroNan>
__global__ void __launch_bounds__(RowParams::kMostLanes)
    Softmax(const RowParams r, const ChainParams p, Out* output) {
  using T = typename Row::Value;
  const Row row(r, p);
  const Shares<T> shares(row);
  row.Map(output, [&](int, T logit) {
    const T result = kLogarithm ? shares.LogOf(logit) : shares.Of(logit);
    return kZeroNan && result != result ? 0 : result;
  });
}

template <typename Row, typename Out, typename T>
__global__ void __launch_bounds__(RowParams::kMostLanes)
    LessPeak(const RowParams r, const ChainParams p, T* peaks, Out* output) {
  const Row row(r, p);
  const T peak = row.template Fold<MaxReducer<T>>([](T x) { return x; });
  row.Map(output, [&](int column, T x) {
    if (column == 0) peaks[row.index()] = peak;
    // It stays finite in any dtype, as a whole block of infinite scores may give NaN.
    return peak - peak != 0 || x - x != 0 ? x : Maximum(x - peak, T{-3e4F});
  });
}

template <typename Row, typename Out, typename Loss, typename Index>
__global__ void __launch_bounds__(RowParams::kMostLanes)
    CrossEntropy(const RowParams r, const ChainParams p, const Index* labels, Loss* losses,
                 Out* backprop) {
  using T = typename Row::Value;
  const Row row(r, p);
  const Shares<T> shares(row);
  const Index label = row.index() < r.rows ? labels[row.index()] : 0;
  row.Map(backprop, [&](int column, T logit) {
    if (column == label) losses[row.index()] = Convert<Loss>(0 - shares.LogOf(logit));
    return shares.Of(logit) - (column == label ? 1 : 0);
  });
}

// The scale and the offset may be null.
template <typename Row, typename Out, typename Scale, typename Offset, bool kCentred>
__global__ void __launch_bounds__(RowParams::kMostLanes)
    LayerNorm(const RowParams r, const ChainParams p, const float epsilon, const Scale* scale,
              const Offset* offset, Out* output) {
  using T = typename Row::Value;
  using Values = typename Row::Values;
  const Row row(r, p);
  const T mean = kCentred ? row.template Fold<MeanReducer<T>>([](T x) { return x; }) : 0;
  const T squares = row.template Fold<SumReducer<T>>([&](T x) { return (x - mean) * (x - mean); });
  const T inverse = 1 / sqrt(squares / r.length + epsilon);
  row.ForEach([&](int column, Values values) {
    const auto part = [&]<typename Stored>(const Stored* vector, T otherwise) {
      if (vector == nullptr) return Values::Repeat(otherwise);
      return Pack<Stored, Row::kWidth>::Load(vector + column).template As<T>();
    };
    const Values scales = part(scale, 1), offsets = part(offset, 0);
#pragma unroll
    for (int i = 0; i < Row::kWidth; ++i) {
      values[i] = (values[i] - mean) * inverse * scales[i] + offsets[i];
    }
    row.Store(output, column, values);
  });
}

// A value is the gradient of the result, and then x.
template <typename Row, typename Out, typename T, bool kCentred>
__global__ void __launch_bounds__(RowParams::kMostLanes)
    LayerNormGradient(const RowParams r, const ChainParams p, const float epsilon, Out* output) {
  const Row row(r, p);
  const auto mean_of = [&](auto term) { return row.template Fold<SumReducer<T>>(term) / r.length; };
  const T mean =
      kCentred ? row.template Fold<MeanReducer<T>>([](Two<T> v) { return v.second; }) : 0;
  const T inverse =
      1 / sqrt(mean_of([&](Two<T> v) { return (v.second - mean) * (v.second - mean); }) + epsilon);
  const auto unit = [&](Two<T> v) { return (v.second - mean) * inverse; };
  const T shift = kCentred ? mean_of([](Two<T> v) { return v.first; }) : 0;
  const T slope = mean_of([&](Two<T> v) { return v.first * unit(v); });
  row.Map(output, [&](int, Two<T> v) { return (v.first - shift - unit(v) * slope) * inverse; });
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_ROWS_CUH_
