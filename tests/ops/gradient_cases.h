// The cases in which gradient_rules_test.cc checks each op's rule against finite differences.

#ifndef WEIR_TESTS_OPS_GRADIENT_CASES_H_
#define WEIR_TESTS_OPS_GRADIENT_CASES_H_

#include <string>
#include <vector>

#include "weir/tests/ops/gradient_testing.h"

namespace weir::gradient_testing {

struct Case {
  std::string op;  // The function must add a node with it.
  std::vector<Tensor> inputs;
  Function function;
  CheckOptions options;
};

// A Function, from an expression over its inputs `x`.
#define WEIR_FUNCTION(...) [=](const Outputs& x) -> Results { return __VA_ARGS__; }

// A case that applies `op` to all its inputs.
inline Case Applying(const std::string& op, std::vector<Tensor> inputs, const Attrs& attrs = {},
                     const CheckOptions& options = {}) {
  return {op, std::move(inputs), WEIR_FUNCTION(Apply(op, {x.begin(), x.end()}, attrs)), options};
}

inline Tensor Ints(const std::vector<int32_t>& values, const Shape& shape) {
  return Tensor::Of(values, shape);
}
inline Tensor Ints(const std::vector<int32_t>& values) {
  return Ints(values, {std::ssize(values)});
}

// Each is in a file whose name starts with gradient_cases.
std::vector<Case> ArithmeticCases();
std::vector<Case> ControlCases();
std::vector<Case> ImageCases();
std::vector<Case> IndexingCases();
std::vector<Case> LayerCases();
std::vector<Case> MovementCases();

}  // namespace weir::gradient_testing

#endif  // WEIR_TESTS_OPS_GRADIENT_CASES_H_
