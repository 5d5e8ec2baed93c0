// What happens around a call into the engine: errors, the GIL, Ctrl-C and the caller's line.

#ifndef WEIR_PYTHON_BINDINGS_CALLS_H_
#define WEIR_PYTHON_BINDINGS_CALLS_H_

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "weir/graph/foreign_caller.h"
#include "weir/python/bindings/casters.h"

namespace weir::python {

// The exception of weir.errors for the code.
[[noreturn]] void Raise(const Status& error);

// A str, in which bytes that are not UTF-8 show as escapes.
nb::str Legible(std::string_view text);

// These give what they are given, without its Status, or raise the error that it carries.
inline void Checked(const Status& status) {
  if (!status.ok()) Raise(status);
}

template <typename T>
T Checked(Result<T> result) {
  Checked(result.status());
  return *std::move(result);
}

inline Output Checked(Output output) {
  Checked(output.status());
  return output;
}

inline std::vector<Output> Checked(std::vector<Output> outputs) {
  for (const Output& output : outputs) Checked(output.status());
  return outputs;
}

// Notes the main thread, the only one that Python interrupts.
void PrepareForInterrupts();

// Calls `work` without the GIL. The engine stops early at Ctrl-C, or after `timeout` seconds.
void Release(absl::FunctionRef<void()> work, std::optional<double> timeout);

// Likewise, and checks what it returns.
template <typename Work>
auto Released(const Work& work, std::optional<double> timeout = {}) {
  std::optional<decltype(work())> result;
  Release([&] { result.emplace(work()); }, timeout);
  return Checked(*std::move(result));
}

// The innermost line of Python that is not Weir's own, such as "train.py:41".
std::string CallersLine();

// These two adapt a function, or a lambda that captures nothing. The first is for one that may
// take long, or wait for another thread, and touches no Python object.
template <typename R, typename... Arguments>
auto Slow(R (*function)(Arguments...)) {
  return [function](Arguments... arguments) {
    return Released([&] { return function(arguments...); });
  };
}
auto Slow(const auto& lambda) { return Slow(+lambda); }

// The second is for one that adds nodes.
template <typename R, typename... Arguments>
auto Builder(R (*function)(Arguments...)) {
  return [function](Arguments... arguments) {
    const ForeignCaller caller(CallersLine());
    return Checked(function(std::forward<Arguments>(arguments)...));
  };
}
auto Builder(const auto& lambda) { return Builder(+lambda); }

// Something that is for one thread at a time. With the GIL released, Python would let in two.
template <typename T>
class Unshared {
 public:
  explicit Unshared(T value) : value_(std::move(value)) {}

  // As Released, for work(T&).
  template <typename Work>
  auto Use(const Work& work, std::optional<double> timeout = {}) {
    CheckIdle();
    busy_ = true;
    const absl::Cleanup done = [this] { busy_ = false; };
    return Released([&] { return work(value_); }, timeout);
  }

  const T& idle() const {
    CheckIdle();
    return value_;
  }

 private:
  void CheckIdle() const {
    if (!busy_) return;
    Raise({StatusCode::kFailedPrecondition,
           "it is in the middle of another call; give each thread one of its own"});
  }

  T value_;
  bool busy_ = false;  // The GIL guards it.
};

}  // namespace weir::python

#endif  // WEIR_PYTHON_BINDINGS_CALLS_H_
