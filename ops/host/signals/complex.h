// Arithmetic on complex numbers is done on their parts.

#ifndef WEIR_OPS_HOST_SIGNALS_COMPLEX_H_
#define WEIR_OPS_HOST_SIGNALS_COMPLEX_H_

#include "weir/graph/output.h"

namespace weir::host {

// Between complex64, and float32 with a last axis of the real and the imaginary part.
Output PartsOf(const Output& x);
Output FromParts(const Output& parts);

Output RealOf(const Output& x);
Output ImaginaryOf(const Output& x);

// The two broadcast.
Output ComplexOf(const Output& real, const Output& imaginary);

}  // namespace weir::host

#endif  // WEIR_OPS_HOST_SIGNALS_COMPLEX_H_
