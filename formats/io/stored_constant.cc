#include "weir/formats/io/stored_constant.h"

#include <algorithm>
#include <string>

#include "absl/hash/hash.h"
#include "weir/core/cancel.h"
#include "weir/core/dtype_table.h"
#include "weir/core/errors.h"
#include "weir/core/memory.h"
#include "weir/formats/io/masked_crc.h"

namespace weir {
namespace {

// A model may have a file for each tensor, and a process often only 1,024 descriptors.
constexpr size_t kMostKeptOpen = 16;

Status CheckCount(size_t count, DType dtype, const Shape& shape) {
  WEIR_ASSIGN_OR_RETURN(const size_t size, ByteSize(dtype, shape));
  if (count == size) return {};
  return InvalidArgument("a ", dtype, shape, " tensor has ", Counted(size, "byte"),
                         ", but its content has ", count);
}

Status Damaged() { return Error(StatusCode::kDataLoss, "its bytes are damaged"); }

// Copies the bytes to `to` unless that is null, and checks them if there is a checksum.
Status ReadAndCheck(const FileRange& bytes, void* to, std::optional<uint32_t> masked_crc) {
  if (!masked_crc)
    return to == nullptr ? Status() : bytes.file->Read(bytes.offset, bytes.count, to);
  absl::crc32c_t crc{0};
  WEIR_RETURN_IF_ERROR(
      bytes.file->ReadPieces(bytes.offset, bytes.count, to, [&](std::string_view piece) {
        crc = absl::ExtendCrc32c(crc, piece);
        return Status();
      }));
  return Masked(crc) == masked_crc ? Status() : Damaged();
}

// Likewise, but it gives a checksum. That never leaves the process, so it can be a hash, which is
// several times faster than a portable CRC.
Result<size_t> ReadAndHash(const FileRange& bytes, void* to) {
  size_t hash = 0;
  WEIR_RETURN_IF_ERROR(
      bytes.file->ReadPieces(bytes.offset, bytes.count, to, [&](std::string_view piece) {
        hash = absl::HashOf(hash, piece);
        return Status();
      }));
  return hash;
}

Result<Tensor> ReadTensor(const FileRange& bytes, DType dtype, const Shape& shape,
                          std::optional<uint32_t> masked_crc) {
  WEIR_ASSIGN_OR_RETURN(Tensor tensor, Allocate(HostMemory(), dtype, shape));
  WEIR_RETURN_IF_ERROR(ReadAndCheck(bytes, tensor.mutable_data(), masked_crc));
  return tensor;
}

Result<Tensor> ReadUnchanged(const FileRange& bytes, DType dtype, const Shape& shape, size_t hash) {
  WEIR_ASSIGN_OR_RETURN(Tensor tensor, Allocate(HostMemory(), dtype, shape));
  WEIR_ASSIGN_OR_RETURN(const size_t found, ReadAndHash(bytes, tensor.mutable_data()));
  if (found == hash) return tensor;
  return Error(StatusCode::kDataLoss, "it has changed since it was loaded");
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

Result<ConstantPtr> WeightReader::Read(const FileRange& bytes, DType dtype, const Shape& shape,
                                       std::optional<uint32_t> masked_crc) {
  WEIR_RETURN_IF_ERROR(CancelScope::Check());
  WEIR_RETURN_IF_ERROR(CheckCount(bytes.count, dtype, shape));
  WEIR_RETURN_IF_ERROR(bytes.file->CheckRange(bytes.offset, bytes.count));
  if (!kNumbers.contains(dtype) || bytes.count <= Constant::kSmallBytes) {
    WEIR_ASSIGN_OR_RETURN(const std::string all, bytes.file->Read(bytes.offset, bytes.count));
    if (masked_crc && MaskedCrc(all) != masked_crc) return Damaged();
    return ConstantOfBytes(all, dtype, shape);
  }
  if (lazily_) return LeaveInFile(bytes, dtype, shape, masked_crc);

  if (!snapshot_) snapshot_ = Snapshot::Create();
  if (const std::optional<FileRange> copy = snapshot_ ? snapshot_->Add(bytes) : std::nullopt) {
    WEIR_RETURN_IF_ERROR(ReadAndCheck(*copy, nullptr, masked_crc));
    return Constant::FromRecipe(
        dtype, shape, [=, copy = *copy] { return ReadTensor(copy, dtype, shape, std::nullopt); });
  }
  WEIR_ASSIGN_OR_RETURN(Tensor tensor, ReadTensor(bytes, dtype, shape, masked_crc));
  return Constant::Of(std::move(tensor));
}

Result<ConstantPtr> WeightReader::LeaveInFile(const FileRange& bytes, DType dtype,
                                              const Shape& shape,
                                              std::optional<uint32_t> masked_crc) {
  size_t hash = 0;
  if (!masked_crc) {
    WEIR_ASSIGN_OR_RETURN(hash, ReadAndHash(bytes, nullptr));
  }
  if (kept_open_.size() < kMostKeptOpen) kept_open_.emplace(bytes.file->identity(), bytes.file);
  const auto kept = kept_open_.find(bytes.file->identity());
  const FileRange place{kept == kept_open_.end() ? nullptr : kept->second, bytes.offset,
                        bytes.count};
  const auto read = [=](const std::filesystem::path& path) -> Result<Tensor> {
    FileRange open = place;
    if (open.file == nullptr) {
      WEIR_ASSIGN_OR_RETURN(open.file, InputFile::Open(path));
    }
    return masked_crc ? ReadTensor(open, dtype, shape, masked_crc)
                      : ReadUnchanged(open, dtype, shape, hash);
  };
  return Constant::FromRecipe(dtype, shape, [read, path = bytes.file->path()] {
    Result<Tensor> tensor = read(path);
    return tensor.ok() ? std::move(tensor) : tensor.status().WithContext(path.native());
  });
}

}  // namespace weir
