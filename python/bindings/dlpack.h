// Other libraries' arrays, and Weir's own on the GPU.

#ifndef WEIR_PYTHON_BINDINGS_DLPACK_H_
#define WEIR_PYTHON_BINDINGS_DLPACK_H_

#include "weir/python/bindings/arrays.h"

namespace weir::python {

// For a value that has __dlpack__.
Loan BorrowForeign(nb::handle value, const LoanOptions& options);

nb::object GpuArrayOf(Loan loan);

}  // namespace weir::python

#endif  // WEIR_PYTHON_BINDINGS_DLPACK_H_
