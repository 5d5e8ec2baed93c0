// Passing elements between Python and the engine, with no copy where their layout allows it.

#ifndef WEIR_PYTHON_BINDINGS_ARRAYS_H_
#define WEIR_PYTHON_BINDINGS_ARRAYS_H_

#include <optional>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "weir/python/bindings/casters.h"

namespace weir::python {

void ImportNumPy();

// A tensor, and what keeps its elements alive if it borrows them. The engine never holds a Python
// object, since letting go of one takes the GIL.
struct Loan {
  Tensor tensor;
  nb::object owner;
};

struct LoanOptions {
  DType dtype = kUnknownDType;  // For Python's own numbers and lists, which have none.
  // It is for the engine to write, so a copy would not do.
  bool writable = false;
  // The CUDA stream in whose order a GPU's array will be used. Without one, it is waited for.
  std::optional<uintptr_t> stream;
};

// Takes a NumPy array, whatever has __dlpack__, or whatever NumPy can make an array of.
Loan Borrow(nb::handle value, const LoanOptions& options = {});

// An array that owns the tensor's buffer, or a GpuArray. It is read-only unless nothing else can
// reach its elements. A borrowed tensor needs its `owner`, and without one is copied.
Array ArrayOf(Tensor tensor, nb::handle owner = {});

// A dense copy of host elements that start at those of `first`, and lie `strides` elements apart.
Loan Compacted(const Tensor& first, const int64_t* strides);

// Python's own numbers and lists of them take the dtype of the other inputs, as in C++. A list with
// an Output in it is stacked.
Input InputOf(nb::handle value);

// The arrays of one call.
class Loans {
 public:
  // `tensor` gives what it is for, and is asked only for a dtype or to name it in an error.
  const Tensor& Add(nb::handle value, absl::FunctionRef<Output()> tensor, LoanOptions options = {});

  // `values` is a sequence, with one for each of `tensors`.
  void AddEach(nb::handle values, std::span<const Output> tensors, const LoanOptions& options = {});

  std::span<Tensor> tensors() { return {tensors_.data(), tensors_.size()}; }

  // A result that is a view of one of these keeps that alive.
  std::vector<Array> ArraysOf(std::vector<Tensor> results) const;

 private:
  absl::InlinedVector<Tensor, 4> tensors_;
  absl::InlinedVector<nb::object, 4> owners_;
};

}  // namespace weir::python

#endif  // WEIR_PYTHON_BINDINGS_ARRAYS_H_
