#ifndef WEIR_OPS_FUSED_FOURIER_H_
#define WEIR_OPS_FUSED_FOURIER_H_

#include "weir/graph/output.h"

namespace weir {

struct FourierOptions {
  bool inverse = false;    // It is not divided by the length.
  bool one_sided = false;  // Only the first n / 2 + 1 frequencies.
};

// WeirFourier: the discrete transform of each [n, 2] of real and imaginary parts, or of each
// [n, 1] of real numbers. The result is [..., frequencies, 2].
Output Fourier(const Output& x, const FourierOptions& options = {});

// The `length` real numbers, as [..., length], whose one-sided transform is `spectrum`. That is
// cut or padded to fit. It is not divided by the length either.
Output RealFromSpectrum(const Output& spectrum, const Output& length);

// `x` with its end cut off, or with zeros after it, along an axis that counts from the end.
Output WithLength(const Output& x, int axis, const Output& length);

}  // namespace weir

#endif  // WEIR_OPS_FUSED_FOURIER_H_
