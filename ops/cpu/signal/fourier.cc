#include <algorithm>
#include <bit>
#include <complex>
#include <functional>
#include <numbers>
#include <unsupported/Eigen/FFT>
#include <vector>

#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/fused/fourier.h"

namespace weir::cpu {
namespace {

// The library takes time in proportion to each prime factor of the length.
bool HasLargeFactor(int64_t length) {
  for (int64_t factor = 2; factor <= 23; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length > 1;
}

// The forward transform of one length, for one thread.
template <typename T>
class Transformer {
 public:
  using Complex = std::complex<T>;

  explicit Transformer(int64_t length) : length_(length) {
    if (!HasLargeFactor(length)) return;
    const size_t size = std::bit_ceil<size_t>(2 * length - 1);
    signal_.resize(size);
    spectrum_.resize(size);
    response_.resize(size);
    for (int64_t i = 0; i < length; ++i) {
      chirp_.push_back(static_cast<Complex>(
          std::polar(1.0, -std::numbers::pi * static_cast<double>(i * i % (2 * length)) /
                              static_cast<double>(length))));
      signal_[i] = signal_[(size - i) % size] = std::conj(chirp_[i]);
    }
    fft_.fwd(response_.data(), signal_.data(), std::ssize(signal_));
  }

  // `In` is T or Complex.
  template <typename In>
  void Transform(const In* from, Complex* to) {
    if (length_ == 1) {
      *to = *from;
    } else if (chirp_.empty()) {
      fft_.fwd(to, from, length_);
    } else {
      // Bluestein's algorithm: a convolution with a chirp, which any longer transform can do.
      std::fill(
          std::transform(chirp_.begin(), chirp_.end(), from, signal_.begin(), std::multiplies()),
          signal_.end(), 0);
      fft_.fwd(spectrum_.data(), signal_.data(), std::ssize(signal_));
      std::ranges::transform(spectrum_, response_, spectrum_.begin(), std::multiplies());
      fft_.inv(signal_.data(), spectrum_.data(), std::ssize(signal_));
      std::transform(chirp_.begin(), chirp_.end(), signal_.begin(), to, std::multiplies());
    }
  }

 private:
  int64_t length_;
  Eigen::FFT<T> fft_;
  std::vector<Complex> chirp_, response_, signal_, spectrum_;
};

template <typename T>
class FourierKernel final : public Kernel {
 public:
  static constexpr std::string_view kName = "weir:fourier";

  FourierKernel(const Problem& problem, ThreadPool& pool)
      : pool_(pool),
        inverse_(problem.params<FourierOptions>().inverse),
        length_(SamplesIn(problem.input(0).shape)),
        count_(SamplesIn(problem.output(0).shape)),
        is_real_(problem.input(0).shape.sizes().back() == 1),
        split_(SplitByBytes(pool, problem.output(0).shape.num_elements() / (2 * count_),
                            200 * length_)) {
    needs_.scratch_bytes = pool.threads() * length_ * sizeof(Complex);
    needs_.hidden_bytes =
        pool.threads() * length_ * sizeof(Complex) * (HasLargeFactor(length_) ? 24 : 3);
  }

  Result<std::unique_ptr<KernelState>> NewState() const override {
    auto state = std::make_unique<State>();
    std::vector<Complex> zeros(length_), result(length_);
    for (int thread = 0; thread < pool_.threads(); ++thread) {
      // The library makes its tables when it is first called.
      TransformRow(*state->each.emplace_back(std::make_unique<Transformer<T>>(length_)),
                   zeros.data(), 0, result.data());
    }
    return state;
  }

  Status Run(const KernelArgs& args) const override {
    split_.Run(pool_, [&](int thread, int64_t begin, int64_t end) {
      Complex* const whole = static_cast<Complex*>(args.scratch) + thread * length_;
      for (int64_t row = begin; row < end; ++row) {
        TransformRow(*static_cast<State*>(args.state)->each[thread], args.inputs[0], row, whole);
        if (inverse_)
          std::reverse(whole + 1, whole + length_);  // Its frequencies are the negative ones.
        std::copy_n(whole, count_, args.output<Complex>(0) + row * count_);
      }
    });
    return {};
  }

 private:
  using Complex = std::complex<T>;

  struct State final : KernelState {
    std::vector<std::unique_ptr<Transformer<T>>> each;
  };

  static int64_t SamplesIn(const Shape& shape) { return shape[shape.rank() - 2]; }

  void TransformRow(Transformer<T>& transformer, const void* rows, int64_t row, Complex* to) const {
    is_real_ ? transformer.Transform(static_cast<const T*>(rows) + row * length_, to)
             : transformer.Transform(static_cast<const Complex*>(rows) + row * length_, to);
  }

  ThreadPool& pool_;
  bool inverse_;
  int64_t length_;
  int64_t count_;
  bool is_real_;
  WorkSplit split_;
};

constexpr CpuKernels kFourierRows[] = {
    {"WeirFourier", Offer<FourierKernel<float>>, false, {kFloat32}},
    {"WeirFourier", Offer<FourierKernel<double>>, false, {kFloat64}}};

}  // namespace

std::span<const CpuKernels> FourierKernels() { return kFourierRows; }

}  // namespace weir::cpu
