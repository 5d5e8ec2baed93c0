#include "weir/graph/dataflow_ops.h"

#include "weir/core/errors.h"
#include "weir/graph/function.h"

namespace weir {
namespace {

Status CheckPredicate(DType dtype, const Shape& shape) {
  if (dtype == kBool && shape.CompatibleWith({})) return {};
  return InvalidArgument("the predicate must be a scalar bool, not ", dtype, shape);
}

Status InferPredicate(Inference& node) {
  node.AddOutput(kBool, {});
  return CheckPredicate(node.dtype(0), node.shape(0));
}

Status ApplyPredicate(const Params&, std::span<Tensor> inputs, std::span<Tensor> outputs) {
  outputs[0] = std::move(inputs[0]);
  return CheckPredicate(outputs[0].dtype(), outputs[0].shape());
}

Status InferSwitch(Inference& node) {
  for (int side = 0; side < 2; ++side) node.AddOutput(node.dtype(0), node.shape(0));
  return CheckPredicate(node.dtype(1), node.shape(1));
}

Status InferMerge(Inference& node) {
  Shape shape = node.shape(0);
  for (int i = 1; i < node.num_inputs(); ++i) shape = EitherShape(shape, node.shape(i));
  node.AddOutput(node.dtype(0), shape);
  node.AddOutput(kInt32, {});
  return {};
}

// The shape may change from one iteration to the next.
Status InferEnter(Inference& node) {
  const bool invariant = node.params<EnterParams>().invariant;
  node.AddOutput(node.dtype(0), invariant ? node.shape(0) : Shape::UnknownRank());
  return {};
}

Params ParseEnter(AttrReader& attrs) {
  return Params::Of(
      EnterParams{attrs.Get<std::string>("frame_name"), attrs.Get<bool>("is_constant")});
}

constexpr OpDef Row(std::string_view name, std::string_view schema, Status (*infer)(Inference&),
                    Params (*parse)(AttrReader&) = nullptr) {
  return {.name = name,
          .schema = Schema::Unchecked(schema),
          .parse = parse,
          .infer = infer,
          .no_gradient = "only If and While have one"};
}

// RoleOf follows this order.
constexpr OpDef kDataflowOps[] = {
    Row("Switch", "data: T, pred: bool -> output_false: T, output_true: T", InferSwitch),
    Row("RefSwitch", "data: T&, pred: bool -> output_false: T&, output_true: T&", InferSwitch),
    Row("Merge", "inputs: T*N -> output: T, value_index: int32", InferMerge),
    Row("RefMerge", "inputs: T&*N -> output: T&, value_index: int32", InferMerge),
    Row("Enter",
        "data: T -> output: T; frame_name: string, is_constant: bool = false, parallel_iterations: "
        "int = 10",
        InferEnter, ParseEnter),
    Row("RefEnter",
        "data: T& -> output: T&; frame_name: string, is_constant: bool = false, "
        "parallel_iterations: int = 10",
        InferEnter, ParseEnter),
    Row("Exit", "data: T -> output: T", InferLikeInput),
    Row("RefExit", "data: T& -> output: T&", InferLikeInput),
    Row("NextIteration", "data: T -> output: T", InferLikeInput),
    Row("RefNextIteration", "data: T& -> output: T&", InferLikeInput),
    Row("LoopCond", "input: bool -> output: bool", InferPredicate),
    Row("ControlTrigger", "->", [](Inference&) { return Status(); }),
    {.name = "WeirPredicate",
     .schema = "input: bool -> output: bool",
     .infer = InferPredicate,
     .traits = {.dynamic = true},
     .apply = ApplyPredicate},
};

}  // namespace

constinit const OpDef& kPredicateOp = kDataflowOps[std::size(kDataflowOps) - 1];

std::span<const OpDef> DataflowOps() { return kDataflowOps; }

Dataflow RoleOf(const Node& node) {
  using enum Dataflow;
  constexpr Dataflow kRoles[] = {kSwitch,        kSwitch,        kMerge,    kMerge,
                                 kEnter,         kEnter,         kExit,     kExit,
                                 kNextIteration, kNextIteration, kLoopCond, kControlTrigger};
  for (size_t i = 0; i < std::size(kRoles); ++i) {
    if (node.op == &kDataflowOps[i]) return kRoles[i];
  }
  return kNone;
}

}  // namespace weir
