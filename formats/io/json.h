#ifndef WEIR_FORMATS_IO_JSON_H_
#define WEIR_FORMATS_IO_JSON_H_

#include <string>

#include "weir/core/status.h"

namespace weir {

// `text` as a JSON string. It must be UTF-8.
Result<std::string> Quoted(const std::string& text);

}  // namespace weir

#endif  // WEIR_FORMATS_IO_JSON_H_
