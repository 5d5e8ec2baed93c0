#include "weir/core/status.h"

#include <ostream>

#include "absl/strings/str_cat.h"

namespace weir {

Status::Status(StatusCode code, std::string message) {
  if (code != StatusCode::kOk) error_ = std::make_shared<Error>(Error{code, std::move(message)});
}

Status Status::WithContext(std::string_view context) const {
  return ok() ? *this : Status(code(), absl::StrCat(context, ": ", message()));
}

std::ostream& operator<<(std::ostream& stream, const Status& status) {
  return stream << (status.ok() ? "OK" : status.message());
}

}  // namespace weir
