// Adding a node by the name of its op, and the schemas from which weir.ops is written.

#include <algorithm>

#include "weir/built_in.h"
#include "weir/core/errors.h"
#include "weir/graph/node.h"
#include "weir/python/bindings/arrays.h"
#include "weir/python/bindings/calls.h"
#include "weir/python/bindings/parts.h"

namespace weir::python {
namespace {

template <typename T>
std::optional<AttrValue> AttrOfType(nb::handle given) {
  T value;
  if (!nb::try_cast(given, value)) return std::nullopt;
  return AttrValue(std::in_place_type<T>, std::move(value));
}

std::optional<AttrValue> TensorAttr(nb::handle given) { return Borrow(given).tensor.CopyToHost(); }

// By the kinds of graph/schema.h.
constexpr std::pair<std::string_view, std::optional<AttrValue> (*)(nb::handle)> kAttrKinds[] = {
    {"bool", AttrOfType<bool>},
    {"int", AttrOfType<int64_t>},
    {"float", AttrOfType<float>},
    {"string", AttrOfType<std::string>},
    {"[int]", AttrOfType<std::vector<int64_t>>},
    {"[float]", AttrOfType<std::vector<float>>},
    {"[string]", AttrOfType<std::vector<std::string>>},
    {"type", AttrOfType<DType>},
    {"[type]", AttrOfType<std::vector<DType>>},
    {"shape", AttrOfType<Shape>},
    {"[shape]", AttrOfType<std::vector<Shape>>},
    {"tensor", TensorAttr}};

AttrValue AttrFrom(const OpDef& op, std::string_view name, nb::handle given) {
  const std::vector<AttrSchema> attrs = op.schema.Attributes();
  const auto attr = std::ranges::find(attrs, name, &AttrSchema::name);
  if (attr == attrs.end()) Raise(InvalidArgument(op.name, " has no attribute '", name, "'"));
  for (const auto& [kind, convert] : kAttrKinds) {
    if (kind != attr->kind) continue;
    if (std::optional<AttrValue> value = convert(given)) return *std::move(value);
  }
  Raise(InvalidArgument(op.name, ": the attribute '", name, "' is of the kind ", attr->kind,
                        ", which ", nb::repr(given).c_str(), " is not"));
}

std::vector<Output> AddNamedOp(std::string_view op_name, const std::vector<OperandLike>& operands,
                               const std::map<std::string, Anything>& given, std::string_view name,
                               std::optional<Graph> graph) {
  const OpDef* op = BuiltInOps().Find(op_name);
  if (op == nullptr) Raise(NotFound("Weir has no op '", op_name, "'"));
  std::vector<Input> inputs;
  for (const OperandLike& operand : operands) {
    const Output* output = GraphAccess::OutputOf(inputs.emplace_back(InputOf(operand)));
    if (output != nullptr && !graph)
      graph = GraphAccess::GraphOf(*GraphAccess::ValueOf(*output).node);
  }
  if (!graph) Raise(InvalidArgument(op_name, ": no input is in a graph; make one with weir.const"));
  AttrValues attrs;
  for (const auto& [key, value] : given) attrs.emplace(key, AttrFrom(*op, key, value));
  return AddOp(*graph, op_name, inputs, attrs, {name});
}

nb::list DescribeArguments(const std::vector<ArgumentSchema>& arguments) {
  nb::list described;
  for (const ArgumentSchema& argument : arguments)
    described.append(
        nb::make_tuple(argument.name, argument.type, argument.is_list(), argument.length));
  return described;
}

nb::typed<nb::list, Anything> DescribeOps() {
  nb::list ops;
  for (const OpDef* op : BuiltInOps().All()) {
    if (op->name.starts_with('_')) continue;
    nb::list attrs;
    for (const AttrSchema& attr : op->schema.Attributes())
      attrs.append(nb::make_tuple(attr.name, attr.kind, attr.default_text));
    ops.append(nb::make_tuple(op->name, DescribeArguments(op->schema.Inputs()),
                              DescribeArguments(op->schema.Outputs()), attrs, op->traits.stateful));
  }
  return ops;
}

}  // namespace

void DefineOpTable(nb::module_& module) {
  module.def(
      "add_op", Builder(AddNamedOp), "op"_a, "inputs"_a, "attrs"_a = nb::dict(), nb::kw_only(),
      "name"_a = "", "graph"_a = nb::none(),
      "Adds a node with any op, such as 'Conv2D', and returns its outputs. `graph` is needed "
      "only if no input is an Output.");
  module.def("_describe_ops", DescribeOps);
}

}  // namespace weir::python
