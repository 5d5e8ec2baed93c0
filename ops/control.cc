#include "weir/ops/control.h"

#include <algorithm>

#include "weir/graph/control_ops.h"
#include "weir/graph/outline.h"
#include "weir/ops/control_rules.h"
#include "weir/ops/families.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/reshape.h"

namespace weir {
namespace {

// The compiler finds out for itself whether a node has an effect.
constexpr OpDef kControlOps[] = {
    ControlOp("If", BranchGradient),   ControlOp("StatelessIf", BranchGradient),
    ControlOp("Case", BranchGradient), ControlOp("StatelessCase", BranchGradient),
    ControlOp("While", LoopGradient),  ControlOp("StatelessWhile", LoopGradient),
};

// One error at least, so that it is not lost.
std::vector<Output> Failures(size_t count, const Output& error) {
  return std::vector(std::max<size_t>(count, 1), error);
}

// Adds the node that owns the sketches' functions, and returns its first `count` outputs.
std::vector<Output> AddCall(const OpDef& op, Control::Kind kind, std::span<const Sketch> sketches,
                            std::span<const Output> own_inputs, size_t count,
                            const NodeOptions& options) {
  const auto [functions, captures, controls] = Outline(sketches, kind == Control::Kind::kWhile);
  std::vector<Value> values(own_inputs.size());
  std::ranges::transform(own_inputs, values.begin(), GraphAccess::ValueOf);
  values.insert(values.end(), captures.begin(), captures.end());
  std::vector<Input> inputs;
  inputs.reserve(values.size());
  for (const Value& value : values) inputs.emplace_back(value.output());

  const NameScope scope(*options.graph, "");
  std::ranges::copy(controls,
                    std::back_inserter(GraphAccess::State(*options.graph)->scopes.back().controls));
  const Output first = AddNode(op, inputs, ControlAttrs({kind, functions}, values), options);
  return first.ok() ? AllOutputs(first, static_cast<int>(count)) : Failures(count, first);
}

std::vector<Output> AddBranches(const OpDef& op, Control::Kind kind, const Output& selector,
                                std::span<const Branch> branches, std::source_location here) {
  const bool has_branches =
      !branches.empty() && std::ranges::all_of(branches, &Branch::operator bool);
  // The caller expects as many outputs as a branch has.
  if (!selector.ok())
    return Failures(has_branches ? branches[0]().size() : 0, Output(selector.status()));
  const Graph graph = GraphOf(selector);
  const NodeOptions options{.graph = &graph, .here = here};
  if (!has_branches) return {FailNode(op, InvalidArgument("a branch is missing"), options)};

  std::vector<Sketch> sketches;
  size_t count = 0;
  for (const Branch& branch : branches) {
    const size_t position = sketches.size();
    BodyScope scope(graph, kind == Control::Kind::kCase ? absl::StrCat("case", position)
                           : position == 0              ? "then"
                                                        : "else");
    std::vector<Output> results = branch();
    // Its effects need something to be run by.
    if (results.empty()) results = {Group(graph, {})};
    count = std::max(count, results.size());
    Result<Sketch> sketch = std::move(scope).Finish(results);
    if (!sketch.ok()) return Failures(count, Output(sketch.status()));
    sketches.push_back(std::move(*sketch));
  }
  return AddCall(op, kind, sketches, {&selector, 1}, count, options);
}

// The body may have used the shapes that it was promised, so they must hold in each iteration.
Result<std::vector<Output>> KeepShapes(std::vector<Output> next, std::span<const Output> state) {
  if (next.size() != state.size()) {
    return InvalidArgument("the body gives ", Counted(next.size(), "value"), " for a state of ",
                           state.size());
  }
  for (size_t i = 0; i < next.size(); ++i) {
    if (!next[i].ok()) continue;
    const Result<Shape> shape = Merge(next[i].shape(), state[i].shape());
    if (!shape.ok()) {
      return InvalidArgument("value ", i, " of the state is ", state[i].shape(), " but becomes ",
                             next[i].shape(),
                             ". WhileOptions::shapes says which sizes may change.");
    }
    if (*shape != next[i].shape()) next[i] = EnsureShape(next[i], *shape);
  }
  return next;
}

}  // namespace

std::span<const OpDef> ControlOps() { return kControlOps; }

std::vector<Output> If(const Output& condition, const Branch& then_branch,
                       const Branch& else_branch, std::source_location here) {
  return AddBranches(OpNamed(kControlOps, "If"), Control::Kind::kIf, condition,
                     std::array{then_branch, else_branch}, here);
}

std::vector<Output> Case(const Output& index, const std::vector<Branch>& branches,
                         std::source_location here) {
  return AddBranches(OpNamed(kControlOps, "Case"), Control::Kind::kCase, index, branches, here);
}

std::vector<Output> While(const std::vector<Output>& initial, const LoopCondition& condition,
                          const LoopBody& body, const WhileOptions& options,
                          std::source_location here) {
  const OpDef& op = OpNamed(kControlOps, "While");
  const size_t count = initial.size();
  if (count == 0) return {Output(InvalidArgument("While: the state is empty"))};
  for (const Output& value : initial) {
    if (!value.ok()) return Failures(count, Output(value.status()));
  }
  const Graph graph = GraphOf(initial[0]);
  const NodeOptions node{.graph = &graph, .here = here};
  const auto fail = [&](const Status& error) { return Failures(count, FailNode(op, error, node)); };
  if (!condition || !body) return fail(InvalidArgument("a function is missing"));
  if (!options.shapes.empty() && options.shapes.size() != count) {
    return fail(InvalidArgument("it has ", Counted(options.shapes.size(), "shape"),
                                " for a state of ", count));
  }

  std::vector<Shape> shapes = options.shapes;
  std::vector<Output> start;
  for (size_t i = 0; i < count; ++i) {
    if (options.shapes.empty()) shapes.push_back(initial[i].shape());
    // Either of these reads a variable, so that the state has its value and is not the variable.
    const bool fits = EitherShape(shapes[i], initial[i].shape()) == shapes[i];
    start.push_back(fits ? Identity(initial[i]) : EnsureShape(initial[i], shapes[i]));
    if (!start[i].ok()) return Failures(count, start[i]);
  }

  std::vector<Sketch> sketches;
  for (const bool is_body : {false, true}) {
    BodyScope scope(graph, is_body ? "body" : "condition");
    std::vector<Output> state;
    state.reserve(count);
    for (size_t i = 0; i < count; ++i)
      state.push_back(scope.AddParameter(start[i].dtype(), shapes[i]));
    const Result<std::vector<Output>> results =
        is_body ? KeepShapes(body(state), state) : std::vector{condition(state)};
    if (!results.ok()) return fail(results.status());
    Result<Sketch> sketch = std::move(scope).Finish(*results);
    if (!sketch.ok()) return Failures(count, Output(sketch.status()));
    sketches.push_back(std::move(*sketch));
  }
  return AddCall(op, Control::Kind::kWhile, sketches, start, count, node);
}

}  // namespace weir
