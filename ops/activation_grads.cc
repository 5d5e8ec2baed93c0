// The three commonest have loops of their own. The formulas of the others are written so that each
// op reads the one before, which lets them run as one fused chain.

#include "weir/ops/activation_grads.h"

#include "weir/ops/elementwise_rows.h"
#include "weir/ops/families.h"
#include "weir/ops/logic.h"
#include "weir/ops/selu.h"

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

constexpr OpDef Looped(std::string_view name, GradientRule gradient) {
  return Elementwise(name, 2, kFloats, InferWithShape<CommonShape>, gradient);
}

constexpr OpDef Composed(std::string_view name, Lowering lower,
                         Params (*parse)(AttrReader&) = nullptr) {
  OpDef op = Looped(name, ThroughLowering);
  op.lower = lower;
  op.parse = parse;
  return op;
}

constexpr OpDef kOps[] = {
    Looped("ReluGrad", ReluGradGradient),
    Looped("SigmoidGrad", SigmoidGradGradient),
    Looped("TanhGrad", TanhGradGradient),
    Composed("EluGrad", From<EluGrad>),
    Composed("LeakyReluGrad", LowerLeakyReluGrad, ParseLeakyRelu),
    Composed("ReciprocalGrad", From<ReciprocalGrad>),
    Composed("Relu6Grad", From<Relu6Grad>),
    Composed("RsqrtGrad", From<RsqrtGrad>),
    Composed("SeluGrad", From<SeluGrad>),
    Composed("SoftplusGrad", From<SoftplusGrad>),
    Composed("SoftsignGrad", From<SoftsignGrad>),
    Composed("SqrtGrad", From<SqrtGrad>),
};

consteval const OpDef& Op(std::string_view name) { return OpNamed(kOps, name); }

}  // namespace

std::span<const OpDef> ActivationGradOps() { return kOps; }

Output ReluGrad(const Output& dy, const Output& x) { return AddNode(Op("ReluGrad"), {dy, x}); }
Output TanhGrad(const Output& y, const Output& dy) { return AddNode(Op("TanhGrad"), {y, dy}); }

Output SigmoidGrad(const Output& y, const Output& dy) {
  return AddNode(Op("SigmoidGrad"), {y, dy});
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
  return Params::Of(LeakyReluOptions{.alpha = attrs.Optional("alpha", LeakyReluOptions().alpha)});
}

}  // namespace weir
