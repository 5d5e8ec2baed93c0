// DynamicStitch.

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "weir/core/errors.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/movement/scatter.h"
#include "weir/ops/cpu/simd/reduce_loops.h"
#include "weir/ops/geometry/axes.h"

namespace weir::cpu {
namespace {

// Each thread owns a band of the output. It goes through the indices in order and takes the rows
// that fall in its band, so the last writer wins and no two threads write one row. Indices that
// came from a partition are sorted, so it can skip most blocks of them that it does not need.
template <typename T>
class StitchKernel final : public Kernel {
 public:
  static constexpr std::string_view kName = "weir:stitch";

  StitchKernel(const Problem& problem, ThreadPool& pool)
      : pool_(pool),
        lists_(problem.num_inputs / 2),
        row_(AxesFrom(problem.input(lists_).shape, problem.input(0).shape.rank())),
        width_(row_.num_elements()) {
    for (int list = 0; list < lists_; ++list) {
      const int64_t length = problem.input(list).shape.num_elements();
      for (int64_t begin = 0; begin < length; begin += kBlockLength) {
        blocks_.push_back({list, begin, std::min(length, begin + kBlockLength)});
      }
      total_ += length;
    }
    const int64_t row_bytes = width_ * sizeof(T);
    threads_ = SplitByBytes(pool, total_, kLeastRowBytes + row_bytes).parts();
    marks_rows_ = row_bytes >= kLeastRowBytes;
    needs_.scratch_bytes = blocks_.size() * sizeof(Extent) + (marks_rows_ ? total_ : 0);
  }

  Status Measure(const KernelArgs& args, std::span<Shape> shapes) const override {
    const std::span<Extent> extents = ExtentsIn(args);
    Share(std::ssize(blocks_), [&](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i) {
        const auto [list, begin, end] = blocks_[i];
        minimum_(args.input<int32_t>(list) + begin, &extents[i].lowest, 1, end - begin);
        maximum_(args.input<int32_t>(list) + begin, &extents[i].highest, 1, end - begin);
      }
    });
    for (size_t i = 0; i < blocks_.size(); ++i) {
      if (extents[i].lowest >= 0) continue;
      const int32_t* indices = args.input<int32_t>(blocks_[i].list);
      const int32_t* bad = std::find(indices, indices + blocks_[i].end, extents[i].lowest);
      return InvalidArgument("indices[", blocks_[i].list, "][", bad - indices,
                             "] is negative: ", *bad);
    }
    shapes[0] = WithAxis(row_, 0, RowsFor(extents));
    return {};
  }

  Status Run(const KernelArgs& args) const override {
    const std::span<Extent> extents = ExtentsIn(args);
    const int64_t rows = RowsFor(extents);
    // With more rows than indices the marks would not fit.
    bool* written = marks_rows_ && rows <= total_
                        ? static_cast<bool*>(At(args.scratch, std::ssize(extents), sizeof(Extent)))
                        : nullptr;
    const int64_t band = BandFor(extents);
    Share(rows, [&](int64_t first, int64_t last) {
      for (; first < last; first += band) Fill(args, first, std::min(first + band, last), written);
    });
    return {};
  }

 private:
  static constexpr int64_t kBlockLength = 1024;

  // Some positions in one list of indices.
  struct Block {
    int list;
    int64_t begin;
    int64_t end;
  };

  // The indices of a block, as Measure leaves them at the start of the scratch.
  struct Extent {
    int32_t lowest;
    int32_t highest;
  };

  std::span<Extent> ExtentsIn(const KernelArgs& args) const {
    return {static_cast<Extent*>(args.scratch), blocks_.size()};
  }

  static int64_t RowsFor(std::span<const Extent> extents) {
    return extents.empty() ? 0
                           : int64_t{std::ranges::max(extents, {}, &Extent::highest).highest} + 1;
  }

  // The rows to fill at a time. If they fit in L2, they stay there from one list to the next. But a
  // block is read for each band that it reaches into, so a band is several times as wide as that.
  int64_t BandFor(std::span<const Extent> extents) const {
    constexpr int64_t kCacheBytes = 256 << 10;
    int64_t band = 1 + kCacheBytes / std::max<int64_t>(width_ * sizeof(T), 1);
    for (const auto [lowest, highest] : extents)
      band = std::max(band, 4 * int64_t{highest - lowest});
    return band;
  }

  // Calls body(first, last) for each thread's share of `count` things.
  template <typename Body>
  void Share(int64_t count, const Body& body) const {
    WorkSplit(pool_, count, count / threads_).Run(pool_, [&](int, int64_t first, int64_t last) {
      body(first, last);
    });
  }

  void Clear(const KernelArgs& args, int64_t first, int64_t last) const {
    std::fill(args.output<T>(0) + first * width_, args.output<T>(0) + last * width_, T());
  }

  // Writes the output's rows [first, last).
  void Fill(const KernelArgs& args, int64_t first, int64_t last, bool* written) const {
    if (written != nullptr) {
      std::fill(written + first, written + last, false);
    } else {
      Clear(args, first, last);
    }
    const std::span<const Extent> extents = ExtentsIn(args);
    for (size_t i = 0; i < blocks_.size(); ++i) {
      if (extents[i].highest < first || extents[i].lowest >= last) continue;
      Scatter(args, blocks_[i], first, last, written);
    }
    for (int64_t row = first; written != nullptr && row < last; ++row) {
      if (!written[row]) Clear(args, row, row + 1);
    }
  }

  // Copies the rows of `block` that belong in [first, last).
  void Scatter(const KernelArgs& args, Block block, int64_t first, int64_t last,
               bool* written) const {
    const int32_t* indices = args.input<int32_t>(block.list);
    const T* data = args.input<T>(lists_ + block.list);
    T* output = args.output<T>(0);
    const int64_t width = width_;
    const auto owned = [=](int64_t row) {
      return static_cast<uint64_t>(row - first) < static_cast<uint64_t>(last - first);
    };
    if (width == 1 && written == nullptr) {
      // Shuffled indices would make a branch unpredictable, so the other rows go to a sink.
      T sink;
      return InBatches(block.begin, block.end, [=, &sink](int64_t i, auto size) {
        std::array<T*, size> to;
        Unrolled(size, [&](int k) {
          T* const row = output + indices[i + k];
          to[k] = __builtin_expect_with_probability(owned(indices[i + k]), true, 0.5) ? row : &sink;
        });
        CopyBatch(data + i, to);
      });
    }
    for (int64_t i = block.begin; i < block.end; ++i) {
      const int64_t row = indices[i];
      if (!owned(row)) continue;
      std::copy_n(data + i * width, width, output + row * width);
      if (written != nullptr) written[row] = true;
    }
  }

  ThreadPool& pool_;
  int lists_;
  Shape row_;
  int64_t width_;
  RowLoop minimum_ = FindReduceLoops("Min", kInt32).each_row;
  RowLoop maximum_ = FindReduceLoops("Max", kInt32).each_row;
  std::vector<Block> blocks_;
  int64_t total_ = 0;  // Indices in all the lists.
  int threads_ = 1;
  // Whether rows are so wide that marking the written ones is cheaper than clearing them all first.
  bool marks_rows_ = false;
};

constexpr CpuKernels kStitchRows[] = {AnyDType("DynamicStitch", OfferByStorage<StitchKernel>)};

}  // namespace

std::span<const CpuKernels> StitchKernels() { return kStitchRows; }

}  // namespace weir::cpu
