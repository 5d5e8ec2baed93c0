#include "weir/formats/npz.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "weir/core/errors.h"

namespace weir {
namespace {

// What comes before each member of a zip archive. Its name and its extra fields follow.
struct [[gnu::packed]] LocalHeader {
  static constexpr uint32_t kSignature = 0x04034b50;  // "PK\3\4"
  static constexpr uint16_t kSizeComesLater = 8;
  static constexpr uint32_t kSizeIsExtra = UINT32_MAX;

  uint32_t signature;
  uint16_t version, flags, compression, time, date;
  uint32_t checksum, stored_bytes, bytes;
  uint16_t name_bytes, extra_bytes;
};

// NumPy writes this extra field, and no other.
struct [[gnu::packed]] Zip64Sizes {
  static constexpr uint16_t kTag = 1;

  uint16_t tag, length;
  uint64_t bytes, stored_bytes;
};

struct Member {
  std::string name;
  ByteRange range;
};

bool StartsMember(const InputFile& file, size_t offset) {
  uint32_t signature = 0;
  return file.Read(offset, sizeof(signature), &signature).ok() &&
         signature == LocalHeader::kSignature;
}

Result<Member> ReadMember(const InputFile& file, size_t offset) {
  LocalHeader header{};
  WEIR_RETURN_IF_ERROR(file.Read(offset, sizeof(header), &header));
  if (header.compression != 0 || (header.flags & LocalHeader::kSizeComesLater) != 0) {
    return Unimplemented("it is a zip archive that is compressed or was written to a stream. ",
                         "Unzip it, or save it with numpy.savez.");
  }
  WEIR_ASSIGN_OR_RETURN(const std::string name,
                        file.Read(offset + sizeof(header), header.name_bytes));
  const size_t extra = offset + sizeof(header) + header.name_bytes;
  uint64_t bytes = header.stored_bytes;
  if (bytes == LocalHeader::kSizeIsExtra) {
    Zip64Sizes sizes{};
    WEIR_RETURN_IF_ERROR(file.Read(extra, sizeof(sizes), &sizes));
    if (sizes.tag != Zip64Sizes::kTag) return InvalidArgument("its array '", name, "' has no size");
    bytes = sizes.stored_bytes;
  }
  const size_t begin = extra + header.extra_bytes;
  WEIR_RETURN_IF_ERROR(file.CheckRange(begin, bytes));
  return Member{std::string(absl::StripSuffix(name, ".npy")), {begin, begin + bytes}};
}

}  // namespace

Result<ByteRange> FindNpy(const InputFile& file, std::string_view name) {
  std::vector<Member> members;
  for (size_t offset = 0; StartsMember(file, offset); offset = members.back().range.end) {
    WEIR_ASSIGN_OR_RETURN(members.emplace_back(), ReadMember(file, offset));
  }
  if (members.empty()) return ByteRange{0, file.size()};
  if (members.size() == 1) return members[0].range;
  const auto named = std::ranges::find(members, name, &Member::name);
  if (named != members.end()) return named->range;
  const auto quoted = [](std::string* out, const Member& member) {
    absl::StrAppend(out, "'", member.name, "'");
  };
  return NotFound(
      "it is an archive of the arrays ", absl::StrJoin(members, ", ", quoted),
      name.empty() ? ", so one must be named" : absl::StrCat(", and none is called '", name, "'"));
}

}  // namespace weir
