#include "weir/ops/logic.h"

#include <limits>

#include "weir/graph/builder.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/elementwise_rows.h"
#include "weir/ops/families.h"
#include "weir/ops/repeat.h"

namespace weir {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Status InferPredicate(Inference& node) {
  WEIR_ASSIGN_OR_RETURN(Shape shape, BroadcastShape(node));
  node.AddOutput(kBool, std::move(shape));
  return {};
}

Params ParseEquality(AttrReader& attrs) {
  return Params::Of(attrs.Get<bool>("incompatible_shape_error"));
}

// Where that is no error, tensors that do not broadcast are unequal, which one bool says.
Status InferEquality(Inference& node) {
  const Shape &a = node.shape(0), &b = node.shape(1);
  const bool strict = node.params<bool>(), may_broadcast = Broadcast(a, b).ok();
  if (strict || a.rank() == 0 || b.rank() == 0 || (may_broadcast && a.known() && b.known())) {
    return InferPredicate(node);
  }
  node.AddOutput(kBool, may_broadcast ? Shape::UnknownRank() : Shape());
  return {};
}

Status CheckCondition(const Shape& condition, const Shape& values) {
  const bool per_row = values.rank() != 0 && condition.CompatibleWith({values[0]});
  if (condition.rank() == 0 || per_row || condition.CompatibleWith(values)) return {};
  return InvalidArgument(
      "the condition must be a scalar, or have one entry for each row or element");
}

// The older Select, which does not broadcast.
Result<Shape> SelectedShape(const Inference& node) {
  WEIR_ASSIGN_OR_RETURN(Shape values, Merge(node.shape(1), node.shape(2)));
  WEIR_RETURN_IF_ERROR(CheckCondition(node.shape(0), values));
  return values;
}

Output LessSwapped(const Output& a, const Output& b) { return Less(b, a); }
Output LessEqualSwapped(const Output& a, const Output& b) { return LessEqual(b, a); }
Output UnequalToItself(const Output& x) { return NotEqual(x, x); }
Output AtInfinity(const Output& x) { return Equal(Abs(x), kInfinity); }
Output BelowInfinity(const Output& x) { return Less(Abs(x), kInfinity); }
Output EqualToFalse(const Output& x) { return Equal(x, false); }

constexpr OpDef Equality(std::string_view name) {
  return {.name = name,
          .schema = {"x: T, y: T -> z: bool; incompatible_shape_error: bool = true", kOrdered},
          .parse = ParseEquality,
          .infer = InferEquality,
          .no_gradient = kGivesBools};
}

constexpr Schema kComparison = {"x: T, y: T -> z: bool", kNumbers};
constexpr Schema kProperty = {"x: T -> y: bool", kFloats};
constexpr Schema kConnective = "x: bool, y: bool -> z: bool";

constexpr OpDef Predicate(std::string_view name, const Schema& schema, Lowering lower = nullptr) {
  OpDef op = Elementwise(name, schema, InferPredicate, nullptr, lower);
  op.no_gradient = kGivesBools;
  return op;
}

std::vector<Output> ChoiceGradient(const Backward& op) {
  const bool broadcasts = op.node().op->traits.elementwise;
  const Input dy = op.dy(), zero = broadcasts ? Input(0) : ZerosLike(dy);
  return EachWanted(op, [&](int i) {
    const Output chosen =
        AddNodeLike(op.node(), {op.x(0), i == 1 ? dy : zero, i == 1 ? zero : dy}, {});
    return broadcasts ? Unbroadcast(op, i, chosen) : chosen;
  });
}

constexpr OpDef Choice(std::string_view name, Status (*infer)(Inference&), bool broadcasts) {
  return {.name = name,
          .schema = {"condition: bool, t: T, e: T -> output: T", kAllDTypes},
          .infer = infer,
          .traits = {.elementwise = broadcasts},
          .gradient = ChoiceGradient};
}

constexpr OpDef kLogicOps[] = {
    Equality("Equal"),
    Equality("NotEqual"),
    Predicate("Less", kComparison),
    Predicate("LessEqual", kComparison),
    Predicate("Greater", kComparison, From<LessSwapped>),
    Predicate("GreaterEqual", kComparison, From<LessEqualSwapped>),
    Predicate("IsNan", kProperty, From<UnequalToItself>),
    Predicate("IsInf", kProperty, From<AtInfinity>),
    Predicate("IsFinite", kProperty, From<BelowInfinity>),
    Predicate("LogicalAnd", kConnective),
    Predicate("LogicalOr", kConnective),
    Predicate("LogicalNot", "x: bool -> y: bool", From<EqualToFalse>),
    Binary("BitwiseAnd", kIntegers),
    Binary("BitwiseOr", kIntegers),
    Binary("BitwiseXor", kIntegers),
    Binary("LeftShift", kIntegers),
    Binary("RightShift", kIntegers),
    Choice("Select", InferWithShape<SelectedShape, 1>, false),
    Choice("SelectV2", InferWithShape<BroadcastShape, 1>, true),
};

consteval const OpDef& LogicOp(std::string_view name) { return OpNamed(kLogicOps, name); }

}  // namespace

std::span<const OpDef> LogicOps() { return kLogicOps; }

Output Equal(const Input& a, const Input& b) { return AddNode(LogicOp("Equal"), {a, b}); }
Output NotEqual(const Input& a, const Input& b) { return AddNode(LogicOp("NotEqual"), {a, b}); }
Output Less(const Input& a, const Input& b) { return AddNode(LogicOp("Less"), {a, b}); }
Output LessEqual(const Input& a, const Input& b) { return AddNode(LogicOp("LessEqual"), {a, b}); }
Output Greater(const Input& a, const Input& b) { return AddNode(LogicOp("Greater"), {a, b}); }
Output GreaterEqual(const Input& a, const Input& b) {
  return AddNode(LogicOp("GreaterEqual"), {a, b});
}

Output IsNan(const Input& x) { return AddNode(LogicOp("IsNan"), {x}); }
Output IsInf(const Input& x) { return AddNode(LogicOp("IsInf"), {x}); }
Output IsFinite(const Input& x) { return AddNode(LogicOp("IsFinite"), {x}); }
Output LogicalNot(const Input& x) { return AddNode(LogicOp("LogicalNot"), {x}); }

Output LogicalAnd(const Input& a, const Input& b) { return AddNode(LogicOp("LogicalAnd"), {a, b}); }
Output LogicalOr(const Input& a, const Input& b) { return AddNode(LogicOp("LogicalOr"), {a, b}); }
Output BitwiseAnd(const Input& a, const Input& b) { return AddNode(LogicOp("BitwiseAnd"), {a, b}); }
Output BitwiseOr(const Input& a, const Input& b) { return AddNode(LogicOp("BitwiseOr"), {a, b}); }
Output BitwiseXor(const Input& a, const Input& b) { return AddNode(LogicOp("BitwiseXor"), {a, b}); }

Output LeftShift(const Input& x, const Input& bits) {
  return AddNode(LogicOp("LeftShift"), {x, bits});
}
Output RightShift(const Input& x, const Input& bits) {
  return AddNode(LogicOp("RightShift"), {x, bits});
}

Output Select(const Input& condition, const Input& a, const Input& b) {
  return AddNode(LogicOp("SelectV2"), {condition, a, b});
}

}  // namespace weir
