// Messages in protobuf's text format, as editors save them.

#ifndef WEIR_FORMATS_IO_TEXT_PROTO_H_
#define WEIR_FORMATS_IO_TEXT_PROTO_H_

#include <cstdint>
#include <string_view>

#include "google/protobuf/message.h"
#include "weir/core/files/file.h"

namespace weir {

enum class UnknownFields : uint8_t { kRefuse, kSkip };

// The text is UTF-8 or ASCII, with any line ends and with or without a byte-order mark. An error
// gives the line, and says that the text is not `kind`.
Status ParseText(std::string_view text, std::string_view kind, google::protobuf::Message& message,
                 UnknownFields unknown = UnknownFields::kRefuse);

// Whether its start is text, as that of no binary model is.
bool IsText(std::string_view bytes);
bool IsText(const InputFile& file);

}  // namespace weir

#endif  // WEIR_FORMATS_IO_TEXT_PROTO_H_
