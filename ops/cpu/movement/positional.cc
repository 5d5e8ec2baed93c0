#include "weir/ops/positional.h"

#include "weir/core/dtype_table.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/indices.h"
#include "weir/ops/cpu/own_kernel.h"

namespace weir::cpu {
namespace {

// Sets `count` elements to `*value`, or to zero if that is null.
void FillArray(DType dtype, const void* value, void* to, int64_t count) {
  VisitStorage(dtype, [&]<typename T>(std::type_identity<T>) {
    std::fill_n(static_cast<T*>(to), count, value ? *static_cast<const T*>(value) : T());
  });
}

std::unique_ptr<Kernel> MakeRange(const Problem& problem, ThreadPool& /*pool*/) {
  return KernelOf([dtype = problem.output(0).dtype,
                   count = problem.output(0).shape[0]](const KernelArgs& args) {
    return VisitDType<kIndices | (kFloats - kHalves)>(
        dtype, [&]<typename T>(std::type_identity<T>) {
          using Wrapping = std::conditional_t<std::integral<T>, uint64_t, T>;
          const T start = *args.input<T>(0);
          const T step = *args.input<T>(2);
          for (int64_t i = 0; i < count; ++i)
            args.output<T>(0)[i] = static_cast<T>(start + static_cast<Wrapping>(i) * step);
        });
  });
}

std::unique_ptr<Kernel> MakeOneHot(const Problem& problem, ThreadPool& /*pool*/) {
  const auto& [dtype, shape, constant] = problem.output(0);
  const int axis = *ResolveAxis(problem.params<int64_t>(), shape.rank());
  return KernelOf([dtype, depth = shape[axis], inner = AxesFrom(shape, axis + 1).num_elements(),
                   count = problem.input(0).shape.num_elements(),
                   index_dtype = problem.input(0).dtype](const KernelArgs& args) {
    const Indices indices{args.inputs[0], index_dtype};
    FillArray(dtype, args.inputs[3], args.outputs[0], count * depth);
    for (int64_t i = 0; i < count; ++i) {
      if (indices[i] < 0 || indices[i] >= depth) continue;
      const int64_t position = (i / inner * depth + indices[i]) * inner + i % inner;
      CopyArray(dtype, args.inputs[2], At(args.outputs[0], position, SizeOf(dtype)), 1);
    }
    return Status();
  });
}

std::unique_ptr<Kernel> MakeBandPart(const Problem& problem, ThreadPool& /*pool*/) {
  const auto& [dtype, shape, constant] = problem.input(0);
  return KernelOf([dtype, rows = shape[shape.rank() - 2], columns = shape[shape.rank() - 1],
                   count = shape.num_elements(),
                   index_dtype = problem.input(1).dtype](const KernelArgs& args) {
    const int64_t below = Indices{args.inputs[1], index_dtype}[0];
    const int64_t above = Indices{args.inputs[2], index_dtype}[0];
    if (below > rows || above > columns) {
      return InvalidArgument("a ", rows, " by ", columns, " matrix has no band from ", below,
                             " below to ", above, " above");
    }
    const int64_t size = SizeOf(dtype);
    for (int64_t line = 0; line < count / columns; ++line) {
      const int64_t row = line % rows;
      const int64_t begin = below < 0 ? 0 : std::clamp<int64_t>(row - below, 0, columns);
      const int64_t end = above < 0 ? columns : std::min(row + above + 1, columns);
      const auto out = [&](int64_t column) {
        return At(args.outputs[0], line * columns + column, size);
      };
      FillArray(dtype, nullptr, out(0), begin);
      CopyArray(dtype, At(args.inputs[0], line * columns + begin, size), out(begin), end - begin);
      FillArray(dtype, nullptr, out(end), columns - end);
    }
    return Status();
  });
}

std::unique_ptr<Kernel> MakeReverseSequence(const Problem& problem, ThreadPool& /*pool*/) {
  const auto& [dtype, shape, constant] = problem.input(0);
  const auto sequence = static_cast<int>(problem.params<ReverseSequenceOptions>().sequence_axis);
  const auto batch = static_cast<int>(problem.params<ReverseSequenceOptions>().batch_axis);
  const auto stride = [&](int axis) { return AxesFrom(shape, axis + 1).num_elements(); };
  return KernelOf([dtype, steps = shape[sequence], step_stride = stride(sequence),
                   batches = shape[batch], batch_stride = stride(batch),
                   count = shape.num_elements(),
                   index_dtype = problem.input(1).dtype](const KernelArgs& args) -> Status {
    const Indices lengths{args.inputs[1], index_dtype};
    WEIR_RETURN_IF_ERROR(CheckSubscripts("lengths", lengths, batches, {steps + 1}));
    const int64_t width = std::min(step_stride, batch_stride);
    const int64_t size = SizeOf(dtype);
    for (int64_t at = 0; at < count; at += width) {
      const int64_t step = at / step_stride % steps;
      const int64_t length = lengths[at / batch_stride % batches];
      const int64_t from = step < length ? at + (length - 1 - 2 * step) * step_stride : at;
      CopyArray(dtype, At(args.inputs[0], from, size), At(args.outputs[0], at, size), width);
    }
    return {};
  });
}

std::unique_ptr<Kernel> MakeInvertPermutation(const Problem& problem, ThreadPool& /*pool*/) {
  return KernelOf([dtype = problem.input(0).dtype,
                   count = problem.input(0).shape[0]](const KernelArgs& args) -> Status {
    const Indices permutation{args.inputs[0], dtype};
    const Indices inverse{args.outputs[0], dtype};
    WEIR_RETURN_IF_ERROR(CheckSubscripts("permutation", permutation, count, {count}));
    for (int64_t i = 0; i < count; ++i) StoreIndex(args.outputs[0], dtype, i, -1);
    for (int64_t i = 0; i < count; ++i) {
      if (inverse[permutation[i]] >= 0)
        return InvalidArgument("the permutation has ", permutation[i], " twice");
      StoreIndex(args.outputs[0], dtype, permutation[i], i);
    }
    return {};
  });
}

constexpr CpuKernels kPositionalRows[] = {
    {"InvertPermutation", OfferMade<MakeInvertPermutation>},
    AnyDType("MatrixBandPart", OfferMade<MakeBandPart>),
    AnyDType("OneHot", OfferMade<MakeOneHot>),
    {"Range", OfferMade<MakeRange>},
    AnyDType("ReverseSequence", OfferMade<MakeReverseSequence>),
};

}  // namespace

std::span<const CpuKernels> PositionalKernels() { return kPositionalRows; }

}  // namespace weir::cpu
