// The boundary of the C API, which errors cross as a TF_Status and exceptions do not cross.

#ifndef WEIR_C_STATUS_H_
#define WEIR_C_STATUS_H_

#include <concepts>
#include <span>
#include <type_traits>

#include "tensorflow/c/tf_status.h"
#include "weir/core/errors.h"

namespace weir::c_api {

// These do nothing with a null `to`. The second is for a catch block.
void Report(const Status& status, TF_Status* to) noexcept;
void ReportException(TF_Status* to) noexcept;

// Calls `body` and reports the Status that it returns.
template <typename Body>
  requires std::same_as<std::invoke_result_t<Body>, Status>
void Guard(TF_Status* status, const Body& body) noexcept {
  try {
    Report(body(), status);
  } catch (...) {
    ReportException(status);
  }
}

// Likewise for one that returns a Result, whose value it gives, or else `fallback`.
template <typename T, typename Body>
T GuardOr(T fallback, TF_Status* status, const Body& body) noexcept {
  Guard(status, [&]() -> Status {
    WEIR_ASSIGN_OR_RETURN(fallback, Result<T>(body()));
    return {};
  });
  return fallback;
}

// Null if memory has run out.
template <typename T>
T* New() noexcept {
  return GuardOr<T*>(nullptr, nullptr, [] { return new T(); });  // NOLINT(*-exception-at-new)
}

// An array that the caller passed as a pointer and a count.
template <typename T>
Result<std::span<T>> ArrayOf(T* items, int count, const char* what) {
  if (count == 0 || (count > 0 && items != nullptr)) return std::span<T>(items, count);
  if (count > 0) return InvalidArgument("the array of ", what, " is null");
  return InvalidArgument("the number of ", what, " is ", count);
}

}  // namespace weir::c_api

#endif  // WEIR_C_STATUS_H_
