// Ranking and finding. Numbers are sorted as 64-bit keys, so that one sort serves every dtype.

#include <bit>
#include <cmath>

#include "weir/core/dtype_table.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/indices.h"
#include "weir/ops/cpu/own_kernel.h"

namespace weir::cpu {
namespace {

struct Entry {
  uint64_t key;
  int64_t index;

  friend auto operator<=>(const Entry&, const Entry&) = default;
};

constexpr uint64_t kSignBit = uint64_t{1} << 63;
constexpr uint64_t kKeyOfNan = 0;

// Larger numbers have smaller keys. Both zeros have the same one, and NaN has the smallest.
template <typename T>
uint64_t KeyOf(const T& x) {
  if constexpr (std::floating_point<T>) {
    const auto bits = std::bit_cast<uint64_t>(x == 0 ? 0.0 : static_cast<double>(x));
    return std::isnan(x) ? kKeyOfNan : (bits & kSignBit) != 0 ? bits : ~bits ^ kSignBit;
  } else if constexpr (std::integral<T>) {
    return ~static_cast<uint64_t>(x) ^ (std::is_signed_v<T> ? kSignBit : 0);
  } else {
    return 0;
  }
}

std::span<Entry> WriteEntries(DType dtype, const void* x, void* entries, int64_t count) {
  const std::span all(static_cast<Entry*>(entries), count);
  std::ignore = VisitDType<kOrdered>(dtype, [&]<typename T>(std::type_identity<T>) {
    for (int64_t i = 0; i < count; ++i) all[i] = {KeyOf(static_cast<const T*>(x)[i]), i};
  });
  return all;
}

std::unique_ptr<Kernel> MakeTopK(const Problem& problem, ThreadPool& pool) {
  const DType dtype = problem.input(0).dtype;
  const DType index_dtype = problem.output(1).dtype;
  const int64_t size = SizeOf(dtype);
  const int64_t columns = problem.input(0).shape.sizes().back();
  const int64_t k = problem.output(0).shape.sizes().back();
  const int64_t scratch_per_thread = columns * sizeof(Entry);
  const WorkSplit split =
      SplitByBytes(pool, problem.output(0).shape.num_elements() / k, 4 * scratch_per_thread);
  const auto run = [=, &pool](const KernelArgs& args) {
    split.Run(pool, [&](int thread, int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const void* x = At(args.inputs[0], row * columns, size);
        const std::span entries =
            WriteEntries(dtype, x, At(args.scratch, thread, scratch_per_thread), columns);
        std::ranges::partial_sort(entries, entries.begin() + k);
        for (int64_t i = 0; i < k; ++i) {
          CopyArray(dtype, At(x, entries[i].index, size), At(args.outputs[0], row * k + i, size),
                    1);
          StoreIndex(args.outputs[1], index_dtype, row * k + i, entries[i].index);
        }
      }
    });
    return Status();
  };
  return KernelOf(run, split.parts() * scratch_per_thread);
}

std::unique_ptr<Kernel> MakeInTopK(const Problem& problem, ThreadPool& /*pool*/) {
  return KernelOf([shape = problem.input(0).shape,
                   dtype = problem.input(1).dtype](const KernelArgs& args) {
    const Indices targets{args.inputs[1], dtype};
    const int64_t k = Indices{args.inputs[2], dtype}[0];
    for (int64_t row = 0; row < shape[0]; ++row) {
      const std::span scores(args.input<float>(0) + row * shape[1], shape[1]);
      const int64_t target = targets[row];
      args.output<bool>(0)[row] =
          0 <= target && target < shape[1] &&
          std::ranges::all_of(
              scores, [](float score) { return std::isfinite(score); }) &&
          std::ranges::count_if(scores, [&](float score) { return score > scores[target]; }) < k;
    }
    return Status();
  });
}

// Sorting puts equal elements side by side, with the first of them in front.
class UniqueKernel final : public Kernel {
 public:
  static constexpr std::string_view kName = "weir:unique";

  UniqueKernel(const Problem& problem, ThreadPool& /*pool*/)
      : dtype_(problem.input(0).dtype),
        index_dtype_(problem.output(1).dtype),
        count_(problem.input(0).shape[0]),
        gives_counts_(problem.num_outputs() == 3) {
    needs_.scratch_bytes = count_ * (sizeof(Entry) + sizeof(Match));
  }

  Status Measure(const KernelArgs& args, std::span<Shape> shapes) const override {
    const std::span entries = WriteEntries(dtype_, args.inputs[0], Matches(args) + count_, count_);
    const auto* strings = dtype_ == kString ? args.input<std::string>(0) : nullptr;
    const auto compare = [&](const Entry& a, const Entry& b) {
      return strings ? strings[a.index] <=> strings[b.index] : a.key <=> b.key;
    };
    std::ranges::sort(entries, [&](const Entry& a, const Entry& b) {
      const std::strong_ordering order = compare(a, b);
      return order != 0 ? order < 0 : a.index < b.index;
    });
    int64_t distinct = 0;
    const Entry* first = nullptr;
    for (const Entry& entry : entries) {
      const bool nan = kFloats.contains(dtype_) && entry.key == kKeyOfNan;
      if (first == nullptr || nan || compare(*first, entry) != 0) {
        first = &entry;
        ++distinct;
      }
      Matches(args)[entry.index] = {first->index, 0};
      ++Matches(args)[first->index].count;
    }
    shapes[0] = {distinct};
    if (gives_counts_) shapes[2] = {distinct};
    return {};
  }

  Status Run(const KernelArgs& args) const override {
    const int64_t size = SizeOf(dtype_);
    const Indices positions{args.outputs[1], index_dtype_};
    int64_t distinct = 0;
    for (int64_t i = 0; i < count_; ++i) {
      const auto [first, count] = Matches(args)[i];
      StoreIndex(args.outputs[1], index_dtype_, i, first == i ? distinct : positions[first]);
      if (first != i) continue;
      CopyArray(dtype_, At(args.inputs[0], i, size), At(args.outputs[0], distinct, size), 1);
      if (gives_counts_) StoreIndex(args.outputs[2], index_dtype_, distinct, count);
      ++distinct;
    }
    return {};
  }

 private:
  struct Match {
    int64_t first;  // The first element that equals this one.
    int64_t count;  // For such a first, how many there are.
  };

  static Match* Matches(const KernelArgs& args) { return static_cast<Match*>(args.scratch); }

  DType dtype_;
  DType index_dtype_;
  int64_t count_;
  bool gives_counts_;
};

class WhereKernel final : public Kernel {
 public:
  static constexpr std::string_view kName = "weir:where";

  WhereKernel(const Problem& problem, ThreadPool& /*pool*/) : input_(problem.input(0)) {}

  Status Measure(const KernelArgs& args, std::span<Shape> shapes) const override {
    int64_t count = 0;
    ForEachTrue(args, [&](int64_t) { ++count; });
    shapes[0].set(0, count);
    return {};
  }

  Status Run(const KernelArgs& args) const override {
    const Shape& shape = input_.shape;
    auto* subscript = args.output<int64_t>(0);
    ForEachTrue(args, [&](int64_t position) {
      for (int axis = shape.rank() - 1; axis >= 0; position /= shape[axis--]) {
        subscript[axis] = position % shape[axis];
      }
      subscript += shape.rank();
    });
    return {};
  }

 private:
  void ForEachTrue(const KernelArgs& args, const auto& visit) const {
    std::ignore = VisitDType<kArithmetic>(input_.dtype, [&]<typename T>(std::type_identity<T>) {
      for (int64_t i = 0, count = input_.shape.num_elements(); i < count; ++i) {
        if (args.input<T>(0)[i] != T{0}) visit(i);
      }
    });
  }

  Operand input_;
};

constexpr CpuKernels kSearchRows[] = {
    {"InTopKV2", OfferMade<MakeInTopK>}, {"TopKV2", OfferMade<MakeTopK>},
    {"Unique", Offer<UniqueKernel>},     {"UniqueWithCounts", Offer<UniqueKernel>},
    {"Where", Offer<WhereKernel>},
};

}  // namespace

std::span<const CpuKernels> SearchKernels() { return kSearchRows; }

}  // namespace weir::cpu
