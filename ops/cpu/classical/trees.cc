// A step down a tree waits for two loads, so several walks go side by side: those of some rows
// through one tree, which so stays in L1, or those of a lone row through some trees.

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/geometry/forest.h"

namespace weir::cpu {
namespace {

constexpr int64_t kWalks = 8;
using Places = std::array<uint32_t, kWalks>;

// Walk i has its keys at `keys + i * stride`.
[[gnu::always_inline]] inline void WalkDown(const Forest::Node* nodes, const int64_t* keys,
                                            int64_t stride, int shallowest, int deepest,
                                            Places& places) {
  const auto step = [&] {
    uint32_t moved = 0;
#pragma GCC unroll 8
    for (int64_t i = 0; i < kWalks; ++i) {
      const Forest::Node& node = nodes[places[i]];
      const uint32_t next = node.children + (keys[i * stride + node.column] > node.threshold);
      moved |= next ^ std::exchange(places[i], next);
    }
    return moved != 0;
  };
  for (int depth = 0; depth < shallowest; ++depth) step();
  for (int depth = shallowest; depth < deepest && step();) ++depth;
}

template <typename T>
class TreeKernel final : public Kernel {
 public:
  static constexpr std::string_view kName = "weir:trees";

  TreeKernel(const Problem& problem, ThreadPool& pool)
      : pool_(pool),
        params_(problem.operations[0].params),
        forest_(params_.as<Forest>()),
        features_(problem.input(0).shape[1]),
        columns_(std::ssize(forest_.columns)),
        block_rows_(
            std::clamp<int64_t>(kBlockBytes / (8 * (columns_ + forest_.targets)) / kWalks, 1, 32) *
            kWalks),
        split_(SplitByBytes(pool, problem.input(0).shape[0], 256 * std::ssize(forest_.roots))) {
    needs_.scratch_bytes = split_.parts() * OwnWords() * sizeof(int64_t);
  }

  Status Run(const KernelArgs& args) const override {
    split_.Run(pool_, [&](int part, int64_t begin, int64_t end) {
      int64_t* const keys = static_cast<int64_t*>(args.scratch) + part * OwnWords();
      auto* const totals = reinterpret_cast<double*>(keys + block_rows_ * columns_);
      for (int64_t first = begin; first < end; first += block_rows_) {
        const int64_t rows = std::min(block_rows_, end - first), abreast = rows / kWalks * kWalks;
        MakeKeys(args.input<T>(0) + first * features_, rows, keys);
        // A minimum or a maximum starts as NaN, which fmin and fmax pass over.
        std::fill_n(totals, rows * forest_.targets, forest_.merge <= Trees::kSum ? 0 : NAN);
        WalkRows(keys, abreast, totals);
        for (int64_t row = abreast; row < rows; ++row)
          WalkTrees(keys + row * columns_, totals + row * forest_.targets);
        Finish(totals, rows * forest_.targets, args.output<T>(0) + first * forest_.targets);
      }
    });
    return {};
  }

 private:
  static constexpr int64_t kBlockBytes = 24 << 10;

  int64_t OwnWords() const { return block_rows_ * (columns_ + forest_.targets); }

  void MakeKeys(const T* x, int64_t rows, int64_t* keys) const {
    for (int64_t row = 0; row < rows; ++row, x += features_) {
      for (const auto& [feature, for_nan] : forest_.columns)
        *keys++ = std::isnan(x[feature]) ? for_nan : Forest::KeyOf(x[feature]);
    }
  }

  void WalkRows(const int64_t* keys, int64_t rows, double* totals) const {
    for (const auto& [root, shallowest, deepest] :
         std::span(forest_.roots).first(rows > 0 ? forest_.roots.size() : 0)) {
      for (int64_t row = 0; row < rows; row += kWalks) {
        Places places;
        places.fill(root);
        WalkDown(forest_.nodes.data(), keys + row * columns_, columns_, shallowest, deepest,
                 places);
        Count(places, kWalks, totals + row * forest_.targets, forest_.targets);
      }
    }
  }

  void WalkTrees(const int64_t* keys, double* totals) const {
    const int64_t trees = std::ssize(forest_.roots);
    for (int64_t first = 0; first < trees; first += kWalks) {
      Places places;
      int shallowest = 0, deepest = 0;
      for (int64_t i = 0; i < kWalks; ++i) {
        const Forest::Root& root = forest_.roots[std::min(first + i, trees - 1)];
        places[i] = root.node;
        shallowest = std::max(shallowest, root.shallowest);
        deepest = std::max(deepest, root.deepest);
      }
      WalkDown(forest_.nodes.data(), keys, 0, shallowest, deepest, places);
      Count(places, std::min(kWalks, trees - first), totals, 0);
    }
  }

  // Adds the votes of leaf i to `totals + i * stride`.
  void Count(const Places& leaves, int64_t count, double* totals, int64_t stride) const {
    if (!forest_.weights.empty()) {
      for (int64_t i = 0; i < count; ++i) totals[i * stride] += forest_.weights[leaves[i]];
      return;
    }
    for (int64_t i = 0; i < count; ++i, totals += stride) {
      for (uint32_t vote = forest_.first_votes[leaves[i]];
           vote < forest_.first_votes[leaves[i] + 1]; ++vote) {
        const auto& [target, weight] = forest_.votes[vote];
        double& total = totals[target];
        total = forest_.merge <= Trees::kSum   ? total + weight
                : forest_.merge == Trees::kMin ? std::fmin(total, weight)
                                               : std::fmax(total, weight);
      }
    }
  }

  void Finish(const double* totals, int64_t count, T* y) const {
    const double divisor = forest_.merge == Trees::kMean
                               ? std::max(static_cast<double>(forest_.roots.size()), 1.0)
                               : 1;
    for (int64_t i = 0; i < count; ++i)
      y[i] = forest_.merge > Trees::kSum && std::isnan(totals[i])
                 ? 0
                 : static_cast<T>(totals[i] / divisor);
  }

  ThreadPool& pool_;
  const Params params_;
  const Forest& forest_;
  const int64_t features_;
  const int64_t columns_;
  const int64_t block_rows_;
  const WorkSplit split_;
};

constexpr CpuKernels kTreeRows[] = {{"WeirTrees", Offer<TreeKernel<float>>, false, {kFloat32}},
                                    {"WeirTrees", Offer<TreeKernel<double>>, false, {kFloat64}}};

}  // namespace

std::span<const CpuKernels> TreeKernels() { return kTreeRows; }

}  // namespace weir::cpu
