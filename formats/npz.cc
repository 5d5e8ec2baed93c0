#include "weir/formats/npz.h"

#include <zlib.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/strings/str_join.h"
#include "weir/core/budget.h"
#include "weir/core/errors.h"
#include "weir/core/files/file.h"

namespace weir {
namespace {

// The records of a zip archive. It ends with a directory, whose entries point to the members.
struct [[gnu::packed]] DirectoryEnd {
  static constexpr std::string_view kSignature = "PK\5\6";
  char signature[4], unused[12];
  uint32_t directory_offset;
  uint16_t comment_bytes;
};
struct [[gnu::packed]] Zip64End {  // With its locator, which comes just before the DirectoryEnd.
  static constexpr std::string_view kSignature = "PK\6\6";
  char signature[4], unused[44];
  uint64_t directory_offset;
  char locator[20];
};
struct [[gnu::packed]] DirectoryEntry {  // Its name, its extra fields and its comment follow.
  static constexpr std::string_view kSignature = "PK\1\2";
  char signature[4], versions[4];
  uint16_t flags, method;
  uint32_t time, checksum, stored_bytes, bytes;
  uint16_t name_bytes, extra_bytes, comment_bytes;
  char unused[8];
  uint32_t offset;
};
struct [[gnu::packed]] LocalHeader {  // Its name, its extra fields and the member's bytes follow.
  static constexpr std::string_view kSignature = "PK\3\4";
  char signature[4], unused[22];
  uint16_t name_bytes, extra_bytes;
};

struct Member {
  std::string name;
  DirectoryEntry entry;
  uint64_t bytes, stored_bytes, offset;
};

Status Damaged() { return {StatusCode::kDataLoss, "it is a truncated or damaged zip archive"}; }

template <typename Record>
Result<Record> RecordAt(const InputFile& file, size_t offset) {
  Record record{};
  if (!file.Read(offset, sizeof(record), &record).ok()) return Damaged();
  if (std::string_view(record.signature, 4) != Record::kSignature) return Damaged();
  return record;
}

bool IsArchive(const InputFile& file) {
  return RecordAt<LocalHeader>(file, 0).ok() || RecordAt<DirectoryEnd>(file, 0).ok();
}

Result<size_t> FindDirectory(const InputFile& file) {
  const size_t from = file.size() - std::min(file.size(), sizeof(DirectoryEnd) + UINT16_MAX);
  WEIR_ASSIGN_OR_RETURN(const std::string tail, file.Read(from, file.size() - from));
  const size_t at = tail.rfind(DirectoryEnd::kSignature);
  if (at == std::string::npos) return Damaged();
  WEIR_ASSIGN_OR_RETURN(const DirectoryEnd end, RecordAt<DirectoryEnd>(file, from + at));
  const Result<Zip64End> wide = RecordAt<Zip64End>(file, from + at - sizeof(Zip64End));
  return wide.ok() ? size_t{wide->directory_offset} : size_t{end.directory_offset};
}

// The numbers that did not fit 32 bits are in the extra field with the tag 1.
void Widen(Member& member, std::string_view extra) {
  const auto take = [&](auto& number) {
    extra.remove_prefix(extra.copy(reinterpret_cast<char*>(&number), sizeof(number)));
  };
  for (uint16_t tag = 0, length = 0; tag != 1 && !extra.empty();) {
    extra.remove_prefix(std::min<size_t>(length, extra.size()));
    take(tag);
    take(length);
  }
  for (uint64_t* number : {&member.bytes, &member.stored_bytes, &member.offset}) {
    if (*number == UINT32_MAX) take(*number);
  }
}

Result<std::vector<Member>> ListArrays(const InputFile& file) {
  std::vector<Member> members;
  WEIR_ASSIGN_OR_RETURN(size_t at, FindDirectory(file));
  while (!RecordAt<DirectoryEnd>(file, at).ok() && !RecordAt<Zip64End>(file, at).ok()) {
    WEIR_ASSIGN_OR_RETURN(const DirectoryEntry entry, RecordAt<DirectoryEntry>(file, at));
    WEIR_ASSIGN_OR_RETURN(const std::string text,
                          file.Read(at + sizeof(entry), entry.name_bytes + entry.extra_bytes));
    at += sizeof(entry) + text.size() + entry.comment_bytes;
    const std::string name = text.substr(0, entry.name_bytes);
    if (!name.ends_with(".npy") || name.starts_with("__MACOSX/")) continue;
    members.push_back(
        {name.substr(0, name.rfind('.')), entry, entry.bytes, entry.stored_bytes, entry.offset});
    Widen(members.back(), text.substr(name.size()));
  }
  if (members.empty()) return InvalidArgument("it is a zip archive with no .npy file in it");
  return members;
}

// A whole file, or a member of it.
class FileStream final : public NpyStream {
 public:
  FileStream(std::shared_ptr<const InputFile> file, size_t offset, std::optional<Member> member)
      : NpyStream(member ? member->bytes : file->size()),
        file_(std::move(file)),
        offset_(offset),
        member_(std::move(member)) {}
  ~FileStream() override { inflateEnd(&zlib_); }

 private:
  Status Fill(size_t count, void* to) override {
    auto* const bytes = static_cast<Bytef*>(to);
    const bool deflated = member_ && member_->entry.method == Z_DEFLATED;
    WEIR_RETURN_IF_ERROR(deflated ? Inflate(count, bytes) : Copy(count, bytes));
    if (!member_ || count == 0) return {};
    checksum_ = crc32_z(checksum_, bytes, count);
    return left() != 0 || checksum_ == member_->entry.checksum ? Status() : Damaged();
  }

  Status Copy(size_t count, Bytef* to) {
    return file_->Read(std::exchange(offset_, offset_ + count), count, to);
  }

  Status Inflate(size_t count, Bytef* to) {
    if (zlib_.state == nullptr && inflateInit2(&zlib_, -MAX_WBITS) != Z_OK) return Damaged();
    for (zlib_.next_out = to; zlib_.next_out != to + count;) {
      if (zlib_.avail_in == 0) {
        zlib_.next_in = packed_;
        zlib_.avail_in = std::min(sizeof(packed_), member_->stored_bytes - zlib_.total_in);
        WEIR_RETURN_IF_ERROR(Copy(zlib_.avail_in, packed_));
      }
      zlib_.avail_out = std::min<size_t>(to + count - zlib_.next_out, UINT32_MAX);
      if (inflate(&zlib_, Z_NO_FLUSH) != Z_OK && zlib_.next_out != to + count) return Damaged();
    }
    return {};
  }

  const std::shared_ptr<const InputFile> file_;
  size_t offset_;
  const std::optional<Member> member_;
  uLong checksum_ = 0;
  z_stream zlib_{};
  Bytef packed_[64 << 10];
};

}  // namespace

Result<std::unique_ptr<NpyStream>> NpyStream::Open(const std::filesystem::path& path,
                                                   std::string_view name) {
  WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<const InputFile> file, InputFile::Open(path));
  if (!IsArchive(*file)) return std::make_unique<FileStream>(file, 0, std::nullopt);
  WEIR_ASSIGN_OR_RETURN(const std::vector<Member> members, ListArrays(*file));
  const auto member =
      members.size() == 1 ? members.begin() : std::ranges::find(members, name, &Member::name);
  if (member == members.end()) {
    const auto quoted = [](std::string* out, const Member& one) { *out += "'" + one.name + "'"; };
    return NotFound("it is an archive of the arrays ", absl::StrJoin(members, ", ", quoted),
                    name.empty() ? ", so one must be named"
                                 : absl::StrCat(", and none is called '", name, "'"));
  }
  const uint16_t method = member->entry.method;
  if ((member->entry.flags & 1) != 0 || (method != 0 && method != Z_DEFLATED)) {
    return Unimplemented("its array '", member->name,
                         "' is encrypted, or compressed in a way that ",
                         "NumPy does not use. Unzip it, or save it with numpy.savez_compressed.");
  }
  WEIR_ASSIGN_OR_RETURN(const LocalHeader header, RecordAt<LocalHeader>(*file, member->offset));
  const size_t begin = member->offset + sizeof(header) + header.name_bytes + header.extra_bytes;
  WEIR_RETURN_IF_ERROR(file->CheckRange(begin, member->stored_bytes));
  constexpr uint64_t kBestRatio = 1032;  // Of deflate. It keeps a small file from claiming much.
  if (member->bytes / (method == 0 ? 1 : kBestRatio) > member->stored_bytes) return Damaged();
  return std::make_unique<FileStream>(file, begin, *member);
}

Status NpyStream::CheckLeft(size_t count) const {
  if (count <= left_) return {};
  return Error(StatusCode::kDataLoss, "it is truncated: ", Counted(count, "byte"),
               " should follow, but it has ", left_);
}

Status NpyStream::Read(size_t count, void* to) {
  WEIR_RETURN_IF_ERROR(CheckLeft(count));
  left_ -= count;
  return Fill(count, to);
}

Result<std::string> NpyStream::Read(size_t count) {
  WEIR_RETURN_IF_ERROR(CheckLeft(count));
  WEIR_RETURN_IF_ERROR(Charge::For(count).status());  // Only to see that there is room.
  std::string bytes(count, '\0');
  WEIR_RETURN_IF_ERROR(Read(count, bytes.data()));
  return bytes;
}

Result<std::vector<std::string>> ArraysInNpz(const std::filesystem::path& path) {
  WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<const InputFile> file, InputFile::Open(path));
  if (!IsArchive(*file)) return InvalidArgument("it is not an .npz archive");
  WEIR_ASSIGN_OR_RETURN(const std::vector<Member> members, ListArrays(*file));
  std::vector<std::string> names(members.size());
  std::ranges::transform(members, names.begin(), &Member::name);
  return names;
}

}  // namespace weir
