// Philox 4x32-10 (Salmon et al., SC11), and TensorFlow's ways from its bits to numbers. Each group
// of outputs has its own blocks of the stream, so the threads can start anywhere.

#include "weir/ops/random.h"

#include <array>
#include <bit>
#include <cmath>
#include <numbers>
#include <random>

#include "weir/core/dtype_table.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/indices.h"
#include "weir/ops/cpu/own_kernel.h"

namespace weir::cpu {
namespace {

using Block = std::array<uint32_t, 4>;

struct Stream {
  // The bits of the block that is `skip` after the stream's start.
  Block operator[](uint64_t skip) const {
    const uint64_t low = counter[0] + skip;
    auto x = std::bit_cast<Block>(std::array{low, counter[1] + (low < skip)});
    auto round_key = std::bit_cast<std::array<uint32_t, 2>>(key);
    for (int round = 0; round < 10; ++round) {
      const uint64_t first = uint64_t{0xD2511F53} * x[0];
      const uint64_t second = uint64_t{0xCD9E8D57} * x[2];
      x = {static_cast<uint32_t>(second >> 32) ^ x[1] ^ round_key[0], static_cast<uint32_t>(second),
           static_cast<uint32_t>(first >> 32) ^ x[3] ^ round_key[1], static_cast<uint32_t>(first)};
      round_key = {round_key[0] + 0x9E3779B9, round_key[1] + 0xBB67AE85};
    }
    return x;
  }

  uint64_t key;
  std::array<uint64_t, 2> counter;
};

// The numbers that one block gives.
template <typename T>
using Group = std::array<T, sizeof(T) == 8 ? 2 : 4>;

// The blocks that are set aside for each number of a stateful op.
constexpr uint64_t kBlocksPerNumber = 256;

// Random bits under the exponent of 1 give a number in [1, 2).
template <typename T>
Group<T> Uniform(const Block& bits) {
  Group<T> group;
  for (size_t i = 0; i < group.size(); ++i) {
    if constexpr (std::same_as<T, double>) {
      group[i] = std::bit_cast<double>(uint64_t{0x3FF00000 | (bits[2 * i] & 0xFFFFF)} << 32 |
                                       bits[2 * i + 1]) -
                 1;
    } else if constexpr (std::same_as<T, float>) {
      group[i] = std::bit_cast<float>(0x3F800000 | (bits[i] & 0x7FFFFF)) - 1;
    } else {
      constexpr uint32_t kSteps = std::same_as<T, Float16> ? 1024 : 128;
      group[i] = T(static_cast<float>(bits[i] % kSteps) / kSteps);
    }
  }
  return group;
}

template <typename T>
using Wide = std::conditional_t<std::same_as<T, double>, double, float>;

// The Box-Muller transform.
template <typename T>
Group<T> WideNormal(const Block& bits) {
  Group<T> group = Uniform<T>(bits);
  for (size_t i = 0; i < group.size(); i += 2) {
    const T radius = std::sqrt(-2 * std::log(std::max(group[i], T(1e-7))));
    const auto angle = static_cast<T>(2 * std::numbers::pi * group[i + 1]);
    group[i] = radius * std::sin(angle);
    group[i + 1] = radius * std::cos(angle);
  }
  return group;
}

enum class Distribution : uint8_t { kUniform, kNormal, kTruncated };

template <typename T>
Group<T> Draw(Distribution distribution, const Stream& stream, uint64_t index) {
  if (distribution == Distribution::kUniform) return Uniform<T>(stream[index]);
  Group<T> group;
  const bool truncated = distribution == Distribution::kTruncated;
  uint64_t block = truncated ? index * group.size() * kBlocksPerNumber / 4 : index;
  for (size_t filled = 0; filled < group.size();) {
    for (const Wide<T> x : WideNormal<Wide<T>>(stream[block++])) {
      if (filled < group.size() && (!truncated || std::abs(x) < 2)) group[filled++] = T(x);
    }
  }
  return group;
}

class RandomKernel final : public Kernel {
 public:
  static constexpr std::string_view kName = "weir:philox";

  RandomKernel(const Problem& problem, ThreadPool& pool, Distribution distribution)
      : pool_(pool),
        distribution_(distribution),
        dtype_(problem.output(0).dtype),
        count_(problem.output(0).shape.num_elements()),
        group_(SizeOf(dtype_) == 8 ? 2 : 4),
        split_(SplitByBytes(pool, (count_ + group_ - 1) / group_, 512)),
        used_(std::static_pointer_cast<RandomStream>(problem.resource)) {
    if (used_ == nullptr) return;
    const auto& options = problem.params<RandomOptions>();
    seeded_ = {static_cast<uint64_t>(options.seed), {0, static_cast<uint64_t>(options.seed2)}};
    if (options.seed != 0 || options.seed2 != 0) return;
    std::random_device entropy;
    start_ = uint64_t{entropy()} << 32 | entropy();
  }

  Status Run(const KernelArgs& args) const override {
    Stream stream = seeded_;
    if (used_ != nullptr) {
      uint64_t unused = 0;
      used_->position.compare_exchange_strong(unused, start_);
      stream.counter[0] = used_->position.fetch_add(count_ * kBlocksPerNumber);
    } else if (const int32_t algorithm = *args.input<int32_t>(3);
               algorithm != 1 && algorithm != 3) {
      return InvalidArgument("the algorithm is ", algorithm,
                             " but must be 1, for Philox, or 3, for any");
    } else {
      stream = {*args.input<uint64_t>(1), {args.input<uint64_t>(2)[0], args.input<uint64_t>(2)[1]}};
    }
    return VisitDType<kFloats | kIndices | DTypeSet{kUInt32, kUInt64}>(
        dtype_, [&]<typename T>(std::type_identity<T>) {
          if constexpr (kFloats.contains(kDTypeOf<T>)) {
            Fill<T>(args, [&](uint64_t index) { return Draw<T>(distribution_, stream, index); });
            return Status();
          } else {
            return FillIntegers<T>(args, stream);
          }
        });
  }

 private:
  template <typename T>
  void Fill(const KernelArgs& args, absl::FunctionRef<Group<T>(uint64_t)> draw) const {
    split_.Run(pool_, [&](int, int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        std::copy_n(draw(i).begin(), std::min(group_, count_ - i * group_),
                    args.output<T>(0) + i * group_);
      }
    });
  }

  template <typename T>
  Status FillIntegers(const KernelArgs& args, const Stream& stream) const {
    using Bits = std::make_unsigned_t<T>;
    const T low = *args.input<T>(4);
    const T high = *args.input<T>(5);
    if (low >= high) return InvalidArgument("there is no integer in [", low, ", ", high, ")");
    const Bits range = static_cast<Bits>(high) - static_cast<Bits>(low);
    Fill<Bits>(args, [&](uint64_t index) {
      auto group = std::bit_cast<Group<Bits>>(stream[index]);
      for (Bits& bits : group) bits = low + bits % range;
      return group;
    });
    return {};
  }

  ThreadPool& pool_;
  Distribution distribution_;
  DType dtype_;
  int64_t count_;
  int64_t group_;
  WorkSplit split_;
  std::shared_ptr<RandomStream> used_;  // Null if stateless.
  Stream seeded_{};
  // With no seed the stream starts anywhere, so that its position is all a checkpoint needs.
  uint64_t start_ = 0;
};

// One block of Philox scrambles the seed, so that near seeds give unrelated streams.
std::unique_ptr<Kernel> MakeKeyCounter(const Problem& problem, ThreadPool& /*pool*/) {
  return KernelOf([dtype = problem.input(0).dtype](const KernelArgs& args) {
    const Indices seed{args.inputs[0], dtype};
    const Stream scrambler{0x02461E293EC8F720,
                           {static_cast<uint64_t>(seed[0]), static_cast<uint64_t>(seed[1])}};
    const auto [key, counter] = std::bit_cast<std::array<uint64_t, 2>>(scrambler[0]);
    *args.output<uint64_t>(0) = key;
    std::ranges::copy(std::array<uint64_t, 2>{0, counter}, args.output<uint64_t>(1));
    return Status();
  });
}

constexpr CpuKernels kRandomRows[] = {
    AnyDType("RandomStandardNormal", Offer<RandomKernel, Distribution::kNormal>),
    AnyDType("RandomUniform", Offer<RandomKernel, Distribution::kUniform>),
    AnyDType("StatelessRandomGetKeyCounter", OfferMade<MakeKeyCounter>),
    AnyDType("StatelessRandomNormalV2", Offer<RandomKernel, Distribution::kNormal>),
    AnyDType("StatelessRandomUniformIntV2", Offer<RandomKernel, Distribution::kUniform>),
    AnyDType("StatelessRandomUniformV2", Offer<RandomKernel, Distribution::kUniform>),
    AnyDType("TruncatedNormal", Offer<RandomKernel, Distribution::kTruncated>),
};

}  // namespace

std::span<const CpuKernels> RandomKernels() { return kRandomRows; }

}  // namespace weir::cpu
