#include "weir/formats/stored_constant.h"

#include <algorithm>
#include <string>

#include "absl/hash/hash.h"
#include "weir/core/dtype_set.h"
#include "weir/core/errors.h"
#include "weir/core/memory.h"

namespace weir {
namespace {

constexpr size_t kPieceBytes = 128 << 10;  // So that the checksum finds each in the cache.

Status CheckCount(size_t count, DType dtype, const Shape& shape) {
  WEIR_ASSIGN_OR_RETURN(const size_t size, ByteSize(dtype, shape));
  if (count == size) return {};
  return InvalidArgument("a ", dtype, shape, " tensor has ", Counted(size, "byte"),
                         ", but its content has ", count);
}

// The checksum of some of a file's bytes, which are also copied to `to` unless that is null. It
// never leaves the process, so it can be a hash, which is several times faster than a portable CRC.
Result<size_t> ReadAndSum(const InputFile& file, size_t offset, size_t count, char* to) {
  std::string scratch(to == nullptr ? std::min(count, kPieceBytes) : 0, '\0');
  size_t checksum = 0;
  for (size_t done = 0; done < count; done += kPieceBytes) {
    char* const piece = to == nullptr ? scratch.data() : to + done;
    const size_t size = std::min(kPieceBytes, count - done);
    WEIR_RETURN_IF_ERROR(file.Read(offset + done, size, piece));
    checksum = absl::HashOf(checksum, std::string_view(piece, size));
  }
  return checksum;
}

}  // namespace

Result<ConstantPtr> ConstantOfBytes(std::string_view bytes, DType dtype, const Shape& shape) {
  WEIR_RETURN_IF_ERROR(CheckCount(bytes.size(), dtype, shape));
  WEIR_ASSIGN_OR_RETURN(Tensor tensor, Allocate(HostMemory(), dtype, shape));
  if (dtype == kBool) {  // Any other byte than 0 and 1 in a bool is undefined behaviour.
    std::ranges::copy(bytes, static_cast<bool*>(tensor.mutable_data()));
  } else {
    std::ranges::copy(bytes, static_cast<char*>(tensor.mutable_data()));
  }
  return Constant::Of(std::move(tensor));
}

Result<ConstantPtr> ConstantInFile(std::shared_ptr<const InputFile> file, size_t offset,
                                   size_t count, DType dtype, const Shape& shape) {
  WEIR_RETURN_IF_ERROR(CheckCount(count, dtype, shape));
  if (!kNumbers.contains(dtype) || count <= Constant::kSmallBytes) {
    WEIR_ASSIGN_OR_RETURN(const std::string bytes, file->Read(offset, count));
    return ConstantOfBytes(bytes, dtype, shape);
  }
  WEIR_RETURN_IF_ERROR(file->CheckRange(offset, count));
  WEIR_ASSIGN_OR_RETURN(const size_t checksum, ReadAndSum(*file, offset, count, nullptr));
  return Constant::FromRecipe(dtype, shape, [=, file = std::move(file)]() -> Result<Tensor> {
    WEIR_ASSIGN_OR_RETURN(Tensor tensor, Allocate(HostMemory(), dtype, shape));
    const Result<size_t> found =
        ReadAndSum(*file, offset, count, static_cast<char*>(tensor.mutable_data()));
    WEIR_RETURN_IF_ERROR(found.status().WithContext(file->path().native()));
    if (*found == checksum) return tensor;
    return Error(StatusCode::kDataLoss, file->path().native(), " has changed since it was loaded");
  });
}

}  // namespace weir
