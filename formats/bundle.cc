#include "weir/formats/bundle.h"

#include <algorithm>
#include <limits>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "google/protobuf/io/coded_stream.h"
#include "weir/core/errors.h"
#include "weir/core/memory.h"
#include "weir/formats/masked_crc.h"
#include "weir/formats/tensor_proto.h"
#include "weir/proto/saved_model.pb.h"

namespace weir {
namespace {

constexpr std::string_view kPrefix = "variables/variables";

using proto::BundleEntry;

Status Damaged() { return Error(StatusCode::kDataLoss, "its bytes are damaged"); }

Result<BundleEntry> ParseEntry(std::string_view bytes) {
  BundleEntry entry;
  if (!entry.ParseFromString(bytes)) return Damaged();
  return entry;
}

// First come the lengths as varints, then their checksum, and then the characters. The entry's
// checksum runs over the same, but with each length in four bytes.
Status ReadStrings(const InputFile& file, const BundleEntry& entry,
                   std::span<std::string> strings) {
  if (entry.size() > std::numeric_limits<int>::max()) return InvalidArgument("it is too large");
  WEIR_ASSIGN_OR_RETURN(const std::string bytes, file.Read(entry.offset(), entry.size()));
  google::protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(bytes.data()),
                                               static_cast<int>(bytes.size()));
  std::vector<int> lengths(strings.size());
  std::string checked;
  for (int& length : lengths) {
    if (!input.ReadVarintSizeAsInt(&length)) return Damaged();
    checked += BytesOf(length);
  }
  checked.append(bytes, input.CurrentPosition());
  if (MaskedCrc(checked) != entry.crc32c() || !input.Skip(sizeof(uint32_t))) return Damaged();
  for (size_t i = 0; i < strings.size(); ++i) {
    if (!input.ReadString(&strings[i], lengths[i])) return Damaged();
  }
  return {};
}

Result<Tensor> ReadTensor(const InputFile& file, const BundleEntry& entry, DType dtype) {
  WEIR_ASSIGN_OR_RETURN(Tensor tensor, Allocate(HostMemory(), dtype, DecodeShape(entry.shape())));
  if (dtype == kString) {
    const TensorView<std::string> strings = *tensor.mutable_view<std::string>();
    WEIR_RETURN_IF_ERROR(ReadStrings(file, entry, strings));
    return tensor;
  }
  const std::string_view bytes(static_cast<const char*>(tensor.data()), tensor.num_bytes());
  WEIR_RETURN_IF_ERROR(file.Read(entry.offset(), bytes.size(), tensor.mutable_data()));
  if (MaskedCrc(bytes) != entry.crc32c()) return Damaged();
  return tensor;
}

// The start and the length along each axis, with -1 for all of it.
using Extents = std::vector<std::pair<int64_t, int64_t>>;

// As in "0,2:-".
std::string TextOf(const Extents& extents) {
  return absl::StrJoin(extents, ":", [](std::string* out, const auto& extent) {
    *out += extent.second < 0 ? "-" : absl::StrCat(extent.first, ",", extent.second);
  });
}

}  // namespace

Result<Bundle> Bundle::Beside(const std::filesystem::path& model) {
  const std::string path = absl::StrCat(kPrefix, ".index");
  const auto read = [&]() -> Result<Bundle> {
    WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<const InputFile> file,
                          InputFile::OpenBeside(model, path));
    WEIR_ASSIGN_OR_RETURN(const std::string bytes, file->Read(0, file->size()));
    WEIR_RETURN_IF_ERROR(CheckNotLfsPointer(bytes));
    Bundle bundle;
    bundle.model_ = model;
    WEIR_ASSIGN_OR_RETURN(bundle.index_, ParseSortedTable(bytes));
    proto::BundleHeader header;
    if (!header.ParseFromString(bundle.index_[""])) return Damaged();
    if (header.endianness() != 0) return Unimplemented("it is big-endian");
    bundle.num_shards_ = header.num_shards();
    return bundle;
  };
  Result<Bundle> bundle = read();
  return bundle.ok() ? std::move(bundle) : bundle.status().WithContext(path);
}

Result<ConstantPtr> Bundle::Find(std::string_view key, std::string_view slice) {
  const auto found = index_.find(key);
  if (found == index_.end()) return NotFound(kPrefix, ".index has no '", key, "'");
  std::string_view bytes = found->second;
  if (!slice.empty()) {
    WEIR_ASSIGN_OR_RETURN(bytes, EntryOfSlice(key, bytes, slice));
  }
  WEIR_ASSIGN_OR_RETURN(const BundleEntry entry, ParseEntry(bytes));
  WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<const InputFile> file, Shard(entry.shard_id()));
  const std::string where = absl::StrCat("'", key, "' in ", file->path().native());

  const Result<DType> dtype = DecodeDType(entry.dtype());
  WEIR_RETURN_IF_ERROR(dtype.status().WithContext(where));
  const Shape shape = DecodeShape(entry.shape());
  WEIR_RETURN_IF_ERROR(file->CheckRange(entry.offset(), entry.size()).WithContext(where));
  const Result<size_t> size = ByteSize(*dtype, shape);
  if (!size.ok() || (*dtype == kString ? shape.num_elements() > entry.size()
                                       : !std::cmp_equal(*size, entry.size()))) {
    return Damaged().WithContext(where);
  }
  return Constant::FromRecipe(*dtype, shape, [file, entry, dtype = *dtype, where] {
    Result<Tensor> tensor = ReadTensor(*file, entry, dtype);
    return tensor.ok() ? std::move(tensor) : tensor.status().WithContext(where);
  });
}

// The keys of a tensor's slices share a prefix, and then sort as their extents do.
Result<std::string_view> Bundle::EntryOfSlice(std::string_view key, std::string_view whole,
                                              std::string_view slice) const {
  WEIR_ASSIGN_OR_RETURN(const BundleEntry entry, ParseEntry(whole));
  std::vector<Extents> slices;
  for (const BundleEntry::Slice& stored : entry.slices()) {
    Extents& extents = slices.emplace_back();
    for (const auto& extent : stored.extent()) {
      extents.emplace_back(extent.start(), extent.has_length() ? extent.length() : -1);
    }
  }
  std::ranges::sort(slices);
  using namespace std::string_view_literals;
  const std::string prefix = absl::StrCat("\0"sv, key, "\0\1"sv);
  auto part = index_.lower_bound(prefix);
  for (const Extents& extents : slices) {
    if (part == index_.end() || !part->first.starts_with(prefix)) break;
    if (slice.ends_with(" " + TextOf(extents))) return std::string_view(part->second);
    ++part;
  }
  return NotFound(kPrefix, ".index has no slice '", slice, "' of '", key, "'");
}

Result<std::shared_ptr<const InputFile>> Bundle::Shard(int number) {
  std::shared_ptr<const InputFile>& shard = shards_[number];
  if (shard != nullptr) return shard;
  const std::string path = absl::StrFormat("%s.data-%05d-of-%05d", kPrefix, number, num_shards_);
  const Result<std::shared_ptr<const InputFile>> file = InputFile::OpenBeside(model_, path);
  WEIR_RETURN_IF_ERROR(file.status().WithContext(path));
  WEIR_ASSIGN_OR_RETURN(const std::string start, (*file)->ReadStart());
  WEIR_RETURN_IF_ERROR(CheckNotLfsPointer(start).WithContext(path));
  return shard = *file;
}

}  // namespace weir
