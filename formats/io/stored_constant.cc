#include "weir/formats/io/stored_constant.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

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

// A checksum for each page of some bytes. They never leave the process, so they can be hashes,
// which are several times faster than a portable CRC.
using PageHashes = std::vector<size_t>;
constexpr size_t kPageBytes = 4096;

// Copies the bytes to `to` unless that is null.
Result<PageHashes> ReadAndHash(const FileRange& bytes, void* to) {
  PageHashes hashes;
  hashes.reserve(bytes.count / kPageBytes + 1);
  WEIR_RETURN_IF_ERROR(
      bytes.file->ReadPieces(bytes.offset, bytes.count, to, [&](std::string_view piece) {
        for (size_t first = 0; first < piece.size(); first += kPageBytes)
          hashes.push_back(absl::HashOf(piece.substr(first, kPageBytes)));
        return Status();
      }));
  return hashes;
}

Status Changed() { return Error(StatusCode::kDataLoss, "it has changed since it was loaded"); }

Status ReadUnchangedPart(const FileRange& bytes, const PageHashes& hashes, size_t offset,
                         size_t count, char* to) {
  std::array<char, 8 * kPageBytes> pages;
  for (const size_t end = offset + count; offset < end;) {
    const size_t first = offset - offset % kPageBytes,
                 last_page = (end - 1) - (end - 1) % kPageBytes;
    const size_t size =
        std::min({pages.size(), last_page + kPageBytes - first, bytes.count - first});
    WEIR_RETURN_IF_ERROR(bytes.file->Read(bytes.offset + first, size, pages.data()));
    for (size_t i = 0; i < size; i += kPageBytes) {
      if (absl::HashOf(std::string_view(pages.data(), size).substr(i, kPageBytes)) !=
          hashes[(first + i) / kPageBytes])
        return Changed();
    }
    const size_t next = std::min(end, first + size);
    to = std::copy(pages.data() + (offset - first), pages.data() + (next - first), to);
    offset = next;
  }
  return {};
}

Result<Tensor> ReadTensor(const FileRange& bytes, DType dtype, const Shape& shape,
                          std::optional<uint32_t> masked_crc) {
  WEIR_ASSIGN_OR_RETURN(Tensor tensor, Allocate(HostMemory(), dtype, shape));
  WEIR_RETURN_IF_ERROR(ReadAndCheck(bytes, tensor.mutable_data(), masked_crc));
  return tensor;
}

Result<Tensor> ReadUnchanged(const FileRange& bytes, DType dtype, const Shape& shape,
                             const PageHashes& hashes) {
  WEIR_ASSIGN_OR_RETURN(Tensor tensor, Allocate(HostMemory(), dtype, shape));
  WEIR_ASSIGN_OR_RETURN(const PageHashes found, ReadAndHash(bytes, tensor.mutable_data()));
  if (found == hashes) return tensor;
  return Changed();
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
        dtype, shape, [=, copy = *copy] { return ReadTensor(copy, dtype, shape, std::nullopt); },
        [copy = *copy](size_t offset, size_t count, void* to) {
          return copy.file->Read(copy.offset + offset, count, to);
        });
  }
  WEIR_ASSIGN_OR_RETURN(Tensor tensor, ReadTensor(bytes, dtype, shape, masked_crc));
  return Constant::Of(std::move(tensor));
}

Result<ConstantPtr> WeightReader::LeaveInFile(const FileRange& bytes, DType dtype,
                                              const Shape& shape,
                                              std::optional<uint32_t> masked_crc) {
  const auto hashes = std::make_shared<PageHashes>();
  if (!masked_crc) {
    WEIR_ASSIGN_OR_RETURN(*hashes, ReadAndHash(bytes, nullptr));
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
                      : ReadUnchanged(open, dtype, shape, *hashes);
  };
  const auto recipe = [read, path = bytes.file->path()] {
    Result<Tensor> tensor = read(path);
    return tensor.ok() ? std::move(tensor) : tensor.status().WithContext(path.native());
  };
  if (masked_crc || place.file == nullptr) return Constant::FromRecipe(dtype, shape, recipe);
  return Constant::FromRecipe(dtype, shape, recipe, [=](size_t offset, size_t count, void* to) {
    const Status status = ReadUnchangedPart(place, *hashes, offset, count, static_cast<char*>(to));
    return status.ok() ? status : status.WithContext(place.file->path().native());
  });
}

}  // namespace weir
