#include "weir/formats/io/wire_field.h"

#include <algorithm>

#include "google/protobuf/io/coded_stream.h"
#include "weir/core/errors.h"

namespace weir {

Status DamagedOrNot(std::string_view kind) {
  return InvalidArgument("it is damaged, or is not ", kind);
}

Result<WireField> ReadWireField(const InputFile& file, size_t offset, std::string_view kind) {
  enum WireType { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };
  constexpr size_t kLongestHead = 15;
  WEIR_ASSIGN_OR_RETURN(const std::string head,
                        file.Read(offset, std::min(kLongestHead, file.size() - offset)));
  google::protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(head.data()),
                                               head.size());
  const uint32_t tag = input.ReadTag(), number = tag >> 3, type = tag & 7;
  uint64_t value = 0;
  const bool fixed = type == kFixed64 || type == kFixed32;
  if (number == 0 || (!fixed && (type > kDelimited || !input.ReadVarint64(&value)))) {
    return DamagedOrNot(kind);
  }
  const WireField field{.number = static_cast<int>(number),
                        .delimited = type == kDelimited,
                        .head = static_cast<size_t>(input.CurrentPosition()),
                        .body = type == kDelimited ? value
                                : type == kFixed64 ? 8
                                : fixed            ? 4
                                                   : 0};
  if (const Status range = file.CheckRange(offset + field.head, field.body); !range.ok()) {
    return Error(range.code(), range.message(), ", or it is not ", kind);
  }
  return field;
}

}  // namespace weir
