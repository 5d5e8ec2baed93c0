#include "weir/formats/io/json.h"

#include "absl/strings/escaping.h"
#include "google/protobuf/json/json.h"
#include "google/protobuf/struct.pb.h"
#include "utf8_validity.h"
#include "weir/core/errors.h"

namespace weir {

Result<std::string> Quoted(const std::string& text) {
  google::protobuf::Value json;
  json.set_string_value(text);
  std::string quoted;
  if (utf8_range::IsStructurallyValid(text) &&
      google::protobuf::json::MessageToJsonString(json, &quoted).ok()) {
    return quoted;
  }
  return InvalidArgument("'", absl::CHexEscape(text), "' is not UTF-8");
}

}  // namespace weir
