#ifndef WEIR_NN_WEIGHT_GRADIENT_H_
#define WEIR_NN_WEIGHT_GRADIENT_H_

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weir/graph/output.h"

namespace weir::nn {

// The gradient of a variable, whole or as some of its rows. That of a 16-bit weight is float32.
struct WeightGradient {
  // Finds the rows in a gradient that comes only from gathers, so that the zeros between them are
  // never made.
  static WeightGradient Of(const Output& weight, const Output& gradient);

  // Adds up the values of any row that comes more than once.
  void Coalesce();

  // These read and update the part of a variable that `values` is for. The variable has the
  // weight's shape, and the dtype of the values.
  Output PartOf(const Output& variable) const;
  Output Replace(const Output& variable, const Output& part) const;
  Output Subtract(const Output& variable, const Output& part) const;

  Output weight;
  Output values;
  std::optional<Output> rows;  // A vector, with one for each row of the values.
};

struct GradientsAndVariables {
  std::vector<Output> gradients;
  std::vector<Output> variables;
};

// For each trainable variable on which `loss` depends.
GradientsAndVariables GradientsOfTrainable(const Output& loss,
                                           const std::vector<std::string>& recompute);

// The float64 factor that brings the joint norm of coalesced gradients within `limit`.
Output ClippingFactor(std::span<const WeightGradient> gradients, double limit);

// Gives one of graph/hints.h to a variable that has just been made, for an optimiser to find.
Output WithHint(const Output& variable, std::string_view hint);

}  // namespace weir::nn

#endif  // WEIR_NN_WEIGHT_GRADIENT_H_
