// Branches, loops and lists.

#include <algorithm>
#include <memory>

#include "weir/formats/onnx/write/writer.h"
#include "weir/graph/control_ops.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/logic.h"
#include "weir/ops/math.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reshape.h"

namespace weir::onnx::write {
namespace {

Port PortOf(Writer& writer, Value value) {
  return {value.constant() ? "" : writer.Of(value.output()), value.operand()};
}

std::string AsCondition(Writer& writer, const Port& scalar) {
  return scalar.type.dtype == kBool ? scalar.name
                                    : writer.Add("Cast", {scalar.name}, {{"to", OnnxType(kBool)}});
}

// The branches from `first` on. A Case is a chain of Ifs.
Names Choose(Writer& writer, const Control& control, size_t first,
             std::span<const std::string> conditions, std::span<const Port> arguments) {
  Names results;
  if (first == conditions.size()) {
    for (const Port& result : writer.Inline(*control.functions[first], arguments))
      results.push_back(result.name);
    return results;
  }
  Writer taken(writer.shared()), others(writer.shared());
  taken.steps().outputs = taken.Inline(*control.functions[first], arguments);
  for (const std::string& name : Choose(others, control, first + 1, conditions, arguments)) {
    others.steps().outputs.push_back(
        {name, taken.steps().outputs[others.steps().outputs.size()].type});
  }
  const size_t count = taken.steps().outputs.size();
  return writer.AddMany("If", {conditions[first]},
                        {{"then_branch", std::make_shared<Steps>(std::move(taken.steps()))},
                         {"else_branch", std::make_shared<Steps>(std::move(others.steps()))}},
                        count);
}

Written WriteBranches(Writer& writer, const Node& node) {
  const Control& control = *ControlOf(node);
  if (node.inputs[0].shape().rank() > 0 || node.inputs[0].dtype() == kString) return {};
  std::vector<Port> arguments;
  for (const Value& input : std::span(node.inputs).subspan(1))
    arguments.push_back(PortOf(writer, input));
  Names conditions;
  for (int i = 0; i + 1 < std::ssize(control.functions); ++i) {
    conditions.push_back(writer.Of(control.kind == Control::Kind::kCase
                                       ? Equal(node.input(0), i)
                                       : Cast(node.input(0), kBool)));
  }
  const Names results = Choose(writer, control, 0, conditions, arguments);
  return {results.begin(), results.end()};
}

// ONNX tests the condition at the end of the body, so it is written twice.
Written WriteLoop(Writer& writer, const Node& node) {
  const Control& loop = *ControlOf(node);
  std::vector<Operand> types(node.inputs.size());
  std::ranges::transform(node.inputs, types.begin(), &Value::operand);
  const Result<std::vector<Operand>> settled = StateOf(loop, types);
  if (loop.recorded != 0 || !settled.ok()) return {};

  Writer body(writer.shared());
  const auto add_input = [&](const Operand& type) {
    return body.steps().inputs.emplace_back(writer.shared().FreshName(node.name + "/state"),
                                            Operand{type.dtype, type.shape});
  };
  add_input({kInt64});
  add_input({kBool});
  std::vector<Port> first, state;
  std::vector<size_t> carried;
  Names inputs = {"", ""};
  for (size_t i = 0; i < types.size(); ++i) {
    if (PassesThrough(loop.body(), static_cast<int>(i))) {
      state.push_back(first.emplace_back(PortOf(writer, node.inputs[i])));
      continue;
    }
    carried.push_back(i);
    state.push_back(add_input((*settled)[i]));
    first.push_back({inputs.emplace_back(writer.Of(node.inputs[i].output())), state.back().type});
  }
  inputs[1] = AsCondition(writer, writer.Inline(loop.condition(), first)[0]);
  const std::vector<Port> next = body.Inline(loop.body(), state);
  for (const size_t i : carried) state[i].name = next[i].name;
  body.steps().outputs = {{AsCondition(body, body.Inline(loop.condition(), state)[0]), {kBool}}};
  for (const size_t i : carried) body.steps().outputs.push_back(state[i]);

  const Names last = writer.AddMany(
      "Loop", inputs, {{"body", std::make_shared<Steps>(std::move(body.steps()))}}, carried.size());
  Written results;
  for (const Value& input : node.inputs) results.emplace_back(writer.Of(input.output()));
  for (size_t k = 0; k < carried.size(); ++k) results[carried[k]] = last[k];
  return results;
}

std::string Unstacked(Writer& writer, const std::string& x) {
  return writer.Add("SplitToSequence", {x}, {{"axis", 0}, {"keepdims", 0}});
}

// An item starts with no elements if its shape is not known. Compress hides that shape from ONNX's
// inference, which would take it for that of all later items.
Written WriteReserve(Writer& writer, const Node& node) {
  Output sizes = Reshape(Cast(node.input(1), kInt64), {1});
  if (node.inputs[0].shape().rank() == 1)
    sizes = Concat({sizes, Maximum(Cast(node.input(0), kInt64), 0)}, 0);
  const std::string hidden =
      writer.Add("Compress", {writer.Of(sizes), writer.Of(GreaterEqual(sizes, 0))});
  const Output zero =
      Const(GraphAccess::GraphOf(node), Tensor::Zeros(AttrOf<DType>(node, "element_dtype"), {}));
  return {Unstacked(writer, writer.Add("Expand", {writer.Of(zero), hidden}))};
}

Written WriteSetItem(Writer& writer, const Node& node) {
  if (AttrOf<bool>(node, "resize_if_index_out_of_bounds") || node.inputs[2].dtype() == kVariant)
    return {};
  const std::string index = writer.Of(node.input(1));
  return {
      writer.Add("SequenceInsert", {writer.Add("SequenceErase", {writer.Of(node.input(0)), index}),
                                    writer.Of(node.input(2)), index})};
}

Written OfFirstTwo(Writer& writer, const Node& node, std::string_view op) {
  return {writer.Add(op, {writer.Of(node.input(0)), writer.Of(node.input(1))})};
}

constexpr WriteRow kControlWriteRows[] = {
    {"Case", WriteBranches},
    {"EmptyTensorList",
     [](Writer& writer, const Node& node) {
       return Written{writer.Add("SequenceEmpty", {},
                                 {{"dtype", OnnxType(AttrOf<DType>(node, "element_dtype"))}})};
     }},
    {"If", WriteBranches},
    {"StatelessCase", WriteBranches},
    {"StatelessIf", WriteBranches},
    {"StatelessWhile", WriteLoop},
    {"TensorListFromTensor",
     [](Writer& writer, const Node& node) {
       return Written{Unstacked(writer, writer.Of(node.input(0)))};
     }},
    {"TensorListGetItem",
     [](Writer& writer, const Node& node) { return OfFirstTwo(writer, node, "SequenceAt"); }},
    {"TensorListLength",
     [](Writer& writer, const Node& node) {
       return Written{
           AsIndices(writer, writer.Add("SequenceLength", {writer.Of(node.input(0))}), kInt32)};
     }},
    {"TensorListPushBack",
     [](Writer& writer, const Node& node) { return OfFirstTwo(writer, node, "SequenceInsert"); }},
    {"TensorListReserve", WriteReserve},
    {"TensorListSetItem", WriteSetItem},
    {"TensorListStack",
     [](Writer& writer, const Node& node) {
       return Written{writer.Add("ConcatFromSequence", {writer.Of(node.input(0))},
                                 {{"axis", 0}, {"new_axis", 1}})};
     }},
    {"WeirPredicate", nullptr, [](const Node& node) { return std::vector{node.input(0)}; }},
    {"While", WriteLoop},
};

}  // namespace

std::span<const WriteRow> ControlRows() { return kControlWriteRows; }

}  // namespace weir::onnx::write
