#include "weir/formats/tensorflow/sorted_table.h"

#include <cstring>
#include <limits>
#include <tuple>

#include "google/protobuf/io/coded_stream.h"
#include "weir/core/errors.h"
#include "weir/core/files/file.h"
#include "weir/formats/io/masked_crc.h"

namespace weir {
namespace {

using google::protobuf::io::CodedInputStream;

constexpr size_t kFooterBytes = 48;
constexpr uint64_t kMagic = 0xDB4775248B80FB57;
constexpr size_t kMostCompression = 22;  // Snappy's best is 64 bytes from 3.

Status DamagedTable() { return Error(StatusCode::kDataLoss, "it is truncated or damaged"); }

CodedInputStream StreamOver(std::string_view bytes) {
  return CodedInputStream(reinterpret_cast<const uint8_t*>(bytes.data()),
                          static_cast<int>(bytes.size()));
}

// Snappy's format: the size, and then literals and repeats of earlier bytes, each after a tag.
Result<std::string> Decompress(std::string_view block) {
  CodedInputStream input = StreamOver(block);
  const auto little_endian = [&](uint32_t bytes, uint32_t& value) {
    return input.ReadRaw(&value, bytes);
  };
  uint32_t size = 0;
  if (!input.ReadVarint32(&size)) return DamagedTable();
  std::string plain;
  for (uint32_t tag = 0; little_endian(1, tag);) {
    const uint32_t kind = tag & 3;
    uint32_t count = tag >> 2;  // One less than the bytes that it makes.
    uint32_t back = 0;
    if (kind == 0) {
      std::string literal;
      if (count >= 60 && !little_endian(std::exchange(count, 0) - 59, count)) return DamagedTable();
      if (count >= block.size() || !input.ReadString(&literal, count + 1)) return DamagedTable();
      plain += literal;
      continue;
    }
    if (!little_endian(kind == 3 ? 4 : kind, back)) return DamagedTable();
    if (kind == 1) std::tie(count, back) = std::pair(count % 8 + 3, count / 8 << 8 | back);
    if (back == 0 || back > plain.size()) return DamagedTable();
    for (uint32_t i = 0; i <= count; ++i) plain += plain[plain.size() - back];
  }
  if (plain.size() != size) return DamagedTable();
  return plain;
}

// Follows a handle, which is an offset and a size. After a block come its compression and a
// checksum.
Result<std::string> BlockAt(CodedInputStream& handle, std::string_view file) {
  uint64_t offset = 0;
  uint64_t size = 0;
  if (!handle.ReadVarint64(&offset) || !handle.ReadVarint64(&size) || offset > file.size() ||
      size > file.size() || offset + size + 5 > file.size()) {
    return DamagedTable();
  }
  const std::string_view block = file.substr(offset, size + 1);
  if (BytesOf(MaskedCrc(block)) != file.substr(offset + size + 1, 4)) return DamagedTable();
  return block.back() == 0 ? std::string(block.substr(0, size)) : Decompress(block.substr(0, size));
}

// Each key shares some bytes with the one before. The block ends with offsets for seeking, and
// their number.
Status ReadEntries(std::string_view block, SortedTable& table) {
  uint32_t restarts = 0;
  if (block.size() < sizeof(restarts)) return DamagedTable();
  std::memcpy(&restarts, &block[block.size() - sizeof(restarts)], sizeof(restarts));
  if (restarts >= block.size() / sizeof(restarts)) return DamagedTable();
  block.remove_suffix((restarts + 1) * sizeof(restarts));

  // Keys that go on sharing a long prefix would take memory as the square of the block's size. A
  // real block spells out every 16th.
  size_t room = 16 * block.size();
  std::string key;
  for (CodedInputStream input = StreamOver(block); input.CurrentPosition() < std::ssize(block);) {
    int shared = 0, own = 0, size = 0;
    std::string rest, value;
    if (!input.ReadVarintSizeAsInt(&shared) || !input.ReadVarintSizeAsInt(&own) ||
        !input.ReadVarintSizeAsInt(&size) || shared > std::ssize(key) ||
        !input.ReadString(&rest, own) || !input.ReadString(&value, size)) {
      return DamagedTable();
    }
    key.replace(shared, std::string::npos, rest);
    if (key.size() > room) return DamagedTable();
    room -= key.size();
    table.insert_or_assign(key, std::move(value));
  }
  return {};
}

}  // namespace

Result<SortedTable> ParseSortedTable(std::string_view file) {
  if (file.size() < kFooterBytes || file.size() > std::numeric_limits<int>::max() ||
      !file.ends_with(BytesOf(kMagic))) {
    return DamagedTable();
  }
  CodedInputStream footer = StreamOver(file.substr(file.size() - kFooterBytes));
  WEIR_RETURN_IF_ERROR(BlockAt(footer, file).status());  // It lists filters, which are for seeking.
  WEIR_ASSIGN_OR_RETURN(const std::string index_block, BlockAt(footer, file));
  SortedTable index;
  WEIR_RETURN_IF_ERROR(ReadEntries(index_block, index));
  SortedTable table;
  size_t room = kMostCompression * file.size();  // Unless handles share blocks, it is enough.
  for (const auto& [last_key, bytes] : index) {
    CodedInputStream handle = StreamOver(bytes);
    WEIR_ASSIGN_OR_RETURN(const std::string block, BlockAt(handle, file));
    if (block.size() > room) return DamagedTable();
    room -= block.size();
    WEIR_RETURN_IF_ERROR(ReadEntries(block, table));
  }
  return table;
}

}  // namespace weir
