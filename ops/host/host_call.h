// What the function of a host op sees of its node. See host_rows.h.

#ifndef WEIR_OPS_HOST_HOST_CALL_H_
#define WEIR_OPS_HOST_HOST_CALL_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weir/core/budget.h"
#include "weir/core/errors.h"
#include "weir/core/problem.h"
#include "weir/core/tensor.h"

namespace weir::host {

using Ints = std::vector<int64_t>;

// The elements of a host tensor of int32 or int64.
class Integers {
 public:
  explicit Integers(const Tensor& tensor)
      : data_(tensor.data()), size_(tensor.num_elements()), wide_(tensor.dtype() == kInt64) {}

  int64_t size() const { return size_; }
  int64_t operator[](int64_t i) const {
    return wide_ ? static_cast<const int64_t*>(data_)[i] : static_cast<const int32_t*>(data_)[i];
  }

 private:
  const void* data_;
  int64_t size_;
  bool wide_;
};

template <typename T>
std::span<const T> ElementsOf(const Tensor& tensor) {
  return {static_cast<const T*>(tensor.data()), static_cast<size_t>(tensor.num_elements())};
}

template <typename T>
std::span<T> ElementsToWrite(Tensor& tensor) {
  return {static_cast<T*>(tensor.mutable_data()), static_cast<size_t>(tensor.num_elements())};
}

// The inputs are on the host, and the op's shape rule has accepted them. An output to which that
// rule gave a whole shape is there, uninitialised. The function makes the others.
class HostCall {
 public:
  HostCall(const Params& params, std::span<const Tensor> inputs, std::span<Tensor> outputs,
           std::span<const Operand> declared)
      : params_(params), inputs_(inputs), outputs_(outputs), declared_(declared) {}

  template <typename T>
  const T& params() const {
    return params_.as<T>();
  }

  int num_inputs() const { return static_cast<int>(inputs_.size()); }
  int num_outputs() const { return static_cast<int>(outputs_.size()); }
  const Tensor& input(int i) const { return inputs_[i]; }
  const Shape& shape(int i) const { return inputs_[i].shape(); }
  Integers integers(int i) const { return Integers(inputs_[i]); }
  Tensor& output(int i) const { return outputs_[i]; }
  DType output_dtype(int i) const { return declared_[i].dtype; }

  template <typename T>
  std::span<const T> in(int i) const {
    return ElementsOf<T>(inputs_[i]);
  }
  std::span<const std::string> strings(int i) const { return in<std::string>(i); }
  template <typename T>
  std::span<T> out(int i) const {
    return ElementsToWrite<T>(outputs_[i]);
  }

  // These give an output its declared dtype.
  Status Make(int output, const Shape& shape) const;
  Status GiveIntegers(int output, std::span<const int64_t> numbers, const Shape& shape) const;
  Status GiveIntegers(int output, std::span<const int64_t> numbers) const {
    return GiveIntegers(output, numbers, {std::ssize(numbers)});
  }
  Status GiveStrings(int output, std::span<const std::string_view> strings) const;

 private:
  const Params& params_;
  std::span<const Tensor> inputs_;
  std::span<Tensor> outputs_;
  std::span<const Operand> declared_;
};

// For strings that are still empty. Appending takes half the time of assigning, which allows for
// overlap.
void FillStrings(Tensor& to, std::span<const std::string_view> strings);

// Between host tensors of one dtype, strings included.
void CopyRun(Tensor& to, int64_t at, const Tensor& from, int64_t first, int64_t count);

// With all the elements of `pattern`, over and over.
Status FillWith(Tensor& to, const Tensor& pattern);

// Row i of a ragged tensor has the values from splits[i] up to splits[i + 1].
Status CheckSplits(Integers splits, int64_t values);
int64_t LongestRow(const Ints& splits);

// From the row of each value, which is every `stride`th of `ids`.
Result<Ints> SplitsOfRowIds(Integers ids, int64_t rows, int64_t stride = 1);

// Sets an output to the row and the column of each value, as a sparse matrix has them.
Status GiveIndices(const HostCall& call, int output, const Ints& splits);

// For an op that can make much text of little, as a string's bytes are in no tensor's size. It
// holds the text to the limits, and notices a deadline.
class TextAllowance {
 public:
  Status Add(size_t bytes) { return (used_ += bytes) <= allowed_ ? Status() : Extend(); }

  // For some elements of any tensor that are about to be copied.
  Status AddRun(const Tensor& from, int64_t first, int64_t count, int64_t times = 1);

 private:
  Status Extend();

  size_t used_ = 0;
  size_t allowed_ = 1 << 20;
  Charge charge_;
};

// The start of a string, in quotes, for a message.
std::string Quoted(std::string_view text);

}  // namespace weir::host

#endif  // WEIR_OPS_HOST_HOST_CALL_H_
