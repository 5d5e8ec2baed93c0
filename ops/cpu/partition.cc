// DynamicPartition and DynamicStitch. Both give the same result with any number of threads.

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "weir/core/errors.h"
#include "weir/ops/axes.h"
#include "weir/ops/cpu/copy_loops.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/reduce_loops.h"

namespace weir::cpu {
namespace {

// A row costs at least a scattered store, which is like streaming this many bytes.
constexpr int64_t kLeastRowBytes = 32;

// A counting sort. Each thread counts its share of the rows, which fixes where each share begins in
// each part, and then moves its share there.
template <typename T>
class PartitionKernel final : public Kernel {
 public:
  static constexpr std::string_view kName = "weir:partition";

  PartitionKernel(const Problem& problem, ThreadPool& pool)
      : pool_(pool),
        parts_(problem.num_outputs()),
        rows_(problem.input(1).shape.num_elements()),
        row_(AxesFrom(problem.input(0).shape, problem.input(1).shape.rank())),
        width_(row_.num_elements()),
        split_(SplitByBytes(pool, rows_, kLeastRowBytes + width_ * sizeof(T))) {
    needs_.scratch_bytes = split_.parts() * SlotsPerThread() * sizeof(Slot);
  }

  Status Measure(const KernelArgs& args, std::span<Shape> shapes) const override {
    const int32_t* partitions = args.input<int32_t>(1);
    split_.Run(pool_, [&](int thread, int64_t begin, int64_t end) {
      Slot* slots = SlotsOf(args, thread);
      const uint32_t bad = parts_;  // One more slot counts the entries that are out of range.
      std::fill_n(slots, bad + 1, Slot{0});
      for (int64_t i = begin; i < end; ++i) ++slots[std::min<uint32_t>(partitions[i], bad)].rows;
    });
    for (int part = 0; part <= parts_; ++part) {
      int64_t rows = 0;
      for (int thread = 0; thread < split_.parts(); ++thread) {
        rows += std::exchange(SlotsOf(args, thread)[part].rows, rows);
      }
      if (part < parts_) shapes[part] = WithAxis(row_, 0, rows);
      if (part == parts_ && rows > 0) return OutOfRange(partitions);
    }
    return {};
  }

  Status Run(const KernelArgs& args) const override {
    split_.Run(pool_, [&](int thread, int64_t begin, int64_t end) {
      const T* data = args.input<T>(0);
      const int32_t* partitions = args.input<int32_t>(1);
      const int64_t width = width_;
      Slot* slots = SlotsOf(args, thread);
      for (int part = 0; part < parts_; ++part) {
        slots[part].next = args.output<T>(part) + slots[part].rows * width;
      }
      if (width == 1) {
        for (int64_t i = begin; i < end; ++i) *slots[partitions[i]].next++ = data[i];
        return;
      }
      for (int64_t i = begin; i < end; ++i) {
        T*& next = slots[partitions[i]].next;
        next = std::copy_n(data + i * width, width, next);
      }
    });
    return {};
  }

 private:
  // What one thread knows of one part.
  union Slot {
    int64_t rows;  // Its own as it counts, and then those of the threads before it.
    T* next;
  };

  // With a gap, so that no two threads write one cache line or a pair that is fetched together.
  int64_t SlotsPerThread() const { return parts_ + 1 + 128 / sizeof(Slot); }
  Slot* SlotsOf(const KernelArgs& args, int thread) const {
    return static_cast<Slot*>(args.scratch) + thread * SlotsPerThread();
  }

  Status OutOfRange(const int32_t* partitions) const {
    const int32_t* bad = std::find_if(partitions, partitions + rows_,
                                      [&](int32_t part) { return part < 0 || part >= parts_; });
    return InvalidArgument("partitions[", bad - partitions, "] is ", *bad, ", not in [0, ", parts_,
                           ")");
  }

  ThreadPool& pool_;
  int parts_;
  int64_t rows_;
  Shape row_;
  int64_t width_;
  WorkSplit split_;
};

// Each thread owns a band of the output. It goes through all the indices in order and takes the
// rows that fall in its band, so the last writer wins and no two threads write one row.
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
      lengths_.push_back(problem.input(list).shape.num_elements());
      total_ += lengths_.back();
    }
    const int64_t row_bytes = width_ * sizeof(T);
    threads_ = SplitByBytes(pool, total_, kLeastRowBytes + row_bytes);
    marks_rows_ = row_bytes >= kLeastRowBytes;
    needs_.scratch_bytes = sizeof(int64_t) + (marks_rows_ ? total_ : 0);
  }

  Status Measure(const KernelArgs& args, std::span<Shape> shapes) const override {
    int64_t rows = 0;
    for (int list = 0; list < lists_; ++list) {
      const int32_t* indices = args.input<int32_t>(list);
      uint32_t highest = 0;  // As unsigned numbers the negative ones are the highest.
      maximum_(indices, &highest, 1, lengths_[list]);
      if (!std::in_range<int32_t>(highest)) {
        const int32_t* bad = std::find(indices, indices + lengths_[list], highest);
        return InvalidArgument("indices[", list, "][", bad - indices, "] is negative: ", *bad);
      }
      if (lengths_[list] > 0) rows = std::max(rows, int64_t{highest} + 1);
    }
    *static_cast<int64_t*>(args.scratch) = rows;
    shapes[0] = WithAxis(row_, 0, rows);
    return {};
  }

  Status Run(const KernelArgs& args) const override {
    const int64_t rows = *static_cast<const int64_t*>(args.scratch);
    // With more rows than indices the marks would not fit.
    bool* written = marks_rows_ && rows <= total_
                        ? static_cast<bool*>(At(args.scratch, 1, sizeof(int64_t)))
                        : nullptr;
    threads_.Run(pool_, [&](int part, int64_t, int64_t) {
      const int64_t begin = rows * part / threads_.parts(),
                    end = rows * (part + 1) / threads_.parts();
      if (written != nullptr) {
        std::fill(written + begin, written + end, false);
      } else {
        Clear(args, begin, end);
      }
      for (int list = 0; list < lists_; ++list) Scatter(args, list, begin, end, written);
      for (int64_t row = begin; written != nullptr && row < end; ++row) {
        if (!written[row]) Clear(args, row, row + 1);
      }
    });
    return {};
  }

 private:
  void Clear(const KernelArgs& args, int64_t begin, int64_t end) const {
    std::fill(args.output<T>(0) + begin * width_, args.output<T>(0) + end * width_, T());
  }

  void Scatter(const KernelArgs& args, int list, int64_t begin, int64_t end, bool* written) const {
    const int32_t* indices = args.input<int32_t>(list);
    const T* data = args.input<T>(lists_ + list);
    T* output = args.output<T>(0);
    const int64_t length = lengths_[list], width = width_;
    const auto owned = [=](int64_t row) {
      return static_cast<uint64_t>(row - begin) < static_cast<uint64_t>(end - begin);
    };
    if (width == 1 && written == nullptr) {
      // Shuffled indices would make a branch unpredictable, so the other rows go to a sink.
      T sink;
      for (int64_t i = 0; i < length; ++i) {
        T* const to = output + indices[i];
        *(__builtin_expect_with_probability(owned(indices[i]), true, 0.5) ? to : &sink) = data[i];
      }
      return;
    }
    for (int64_t i = 0; i < length; ++i) {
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
  RowLoop maximum_ = FindReduceLoops("Max", kUInt32).each_row;
  std::vector<int64_t> lengths_;
  int64_t total_ = 0;
  WorkSplit threads_;
  // Whether rows are so wide that marking the written ones is cheaper than clearing them all first.
  bool marks_rows_ = false;
};

template <template <typename> class K>
void OfferByStorage(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  VisitStorage(problem.output(0).dtype,
               [&]<typename T>(std::type_identity<T>) { Offer<K<T>>(problem, pool, candidates); });
}

constexpr CpuKernels kRows[] = {
    {"DynamicPartition", OfferByStorage<PartitionKernel>},
    {"DynamicStitch", OfferByStorage<StitchKernel>},
};

}  // namespace
}  // namespace weir::cpu

namespace weir {

std::span<const CpuKernels> PartitionKernels() { return cpu::kRows; }

}  // namespace weir
