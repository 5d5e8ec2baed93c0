#include "weir/graph/editor.h"

#include "weir/core/errors.h"
#include "weir/graph/hints.h"
#include "weir/graph/replace.h"

namespace weir {

Editor::Editor(const Graph& copy) : graph_(copy), ends_(EndsOf(*GraphAccess::State(copy))) {}

Result<Editor> Editor::Of(const Graph& original) {
  WEIR_ASSIGN_OR_RETURN(const Graph copy, ReplaceOutputs(original, {}));
  return Editor(copy);
}

Output Editor::Duplicate(const Node& node, const std::string& name) {
  GraphState& state = *GraphAccess::State(graph_);
  Node copy = node;
  copy.name = state.UniqueName(name);
  copy.attrs.erase(std::string(kOutputHint));
  return Value{&state.Add(std::move(copy))}.output();
}

Status Editor::Redefine(const Node& node, const Output& value) {
  WEIR_RETURN_IF_ERROR(node.Blame(value.status()));
  const Node& model = *GraphAccess::ValueOf(value).node;
  Node& changed = GraphAccess::State(graph_)->node(node.id);
  Attrs attrs = model.attrs;
  for (const std::string_view hint : {kOutputHint, kSizeNamesHint}) {
    if (const auto given = node.attrs.find(hint); given != node.attrs.end()) attrs.insert(*given);
  }
  changed.op = model.op;
  changed.op_name = model.op_name;
  changed.attrs = std::move(attrs);
  changed.params = model.params;
  changed.inputs = model.inputs;
  changed.outputs = model.outputs;
  return {};
}

Status Editor::SetHint(const Node& node, std::string_view hint, Attr value) {
  Node& changed = GraphAccess::State(graph_)->node(node.id);
  changed.attrs[std::string(hint)] = std::move(value);
  return ParseAttrs(changed);
}

Result<Graph> Editor::Finish() const { return CopyUpTo(*GraphAccess::State(graph_), ends_); }

}  // namespace weir
