#ifndef WEIR_TESTS_QUANTIZE_QUANTIZED_TESTING_H_
#define WEIR_TESTS_QUANTIZE_QUANTIZED_TESTING_H_

#include <random>
#include <vector>

#include "weir/tests/plans.h"
#include "weir/tests/testing.h"

namespace weir {

class QuantizedTest : public testing::Test {
 protected:
  template <typename T>
  Tensor Uniform(const Shape& shape, int low, int high) {
    std::vector<T> values(shape.num_elements());
    for (T& value : values)
      value = static_cast<T>(std::uniform_int_distribution(low, high)(random));
    return Tensor::Of(values, shape);
  }

  Output Fed(const Tensor& value) {
    const Output input = Placeholder(graph, "", value.dtype(), value.shape());
    feeds.push_back({input, value});
    inputs.push_back(input);
    return input;
  }

  Output Wide(const Tensor& bytes, DType dtype = kFloat32) const {
    return Cast(Const(graph, bytes), dtype);
  }

  static Output Bytes(const Output& x, double scale, int zero, DType dtype = kUInt8) {
    const int low = dtype == kInt8 ? -128 : 0;
    return Cast(Minimum(Maximum(Round(x / scale) + zero, low), low + 255), dtype);
  }

  static Output Reals(const Output& bytes, double scale, int zero) {
    return (Cast(bytes, kFloat32) - zero) * scale;
  }

  static std::vector<double> Numbers(const Tensor& tensor) {
    const Graph own;
    return Elements<double>(Must(Session(own).Run({}, {Cast(Const(own, tensor), kFloat64)}))[0]);
  }

  // Checks `y` against its pieces, on each instruction set, with one thread and with three. Each
  // element may be off by `tolerance` times the largest. Returns the plan.
  PlanView ExpectLikePieces(const Output& y, double tolerance = 0) {
    const std::vector<double> expected = Numbers(Must(ReferenceSession(graph).Run(feeds, {y}))[0]);
    double largest = 0;
    for (const double x : expected) largest = std::max(largest, std::abs(x));
    const auto check = [&](const std::string& name) {
      for (const int threads : {1, 3}) {
        const std::vector<double> actual =
            Numbers(Must(Session(graph, {.threads = threads}).Run(feeds, {y}))[0]);
        const auto near = [&](double a, double b) {
          return std::abs(a - b) <= tolerance * largest;
        };
        const auto [wrong, right] = std::ranges::mismatch(actual, expected, near);
        ASSERT_EQ(actual.size(), expected.size());
        if (wrong == actual.end()) continue;
        ADD_FAILURE() << name << " on " << threads << " threads: element " << wrong - actual.begin()
                      << " of " << y.shape() << " is " << *wrong << ", not " << *right;
      }
    };
    ForEachInstructionSet(check, /*with_vnni=*/true);
    std::vector<Shape> shapes;
    shapes.reserve(inputs.size());
    for (const Output& input : inputs) shapes.push_back(input.shape());
    return ViewOf(Must(Session(graph).Compile({inputs, {y}})), shapes);
  }

  std::mt19937 random;
  const Graph graph;
  std::vector<Feed> feeds;
  std::vector<Output> inputs;
};

}  // namespace weir

#endif  // WEIR_TESTS_QUANTIZE_QUANTIZED_TESTING_H_
