// The elementwise ops, as code for kernels/functions.cuh.

#ifndef WEIR_OPS_CUDA_FORMULAS_H_
#define WEIR_OPS_CUDA_FORMULAS_H_

#include <span>
#include <string>
#include <string_view>

#include "weir/core/device.h"

namespace weir::cuda {

struct Formula {
  std::string_view op;
  std::string_view value;  // Of its inputs, $0 to $2. An op with attributes may have none.
  Narrowing::Kind narrowing = Narrowing::kAccepts;
  bool checks_integers = false;  // Whether it may report one.
};

std::span<const Formula> Formulas();

// Null if the operation is not elementwise.
const Formula* FormulaOf(const Operation& operation);

// The code for one element of an operation that has a formula.
std::string Spell(const Problem& problem, const Operation& operation,
                  std::span<const std::string> terms);

// The code for a float's very bits.
std::string Literal(float value);

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_FORMULAS_H_
