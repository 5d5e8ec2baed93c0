#include "weir/graph/node.h"

#include <mutex>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "weir/core/errors.h"
#include "weir/graph/foreign_caller.h"

namespace weir {
namespace {

Status CheckTypeAttrs(const Node& node) {
  AttrReader attrs(node.attrs);
  const int count = static_cast<int>(node.inputs.size());
  for (int i = 0; i < count; ++i) {
    const InputTypes* types = node.op->schema.TypesOf(i, count);
    const DType actual = node.inputs[i].dtype();
    // A file may know a variant as a resource.
    if (types == nullptr || types->attr.empty() || actual == kVariant) continue;
    if (const DType declared = attrs.Optional(types->attr, actual); declared != actual) {
      attrs.Fail(types->attr, absl::StrCat("is ", declared, " but input ", i, ", '",
                                           node.inputs[i].name(), "', is ", actual));
    }
  }
  return attrs.status();
}

}  // namespace

const Operand& Value::operand() const {
  static const auto* const unknown = new Operand{kUnknownDType, Shape::UnknownRank()};
  return index < std::ssize(node->outputs) ? node->outputs[index] : *unknown;
}

std::string Value::name() const {
  return index == 0 ? node->name : absl::StrCat(node->name, ":", index);
}

Output Value::output() const { return GraphAccess::MakeOutput(*this); }

std::string Node::Describe() const {
  if (source != nullptr) return source->Describe();
  std::string text = absl::StrCat(op_name, " '", name, "'");
  if (!origin.empty()) absl::StrAppend(&text, " (", origin, ")");
  return text;
}

std::string ResourceNameOf(std::string_view node, const Attrs& attrs) {
  AttrReader reader(attrs);
  const auto shared = reader.Optional<std::string>("shared_name", ""),
             container = reader.Optional<std::string>("container", "");
  return absl::StrCat(container, container.empty() ? "" : "/", shared.empty() ? node : shared);
}

Status ParseAttrs(Node& node) {
  if (node.op->parse == nullptr) return {};
  AttrReader attrs(node.attrs, node.op);
  node.params = node.op->parse(attrs);
  return attrs.status();
}

Status InferOutputs(Node& node) {
  std::vector<Operand> inputs;
  inputs.reserve(node.inputs.size());
  for (const Value& input : node.inputs) {
    if (input.index >= std::ssize(input.node->outputs)) {
      return InvalidArgument("it reads '", input.name(), "', but that node has ",
                             Counted(input.node->outputs.size(), "output"));
    }
    inputs.push_back(input.operand());
  }
  WEIR_ASSIGN_OR_RETURN(std::vector<Operand> outputs, Infer(*node.op, node.params, inputs));
  WEIR_RETURN_IF_ERROR(CheckTypeAttrs(node));
  node.outputs = std::move(outputs);
  node.inferred = true;
  return {};
}

Node& GraphState::Add(Node node) {
  const std::scoped_lock lock(mutex_);
  node.graph = this;
  node.id = static_cast<int>(nodes_.size());
  Node& added = nodes_.emplace_back(std::move(node));
  by_name_.emplace(added.name, &added);
  return added;
}

const Node* GraphState::Find(std::string_view name) const {
  const std::scoped_lock lock(mutex_);
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

std::string GraphState::UniqueName(const std::string& base) {
  const std::scoped_lock lock(mutex_);
  std::string name = base;
  while (by_name_.contains(name)) name = absl::StrCat(base, "_", ++suffixes_[base]);
  return name;
}

std::vector<const Node*> GraphState::nodes() const {
  const std::scoped_lock lock(mutex_);
  std::vector<const Node*> nodes;
  nodes.reserve(nodes_.size());
  for (const Node& node : nodes_) nodes.push_back(&node);
  return nodes;
}

int GraphState::size() const {
  const std::scoped_lock lock(mutex_);
  return static_cast<int>(nodes_.size());
}

Node& GraphState::node(int id) {
  const std::scoped_lock lock(mutex_);
  return nodes_[id];
}

void GraphState::NoteError(const Status& error) {
  if (ForeignCaller::Innermost() != nullptr) return;
  const std::scoped_lock lock(mutex_);
  if (first_error_.ok()) first_error_ = error;
}

Status GraphState::first_error() const {
  const std::scoped_lock lock(mutex_);
  return first_error_;
}

Graph GraphAccess::GraphOf(const Node& node) { return Graph(node.graph->shared_from_this()); }

Output GraphAccess::MakeOutput(Value value) {
  Output output;
  output.graph_ = value.node->graph->shared_from_this();
  output.node_ = value.node;
  output.index_ = value.index;
  return output;
}

std::pair<std::string_view, int> SplitOutputName(std::string_view name) {
  const size_t colon = name.rfind(':');
  int index = 0;
  if (colon == std::string_view::npos || colon + 1 == name.size() ||
      !absl::ascii_isdigit(name[colon + 1]) || !absl::SimpleAtoi(name.substr(colon + 1), &index)) {
    return {name, 0};
  }
  return {name.substr(0, colon), index};
}

}  // namespace weir
