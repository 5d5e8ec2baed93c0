// The three commonest have loops of their own. The formulas of the others are written so that each
// op reads the one before, which lets them run as one fused chain.

#include "weir/ops/activation_grads.h"

#include "weir/ops/elementwise_rows.h"
#include "weir/ops/families.h"
#include "weir/ops/geometry/params.h"
#include "weir/ops/logic.h"

namespace weir {
namespace {

std::vector<Output> ReluGradGradient(const Backward& op) {
  return EachWanted(op, [&](int i) { return i == 0 ? ReluGrad(op.dy(), op.x(1)) : Output(); });
}

std::vector<Output> SigmoidGradGradient(const Backward& op) {
  const Output y = op.x(0);
  return EachWanted(op, [&](int i) {
    return i == 0 ? (1 - 2 * y) * op.x(1) * op.dy() : SigmoidGrad(y, op.dy());
  });
}

std::vector<Output> TanhGradGradient(const Backward& op) {
  const Output y = op.x(0);
  return EachWanted(
      op, [&](int i) { return i == 0 ? -2 * y * op.x(1) * op.dy() : TanhGrad(y, op.dy()); });
}

std::vector<Output> LowerLeakyReluGrad(const Node& node) {
  return {LeakyReluGrad(node.input(0), node.input(1), node.params.as<LeakyReluOptions>())};
}

constexpr std::string_view kOfInput = "gradients: T, features: T -> backprops: T";
constexpr std::string_view kOfOutput = "gradients: T, outputs: T -> backprops: T";
constexpr std::string_view kOfResult = "y: T, dy: T -> z: T";

constexpr OpDef Looped(std::string_view name, std::string_view schema, GradientRule gradient) {
  return Elementwise(name, {schema, kFloats}, InferWithShape<CommonShape>, gradient);
}

constexpr OpDef Composed(std::string_view name, std::string_view schema, Lowering lower,
                         Params (*parse)(AttrReader&) = nullptr) {
  OpDef op = Looped(name, schema, ThroughLowering);
  op.lower = lower;
  op.parse = parse;
  return op;
}

constexpr OpDef kActivationGradsOps[] = {
    Looped("ReluGrad", kOfInput, ReluGradGradient),
    Looped("SigmoidGrad", kOfResult, SigmoidGradGradient),
    Looped("TanhGrad", kOfResult, TanhGradGradient),
    Composed("EluGrad", kOfOutput, From<EluGrad>),
    Composed("LeakyReluGrad",
             "gradients: T, features: T -> backprops: T; alpha: float = 0.2, T: type = float32",
             LowerLeakyReluGrad, ParseLeakyRelu),
    Composed("ReciprocalGrad", kOfResult, From<ReciprocalGrad>),
    Composed("Relu6Grad", kOfInput, From<Relu6Grad>),
    Composed("RsqrtGrad", kOfResult, From<RsqrtGrad>),
    Composed("SeluGrad", kOfOutput, From<SeluGrad>),
    Composed("SoftplusGrad", kOfInput, From<SoftplusGrad>),
    Composed("SoftsignGrad", kOfInput, From<SoftsignGrad>),
    Composed("SqrtGrad", kOfResult, From<SqrtGrad>),
};

consteval const OpDef& ActivationGradsOp(std::string_view name) {
  return OpNamed(kActivationGradsOps, name);
}

}  // namespace

std::span<const OpDef> ActivationGradOps() { return kActivationGradsOps; }

Output ReluGrad(const Output& dy, const Output& x) {
  return AddNode(ActivationGradsOp("ReluGrad"), {dy, x});
}
Output TanhGrad(const Output& y, const Output& dy) {
  return AddNode(ActivationGradsOp("TanhGrad"), {y, dy});
}

Output SigmoidGrad(const Output& y, const Output& dy) {
  return AddNode(ActivationGradsOp("SigmoidGrad"), {y, dy});
}

Output Relu6Grad(const Output& dy, const Output& x) { return ReluGrad(dy, Minimum(6 - x, x)); }
Output SoftplusGrad(const Output& dy, const Output& x) { return Sigmoid(x) * dy; }
Output SoftsignGrad(const Output& dy, const Output& x) { return dy / Square(Abs(x) + 1); }
Output EluGrad(const Output& dy, const Output& y) { return (Minimum(y, 0) + 1) * dy; }
Output ReciprocalGrad(const Output& y, const Output& dy) { return -Square(y) * dy; }
Output RsqrtGrad(const Output& y, const Output& dy) { return Square(y) * y * -0.5 * dy; }
Output SqrtGrad(const Output& y, const Output& dy) { return dy * 0.5 / y; }

Output LeakyReluGrad(const Output& dy, const Output& x, const LeakyReluOptions& options) {
  return Select(Greater(x, 0), 1, ScalarLike(x, options.alpha)) * dy;
}

Output SeluGrad(const Output& dy, const Output& y) {
  return Select(Less(y, 0), y + kSeluScaleTimesAlpha, kSeluScale) * dy;
}

Params ParseLeakyRelu(AttrReader& attrs) {
  return Params::Of(LeakyReluOptions{.alpha = attrs.Get<float>("alpha")});
}

}  // namespace weir
