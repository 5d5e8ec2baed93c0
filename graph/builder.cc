#include "weir/graph/builder.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "weir/core/errors.h"
#include "weir/core/memory.h"
#include "weir/core/os/float_mode.h"
#include "weir/graph/foreign_caller.h"
#include "weir/graph/names.h"
#include "weir/graph/node.h"
#include "weir/graph/numbers.h"

namespace weir {
namespace {

std::string OriginOf(const std::source_location& here) {
  const std::string_view path = here.file_name();
  return absl::StrCat(path.substr(path.rfind('/') + 1), ":", here.line());
}

// TensorFlow's rule, so that a saved graph loads there.
Status CheckName(std::string_view name) {
  if ((absl::ascii_isalnum(name[0]) || name[0] == '.') && name == LegalName(name)) {
    return {};
  }
  return InvalidArgument("a name starts with a letter, a digit or '.', and goes on with those or ",
                         "any of _ - / >");
}

// The dtype of the first input that must match input `position` and has a dtype of its own.
DType DTypeForNumbers(const OpDef& op, std::span<const Input> inputs, int position) {
  const int count = static_cast<int>(inputs.size());
  const InputTypes* types = op.schema.TypesOf(position, count);
  for (int i = 0; i < count && types != nullptr; ++i) {
    if (op.schema.TypesOf(i, count) != types || GraphAccess::IsNumbers(inputs[i])) continue;
    const Output* output = GraphAccess::OutputOf(inputs[i]);
    return output ? output->dtype() : GraphAccess::TensorOf(inputs[i]).dtype();
  }
  return kUnknownDType;
}

class NodeBuilder {
 public:
  NodeBuilder(GraphState& graph, const OpDef& op, std::string_view name, std::string origin)
      : graph_(graph), scope_(graph.scopes.back()) {
    node_.op = &op;
    node_.op_name = op.name;
    node_.origin = std::move(origin);
    if (const ForeignCaller* caller = ForeignCaller::Innermost()) node_.origin = caller->origin();
    if (!scope_.origin.empty()) node_.origin = scope_.origin;
    node_.body = scope_.body;
    if (const Node* replaced = scope_.replacing) {
      node_.name = replaced->name;
      node_.device = replaced->device;
      node_.source = replaced->source;
    } else {
      // The names of Weir's own ops start with '_', which a node's name must not.
      node_.name =
          absl::StrCat(scope_.prefix, name.empty() ? absl::StripPrefix(op.name, "_") : name);
      unnamed_ = name.empty();
      node_.device = scope_.device;
      node_.controls = scope_.controls;
    }
  }

  Output Build(std::span<const Input> inputs, Attrs attrs, Params params = {}) && {
    if (!scope_.error.ok()) return Output(scope_.error);
    const StandardFloatMode float_mode;  // For numbers that are converted, and for shape rules.
    node_.attrs = std::move(attrs);
    node_.params = std::move(params);
    if (const Node* equal = ShareConstant()) return Value{equal}.output();
    if (std::exchange(unnamed_, false)) node_.name = graph_.UniqueName(node_.name);
    if (const Status status = Complete(inputs); !status.ok()) return Fail(status);
    return Value{&graph_.Add(std::move(node_))}.output();
  }

  Output Fail(const Status& cause) {
    if (unnamed_) node_.name = graph_.UniqueName(node_.name);
    const Status error = node_.Blame(cause);
    graph_.NoteError(error);
    return Output(error);
  }

 private:
  // An importer asks for the same few axes and sizes in every layer, and they would be two fifths
  // of its nodes. So each is named after its value, and is added once.
  const Node* ShareConstant() {
    constexpr int64_t kMostElements = 4;
    if (node_.op != &kConstOp || !unnamed_ || scope_.origin.empty() || scope_.body != 0 ||
        !scope_.controls.empty())
      return nullptr;
    const ConstantPtr value = AttrReader(node_.attrs).Optional<ConstantPtr>("value", nullptr);
    if (value == nullptr || !kIndices.contains(value->dtype()) || value->shape().rank() > 1 ||
        value->shape().num_elements() > kMostElements)
      return nullptr;
    const std::vector<int64_t> elements = ToIntegers(*value->held());
    std::string name =
        absl::StrCat("weir>", value->dtype(), value->shape().rank() == 0 ? "/" : "s/",
                     absl::StrJoin(elements, "_"));
    const Node* other = graph_.Find(name);
    if (other == nullptr) {
      node_.name = std::move(name);
      unnamed_ = false;
      return nullptr;
    }
    const ConstantPtr& theirs = Value{other}.constant();
    const bool equal = other->op == &kConstOp && theirs != nullptr &&
                       theirs->dtype() == value->dtype() && theirs->shape() == value->shape() &&
                       ToIntegers(*theirs->held()) == elements;
    return equal ? other : nullptr;
  }

  Status Complete(std::span<const Input> inputs) {
    if (scope_.replacing == nullptr) {
      // A file has its own rules for names.
      if (scope_.origin.empty()) WEIR_RETURN_IF_ERROR(CheckName(node_.name));
      if (const Node* other = graph_.Find(node_.name)) {
        return InvalidArgument("the name is taken by ", other->Describe());
      }
    }
    const int count = static_cast<int>(inputs.size());
    for (int i = 0; i < count; ++i) {
      WEIR_ASSIGN_OR_RETURN(node_.inputs.emplace_back(), Resolve(inputs, i));
    }
    // A node after a loaded one that is unsupported stays uninferred until its input is fed.
    const bool typed =
        std::ranges::all_of(node_.inputs, [](const Value& input) { return input.node->inferred; });
    for (int i = 0; i < count && typed; ++i) {
      const InputTypes* types = node_.op->schema.TypesOf(i, count);
      if (types == nullptr || types->attr.empty()) continue;
      node_.attrs.insert_or_assign(std::string(types->attr), node_.inputs[i].dtype());
    }
    WEIR_RETURN_IF_ERROR(ParseAttrs(node_));
    return typed ? InferOutputs(node_) : Status();
  }

  Result<Value> Resolve(std::span<const Input> inputs, int position) {
    if (const Output* output = GraphAccess::OutputOf(inputs[position])) {
      const Value value = GraphAccess::ValueOf(*output);
      if (value.node->graph == &graph_) return value;
      return InvalidArgument("input ", position, ", '", value.name(), "', is in another graph");
    }
    WEIR_ASSIGN_OR_RETURN(
        Attrs attrs, ConstAttrs(inputs[position], DTypeForNumbers(*node_.op, inputs, position)));
    NodeBuilder constant(graph_, kConstOp, "", node_.origin);
    const Output output = std::move(constant).Build({}, std::move(attrs));
    WEIR_RETURN_IF_ERROR(output.status());
    return GraphAccess::ValueOf(output);
  }

  GraphState& graph_;
  const ScopeSettings& scope_;
  Node node_;
  bool unnamed_ = false;  // Whether its name has yet to be made unique.
};

}  // namespace

Result<Attrs> ConstAttrs(const Input& value, DType dtype_for_numbers) {
  if (const Output* output = GraphAccess::OutputOf(value)) {
    WEIR_RETURN_IF_ERROR(output->status());
    return InvalidArgument("it needs a tensor or numbers, not the output '", output->name(), "'");
  }
  const Tensor& given = GraphAccess::TensorOf(value);
  WEIR_RETURN_IF_ERROR(given.status());
  Tensor tensor;
  if (GraphAccess::IsNumbers(value)) {
    WEIR_ASSIGN_OR_RETURN(tensor, ConvertNumbers(given, dtype_for_numbers));
  } else {
    tensor = given.device() == kCpu && TensorAccess::Exclusive(given) ? given : given.CopyToHost();
    WEIR_RETURN_IF_ERROR(tensor.status());
  }
  return ConstAttrs(Constant::Of(std::move(tensor)));
}

Attrs ConstAttrs(const ConstantPtr& value) { return {{"dtype", value->dtype()}, {"value", value}}; }

Output AddNode(const OpDef& op, const std::vector<Input>& inputs, Attrs attrs,
               const NodeOptions& options) {
  GraphState* graph = options.graph ? GraphAccess::State(*options.graph).get() : nullptr;
  for (const Input& input : inputs) {
    const Output* output = GraphAccess::OutputOf(input);
    if (output != nullptr && !output->ok()) return Output(output->status());
    if (output != nullptr && graph == nullptr) graph = GraphAccess::ValueOf(*output).node->graph;
  }
  std::string origin = options.here     ? OriginOf(*options.here)
                       : inputs.empty() ? ""
                                        : OriginOf(GraphAccess::Location(inputs.front()));
  if (graph == nullptr) {
    return Output(InvalidArgument(op.name, origin.empty() ? "" : " (" + origin + ")",
                                  ": no input is in a graph; make one with Const(graph, ...)"));
  }
  return NodeBuilder(*graph, op, options.name, std::move(origin))
      .Build(inputs, std::move(attrs), options.params);
}

Output FailNode(const OpDef& op, const Status& error, const NodeOptions& options) {
  std::string origin = options.here ? OriginOf(*options.here) : "";
  return NodeBuilder(*GraphAccess::State(*options.graph), op, options.name, std::move(origin))
      .Fail(error);
}

std::vector<Output> AllOutputs(const Output& first, int count) {
  std::vector<Output> outputs(std::max(count, 0), first);
  for (int i = 1; i < count && first.ok(); ++i) {
    outputs[i] = Value{GraphAccess::ValueOf(first).node, i}.output();
  }
  return outputs;
}

Output AddNodeLike(const Node& like, const std::vector<Input>& inputs, Attrs attrs) {
  const Graph graph = GraphAccess::GraphOf(like);
  return AddNode(*like.op, inputs, std::move(attrs), {.graph = &graph});
}

}  // namespace weir
