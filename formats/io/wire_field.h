// Walking a protobuf file a field at a time, so that its weights are never all in memory.

#ifndef WEIR_FORMATS_IO_WIRE_FIELD_H_
#define WEIR_FORMATS_IO_WIRE_FIELD_H_

#include <cstddef>
#include <string_view>

#include "weir/core/files/file.h"

namespace weir {

struct WireField {
  int number = 0;
  bool delimited = false;  // Whether it is a message, a string or a packed list.
  size_t head = 0;         // The bytes of its tag, and of its length or its varint.
  size_t body = 0;         // Those that follow, which the file has.
};

// The field that starts at `offset`. `kind`, such as "a binary GraphDef", is for errors.
Result<WireField> ReadWireField(const InputFile& file, size_t offset, std::string_view kind);

// The error for bytes that do not parse.
Status DamagedOrNot(std::string_view kind);

}  // namespace weir

#endif  // WEIR_FORMATS_IO_WIRE_FIELD_H_
