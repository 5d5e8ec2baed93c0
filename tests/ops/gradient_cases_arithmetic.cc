#include "weir/ops/fused/transformer.h"
#include "weir/ops/gradient_rules.h"
#include "weir/tests/ops/gradient_cases.h"

namespace weir::gradient_testing {
namespace {

using Cases = std::vector<Case>;

// Each side of each activation's kinks, and none too near one.
Tensor Spread() { return Tensor::Of({-2.5, -0.7, 0.3, 1.4, 5.2, 6.6}, {2, 3}); }

// Of q, k and v as [time, heads, size]. The first query sees no key, and the second sees two.
Output MaskedAttention(const Outputs& x) {
  const Graph graph = GraphOf(x[0]);
  const Output seen = Less(Const(graph, {0, 1, 2, 3, 4}), Reshape(Const(graph, {0, 2, 5}), {3, 1}));
  return Attention({x[0], x[1], x[2], seen},
                   {.scale = 0.5,
                    .factors = {{{{1, 0, 2}}, {{1, 2, 0}}, {{1, 0, 2}}}},
                    .steps = {{ScoreStep::kSelect, -1e30F}, {ScoreStep::kSoftmax}},
                    .output_axes = {1, 0, 2},
                    .broadcasts = false});
}

void AddUnary(Cases& cases) {
  for (const char* op :
       {"Abs",       "Asinh",        "Atan",       "Ceil",     "Cos",      "Cosh",   "Elu",
        "WeirGelu",  "WeirGeluTanh", "Erf",        "Erfc",     "Exp",      "Expm1",  "Floor",
        "LeakyRelu", "Neg",          "Reciprocal", "Relu",     "Relu6",    "Selu",   "Sigmoid",
        "Sign",      "Sin",          "Sinh",       "Softplus", "Softsign", "Square", "Tanh"}) {
    cases.push_back(Applying(op, {Spread()}));
  }
  for (const char* op : {"Acos", "Asin", "Atanh", "Log1p", "Rint", "Round", "Tan"}) {
    cases.push_back(Applying(op, {Reals({2, 3}, -0.9, 0.9)}));
  }
  for (const char* op : {"Acosh", "Log", "Rsqrt", "Sqrt"})
    cases.push_back(Applying(op, {Reals({2, 3}, 1.1, 3)}));
  cases.push_back(Applying("LeakyRelu", {Spread()}, {{"alpha", 1.5F}}));
  cases.push_back(
      Applying("WeirLayerNorm", {Spread(), Reals({3}), Reals({3})}, {{"epsilon", 0.01F}}));
  cases.push_back(Applying("WeirLayerNorm", {Spread()}, {{"epsilon", 0.01F}, {"centred", false}}));
  cases.push_back({"_Attention",
                   {Reals({3, 2, 4}), Reals({5, 2, 4}), Reals({5, 2, 3})},
                   WEIR_FUNCTION({MaskedAttention(x)}),
                   {.unknown_ranks = false}});
  cases.push_back(Applying("Cast", {Reals({3})}, {{"DstT", kFloat32}}, kInFloat32));
  for (const char* op :
       {"EluGrad", "LeakyReluGrad", "ReciprocalGrad", "Relu6Grad", "ReluGrad", "RsqrtGrad",
        "SeluGrad", "SigmoidGrad", "SoftplusGrad", "SoftsignGrad", "SqrtGrad", "TanhGrad"}) {
    cases.push_back(Applying(op, {Reals({2, 3}, 0.5, 2), Spread()}));
  }
}

void AddBinary(Cases& cases) {
  for (const char* op : {"Add",      "AddV2",       "Atan2",       "Div",     "DivNoNan",
                         "FloorDiv", "FloorMod",    "Maximum",     "Minimum", "Mod",
                         "Mul",      "MulNoNan",    "Pow",         "RealDiv", "SquaredDifference",
                         "Sub",      "TruncateDiv", "TruncateMod", "Xdivy",   "Xlogy"}) {
    cases.push_back(Applying(op, {Reals({2, 1, 3}, 0.5, 3), Reals({2, 1}, 0.5, 3)}));
  }
  const std::vector<Shape> shapes = {{}, {1}, {3}, {1, 1}, {2, 1}, {1, 3}, {2, 3}, {0, 3}};
  for (const Shape& shape : shapes) cases.push_back(Applying("Mul", {Reals(shape), Reals({1, 3})}));
  for (const char* op : {"FloorMod", "TruncateMod"})
    cases.push_back(Applying(op, {Reals({4}, -5, -2), Reals({4}, 0.5, 2)}));
  cases.insert(
      cases.end(),
      {
          {"Mul", {Reals({3})}, WEIR_FUNCTION(x[0] * x[0])},
          {"SquaredDifference", {Reals({3})}, WEIR_FUNCTION(SquaredDifference(x[0], Sin(x[0])))},
          {"Pow", {Tensor::Of({-1.5, 0.0, 2.0}, {3})}, WEIR_FUNCTION(Pow(x[0], {3, 0, 2}))},
          Applying("Xlogy", {Tensor::Scalar(0.0), Reals({2}, 1, 2)}, {}, {.order = 1}),
          Applying("AddN", {Reals({2}), Reals({2}), Reals({2})}),
          Applying("ClipByValue", {Spread(), Tensor::Scalar(-1.0), Reals({2, 3}, 2, 6)}),
          Applying("SelectV2", {Tensor::Of({true, false}, {2, 1}), Reals({3}), Reals({2, 3})}),
          Applying("Select", {Tensor::Of({true, false}, {2}), Reals({2, 3}), Reals({2, 3})}),
          Applying("BiasAdd", {Reals({2, 2, 3}), Reals({3})}),
          Applying("BiasAdd", {Reals({2, 3, 2, 1}), Reals({3})},
                   {{"data_format", std::string("NCHW")}}),
          Applying("BiasAddGrad", {Reals({2, 3})}),
      });
}

void AddReductions(Cases& cases) {
  for (const char* op : {"Max", "Mean", "Min", "Prod", "Sum"}) {
    for (const Tensor& axes : {Ints({-1}, {}), Ints({2, 0}), Ints({0, 1, 2}), Ints({})}) {
      cases.push_back(Applying(op, {Reals({2, 3, 2}), axes}));
    }
    cases.push_back(
        {op, {Reals({2, 3})}, WEIR_FUNCTION(Apply(op, {x[0], 1}, {{"keep_dims", true}}))});
  }
  const Tensor zeros = Tensor::Of({2., 0., 3., 0., 4., 0., 0., 0., 0.}, {3, 3});
  cases.insert(cases.end(),
               {
                   {"Prod", {zeros}, WEIR_FUNCTION(Prod(x[0], 1))},
                   {"Mean", {Reals({0, 3})}, WEIR_FUNCTION(Mean(x[0], 1))},
                   Applying("Softmax", {Reals({2, 3})}),
                   Applying("LogSoftmax", {Reals({2, 3})}),
                   Applying("L2Loss", {Reals({2, 3})}),
                   Applying("SoftmaxCrossEntropyWithLogits", {Reals({2, 3}), Reals({2, 3})}),
                   Applying("SoftmaxCrossEntropyWithLogits", {Reals({2, 3}), Reals({1, 3})}),
                   Applying("SparseSoftmaxCrossEntropyWithLogits", {Reals({2, 3}), Ints({2, 0})}),
               });
}

void AddProducts(Cases& cases) {
  for (const bool a : {false, true}) {
    for (const bool b : {false, true}) {
      cases.push_back({"MatMul",
                       {Reals(a ? Shape{3, 2} : Shape{2, 3}), Reals(b ? Shape{4, 3} : Shape{3, 4})},
                       WEIR_FUNCTION(MatMul(x[0], x[1], {a, b}))});
      cases.push_back({"BatchMatMulV2",
                       {Reals({2, 1, 2, 2}), Reals({3, 2, 2})},
                       WEIR_FUNCTION(BatchMatMul(x[0], x[1], {a, b}))});
    }
  }
  cases.push_back(Applying("BatchMatMul", {Reals({2, 2, 3}), Reals({2, 3, 1})}));
  cases.push_back(
      Applying("BatchMatMulV3", {Reals({2, 2, 3}), Reals({3, 1})}, {{"Tout", kFloat64}}));
}

}  // namespace

std::vector<Case> ArithmeticCases() {
  Cases cases;
  for (const auto add : {AddUnary, AddBinary, AddReductions, AddProducts}) add(cases);
  return cases;
}

}  // namespace weir::gradient_testing
