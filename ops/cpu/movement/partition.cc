// DynamicPartition.

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "weir/core/errors.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/movement/scatter.h"
#include "weir/ops/geometry/axes.h"

namespace weir::cpu {
namespace {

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
      InBatches(begin, end, [=](int64_t i, auto size) {
        std::array<uint32_t, size> parts;
        Unrolled(size, [&](int k) { parts[k] = std::min<uint32_t>(partitions[i + k], bad); });
        Unrolled(size, [&](int k) { ++slots[parts[k]].rows; });
      });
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
        return InBatches(begin, end, [=](int64_t i, auto size) {
          std::array<Slot*, size> parts;
          std::array<T*, size> to;
          Unrolled(size, [&](int k) { parts[k] = slots + partitions[i + k]; });
          Unrolled(size, [&](int k) { to[k] = parts[k]->next++; });
          CopyBatch(data + i, to);
        });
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

constexpr CpuKernels kPartitionRows[] = {
    AnyDType("DynamicPartition", OfferByStorage<PartitionKernel>)};

}  // namespace

std::span<const CpuKernels> PartitionKernels() { return kPartitionRows; }

}  // namespace weir::cpu
