// The compiler hands these ops their variables' values and stores their results, so each is a pure
// function. TensorFlow has most of them twice, for references and for handles. The second is
// lowered to the first.

#include "weir/ops/update.h"

#include "weir/graph/builder.h"
#include "weir/graph/node.h"
#include "weir/ops/descent.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/families.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/logic.h"
#include "weir/ops/op_rows.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/repeat.h"
#include "weir/ops/reshape.h"
#include "weir/ops/scatter.h"
#include "weir/ops/slice.h"

namespace weir {
namespace {

Result<Shape> MatchVariable(const Inference& node, int input, std::string_view name) {
  Result<Shape> shape = Merge(node.shape(0), node.shape(input));
  if (shape.ok()) return shape;
  return InvalidArgument(name, " must have the variable's shape, ", node.shape(0));
}

Params ParseAssign(AttrReader& attrs) {
  return Params::Of(attrs.Optional("validate_shape", attrs.op() == "Assign"));
}

Result<Shape> AssignedShape(const Inference& node) {
  return node.params<bool>() ? MatchVariable(node, 1, "the value") : node.shape(1);
}

std::vector<Output> LowerAssign(const Node& node) {
  const Shape& shape = node.outputs[0].shape;
  return {shape == node.inputs[1].shape() ? node.input(1) : EnsureShape(node.input(1), shape)};
}

Result<Shape> CombinedShape(const Inference& node) { return MatchVariable(node, 1, "the value"); }

Shape RowsFor(const Shape& variable, const Shape& indices) {
  return variable.has_rank() ? Joined(indices, AxesFrom(variable, 1)) : variable;
}

Result<Shape> ScatteredShape(const Inference& node) {
  if (node.shape(0).rank() == 0) return InvalidArgument("the variable must have at least 1 axis");
  const Shape rows = RowsFor(node.shape(0), node.shape(1));
  if (node.shape(2).rank() == 0 || node.shape(2).CompatibleWith(rows)) return node.shape(0);
  return InvalidArgument("the rows must be a scalar or have the shape ", rows);
}

// Gives back indices, once it has seen that each names a row of a variable with the given shape.
constexpr OpDef kCheckRowsOp = {.name = "_CheckRows",
                                .schema = "indices: Tindices, rows: int64 -> output: Tindices",
                                .infer = InferLikeInput,
                                .shape_inputs = {1, 1}};

// The kernel takes whole rows. And the indices get a step of their own, which can come before all
// the run's updates, so that a bad one changes no variable.
std::vector<Output> LowerScatter(const Node& node) {
  constexpr std::string_view kChecked = "_indices_checked";
  const Output variable = node.input(0), indices = node.input(1), rows = node.input(2);
  if (!node.attrs.contains(kChecked)) {
    Attrs attrs = node.attrs;
    attrs.emplace(kChecked, true);
    const Output checked = CheckedRows(indices, ShapeOf(variable, kInt64));
    return {AddNodeLike(node, {variable, checked, rows}, std::move(attrs))};
  }
  if (rows.shape().rank() != 0 || RowsFor(variable.shape(), indices.shape()).rank() == 0) return {};
  const Output shape = Concat({ShapeOf(indices), Slice(ShapeOf(variable), {1}, {-1})}, 0);
  return {AddNodeLike(node, {variable, indices, Fill(shape, rows)}, node.attrs)};
}

Params ParseDescent(AttrReader& attrs) { return Params::Of(attrs.Optional("use_nesterov", false)); }

template <int kVariables, int kGradient>
Status InferDescent(Inference& node) {
  for (int i = 1; i < node.num_inputs(); ++i) {
    if (i < kVariables || i == kGradient) {
      WEIR_RETURN_IF_ERROR(
          MatchVariable(node, i, i == kGradient ? "the gradient" : "its state").status());
    } else if (!node.shape(i).CompatibleWith({})) {
      return InvalidArgument("input ", i, " must be a scalar");
    }
  }
  for (int i = 0; i < kVariables; ++i) node.AddOutput(node.dtype(0), node.shape(0));
  return {};
}

Status InferRefresh(Inference& node) {
  WEIR_ASSIGN_OR_RETURN(const Shape shape, MatchVariable(node, 1, "the weight"));
  for (const int i : {0, 1}) node.AddOutput(node.dtype(i), shape);
  return {};
}

std::vector<Output> LowerRefresh(const Node& node) {
  const Output master = node.input(0), weight = node.input(1), wide = Cast(weight, kFloat32);
  const Output rounded = Cast(Cast(master, weight.dtype()), kFloat32);
  return {Select(Equal(rounded, wide), master, wide), weight};
}

constexpr std::string_view kNoGradient = "it changes a variable";

constexpr OpDef Combine(std::string_view name) {
  return {.name = name,
          .schema = {"ref: T&, value: T -> output_ref: T&; use_locking: bool = false", kNumbers},
          .infer = InferWithShape<CombinedShape>,
          .traits = {.writes = 1},
          .no_gradient = kNoGradient};
}

constexpr OpDef Scatter(std::string_view name, const Schema& schema) {
  return {.name = name,
          .schema = schema,
          .infer = InferWithShape<ScatteredShape>,
          .traits = {.writes = 1},
          .lower = LowerScatter,
          .no_gradient = kNoGradient};
}

template <int kVariables, int kGradient>
constexpr OpDef Descent(std::string_view name, std::string_view schema) {
  return {.name = name,
          .schema = {schema, kFloats},
          .parse = ParseDescent,
          .infer = InferDescent<kVariables, kGradient>,
          .traits = {.writes = kVariables},
          .no_gradient = kNoGradient};
}

constexpr OpDef kUpdateOps[] = {
    {.name = "Assign",
     .schema = {"ref: T&, value: T -> output_ref: T&; validate_shape: bool = true, use_locking: "
                "bool = true",
                kAllDTypes},
     .parse = ParseAssign,
     .infer = InferWithShape<AssignedShape>,
     .traits = {.writes = 1},
     .lower = LowerAssign,
     .no_gradient = kNoGradient},
    Combine("AssignAdd"),
    Combine("AssignSub"),
    Scatter("ScatterAdd",
            {"ref: T&, indices: Tindices, updates: T -> output_ref: T&; use_locking: bool = false",
             kNumbers}),
    Scatter("ScatterSub",
            {"ref: T&, indices: Tindices, updates: T -> output_ref: T&; use_locking: bool = false",
             kNumbers}),
    Scatter("ScatterUpdate",
            {"ref: T&, indices: Tindices, updates: T -> output_ref: T&; use_locking: bool = true",
             kAllDTypes}),
    Descent<1, 2>("ApplyGradientDescent",
                  "var: T&, alpha: T, delta: T -> out: T&; use_locking: bool = false"),
    Descent<2, 3>("ApplyMomentum",
                  "var: T&, accum: T&, lr: T, grad: T, momentum: T -> out: T&; use_locking: bool = "
                  "false, use_nesterov: bool = false"),
    Descent<3, 9>(
        "ApplyAdam",
        "var: T&, m: T&, v: T&, beta1_power: T, beta2_power: T, lr: T, beta1: T, beta2: T, "
        "epsilon: T, grad: T -> out: T&; use_locking: bool = false, use_nesterov: bool = false"),
    {.name = "WeirRefreshMaster",
     .schema = {"master: float32&, weight: T& -> output: float32&, weight_output: T&", kHalves},
     .infer = InferRefresh,
     .traits = {.writes = 2},
     .lower = LowerRefresh,
     .no_gradient = kNoGradient},
};

consteval const OpDef& UpdateOp(std::string_view name) { return OpNamed(kUpdateOps, name); }

// Such an op's name is that of its twin, with "Resource" before it or "VariableOp" after it.
std::vector<Output> LowerToTwin(const Node& node) {
  const auto twin = std::ranges::find_if(kUpdateOps, [&](const OpDef& op) {
    return node.Is(absl::StrCat("Resource", op.name)) ||
           node.Is(absl::StrCat(op.name, "VariableOp"));
  });
  std::vector<Input> inputs;
  inputs.reserve(node.inputs.size());
  for (const Value& input : node.inputs) inputs.emplace_back(input.output());
  return AllOutputs(AddNode(*twin, inputs, node.attrs), twin->traits.writes);
}

constexpr OpDef ForHandles(std::string_view name, std::string_view schema, OpDef twin) {
  twin.name = name;
  twin.schema = {schema, twin.schema.types()[0].allowed};
  if (twin.lower != LowerAssign) twin.lower = LowerToTwin;
  return twin;
}

// An update of some elements, as the op that gives a tensor with them changed.
constexpr OpDef Patch(std::string_view name, const Schema& schema, Lowering lower) {
  return {.name = name,
          .schema = schema,
          .infer = InferLikeInput,
          .traits = {.writes = 1},
          .lower = lower,
          .no_gradient = kNoGradient};
}

template <auto kScatter>
constexpr OpDef ScatterNdInto(std::string_view name, DTypeSet dtypes) {
  return Patch(name,
               {"ref: resource<T>, indices: Tindices, updates: T ->; use_locking: bool = true, "
                "bad_indices_policy: string = ''",
                dtypes},
               [](const Node& node) {
                 return std::vector{kScatter(node.input(0), node.input(1), node.input(2))};
               });
}

std::vector<Output> LowerSliceAssign(const Node& node) {
  AttrReader attrs(node.attrs, node.op);
  const auto mask = [&](std::string_view name) {
    return attrs.Get<int64_t>(absl::StrCat(name, "_mask"));
  };
  const Output sizes = SizesOf(node.input(0));
  const Output places = StridedSlice(
      PositionsIn(sizes), node.input(1), node.input(2), node.input(3),
      {mask("begin"), mask("end"), mask("ellipsis"), mask("new_axis"), mask("shrink_axis")});
  if (!attrs.status().ok()) return {Output(node.Blame(attrs.status()))};
  return {Reshape(TensorScatterUpdate(Reshape(node.input(0), {-1}), ExpandDims(places, -1),
                                      BroadcastTo(node.input(4), SizesOf(places))),
                  sizes)};
}

constexpr OpDef kHandleOps[] = {
    ScatterNdInto<TensorScatterAdd>("ResourceScatterNdAdd", kNumbers),
    ScatterNdInto<TensorScatterSub>("ResourceScatterNdSub", kNumbers),
    ScatterNdInto<TensorScatterUpdate>("ResourceScatterNdUpdate", kAllDTypes),
    Patch("ResourceStridedSliceAssign",
          {"ref: resource<T>, begin: Index, end: Index, strides: Index, value: T ->; begin_mask: "
           "int = 0, end_mask: int = 0, ellipsis_mask: int = 0, new_axis_mask: int = 0, "
           "shrink_axis_mask: int = 0",
           kAllDTypes},
          LowerSliceAssign),
    ForHandles("AssignVariableOp",
               "resource: resource<dtype>, value: dtype ->; validate_shape: bool = false",
               UpdateOp("Assign")),
    ForHandles("AssignAddVariableOp", "resource: resource<dtype>, value: dtype ->",
               UpdateOp("AssignAdd")),
    ForHandles("AssignSubVariableOp", "resource: resource<dtype>, value: dtype ->",
               UpdateOp("AssignSub")),
    ForHandles("ResourceScatterAdd",
               "resource: resource<dtype>, indices: Tindices, updates: dtype ->",
               UpdateOp("ScatterAdd")),
    ForHandles("ResourceScatterSub",
               "resource: resource<dtype>, indices: Tindices, updates: dtype ->",
               UpdateOp("ScatterSub")),
    ForHandles("ResourceScatterUpdate",
               "resource: resource<dtype>, indices: Tindices, updates: dtype ->",
               UpdateOp("ScatterUpdate")),
    ForHandles("ResourceApplyGradientDescent",
               "var: resource<T>, alpha: T, delta: T ->; use_locking: bool = false",
               UpdateOp("ApplyGradientDescent")),
    ForHandles("ResourceApplyMomentum",
               "var: resource<T>, accum: resource<T>, lr: T, grad: T, momentum: T ->; use_locking: "
               "bool = false, use_nesterov: bool = false",
               UpdateOp("ApplyMomentum")),
    ForHandles("ResourceApplyAdam",
               "var: resource<T>, m: resource<T>, v: resource<T>, beta1_power: T, beta2_power: T, "
               "lr: T, beta1: T, beta2: T, epsilon: T, grad: T ->; use_locking: bool = false, "
               "use_nesterov: bool = false",
               UpdateOp("ApplyAdam")),
};

}  // namespace

std::span<const OpDef> UpdateOps() { return kUpdateOps; }
std::span<const OpDef> HandleUpdateOps() { return kHandleOps; }

Output CheckedRows(const Output& indices, const Output& sizes) {
  return AddNode(kCheckRowsOp, {indices, sizes});
}

Output Assign(const Input& variable, const Input& value) {
  return AddNode(UpdateOp("Assign"), {variable, value});
}

Output AssignAdd(const Input& variable, const Input& value) {
  return AddNode(UpdateOp("AssignAdd"), {variable, value});
}

Output AssignSub(const Input& variable, const Input& value) {
  return AddNode(UpdateOp("AssignSub"), {variable, value});
}

Output ScatterUpdate(const Input& variable, const Input& indices, const Input& rows) {
  return AddNode(UpdateOp("ScatterUpdate"), {variable, indices, rows});
}

Output ScatterAdd(const Input& variable, const Input& indices, const Input& rows) {
  return AddNode(UpdateOp("ScatterAdd"), {variable, indices, rows});
}

Output ScatterSub(const Input& variable, const Input& indices, const Input& rows) {
  return AddNode(UpdateOp("ScatterSub"), {variable, indices, rows});
}

Output ApplyGradientDescent(const Input& weight, const Input& rate, const Input& gradient) {
  return AddNode(UpdateOp("ApplyGradientDescent"), {weight, rate, gradient});
}

Output ApplyMomentum(const Input& weight, const Input& velocity, const Input& rate,
                     const Input& gradient, const Input& momentum, bool nesterov) {
  return AddNode(UpdateOp("ApplyMomentum"), {weight, velocity, rate, gradient, momentum},
                 {{"use_nesterov", nesterov}});
}

Output ApplyAdam(const Input& weight, const Input& m, const Input& v, const AdamScalars& scalars,
                 const Input& gradient) {
  const auto& [beta1_power, beta2_power, rate, beta1, beta2, epsilon] = scalars;
  return AddNode(UpdateOp("ApplyAdam"),
                 {weight, m, v, beta1_power, beta2_power, rate, beta1, beta2, epsilon, gradient});
}

Output RefreshMaster(const Input& master, const Input& weight) {
  return AddNode(UpdateOp("WeirRefreshMaster"), {master, weight});
}

}  // namespace weir
