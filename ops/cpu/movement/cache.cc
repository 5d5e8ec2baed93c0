#include <algorithm>
#include <cstring>

#include "weir/core/errors.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/geometry/axes.h"

namespace weir::cpu {
namespace {

class WriteAtKernel final : public Kernel {
 public:
  static constexpr std::string_view kName = "weir:write_at";

  WriteAtKernel(const Problem& problem, ThreadPool& /*pool*/) {
    const Shape& buffer = problem.input(0).shape;
    const int axis = problem.params<int>();
    capacity_ = buffer[axis];
    count_ = problem.input(1).shape[axis];
    lines_ = AxesOf(buffer, 0, axis).num_elements();
    positions_ = problem.input(2).shape.num_elements();
    row_bytes_ = AxesFrom(buffer, axis + 1).num_elements() * SizeOf(problem.input(0).dtype);
    if (std::ranges::count(problem.expiring, 0) != 0) needs_.overwritten_input = 0;
  }

  Status Run(const KernelArgs& args) const override {
    const std::span<const int64_t> starts(args.input<int64_t>(2), positions_);
    for (const int64_t at : starts) {
      if (0 <= at && at <= capacity_ - count_) continue;
      return InvalidArgument(Counted(count_, "position"), " from ", at,
                             " on would not fit a cache of ", capacity_);
    }
    if (args.outputs[0] != args.inputs[0])
      std::memcpy(args.outputs[0], args.inputs[0], lines_ * capacity_ * row_bytes_);
    const int64_t sharing = lines_ / positions_;
    for (int64_t line = 0; line < lines_ && count_ > 0; ++line) {
      std::memcpy(At(args.outputs[0], line * capacity_ + starts[line / sharing], row_bytes_),
                  At(args.inputs[1], line * count_, row_bytes_), count_ * row_bytes_);
    }
    return {};
  }

 private:
  int64_t capacity_;
  int64_t count_;
  int64_t lines_;  // Along the axis.
  int64_t positions_;
  int64_t row_bytes_;
};

class GatherFromFileKernel final : public Kernel {
 public:
  static constexpr std::string_view kName = "weir:from_file";

  GatherFromFileKernel(const Problem& problem, ThreadPool& /*pool*/)
      : table_(problem.input(0).constant),
        wide_(problem.input(1).dtype == kInt64),
        count_(problem.input(1).shape.num_elements()),
        row_bytes_(AxesFrom(table_->shape(), 1).num_elements() * SizeOf(table_->dtype())) {
    needs_.unread_inputs = {0};
  }

  Status Run(const KernelArgs& args) const override {
    const int64_t rows = table_->shape()[0];
    for (int64_t i = 0; i < count_; ++i) {
      const int64_t index = wide_ ? args.input<int64_t>(1)[i] : args.input<int32_t>(1)[i];
      if (index < 0 || index >= rows)
        return InvalidArgument("the index ", index, " is not in [0, ", rows, ")");
      WEIR_RETURN_IF_ERROR(table_->part_reader()(index * row_bytes_, row_bytes_,
                                                 At(args.outputs[0], i, row_bytes_)));
    }
    return {};
  }

 private:
  const ConstantPtr table_;
  const bool wide_;
  const int64_t count_;
  const int64_t row_bytes_;
};

constexpr CpuKernels kCacheRows[] = {AnyDType("_GatherFromFile", Offer<GatherFromFileKernel>),
                                     AnyDType("_WriteAt", Offer<WriteAtKernel>)};

}  // namespace

std::span<const CpuKernels> CacheKernels() { return kCacheRows; }

}  // namespace weir::cpu
