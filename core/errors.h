// Making and passing on errors inside the library. Shapes and dtypes may be parts of a message.

#ifndef WEIR_CORE_ERRORS_H_
#define WEIR_CORE_ERRORS_H_

#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "weir/core/status.h"

namespace weir {

template <typename... Parts>
[[gnu::cold, gnu::noinline]] Status Error(StatusCode code, const Parts&... parts) {
  return {code, absl::StrCat(parts...)};
}

template <typename... Parts>
Status InvalidArgument(const Parts&... parts) {
  return Error(StatusCode::kInvalidArgument, parts...);
}

template <typename... Parts>
Status NotFound(const Parts&... parts) {
  return Error(StatusCode::kNotFound, parts...);
}

template <typename... Parts>
Status Unimplemented(const Parts&... parts) {
  return Error(StatusCode::kUnimplemented, parts...);
}

template <typename... Parts>
Status Internal(const Parts&... parts) {
  return Error(StatusCode::kInternal, parts...);
}

inline bool IsOutOfMemory(const Status& error) {
  return error.code() == StatusCode::kResourceExhausted;
}

// Whether an error says nothing about the next attempt. Such a one must not be kept in a plan, nor
// lead to a slower choice that would stay.
inline bool IsTemporary(const Status& error) {
  return IsOutOfMemory(error) || error.code() == StatusCode::kCancelled ||
         error.code() == StatusCode::kDeadlineExceeded;
}

// "1 input", "2 inputs".
inline std::string Counted(size_t count, std::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

}  // namespace weir

#define WEIR_RETURN_IF_ERROR(...)                                                          \
  do {                                                                                     \
    if (::weir::Status weir_status = (__VA_ARGS__); !weir_status.ok()) return weir_status; \
  } while (false)

// WEIR_ASSIGN_OR_RETURN(const Shape shape, Broadcast(a, b));
#define WEIR_ASSIGN_OR_RETURN(target, ...) \
  WEIR_ASSIGN_OR_RETURN_VIA(WEIR_JOIN(weir_result_, __LINE__), target, __VA_ARGS__)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define WEIR_ASSIGN_OR_RETURN_VIA(result, target, ...) \
  auto result = (__VA_ARGS__);                         \
  if (!result.ok()) return result.status();            \
  target = std::move(*result)
// NOLINTEND(bugprone-macro-parentheses)

#define WEIR_JOIN(a, b) WEIR_JOIN_EXPANDED(a, b)
#define WEIR_JOIN_EXPANDED(a, b) a##b

#endif  // WEIR_CORE_ERRORS_H_
