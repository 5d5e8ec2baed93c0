// Tensors in NumPy's .npy files.
//
// NumPy has no bfloat16: it is stored as two raw bytes ("V2"), as the ml_dtypes package does.
// Strings are stored as bytes, filled up with zeros to one length ("S"). If one ends in a zero byte
// of its own, their true lengths follow the array, where NumPy does not look.

#ifndef WEIR_FORMATS_NPY_H_
#define WEIR_FORMATS_NPY_H_

#include <filesystem>
#include <string_view>

#include "weir/core/tensor.h"

namespace [[gnu::visibility("default")]] weir {

// Reads any version of the format, in either byte order and in C or Fortran order. Unicode strings
// become UTF-8. The file may also be an archive with one array, from numpy.savez or
// savez_compressed.
Result<Tensor> LoadNpy(const std::filesystem::path& path);

// Likewise, but of an archive with several arrays it reads the one called `name`.
Result<Tensor> LoadNpy(const std::filesystem::path& path, std::string_view name);

Status SaveNpy(const Tensor& tensor, const std::filesystem::path& path);

}  // namespace weir

#endif  // WEIR_FORMATS_NPY_H_
