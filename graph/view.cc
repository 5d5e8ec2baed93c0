#include "weir/graph/view.h"

#include <algorithm>

#include "weir/core/errors.h"
#include "weir/core/memory.h"
#include "weir/graph/builder.h"
#include "weir/graph/node.h"

namespace weir {
namespace {

void Show(std::string_view name, const Attr& attr, AttrValues& shown) {
  std::visit(
      [&]<typename T>(const T& value) {
        if constexpr (requires { AttrValue(std::in_place_type<T>); }) shown.emplace(name, value);
      },
      attr);
}

}  // namespace

Result<NodeView> NodeView::Of(const Output& output) {
  WEIR_RETURN_IF_ERROR(output.status());
  return NodeView(output);
}

std::vector<NodeView> NodeView::AllOf(const Graph& graph) {
  std::vector<NodeView> views;
  for (const Node* node : GraphAccess::State(graph)->nodes()) {
    if (node->body == 0) views.push_back(NodeView(Value{node}.output()));
  }
  return views;
}

const Node& NodeView::node() const { return *GraphAccess::ValueOf(output_).node; }

std::string_view NodeView::op() const { return node().op_name; }
std::string_view NodeView::name() const { return node().name; }

std::vector<Output> NodeView::inputs() const {
  std::vector<Output> inputs(node().inputs.size());
  std::ranges::transform(node().inputs, inputs.begin(), &Value::output);
  return inputs;
}

std::vector<Output> NodeView::controls() const {
  std::vector<Output> controls(node().controls.size());
  std::ranges::transform(node().controls, controls.begin(),
                         [](const Node* control) { return Value{control}.output(); });
  return controls;
}

std::vector<Output> NodeView::outputs() const {
  return AllOutputs(Value{&node()}.output(), static_cast<int>(node().outputs.size()));
}

AttrValues NodeView::attrs() const {
  AttrValues shown;
  for (const auto& [name, attr] : node().attrs) {
    if (!name.starts_with('_')) Show(name, attr, shown);
  }
  if (node().op == nullptr) return shown;
  for (const AttrSchema& attr : node().op->schema.Attributes()) {
    if (const std::optional<Attr> fallback = attr.Default()) Show(attr.name, *fallback, shown);
  }
  return shown;
}

Result<Tensor> NodeView::value() const {
  const ConstantPtr& constant = Value{&node()}.constant();
  if (node().op != &kConstOp || constant == nullptr) {
    return node().Blame(node().fault.ok() ? InvalidArgument("it is not a constant") : node().fault);
  }
  WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<const Tensor> value, constant->Load());
  return TensorAccess::ReadOnly(*value);
}

}  // namespace weir
