// What a convolution or a matrix product can do to each result before it stores it.

#ifndef WEIR_OPS_GEOMETRY_EPILOGUE_H_
#define WEIR_OPS_GEOMETRY_EPILOGUE_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "weir/core/problem.h"

namespace weir {

enum class Activation : uint8_t {
  kNone,
  kRelu,
  kRelu6,
  kLeakyRelu,
  kElu,
  kSigmoid,
  kTanh,
  kSwish,
  kGelu,
  kGeluTanh,
  kSaturate,
  kHardSwish
};

// kNone for an op that is none of them.
Activation ActivationOf(std::string_view op);

// activation(result + bias + residual). The two indices are among the problem's inputs.
struct Epilogue {
  std::optional<int> bias;      // One value for each position along the last axis.
  std::optional<int> residual;  // As many values as the result, in the same order.
  Activation activation = Activation::kNone;
  float alpha = 0;  // The slope of kLeakyRelu.
};

// Those after the first of some of a problem's operations, or of all, if they are such an epilogue.
std::optional<Epilogue> EpilogueOf(const Problem& problem, std::span<const Operation> operations);
inline std::optional<Epilogue> EpilogueOf(const Problem& problem) {
  return EpilogueOf(problem, problem.operations);
}

}  // namespace weir

#endif  // WEIR_OPS_GEOMETRY_EPILOGUE_H_
