// Tensors in NumPy's .npy files.
//
// NumPy has no bfloat16: it is stored as two raw bytes ("V2"), as the ml_dtypes package does.
// Strings are stored as bytes of one length ("S"), so they lose any zero bytes at their end.

#ifndef WEIR_FORMATS_NPY_H_
#define WEIR_FORMATS_NPY_H_

#include <filesystem>

#include "weir/core/tensor.h"

namespace weir {

// Reads any version of the format, in either byte order and in C or Fortran order. Unicode strings
// become UTF-8.
Result<Tensor> LoadNpy(const std::filesystem::path& path);

Status SaveNpy(const Tensor& tensor, const std::filesystem::path& path);

}  // namespace weir

#endif  // WEIR_FORMATS_NPY_H_
