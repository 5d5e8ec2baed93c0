// A check of gradients against finite differences.

#ifndef WEIR_TESTS_OPS_GRADIENT_TESTING_H_
#define WEIR_TESTS_OPS_GRADIENT_TESTING_H_

#include <gtest/gtest.h>

#include <functional>
#include <string_view>
#include <vector>

#include "weir/graph/attrs.h"
#include "weir/weir.h"

namespace weir::gradient_testing {

using Outputs = std::vector<Output>;

// What a function under test returns: one Output or several.
struct Results {
  Results(Output output) : outputs{std::move(output)} {}
  Results(Outputs outputs) : outputs(std::move(outputs)) {}

  Outputs outputs;
};

using Function = std::function<Results(const Outputs& x)>;

struct CheckOptions {
  int order = 2;  // The highest derivative that is checked.
  double step = 1e-6;
  double tolerance = 1e-6;  // Times one more than the size of the derivative.
  bool unknown_ranks = true;
};

// For the few ops that have no float64.
inline constexpr CheckOptions kInFloat32 = {.step = 1.0 / 128, .tolerance = 2e-3};

// Whether Gradients agrees with central differences, at `inputs`, for each element of the float
// ones. The inputs are fed three times: with their shapes, with only their ranks, and with neither.
// The gradients' shapes must be as well known as theirs.
testing::AssertionResult Differentiates(const Function& function, const std::vector<Tensor>& inputs,
                                        const CheckOptions& options = {});

// Uniform float64 in [low, high). Each call gives new values, and each run of a program the same.
Tensor Reals(const Shape& shape, double low = -1, double high = 1);

// Adds a node with an op that has no builder, and returns all its outputs.
Outputs Apply(std::string_view op, const std::vector<Input>& inputs, Attrs attrs = {});

}  // namespace weir::gradient_testing

#endif  // WEIR_TESTS_OPS_GRADIENT_TESTING_H_
