#ifndef WEIR_CORE_STATUS_H_
#define WEIR_CORE_STATUS_H_

#include <concepts>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace [[gnu::visibility("default")]] weir {

// The numbers are those of gRPC and TensorFlow.
enum class StatusCode {
  kOk = 0,
  kCancelled = 1,
  kInvalidArgument = 3,
  kDeadlineExceeded = 4,
  kNotFound = 5,
  kResourceExhausted = 8,
  kFailedPrecondition = 9,
  kUnimplemented = 12,
  kInternal = 13,
  kUnavailable = 14,
  kDataLoss = 15,
};

// Success, or an error with a message for a person. Success costs no allocation.
class [[nodiscard]] Status {
 public:
  Status() = default;
  Status(StatusCode code, std::string message);

  bool ok() const { return error_ == nullptr; }
  StatusCode code() const { return error_ ? error_->code : StatusCode::kOk; }
  std::string_view message() const { return error_ ? error_->message : std::string_view(); }

  // The same error with "context: " before its message. Success stays as it is.
  Status WithContext(std::string_view context) const;

 private:
  struct Error {
    StatusCode code;
    std::string message;
  };
  std::shared_ptr<const Error> error_;
};

std::ostream& operator<<(std::ostream& stream, const Status& status);

// A value, or the error that took its place. As with std::optional, check before you dereference.
template <typename T>
class [[nodiscard]] Result {
 public:
  template <typename U = T>
    requires(std::convertible_to<U, T> && !std::same_as<std::remove_cvref_t<U>, Status> &&
             !std::same_as<std::remove_cvref_t<U>, Result>)
  Result(U&& value) : value_(std::in_place, std::forward<U>(value)) {}
  Result(Status error)
      : status_(error.ok() ? Status(StatusCode::kInternal, "a result has no value")
                           : std::move(error)) {}

  bool ok() const { return value_.has_value(); }
  const Status& status() const { return status_; }

  T& operator*() & { return *value_; }
  const T& operator*() const& { return *value_; }
  // By value, so that `for (x : *Function())` does not dangle.
  T operator*() && { return *std::move(value_); }
  T* operator->() { return &*value_; }
  const T* operator->() const { return &*value_; }

 private:
  Status status_;
  std::optional<T> value_;
};

}  // namespace weir

#endif  // WEIR_CORE_STATUS_H_
