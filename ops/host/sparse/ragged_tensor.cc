#include "weir/ops/host/sparse/ragged_tensor.h"

#include "weir/core/memory.h"
#include "weir/ops/host/host_rows.h"

namespace weir::host {

Result<Ragged> Ragged::Of(const HostCall& call, int levels) {
  Ragged ragged = {.values = call.input(levels)};
  for (int i = 0; i < levels; ++i) {
    WEIR_RETURN_IF_ERROR(CheckSplits(call.integers(i), call.shape(i + 1)[0] - (i + 1 < levels)));
    ragged.splits.push_back(ToIntegers(call.input(i)));
  }
  return ragged;
}

Status Ragged::Give(const HostCall& call) const {
  for (int i = 0; i < std::ssize(splits); ++i)
    WEIR_RETURN_IF_ERROR(call.GiveIntegers(i, splits[i]));
  call.output(call.num_outputs() - 1) = values;
  return {};
}

Status ExpectRagged(const Inference& node, int levels) {
  for (int i = 0; i < levels; ++i)
    WEIR_RETURN_IF_ERROR(Expect(node, i, "the row splits", {kAny}).status());
  return levels > 0 && node.shape(levels).rank() == 0
             ? InvalidArgument("the values must have at least 1 axis")
             : Status();
}

void RaggedJoiner::Append(const Ragged& from, int64_t first, int64_t end) {
  for (size_t level = 0; level < splits_.size(); ++level) {
    const Ints& theirs = from.splits[level];
    const int64_t shift = splits_[level].back() - theirs[first];
    for (int64_t row = first; row < end; ++row) splits_[level].push_back(theirs[row + 1] + shift);
    first = theirs[first];
    end = theirs[end];
  }
  runs_.push_back({&from.values, first, end - first});
  count_ += end - first;
}

Result<Ragged> RaggedJoiner::Finish(DType dtype, const Shape& item) && {
  WEIR_ASSIGN_OR_RETURN(Tensor values, Allocate(HostMemory(), dtype, Joined({count_}, item)));
  const int64_t width = item.num_elements();
  TextAllowance allowance;
  for (int64_t at = 0; const Run& run : runs_) {
    WEIR_RETURN_IF_ERROR(allowance.AddRun(*run.values, run.first * width, run.count * width));
    CopyRun(values, at * width, *run.values, run.first * width, run.count * width);
    at += run.count;
  }
  return Ragged{std::move(splits_), std::move(values)};
}

}  // namespace weir::host
