// Graphs, their nodes and their scopes.

#include <memory>

#include "weir/core/errors.h"
#include "weir/graph/node.h"
#include "weir/python/bindings/arrays.h"
#include "weir/python/bindings/calls.h"
#include "weir/python/bindings/parts.h"
#include "weir/tools/picture/pictures.h"

namespace weir::python {
namespace {

// A C++ scope, which lives from __enter__ to __exit__.
struct OpenScope {
  std::function<std::shared_ptr<void>()> open;
  std::vector<std::shared_ptr<void>> entered;
};

template <typename Scope, typename Setting>
OpenScope ScopeOf(const Graph& graph, const Setting& setting) {
  return {[=] { return std::make_shared<Scope>(graph, setting); }};
}

void DefineScope(nb::module_& module) {
  nb::class_<OpenScope>(module, "Scope", "Applies to the nodes that are added within `with`.")
      .def("__enter__", [](OpenScope& scope) { scope.entered.push_back(scope.open()); })
      .def("__exit__", [](OpenScope& scope, const nb::args& /*error*/) {
        if (!scope.entered.empty()) scope.entered.pop_back();
      });
}

// A file's strings need not be text.
Anything AttrToPython(const AttrValue& attr) {
  const auto convert = []<typename T>(const T& value) -> nb::object {
    if constexpr (std::same_as<T, Tensor>) {
      return ArrayOf(value);
    } else if constexpr (std::same_as<T, std::string>) {
      return Legible(value);
    } else if constexpr (std::same_as<T, std::vector<std::string>>) {
      nb::list texts;
      for (const std::string& text : value) texts.append(Legible(text));
      return texts;
    } else {
      return nb::cast(value);
    }
  };
  return nb::borrow<Anything>(std::visit(convert, attr));
}

void DefineNode(nb::module_& module) {
  nb::class_<NodeView>(module, "Node", "One use of an op in a graph.")
      .def_prop_ro("op", &NodeView::op)
      .def_prop_ro("name", &NodeView::name)
      .def_prop_ro("inputs", &NodeView::inputs)
      .def_prop_ro("controls", &NodeView::controls, "The nodes that must run before it.")
      .def_prop_ro("outputs", &NodeView::outputs, "There are none if Weir cannot run it.")
      .def_prop_ro(
          "attrs",
          [](const NodeView& node) {
            std::map<std::string, Anything> attrs;
            for (const auto& [name, attr] : node.attrs()) attrs.emplace(name, AttrToPython(attr));
            return attrs;
          },
          "With the op's defaults for those that it was not given.")
      .def(
          "value",
          [](const NodeView& node) { return ArrayOf(Released([&] { return node.value(); })); },
          "The elements of a constant, which are read-only.")
      .def("__repr__", [](const NodeView& node) {
        return Legible(absl::StrCat("<weir.Node ", node.op(), " '", node.name(), "'>"));
      });
}

void DefineOutput(nb::class_<Output>& output) {
  output.def_prop_ro("name", &Output::name)
      .def_prop_ro("dtype", &Output::dtype, "Strings are objects. It is None if it is not known.")
      .def_prop_ro(
          "shape", &Output::shape,
          "With None for a size that only a run tells. It is None if even the rank is open.")
      .def_prop_ro(
          "graph",
          [](const Output& x) { return GraphAccess::GraphOf(*GraphAccess::ValueOf(x).node); })
      .def_prop_ro("node", [](const Output& x) { return Checked(NodeView::Of(x)); })
      .def("__eq__",
           [](const Output& x, const nb::object& other) {
             Output y;
             return nb::try_cast(other, y) && GraphAccess::ValueOf(x) == GraphAccess::ValueOf(y);
           })
      .def("__hash__", [](const Output& x) { return absl::HashOf(GraphAccess::ValueOf(x)); })
      .def("__repr__", [](const Output& x) {
        return Legible(absl::StrCat("<weir.Output '", x.name(), "' ", x.dtype(), x.shape(), ">"));
      });
}

void DefineGraph(nb::module_& module) {
  nb::class_<Graph>(module, "Graph",
                    "Nodes, as they were written or loaded. They are only ever added.")
      .def(nb::init<>())
      .def(
          "__getitem__",
          [](const Graph& graph, std::string_view name) { return Checked(graph.Find(name)); },
          "name"_a, "The tensor with a name such as 'conv/Relu' or 'split:1'.")
      .def("__contains__",
           [](const Graph& graph, std::string_view name) { return graph.Find(name).ok(); })
      .def("__eq__",
           [](const Graph& graph, const nb::object& other) {
             return nb::isinstance<Graph>(other) &&
                    GraphAccess::State(graph) == GraphAccess::State(nb::cast<Graph>(other));
           })
      .def("__hash__", [](const Graph& graph) { return absl::HashOf(GraphAccess::State(graph)); })
      .def_prop_ro("inputs", &Graph::inputs, "The placeholders that have no default.")
      .def_prop_ro("outputs", &Graph::outputs,
                   "Those that the model declares, or else the tensors that no node reads.")
      .def_prop_ro("nodes", NodeView::AllOf, "In the order in which they were added.")
      .def_prop_ro("variables", Variables)
      .def_prop_ro("trainable_variables", TrainableVariables)
      .def("name_scope", ScopeOf<NameScope, std::string>, "name"_a,
           "Puts 'name/' before the names of new nodes.")
      .def("device", ScopeOf<DeviceScope, DeviceType>, "device"_a,
           "Asks for new nodes to run there.")
      .def("after", ScopeOf<ControlScope, std::vector<Output>>, "dependencies"_a,
           "Makes new nodes run only after these have.")
      .def("replace",
           Slow([](const Graph& graph, const std::vector<std::pair<Output, Output>>& pairs) {
             std::vector<Replacement> replacements;
             replacements.reserve(pairs.size());
             for (const auto& [from, to] : pairs) replacements.push_back({from, to});
             return ReplaceOutputs(graph, replacements);
           }),
           "pairs"_a,
           "A new graph, in which the readers of each pair's first tensor read its second. Nodes "
           "keep their names.")
      .def("_repr_svg_",
           [](const Graph& graph) {
             return picture::ToSvg(picture::DrawGraph(graph, std::nullopt));
           })
      .def("__repr__",
           [](const Graph& graph) {
             return absl::StrCat("<weir.Graph of ", Counted(NodeView::AllOf(graph).size(), "node"),
                                 ">");
           })
      .def("__getstate__",
           [](const Graph& graph) { return BytesOf(Released([&] { return SaveToBytes(graph); })); })
      .def("__setstate__", [](Graph* graph, const nb::bytes& state) {
        const std::string_view bytes = ViewOf(state);
        std::construct_at(graph, Released([&] { return LoadFromBytes(bytes); }));
      });
}

}  // namespace

void DefineGraphs(nb::module_& module, nb::class_<Output>& output) {
  DefineScope(module);
  DefineNode(module);
  DefineGraph(module);
  DefineOutput(output);
}

}  // namespace weir::python
