// Branches, loops and lists.

#include "weir/graph/node.h"
#include "weir/tests/ops/gradient_cases.h"

namespace weir::gradient_testing {
namespace {

// A tap has no gradient.
constexpr CheckOptions kFirstOrder = {.order = 1};

Output Small(const Outputs& state) { return Less(state[0], 3); }

Outputs Branches(const Outputs& x, double threshold) {
  return If(
      Less(Sum(Reshape(x[0], {-1}), 0), threshold),
      [&] { return Outputs{Tanh(x[0] * x[1]), x[1]}; },
      [&] { return Outputs{Exp(x[0]), x[0] * x[0]}; });
}

Outputs ByCase(const Outputs& x) {
  return weir::Case(x[2],
                    {[&] { return Outputs{x[0]}; }, [&] { return Outputs{Sin(x[0]) * x[1]}; }});
}

// A recurrent layer over the rows of x[0], with the weights x[1] and the first state x[2].
Outputs Recurrence(const Outputs& x) {
  const Output inputs = TensorListFromTensor(x[0]), length = TensorListLength(inputs);
  const Outputs last = While(
      {ZerosLike(length), x[2], TensorListReserve(length, {kFloat64})},
      [&](const Outputs& s) { return Less(s[0], length); },
      [&](const Outputs& s) {
        const Output h = Tanh(MatMul(s[1], x[1]) + TensorListGetItem(inputs, s[0], {kFloat64}));
        return Outputs{s[0] + 1, h, TensorListSetItem(s[2], s[0], h)};
      });
  return {last[1], TensorListStack(last[2], {kFloat64})};
}

// Only the first value is a result, and the second reaches it an iteration later.
Output Rotation(const Outputs& x) {
  return While({x[2], x[0], x[1]}, Small,
               [](const Outputs& s) { return Outputs{s[0] + 1, s[2], Sin(s[1]) * s[2]}; })[1];
}

Output Nested(const Outputs& x) {
  return While({x[2], x[0]}, Small, [&](const Outputs& outer) {
    const Output inner = While(outer, Small, [&](const Outputs& s) {
      const Outputs next = If(
          FloorMod(s[0], 2), [&] { return Outputs{Sin(s[1] * x[1])}; },
          [&] { return Outputs{Tanh(s[1]) + outer[1]}; });
      return Outputs{s[0] + 1, next[0]};
    })[1];
    return Outputs{outer[0] + 1, inner * outer[1]};
  })[1];
}

Output Growth(const Outputs& x) {
  const auto grow = [](const Outputs& s) {
    return Outputs{s[0] + 1, Concat({s[1], Sin(s[1])}, 0)};
  };
  return While({x[1], x[0]}, Small, grow, {{Shape(), Shape{kAny}}})[1];
}

// The same node under the name that TensorFlow gives one with no effect.
Outputs Stateless(const Outputs& outputs) {
  const Node& node = *GraphAccess::ValueOf(outputs[0]).node;
  std::vector<Input> inputs;
  inputs.reserve(node.inputs.size());
  for (const Value& input : node.inputs) inputs.emplace_back(input.output());
  return Apply("Stateless" + node.op_name, inputs, node.attrs);
}

Output Overwritten(const Outputs& x) {
  return TensorListStack(TensorListSetItem(TensorListFromTensor(x[0]), 1, Sin(x[1])), {kFloat64});
}

Outputs PushedAndPopped(const Outputs& x) {
  const Output list =
      TensorListPushBack(TensorListPushBack(TensorListFromTensor(x[0]), x[1]), Sin(x[1]));
  const Outputs popped = Apply("TensorListPopBack", {list, -1}, {{"element_dtype", kFloat64}});
  return {TensorListConcat(popped[0], {kFloat64}),
          popped[1] * TensorListGetItem(list, 0, {kFloat64})};
}

Output SplitAndJoined(const Outputs& x) {
  const Output list = Apply("TensorListSplit", {x[0], -1, Tensor::Of<int64_t>({1, 0, 2}, {3})})[0];
  return Sin(TensorListConcat(Apply("TensorListResize", {list, 2})[0], {kFloat64}));
}

// Some items are written twice, and some are read twice.
Output ScatteredAndGathered(const Outputs& x) {
  Output list = Apply("TensorListScatterV2", {x[0], Ints({2, 0, 2}), -1, 3})[0];
  list = Apply("TensorListScatterIntoExistingList", {list, x[1], Ints({1, 0, 1})})[0];
  return Sin(
      Apply("TensorListGather", {list, Ints({0, 2, 1, 2}), -1}, {{"element_dtype", kFloat64}})[0]);
}

}  // namespace

std::vector<Case> ControlCases() {
  const auto pair = [](int32_t start) {
    return std::vector{Reals({2}), Reals({2}), Tensor::Scalar(start)};
  };
  return {
      {"TensorListGather",
       {Reals({3, 2}), Reals({3, 2})},
       WEIR_FUNCTION(ScatteredAndGathered(x)),
       kFirstOrder},
      {"TensorListScatterIntoExistingList",
       {Reals({3, 2}), Reals({3, 2})},
       WEIR_FUNCTION(ScatteredAndGathered(x)),
       kFirstOrder},
      {"TensorListScatterV2",
       {Reals({3, 2}), Reals({3, 2})},
       WEIR_FUNCTION(ScatteredAndGathered(x)),
       kFirstOrder},
      Applying(
          "WeirGru",
          {Reals({3, 2, 6}), Reals({4, 2}), Reals({2, 2}), Reals({2}), Ints({3, 1}), Reals({2, 2})},
          {{"reverse", false}}, kFirstOrder),
      Applying(
          "WeirLstm",
          {Reals({3, 2, 8}), Reals({8, 2}), Reals({2, 2}), Reals({6}), Ints({3, 1}), Reals({2, 2})},
          {{"reverse", true}}, kFirstOrder),
      Applying("WeirRnn",
               {Reals({3, 2, 2}), Reals({2, 2}), Reals({2, 2}), Reals({0}), Ints({3, 1})},
               {{"reverse", false}}, kFirstOrder),
      {"If", pair(0), WEIR_FUNCTION(Branches(x, 10)), kFirstOrder},
      {"StatelessIf", pair(0), WEIR_FUNCTION(Stateless(Branches(x, -10))), kFirstOrder},
      {"Case", pair(0), ByCase, kFirstOrder},
      {"StatelessCase", pair(1), WEIR_FUNCTION(Stateless(ByCase(x))), kFirstOrder},
      {"While", {Reals({4, 1, 3}), Reals({3, 3}), Reals({1, 3})}, Recurrence, kFirstOrder},
      {"While", pair(0), Rotation, kFirstOrder},
      {"While", pair(3), Rotation, kFirstOrder},
      {"While", pair(0), Nested, kFirstOrder},
      {"While", {Reals({2}), Tensor::Scalar(1)}, Growth, kFirstOrder},
      {"StatelessWhile", pair(1), WEIR_FUNCTION(Stateless({Rotation(x)})[1]), kFirstOrder},
      {"TensorListFromTensor", {Reals({3, 2}), Reals({2})}, Overwritten},
      {"TensorListSetItem", {Reals({2}), Reals({})}, Overwritten},
      {"TensorListPushBack", {Reals({1, 2}), Reals({2})}, PushedAndPopped},
      {"TensorListSplit", {Reals({3, 2})}, SplitAndJoined},
  };
}

}  // namespace weir::gradient_testing
