// Constants from the little-endian bytes that a model's files hold.

#ifndef WEIR_FORMATS_IO_STORED_CONSTANT_H_
#define WEIR_FORMATS_IO_STORED_CONSTANT_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string_view>

#include "weir/core/constant.h"
#include "weir/core/files/file.h"
#include "weir/formats/io/snapshot.h"

namespace weir {

// A copy of `bytes`, which must be as many as the tensor has. `dtype` is not kString.
Result<ConstantPtr> ConstantOfBytes(std::string_view bytes, DType dtype, const Shape& shape);

// Makes the constants of one model from its files. A large one is not kept in memory, where it
// would lie beside the forms that kernels derive from it, but is read whenever it is needed.
class WeightReader {
 public:
  // A constant reads from a snapshot, or is in memory if none can be made. If `lazily`, it reads
  // from the model's own file instead, and fails if that is damaged or has changed.
  explicit WeightReader(bool lazily = false) : lazily_(lazily) {}

  // As ConstantOfBytes. `masked_crc` is the checksum that the model gives for the bytes.
  Result<ConstantPtr> Read(const FileRange& bytes, DType dtype, const Shape& shape,
                           std::optional<uint32_t> masked_crc = std::nullopt);

 private:
  Result<ConstantPtr> LeaveInFile(const FileRange& bytes, DType dtype, const Shape& shape,
                                  std::optional<uint32_t> masked_crc);

  const bool lazily_;
  std::optional<Snapshot> snapshot_;
  std::map<InputFile::Identity, std::shared_ptr<const InputFile>> kept_open_;
};

}  // namespace weir

#endif  // WEIR_FORMATS_IO_STORED_CONSTANT_H_
