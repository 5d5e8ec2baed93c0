// NumPy's .npz files, which are zip archives of .npy files.

#ifndef WEIR_FORMATS_NPZ_H_
#define WEIR_FORMATS_NPZ_H_

#include <cstddef>
#include <string_view>

#include "weir/formats/io/file.h"

namespace weir {

struct ByteRange {
  size_t begin = 0;
  size_t end = 0;
};

// Where an .npy file lies in `file`. That is all of it, unless it is an archive. Then it is the
// only array, or else the one called `name`.
Result<ByteRange> FindNpy(const InputFile& file, std::string_view name);

}  // namespace weir

#endif  // WEIR_FORMATS_NPZ_H_
