// Matchers and inputs for the tests of the core, the graph and the session.

#ifndef WEIR_TESTS_TESTING_H_
#define WEIR_TESTS_TESTING_H_

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <malloc.h>

#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "weir/weir.h"

namespace weir {

template <typename T>
Status StatusOf(const T& value) {
  if constexpr (std::same_as<T, Status>) {
    return value;
  } else {
    return value.status();
  }
}

// These take a Status, a Result, a Tensor or an Output.
MATCHER(IsOk, "") {
  *result_listener << StatusOf(arg);
  return StatusOf(arg).ok();
}

MATCHER_P(FailsWith, text, "fails with a message that has \"" + std::string(text) + "\"") {
  const Status status = StatusOf(arg);
  *result_listener << status;
  return !status.ok() && status.message().find(text) != std::string_view::npos;
}

// The value, in a test that cannot go on without it.
template <typename T>
T Must(Result<T> result) {
  if (!result.ok()) throw std::runtime_error(std::string(result.status().message()));
  return *std::move(result);
}

template <typename T = float>
std::vector<T> Elements(const Tensor& tensor) {
  const TensorView<const T> view = Must(tensor.view<T>());
  return std::vector<T>(view.begin(), view.end());
}

// Uniform in [-1, 1). Each call gives new values, and each run of a test program the same ones.
inline Tensor RandomFloats(const Shape& shape) {
  static std::mt19937 engine(1);
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<float> values(shape.num_elements());
  for (float& value : values) value = uniform(engine);
  return Tensor::Of(values, shape);
}

// Equal in shape, and in each element to within rounding. NaN equals NaN.
inline testing::AssertionResult Close(const Tensor& actual, const Tensor& expected) {
  if (actual.shape() != expected.shape()) {
    return testing::AssertionFailure() << actual.shape() << " is not " << expected.shape();
  }
  const std::vector<float> got = Elements(actual);
  const std::vector<float> want = Elements(expected);
  for (size_t i = 0; i < got.size(); ++i) {
    const bool close =
        std::isfinite(want[i]) && std::abs(got[i] - want[i]) <= 1e-4 * (1 + std::abs(want[i]));
    if (close || got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i]))) continue;
    return testing::AssertionFailure()
           << "element " << i << " is " << got[i] << ", not " << want[i];
  }
  return testing::AssertionSuccess();
}

// The bytes in the heap's small blocks.
inline int HeapInUse() { return mallinfo().uordblks; }

inline int Occurrences(std::string_view text, std::string_view part) {
  int count = 0;
  for (size_t at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1))
    ++count;
  return count;
}

}  // namespace weir

#endif  // WEIR_TESTS_TESTING_H_
