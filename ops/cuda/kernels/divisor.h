#ifndef WEIR_OPS_CUDA_KERNELS_DIVISOR_H_
#define WEIR_OPS_CUDA_KERNELS_DIVISOR_H_

namespace weir::cuda {

// Divides by multiplying, since a GPU has no integer divider. Exact for dividends in [0, 2^31).
class Divisor {
 public:
  struct Split {
    int quotient;
    int remainder;
  };

  constexpr Divisor() = default;
  // `value` is positive.
  constexpr explicit Divisor(int value) : value_(value) {
    while ((1LL << shift_) < value) ++shift_;
    multiplier_ = static_cast<unsigned>((((1ULL << shift_) - value) << 32) / value + 1);
  }

  constexpr int value() const { return value_; }

  constexpr Split Divide(int dividend) const {
    const auto n = static_cast<unsigned>(dividend);
    const auto high = static_cast<unsigned>(static_cast<unsigned long long>(n) * multiplier_ >> 32);
    const auto quotient = static_cast<int>((high + n) >> shift_);
    return {quotient, dividend - quotient * value_};
  }

 private:
  int value_ = 1;
  unsigned multiplier_ = 1;
  int shift_ = 0;
};

template <typename T>
constexpr T CeilDiv(T a, T b) {
  return (a + b - 1) / b;
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_DIVISOR_H_
