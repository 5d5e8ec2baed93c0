#include "weir/tools/tuning/random_workload.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <random>

namespace weir::tune {
namespace {

class Sampler {
 public:
  explicit Sampler(int64_t seed) : random_(seed) {}

  bool Chance(double probability) { return Uniform() < probability; }

  // Its logarithm is uniform.
  int64_t Size(int64_t least, int64_t most) {
    const double low = std::log(least), high = std::log(most + 1);
    return std::clamp(static_cast<int64_t>(std::exp(low + Uniform() * (high - low))), least, most);
  }

  Workload Product() {
    if (Chance(0.35)) {
      const int64_t side = Size(1, 160);
      Workload layer =
          Convolution(Images(side, side, Channels(8, 4096), Channels(8, 4096)), {}, {});
      layer.prologue = Chance(0.2);
      return layer;
    }
    const bool constant = Chance(0.7);
    const int64_t count = !constant && Chance(0.3) ? Size(2, 64) : 1;
    const int64_t rows = Chance(0.5) ? Channels(1, 16384) : Size(1, 256);
    const int64_t depth = Channels(16, Chance(0.9) ? 4096 : 65536);
    const int64_t columns = Chance(0.9) ? Channels(16, 16384) : Size(1, 32);
    return {.geometry = Workload::Matrices(count, rows, depth, columns),
            .transpose_a = Chance(constant ? 0.12 : 0.35),
            .transpose_b = Chance(0.35),
            .constant = constant};
  }

  Workload Convolution() {
    const int64_t height = Size(5, 320), width = Chance(0.75) ? height : Size(5, 640);
    WindowGeometry geometry = Images(height, width, Channels(16, 2048), Channels(16, 2048));
    Sweep down{.size = 3}, across{.size = 3};
    const double form = Uniform();
    if (form < 0.14) {  // A network's first layer.
      geometry.in_channels = OneOf({1, 1, 3, 3, 3, 4});
      geometry.out_channels = Channels(8, 128);
      down = {.size = OneOf({3, 3, 3, 5, 7, 11}), .stride = OneOf({1, 1, 2, 2, 2, 4})};
      across = {.size = Chance(0.85) ? down.size : Size(3, 24), .stride = down.stride};
    } else if (form < 0.26) {
      down.stride = across.stride = 2;
    } else if (form < 0.35) {
      down = across = {.stride = 2};
    } else if (form < 0.44) {
      down = across = {.size = 5, .stride = OneOf({1, 1, 2})};
    } else if (form < 0.53) {
      down.size = OneOf({3, 5, 7, 7});
      across.size = 1;
      if (Chance(0.5)) std::swap(down, across);
    } else if (form < 0.55) {
      down.dilation = across.dilation = Size(2, 6);
    } else if (form < 0.58) {
      geometry.groups = OneOf({2, 4, 8, 32});
      geometry.in_channels = geometry.out_channels = geometry.groups * Channels(24, 128);
    }
    return Convolution(geometry, down, across);
  }

  void AddEpilogue(Workload& workload) {
    if (!Chance(workload.constant ? 0.8 : 0.3)) return;
    workload.bias = true;
    workload.residual = Chance(0.25);
    workload.activation =
        OneOf({Activation::kNone, Activation::kRelu, Activation::kRelu, Activation::kSigmoid});
  }

 private:
  double Uniform() { return std::generate_canonical<double, 32>(random_); }

  template <typename T>
  T OneOf(std::initializer_list<T> values) {
    return values.begin()[random_() % values.size()];
  }

  // Mostly a round number, which is a multiple of 16 unless it is smaller.
  int64_t Channels(int64_t least, int64_t most) {
    const int64_t size = Size(least, most);
    if (Chance(0.12)) return size;
    const auto power = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size)));
    const int64_t unit = std::max(power / OneOf({1, 2, 4, 8}), std::min<int64_t>(power, 16));
    return size / unit * unit;
  }

  WindowGeometry Images(int64_t height, int64_t width, int64_t channels, int64_t filters) {
    return {
        Chance(0.6) ? 1 : Size(2, 32), channels, filters, 1, {.input = height}, {.input = width}};
  }

  Workload Convolution(WindowGeometry geometry, const Sweep& down, const Sweep& across) {
    const bool padded = Chance(0.8);
    for (const auto& [axis, given] :
         {std::pair(&geometry.height, down), std::pair(&geometry.width, across)}) {
      const int64_t pad = padded ? (given.span() - 1) / 2 : 0;
      const int64_t input = std::max(axis->input, given.span());
      *axis = {given.size,
               given.stride,
               given.dilation,
               pad,
               pad,
               input,
               (input + 2 * pad - given.span()) / given.stride + 1};
    }
    return {.geometry = geometry, .convolves = true};
  }

  std::mt19937_64 random_;
};

}  // namespace

double TypicalWork(DeviceType device, int threads) { return device == kGpu ? 4e9 : 4e7 * threads; }

Workload RandomWorkload(int64_t number, double typical_work, int most_threads) {
  Sampler sampler(number);
  for (;;) {
    Workload workload = number % 2 == 0 ? sampler.Product() : sampler.Convolution();
    const WindowGeometry& geometry = workload.geometry;
    workload.weights = workload.matrices() * workload.depth() * workload.columns();
    const int64_t elements =
        workload.weights + geometry.batch * (geometry.in_pixels() * geometry.in_channels +
                                             geometry.out_pixels() * geometry.out_channels);
    // Moving an element takes as long as this many multiply-adds.
    constexpr double kCostOfElement = 40;
    const double cost =
        (workload.multiply_adds() + kCostOfElement * static_cast<double>(elements)) / typical_work;
    // Each octave of the costly ones gets as much of the time.
    if (cost < 1e-3 || cost > 32 || !sampler.Chance(1 / cost)) continue;
    sampler.AddEpilogue(workload);
    const auto fewer = static_cast<unsigned>(sampler.Size(1, std::max(most_threads - 1, 1)));
    workload.threads = sampler.Chance(0.7) ? most_threads : static_cast<int>(std::bit_floor(fewer));
    return workload;
  }
}

}  // namespace weir::tune
