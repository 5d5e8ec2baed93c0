#include "weir/formats/safetensors.h"

#include <algorithm>

#include "absl/crc/crc32c.h"
#include "weir/core/budget.h"
#include "weir/core/errors.h"
#include "weir/core/files/file.h"
#include "weir/core/memory.h"
#include "weir/formats/safetensors_header.h"

namespace weir {
namespace {

constexpr std::string_view kReserved = "weir.";
constexpr std::string_view kVersionKey = "weir.version";
constexpr std::string_view kChecksumKey = "weir.crc32c";
constexpr std::string_view kVersion = "1";

constexpr size_t kLengthBytes = sizeof(uint64_t);
constexpr size_t kLargestHeader = 100'000'000;  // The format's own limit.

std::string_view ElementsOf(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.data()), tensor.num_bytes()};
}

// It covers what the file means and not how it is laid out, so that it survives another tool's
// saving the same contents again. docs/checkpoints.md defines it.
std::string ChecksumOf(const TensorFile& contents) {
  absl::crc32c_t checksum{0};
  const auto add = [&](std::string_view bytes) {
    checksum = absl::ExtendCrc32c(checksum, BytesOf(uint64_t{bytes.size()}));
    checksum = absl::ExtendCrc32c(checksum, bytes);
  };
  for (const auto& [name, tensor] : contents.tensors) {
    add(name);
    add(SafetensorsName(tensor.dtype()));
    add(tensor.shape().ToString());
    add(ElementsOf(tensor));
  }
  for (const auto& [key, text] : contents.metadata) {
    add(key);
    add(text);
  }
  return absl::StrCat(absl::Hex(static_cast<uint32_t>(checksum), absl::kZeroPad8));
}

Status Write(TensorFile contents, const std::filesystem::path& path) {
  SafetensorsHeader header{.metadata = contents.metadata};
  for (const auto& [key, text] : contents.metadata) {
    if (key.starts_with(kReserved)) return InvalidArgument("the key '", key, "' is reserved");
  }
  for (auto& [name, tensor] : contents.tensors) {
    if (tensor.device() != kCpu) tensor = tensor.CopyToHost();
    WEIR_RETURN_IF_ERROR(tensor.status().WithContext(absl::StrCat("the tensor '", name, "'")));
    if (tensor.dtype() == kString) {
      return InvalidArgument("the tensor '", name, "' holds strings, which the format cannot");
    }
    header.entries.push_back({name, tensor.dtype(), tensor.shape()});
  }
  header.metadata.emplace(kVersionKey, kVersion);
  header.metadata.emplace(kChecksumKey, ChecksumOf(contents));

  // With the widest elements first, each tensor is aligned for a reader that maps the file.
  std::ranges::stable_sort(header.entries, std::greater(),
                           [](const auto& entry) { return SizeOf(entry.dtype); });
  std::vector<std::string_view> pieces(2);
  size_t offset = 0;
  for (SafetensorsHeader::Entry& entry : header.entries) {
    entry.begin = offset;
    entry.end = offset += pieces.emplace_back(ElementsOf(contents.tensors[entry.name])).size();
  }
  WEIR_ASSIGN_OR_RETURN(std::string json, header.Format());
  json.append(-json.size() % kLengthBytes, ' ');
  if (json.size() > kLargestHeader) {
    return InvalidArgument("its names and metadata need ", json.size(),
                           " bytes, but the format allows ", kLargestHeader);
  }
  const uint64_t length = json.size();
  pieces[0] = BytesOf(length);
  pieces[1] = json;
  return WriteFile(path, pieces, Durability::kOnDisk);
}

// Takes Weir's own keys out of the metadata.
Status Verify(TensorFile& contents) {
  const auto version = contents.metadata.extract(std::string(kVersionKey));
  const auto checksum = contents.metadata.extract(std::string(kChecksumKey));
  if (!version && !checksum) return {};
  if (version && version.mapped() != kVersion) {
    return InvalidArgument("its format version is '", version.mapped(), "', but this Weir reads ",
                           kVersion);
  }
  if (version && checksum && checksum.mapped() == ChecksumOf(contents)) return {};
  return Error(StatusCode::kDataLoss, "its checksum does not match: it is damaged, or was edited ",
               "without dropping the metadata '", kVersionKey, "' and '", kChecksumKey, "'");
}

Result<SafetensorsHeader> ReadHeader(const InputFile& file, size_t& data_start) {
  struct [[gnu::packed]] {
    uint64_t length;
    char brace;
  } start = {};
  if (file.size() >= sizeof(start)) WEIR_RETURN_IF_ERROR(file.Read(0, sizeof(start), &start));
  if (start.brace != '{' || start.length > kLargestHeader) {
    return InvalidArgument("it is not a safetensors file");
  }
  WEIR_ASSIGN_OR_RETURN(const std::string json, file.Read(kLengthBytes, start.length));
  data_start = kLengthBytes + json.size();
  return SafetensorsHeader::Parse(json);
}

Result<TensorFile> Read(const std::filesystem::path& path) {
  WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<const InputFile> file, InputFile::Open(path));
  WEIR_ASSIGN_OR_RETURN(const std::string start, file->ReadStart());
  WEIR_RETURN_IF_ERROR(CheckNotLfsPointer(start));
  size_t data_start = 0;
  WEIR_ASSIGN_OR_RETURN(SafetensorsHeader header, ReadHeader(*file, data_start));
  TensorFile contents{.metadata = std::move(header.metadata)};
  size_t done = 0;
  for (const auto& [name, dtype, shape, begin, end] : header.entries) {
    if (begin != std::exchange(done, end)) {
      return Error(StatusCode::kDataLoss, "the tensor '", name, "' does not follow the one before");
    }
    WEIR_RETURN_IF_ERROR(file->CheckRange(data_start + begin, end - begin));
    Tensor& tensor = contents.tensors[name];
    WEIR_ASSIGN_OR_RETURN(tensor, Allocate(HostMemory(), dtype, shape));
    WEIR_RETURN_IF_ERROR(file->Read(data_start + begin, end - begin, tensor.mutable_data()));
    if (dtype == kBool && ElementsOf(tensor).find_first_not_of("\0\1", 0, 2) != std::string::npos) {
      return Error(StatusCode::kDataLoss, "the tensor '", name, "' has a bool that is not 0 or 1");
    }
  }
  if (const size_t extra = file->size() - data_start - done; extra != 0) {
    return Error(StatusCode::kDataLoss, "it has ", Counted(extra, "byte"), " after its tensors");
  }
  WEIR_RETURN_IF_ERROR(Verify(contents));
  return contents;
}

}  // namespace

Status SaveSafetensors(const TensorFile& contents, const std::filesystem::path& path) {
  return Write(contents, path).WithContext(path.native());
}

Result<TensorFile> LoadSafetensors(const std::filesystem::path& path) {
  Result<TensorFile> contents = UnlessOutOfMemory([&] { return Read(path); });
  if (!contents.ok()) return contents.status().WithContext(path.native());
  return contents;
}

}  // namespace weir
