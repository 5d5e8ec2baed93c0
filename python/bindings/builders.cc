// The builders that no op's schema describes: inputs, variables, control flow and gradients.

#include <algorithm>

#include "weir/python/bindings/arrays.h"
#include "weir/python/bindings/calls.h"
#include "weir/python/bindings/parts.h"

namespace weir::python {
namespace {

using Block = std::function<OneOrMore<Output>()>;
WEIR_ANY_OBJECT(LoopTest, "collections.abc.Callable[..., weir._core.Output]");
WEIR_ANY_OBJECT(LoopStep,
                "collections.abc.Callable[..., weir._core.Output | "
                "collections.abc.Sequence[weir._core.Output]]");

Branch BranchOf(const Block& block) {
  return [block] { return Listed(block()); };
}

std::vector<Output> AddLoop(const std::vector<Output>& initial, const LoopTest& condition,
                            const LoopStep& body, const std::vector<Shape>& shapes) {
  const auto call = [](const nb::object& function, const std::vector<Output>& state) {
    OneOrMore<Output> results;
    if (!nb::try_cast(function(*nb::cast(state)), results))
      throw nb::type_error("a loop's functions must return Outputs");
    return Listed(results);
  };
  return While(
      initial, [&](const std::vector<Output>& state) { return call(condition, state).at(0); },
      [&](const std::vector<Output>& state) { return call(body, state); }, {shapes});
}

template <Output (*kUpdate)(const Input&, const Input&)>
void DefineUpdate(nb::module_& module, const char* name, const char* doc) {
  module.def(name, Builder([](const Output& variable, const OperandLike& value) {
               return kUpdate(variable, InputOf(value));
             }),
             "variable"_a, "value"_a, doc);
}

template <Output (*kUpdate)(const Input&, const Input&, const Input&)>
void DefineScatter(nb::module_& module, const char* name, const char* doc) {
  module.def(
      name,
      Builder([](const Output& variable, const OperandLike& indices, const OperandLike& rows) {
        return kUpdate(variable, InputOf(indices), InputOf(rows));
      }),
      "variable"_a, "indices"_a, "rows"_a, doc);
}

void DefineValues(nb::module_& module) {
  module.def("placeholder",
             Builder([](const Graph& graph, std::string_view name, DType dtype,
                        const std::optional<Shape>& shape) {
               return Placeholder(graph, name, dtype, shape.value_or(Shape::UnknownRank()));
             }),
             "graph"_a, "name"_a, "dtype"_a, "shape"_a = nb::none(),
             "A value that each run must feed. A size that may vary is None.");
  module.def("placeholder_with_default",
             Builder([](const Graph& graph, std::string_view name, const OperandLike& value,
                        const std::optional<Shape>& shape) {
               return PlaceholderWithDefault(graph, name, InputOf(value),
                                             shape.value_or(Shape::UnknownRank()));
             }),
             "graph"_a, "name"_a, "value"_a, "shape"_a = nb::none(),
             "A value that a run may feed, and that is `value` otherwise.");
  module.def("const",
             Builder([](const Graph& graph, const ArrayLike& value, std::string_view name) {
               return Const(graph, InputOf(value), name);
             }),
             "graph"_a, "value"_a, "name"_a = "",
             "A copy of `value`. Python's own numbers become float32, or int32 if they are "
             "integers that fit.");
  module.def("variable",
             Builder([](const Graph& graph, std::string_view name, const OperandLike& initial_value,
                        bool trainable) {
               return Variable(graph, name, InputOf(initial_value), {trainable});
             }),
             "graph"_a, "name"_a, "initial_value"_a, nb::kw_only(), "trainable"_a = true,
             "A tensor that keeps its value between runs, in the session's store.");
  module.def("group",
             Builder([](const Graph& graph, const std::vector<Output>& dependencies,
                        std::string_view name) { return Group(graph, dependencies, name); }),
             "graph"_a, "dependencies"_a, "name"_a = "",
             "A node to run as a target, which runs these.");
  DefineUpdate<Assign>(module, "assign", "Sets a variable when it runs, and gives the new value.");
  DefineUpdate<AssignAdd>(module, "assign_add", "Adds to a variable, and gives the new value.");
  DefineUpdate<AssignSub>(module, "assign_sub",
                          "Subtracts from a variable, and gives the new value.");
  DefineScatter<ScatterUpdate>(module, "scatter_update", "Sets some rows of a variable.");
  DefineScatter<ScatterAdd>(module, "scatter_add", "Adds to some rows of a variable.");
  DefineScatter<ScatterSub>(module, "scatter_sub", "Subtracts from some rows of a variable.");
}

void DefineControl(nb::module_& module) {
  module.def("cond",
             Builder([](const Output& condition, const Block& then, const Block& otherwise) {
               return If(condition, BranchOf(then), BranchOf(otherwise));
             }),
             "condition"_a, "then"_a, "otherwise"_a,
             "The results of one branch, which each run chooses. Both functions are called once, "
             "here, to add their nodes.");
  module.def("case", Builder([](const Output& index, const std::vector<Block>& blocks) {
               std::vector<Branch> branches(blocks.size());
               std::ranges::transform(blocks, branches.begin(), BranchOf);
               return Case(index, branches);
             }),
             "index"_a, "branches"_a,
             "The results of the branch at an int32 index, or else of the last.");
  module.def("while_loop", Builder(AddLoop), "initial"_a, "condition"_a, "body"_a, nb::kw_only(),
             "shapes"_a = nb::tuple(),
             "Repeats `state = body(*state)` while `condition(*state)`. `shapes` has None for each "
             "size that changes.");
  module.def("if_training",
             Builder([](const OperandLike& in_training, const OperandLike& in_inference) {
               return IfTraining(InputOf(in_training), InputOf(in_inference));
             }),
             "in_training"_a, "in_inference"_a,
             "One of two values. A run is in training if it runs a training step.");
  module.def("training_step",
             Builder([](const Graph& graph, const std::vector<Output>& dependencies,
                        std::string_view name) { return TrainingStep(graph, dependencies, name); }),
             "graph"_a, "dependencies"_a, "name"_a = "",
             "A group that puts each run that needs it in training.");
}

}  // namespace

void DefineBuilders(nb::module_& module) {
  DefineValues(module);
  DefineControl(module);
  module.def(
      "gradients",
      Builder([](const OneOrMore<Output>& ys, const std::vector<Output>& xs,
                 const std::vector<Output>& seeds, std::optional<Phase> phase,
                 bool zeros_if_unreached, const std::vector<std::string>& recompute) {
        return Gradients(Listed(ys), xs, {seeds, phase, zeros_if_unreached, recompute});
      }),
      "ys"_a, "xs"_a, nb::kw_only(), "seeds"_a = nb::tuple(), "phase"_a = nb::none(),
      "zeros_if_unreached"_a = false, "recompute"_a = nb::tuple(),
      "The gradient of the sum of all of `ys` with respect to each of `xs`. `seeds` weights "
      "the elements of each y. The values in scopes that a pattern of `recompute` matches are "
      "computed again, and not kept.");
}

}  // namespace weir::python
