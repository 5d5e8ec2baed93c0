#include "weir/ops/host/host_call.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "absl/strings/escaping.h"
#include "weir/core/cancel.h"
#include "weir/core/memory.h"

namespace weir::host {

Status HostCall::Make(int output, const Shape& shape) const {
  WEIR_RETURN_IF_ERROR(CheckTensor(output_dtype(output), shape));
  WEIR_ASSIGN_OR_RETURN(outputs_[output], Allocate(HostMemory(), output_dtype(output), shape));
  return {};
}

Status HostCall::GiveIntegers(int output, std::span<const int64_t> numbers,
                              const Shape& shape) const {
  if (!outputs_[output].ok()) WEIR_RETURN_IF_ERROR(Make(output, shape));
  if (output_dtype(output) == kInt64) {
    std::ranges::copy(numbers, out<int64_t>(output).begin());
    return {};
  }
  for (int32_t* to = out<int32_t>(output).data(); const int64_t number : numbers) {
    if (!std::in_range<int32_t>(number)) return InvalidArgument("int32 cannot hold ", number);
    *to++ = static_cast<int32_t>(number);
  }
  return {};
}

Status HostCall::GiveStrings(int output, std::span<const std::string_view> strings) const {
  WEIR_RETURN_IF_ERROR(Make(output, {std::ssize(strings)}));
  FillStrings(outputs_[output], strings);
  return {};
}

void FillStrings(Tensor& to, std::span<const std::string_view> strings) {
  for (std::string* next = ElementsToWrite<std::string>(to).data();
       const std::string_view text : strings)
    next++->append(text);
}

void CopyRun(Tensor& to, int64_t at, const Tensor& from, int64_t first, int64_t count) {
  if (to.dtype() == kString) {
    std::ranges::copy(ElementsOf<std::string>(from).subspan(first, count),
                      ElementsToWrite<std::string>(to).begin() + at);
  } else if (count != 0) {
    const size_t size = SizeOf(to.dtype());
    std::memcpy(static_cast<char*>(to.mutable_data()) + at * size,
                static_cast<const char*>(from.data()) + first * size, count * size);
  }
}

Status FillWith(Tensor& to, const Tensor& pattern) {
  const int64_t count = to.num_elements();
  int64_t done = std::min(count, pattern.num_elements());
  if (done == 0) return {};
  WEIR_RETURN_IF_ERROR(TextAllowance().AddRun(pattern, 0, done, count / done));
  CopyRun(to, 0, pattern, 0, done);
  for (; done < count; done *= 2) CopyRun(to, done, to, 0, std::min(done, count - done));
  return {};
}

Status CheckSplits(Integers splits, int64_t values) {
  if (splits.size() == 0 || splits[0] != 0 || splits[splits.size() - 1] != values) {
    return InvalidArgument("the row splits must go from 0 to the number of values, ", values);
  }
  for (int64_t row = 0; row + 1 < splits.size(); ++row) {
    if (splits[row] > splits[row + 1])
      return InvalidArgument("row ", row, " ends before it starts");
  }
  return {};
}

int64_t LongestRow(const Ints& splits) {
  int64_t longest = 0;
  for (size_t row = 0; row + 1 < splits.size(); ++row)
    longest = std::max(longest, splits[row + 1] - splits[row]);
  return longest;
}

Result<Ints> SplitsOfRowIds(Integers ids, int64_t rows, int64_t stride) {
  if (rows < 0) return InvalidArgument("it has ", rows, " rows");
  WEIR_ASSIGN_OR_RETURN(const size_t bytes, ByteSize(kInt64, {rows}));
  WEIR_RETURN_IF_ERROR(Charge::For(bytes).status());
  Ints splits(rows + 1);
  for (int64_t i = 0, last = 0; i < ids.size(); last = ids[i], i += stride) {
    if (ids[i] < last || ids[i] >= rows)
      return InvalidArgument("value ", i / stride, " is in row ", ids[i],
                             ", but the rows must rise within [0, ", rows, ")");
    ++splits[ids[i] + 1];
  }
  std::partial_sum(splits.begin(), splits.end(), splits.begin());
  return splits;
}

Status GiveIndices(const HostCall& call, int output, const Ints& splits) {
  WEIR_RETURN_IF_ERROR(call.Make(output, {splits.back(), 2}));
  int64_t* index = call.out<int64_t>(output).data();
  for (int64_t row = 0; row + 1 < std::ssize(splits); ++row) {
    for (int64_t column = 0; column < splits[row + 1] - splits[row]; ++column) {
      *index++ = row;
      *index++ = column;
    }
  }
  return {};
}

Status TextAllowance::AddRun(const Tensor& from, int64_t first, int64_t count, int64_t times) {
  if (from.dtype() != kString) return {};
  double bytes = 0;
  for (const std::string& text : ElementsOf<std::string>(from).subspan(first, count))
    bytes += static_cast<double>(text.size());
  return Add(static_cast<size_t>(std::min(bytes * static_cast<double>(times), 0x1p60)));
}

Status TextAllowance::Extend() {
  allowed_ = used_ + used_ / 4;
  charge_ = Charge();
  WEIR_ASSIGN_OR_RETURN(charge_, Charge::For(allowed_));
  return CancelScope::Check();
}

std::string Quoted(std::string_view text) {
  constexpr size_t kMostShown = 60;
  return absl::StrCat("'", absl::Utf8SafeCHexEscape(text.substr(0, kMostShown)),
                      text.size() > kMostShown ? "...'" : "'");
}

}  // namespace weir::host
