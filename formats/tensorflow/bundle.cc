#include "weir/formats/tensorflow/bundle.h"

#include <algorithm>
#include <limits>

#include "absl/strings/str_format.h"
#include "google/protobuf/io/coded_stream.h"
#include "weir/core/errors.h"
#include "weir/core/memory.h"
#include "weir/formats/io/masked_crc.h"
#include "weir/formats/tensorflow/tensor_proto.h"
#include "weir/formats/tensorflow/tensor_slice.h"
#include "weir/proto/saved_model.pb.h"

namespace weir {
namespace {

constexpr std::string_view kPrefix = "variables/variables";

using proto::BundleEntry;

Status Damaged() { return Error(StatusCode::kDataLoss, "its bytes are damaged"); }

std::string ShardPath(int number, int count) {
  return absl::StrFormat("%s.data-%05d-of-%05d", kPrefix, number, count);
}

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

// The extents of a tensor's slices, in the order of their keys.
std::vector<std::vector<TensorSlice::Extent>> SlicesOf(const BundleEntry& entry) {
  std::vector<std::vector<TensorSlice::Extent>> slices;
  for (const BundleEntry::Slice& stored : entry.slices()) {
    auto& extents = slices.emplace_back();
    for (const auto& extent : stored.extent()) {
      extents.push_back({extent.start(), extent.has_length() ? extent.length() : -1});
    }
  }
  std::ranges::sort(slices);
  return slices;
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

Result<ConstantPtr> Bundle::Find(std::string_view key, std::string_view slice,
                                 WeightReader& weights) {
  if (!Has(key)) return NotFound(kPrefix, ".index has no '", key, "'");
  Result<ConstantPtr> value = ReadSlice(key, slice, weights);
  return value.ok() ? value : value.status().WithContext(absl::StrCat("'", key, "'"));
}

Result<ConstantPtr> Bundle::ReadSlice(std::string_view key, std::string_view slice,
                                      WeightReader& weights) {
  WEIR_ASSIGN_OR_RETURN(const BundleEntry whole, ParseEntry(index_.find(key)->second));
  WEIR_ASSIGN_OR_RETURN(const DType dtype, DecodeDType(whole.dtype()));
  const Shape shape = DecodeShape(whole.shape());
  if (!ByteSize(dtype, shape).ok()) return Damaged();
  WEIR_ASSIGN_OR_RETURN(const TensorSlice wanted, TensorSlice::Parse(slice, shape));
  if (whole.slices().empty()) {
    WEIR_ASSIGN_OR_RETURN(const ConstantPtr value, Read(whole, weights));
    return Assemble(dtype, wanted, {{*TensorSlice::Parse("", shape), value}});
  }

  // The keys of a tensor's slices share a prefix, and then sort as their extents do.
  using namespace std::string_view_literals;
  const std::string prefix = absl::StrCat("\0"sv, key, "\0\1"sv);
  auto next = index_.lower_bound(prefix);
  std::vector<StoredSlice> parts;
  for (const auto& extents : SlicesOf(whole)) {
    if (next == index_.end() || !next->first.starts_with(prefix)) break;
    WEIR_ASSIGN_OR_RETURN(const BundleEntry entry, ParseEntry((next++)->second));
    WEIR_ASSIGN_OR_RETURN(const TensorSlice place, TensorSlice::Of(extents, shape));
    if (place.Intersect(wanted).shape.num_elements() == 0) continue;
    WEIR_ASSIGN_OR_RETURN(const ConstantPtr value, Read(entry, weights));
    if (value->dtype() != dtype || value->shape() != place.shape) return Damaged();
    parts.push_back({place, value});
  }
  return Assemble(dtype, wanted, std::move(parts));
}

Result<ConstantPtr> Bundle::Read(const BundleEntry& entry, WeightReader& weights) {
  const auto read = [&]() -> Result<ConstantPtr> {
    WEIR_RETURN_IF_ERROR(OpenShard(entry.shard_id()));
    WEIR_ASSIGN_OR_RETURN(const DType dtype, DecodeDType(entry.dtype()));
    const Shape shape = DecodeShape(entry.shape());
    const FileRange bytes{shard_, static_cast<size_t>(entry.offset()),
                          static_cast<size_t>(entry.size())};
    if (dtype != kString) return weights.Read(bytes, dtype, shape, entry.crc32c());
    WEIR_RETURN_IF_ERROR(shard_->CheckRange(bytes.offset, bytes.count));
    if (!ByteSize(dtype, shape).ok() || shape.num_elements() > entry.size()) return Damaged();
    WEIR_ASSIGN_OR_RETURN(Tensor tensor, Allocate(HostMemory(), dtype, shape));
    const TensorView<std::string> strings = *tensor.mutable_view<std::string>();
    WEIR_RETURN_IF_ERROR(ReadStrings(*shard_, entry, strings));
    return Constant::Of(std::move(tensor));
  };
  Result<ConstantPtr> value = read();
  return value.ok() ? value : value.status().WithContext(ShardPath(entry.shard_id(), num_shards_));
}

Status Bundle::OpenShard(int number) {
  if (shard_ != nullptr && number == shard_number_) return {};
  WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<const InputFile> file,
                        InputFile::OpenBeside(model_, ShardPath(number, num_shards_)));
  WEIR_ASSIGN_OR_RETURN(const std::string start, file->ReadStart());
  WEIR_RETURN_IF_ERROR(CheckNotLfsPointer(start));
  shard_number_ = number;
  shard_ = file;
  return {};
}

}  // namespace weir
