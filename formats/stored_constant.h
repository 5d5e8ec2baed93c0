// Constants from the little-endian bytes that a model's file holds.

#ifndef WEIR_FORMATS_STORED_CONSTANT_H_
#define WEIR_FORMATS_STORED_CONSTANT_H_

#include <cstddef>
#include <memory>
#include <string_view>

#include "weir/core/constant.h"
#include "weir/formats/file.h"

namespace weir {

// A copy of `bytes`, which must be as many as the tensor has. `dtype` is not kString.
Result<ConstantPtr> ConstantOfBytes(std::string_view bytes, DType dtype, const Shape& shape);

// Likewise for `count` bytes of a file. A large constant reads them whenever it is needed, and
// fails if they are no longer what they are now.
Result<ConstantPtr> ConstantInFile(std::shared_ptr<const InputFile> file, size_t offset,
                                   size_t count, DType dtype, const Shape& shape);

}  // namespace weir

#endif  // WEIR_FORMATS_STORED_CONSTANT_H_
