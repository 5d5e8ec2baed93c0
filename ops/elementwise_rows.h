// The rows of elementwise ops.

#ifndef WEIR_OPS_ELEMENTWISE_ROWS_H_
#define WEIR_OPS_ELEMENTWISE_ROWS_H_

#include <string_view>
#include <type_traits>
#include <vector>

#include "weir/graph/node.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/op_rows.h"

namespace weir {

constexpr OpDef Elementwise(std::string_view name, const Schema& schema,
                            Status (*infer)(Inference&), GradientRule gradient = nullptr,
                            Lowering lower = nullptr) {
  return {.name = name,
          .schema = schema,
          .infer = infer,
          .traits = {.elementwise = true},
          .lower = lower,
          .gradient = gradient};
}

constexpr OpDef Unary(std::string_view name, DTypeSet dtypes, GradientRule gradient,
                      Lowering lower = nullptr) {
  return Elementwise(name, {"x: T -> y: T", dtypes}, InferLikeInput, gradient, lower);
}

constexpr OpDef Binary(std::string_view name, DTypeSet dtypes, GradientRule gradient = nullptr,
                       Lowering lower = nullptr) {
  return Elementwise(name, {"x: T, y: T -> z: T", dtypes}, InferWithShape<BroadcastShape>, gradient,
                     lower);
}

// The rule of y = f(x), from a formula over `x`, `y` and `dy`.
#define WEIR_GRADIENT(dx)                                               \
  [](const Backward& op) {                                              \
    [[maybe_unused]] const Output x = op.x(), y = op.y(), dy = op.dy(); \
    return std::vector{dx};                                             \
  }

// The rule of y = f(a, b), from two formulas over `a`, `b`, `y` and `dy` that ignore broadcasting.
#define WEIR_GRADIENTS(da, db)                                                          \
  [](const Backward& op) {                                                              \
    [[maybe_unused]] const Output a = op.x(0), b = op.x(1), y = op.y(), dy = op.dy();   \
    return EachWanted(op, [&](int i) { return Unbroadcast(op, i, i == 0 ? da : db); }); \
  }

// A lowering that builds a node's result from its one input, or from its two.
template <auto kBuild>
std::vector<Output> From(const Node& node) {
  if constexpr (std::is_invocable_v<decltype(kBuild), Output>) {
    return {kBuild(node.input(0))};
  } else {
    return {kBuild(node.input(0), node.input(1))};
  }
}

// A decomposition that rounds to a 16-bit float once, at its end, as the op's kernel would.
template <Lowering kCompose>
std::vector<Output> RoundingOnce(const Node& node) {
  const DType dtype = node.inputs[0].dtype();
  if (!kHalves.contains(dtype)) return kCompose(node);
  Node wide = node;
  for (Value& input : wide.inputs) {
    const Output cast = Cast(input.output(), RowOf(dtype).computed_in);
    if (!cast.ok()) return {cast};
    input = GraphAccess::ValueOf(cast);
  }
  return {Cast(kCompose(wide)[0], dtype)};
}

// A function of one float that a device may have a kernel for, and that `kFormula` computes too.
template <Output (*kFormula)(const Output&)>
constexpr OpDef Decomposable(std::string_view name, GradientRule gradient = ThroughDecomposition) {
  OpDef op = Elementwise(name, {"x: T -> output: T", kFloats}, InferLikeInput, gradient);
  op.decompose = RoundingOnce<From<kFormula>>;
  return op;
}

}  // namespace weir

#endif  // WEIR_OPS_ELEMENTWISE_ROWS_H_
