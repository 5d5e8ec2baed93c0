#include "weir/formats/tensorflow/functions.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "weir/core/budget.h"
#include "weir/core/cancel.h"
#include "weir/core/errors.h"
#include "weir/formats/tensorflow/node_proto.h"
#include "weir/formats/tensorflow/output_names.h"
#include "weir/formats/tensorflow/tensor_proto.h"
#include "weir/graph/control_ops.h"
#include "weir/graph/hints.h"

namespace weir {
namespace {

bool IsControl(std::string_view input) { return input.starts_with('^'); }

// What an attribute that Weir does not decode holds, such as a function or a placeholder.
proto::AttrValue Undecoded(const Attr& attr) {
  proto::AttrValue value;
  const auto* opaque = std::get_if<OpaqueAttr>(&attr);
  if (opaque != nullptr && !value.ParseFromString(opaque->bytes)) value.Clear();
  return value;
}

struct Definition {
  const proto::FunctionDef* message = nullptr;
  std::vector<NodeRecord> body;  // Decoded once, so that the calls share their constants.
  bool being_inlined = false;

  // For an If, a Case or a While, with the number of nodes that each use of it comes to.
  FunctionPtr imported;
  size_t size = 0;
  int height = 0;  // The levels of nesting that it adds.
};

// What all the graphs of one file share.
struct Library {
  const OpTable& ops;
  std::string_view origin;
  absl::flat_hash_map<std::string_view, Definition> functions;
  size_t nodes = 0;
  int depth = 0;
  int deepest = 0;  // In the function that is being imported.
  Status fatal;     // What ends the whole load, and not just one function's.

  Definition* Find(std::string_view name) {
    const auto found = functions.find(name);
    return found == functions.end() ? nullptr : &found->second;
  }

  // Calls within calls multiply, so that a tiny file could ask for any number of nodes.
  Status Spend(size_t count, int height = 0) {
    nodes += count;
    deepest = std::max(deepest, depth + height);
    if (fatal.ok()) fatal = CheckNodes(static_cast<int64_t>(nodes));
    if (fatal.ok()) fatal = CheckNesting(deepest);
    if (fatal.ok()) fatal = CancelScope::Check();
    return fatal;
  }
};

// Writes one graph: the file's own, or that of a function which a node owns.
class Inliner {
 public:
  explicit Inliner(Library& library) : library_(library) {}

  Result<std::vector<NodeRecord>> Run(std::vector<NodeRecord> nodes) && {
    for (const NodeRecord& node : nodes) names_.insert(node.name);
    for (NodeRecord& node : nodes) WEIR_RETURN_IF_ERROR(Add(std::move(node)));
    return TakeNodes();
  }

 private:
  std::vector<NodeRecord> TakeNodes() {
    // Waiting for a call's effects need not keep its results, which would stop them being fused.
    for (NodeRecord& node : nodes_) {
      for (std::string& input : node.inputs) {
        if (const auto effects = effects_.find(input); effects != effects_.end())
          input = effects->second;
      }
    }
    return std::move(nodes_);
  }

  // What the names in a function's body stand for in one call.
  struct Scope {
    absl::flat_hash_map<std::string_view, std::string> arguments;
    absl::flat_hash_map<std::string_view, std::pair<std::string, const NodeRecord*>> nodes;
  };

  Definition* CalleeOf(const NodeRecord& node) {
    std::string name = node.op;
    if (const auto f = node.attrs.find("f");
        f != node.attrs.end() && node.op.ends_with("PartitionedCall")) {
      name = Undecoded(f->second).func().name();
    }
    return library_.Find(name);
  }

  std::string NewName(std::string name) {
    while (!names_.insert(name).second) name += "_";
    return name;
  }

  // The position of the first tensor of the output that has this name.
  int64_t PositionOf(const NodeRecord& node, std::string_view output) const {
    const Definition* callee = library_.Find(node.op);
    if (callee == nullptr) return FirstOutputNamed(output, library_.ops.Find(node.op), node.attrs);
    const auto& results = callee->message->signature().output_arg();
    const auto found = std::ranges::find(results, output, &proto::OpDef::ArgDef::name);
    return found == results.end() ? 0 : found - results.begin();
  }

  // A name that stands for nothing comes out as one that no node has.
  std::string Resolve(const Scope& scope, std::string_view input) const {
    const bool control = IsControl(input);
    const std::vector<std::string_view> parts = absl::StrSplit(input.substr(control), ':');
    const auto argument = scope.arguments.find(parts[0]);
    const auto node = scope.nodes.find(parts[0]);
    if (control && node != scope.nodes.end()) return "^" + node->second.first;
    if (argument != scope.arguments.end() && parts.size() < 3) {
      return control ? absl::StrCat("^", SplitOutputName(argument->second).first)
                     : argument->second;
    }
    int index = 0;
    if (node == scope.nodes.end() || parts.size() != 3 || !absl::SimpleAtoi(parts[2], &index) ||
        index < 0) {
      return absl::StrCat(input, " (in a function)");
    }
    const auto& [name, record] = node->second;
    return absl::StrCat(name, ":", int64_t{index} + PositionOf(*record, parts[1]));
  }

  Status Add(NodeRecord node) {
    WEIR_RETURN_IF_ERROR(library_.Spend(1));
    Definition* callee = CalleeOf(node);
    const auto arguments = std::ssize(node.inputs) - std::ranges::count_if(node.inputs, IsControl);
    if (CanEnter(callee) && arguments == callee->message->signature().input_arg_size()) {
      const std::string prefix = node.name + "/";
      return Enter(std::move(node), *callee, prefix);
    }
    if (const OpDef* op = library_.ops.Find(node.op); op != nullptr && op->infer == InferControl) {
      const size_t before = library_.nodes;
      for (auto& [name, attr] : node.attrs) WEIR_RETURN_IF_ERROR(ImportFunctions(attr));
      // The compiler goes through a loop's body twice if its shapes change.
      if (node.op.ends_with("While")) WEIR_RETURN_IF_ERROR(library_.Spend(library_.nodes - before));
    }
    if (const auto gradient = node.attrs.find(kGradientHint); gradient != node.attrs.end()) {
      WEIR_RETURN_IF_ERROR(ImportFunctions(gradient->second));
    }
    nodes_.push_back(std::move(node));
    return {};
  }

  static bool CanEnter(const Definition* callee) {
    return callee != nullptr && !callee->being_inlined;
  }

  Status Enter(NodeRecord call, Definition& callee, std::string_view prefix) {
    if (callee.body.empty()) {
      for (const proto::NodeDef& part : callee.message->node_def())
        callee.body.push_back(DecodeNode(part));
    }
    callee.being_inlined = true;
    ++library_.depth;
    Status status = Inline(std::move(call), callee, prefix);
    --library_.depth;
    callee.being_inlined = false;
    return status;
  }

  // A function that cannot be used stays opaque, which is an error only for a run that needs it.
  Status ImportFunctions(Attr& attr) {
    const proto::AttrValue value = Undecoded(attr);
    std::vector<proto::NameAttrList> references(value.list().func().begin(),
                                                value.list().func().end());
    if (value.has_func()) references.push_back(value.func());
    std::vector<FunctionPtr> functions;
    for (const proto::NameAttrList& reference : references) {
      Result<FunctionPtr> function = ImportFunction(reference);
      WEIR_RETURN_IF_ERROR(library_.fatal);
      if (!function.ok()) {
        std::get<OpaqueAttr>(attr).reason =
            absl::StrCat("the function '", reference.name(), "' ", function.status().message());
        return {};
      }
      functions.push_back(std::move(*function));
    }
    if (!functions.empty()) attr = value.has_func() ? Attr(functions[0]) : Attr(functions);
    return {};
  }

  Result<FunctionPtr> ImportFunction(const proto::NameAttrList& reference) {
    Definition* definition = library_.Find(reference.name());
    if (definition == nullptr) return NotFound("is not in the file");
    if (!CanEnter(definition)) return InvalidArgument("is recursive");
    if (!reference.attr().empty()) return Inliner(library_).Instantiate(*definition, reference);
    if (definition->imported != nullptr) {
      WEIR_RETURN_IF_ERROR(library_.Spend(definition->size, definition->height));
    } else {
      const size_t before = library_.nodes;
      const int deepest_before = std::exchange(library_.deepest, library_.depth);
      Result<FunctionPtr> function = Inliner(library_).Instantiate(*definition, reference);
      definition->size = library_.nodes - before;
      definition->height = library_.deepest - library_.depth;
      library_.deepest = std::max(library_.deepest, deepest_before);
      WEIR_ASSIGN_OR_RETURN(definition->imported, std::move(function));
    }
    return definition->imported;
  }

  // Inlines one call of the function in a graph that has nothing else but its parameters.
  Result<FunctionPtr> Instantiate(Definition& definition, const proto::NameAttrList& reference) && {
    proto::NodeDef message;
    *message.mutable_attr() = reference.attr();
    NodeRecord call = DecodeNode(std::move(message));
    for (const proto::OpDef::ArgDef& argument : definition.message->signature().input_arg()) {
      NodeRecord& parameter = nodes_.emplace_back(NewName(argument.name()), "Placeholder");
      const Result<DType> dtype = DecodeDType(argument.type());
      if (dtype.ok()) parameter.attrs["dtype"] = *dtype;
      call.inputs.push_back(parameter.name);
    }
    const int num_parameters = static_cast<int>(nodes_.size());
    call.name = NewName(absl::StrCat(reference.name(), "/results"));
    WEIR_RETURN_IF_ERROR(Enter(std::move(call), definition, ""));

    const std::string origin = absl::StrCat(library_.origin, library_.origin.empty() ? "" : ", ",
                                            "in '", reference.name(), "'");
    Result<Graph> graph = Import({TakeNodes()}, library_.ops, origin);
    if (!graph.ok()) return InvalidArgument("is malformed: ", graph.status().message());
    GraphState& state = *GraphAccess::State(*graph);
    const Node& results = state.node(state.size() - 1);
    if (!results.fault.ok()) return InvalidArgument("lacks a result: ", results.fault.message());
    auto function = std::make_shared<Function>(reference.name(), *graph);
    for (int id = 0; id < num_parameters; ++id) function->parameters.push_back({&state.node(id)});
    function->results = results.inputs;
    function->effects = results.controls;
    function->in_library = reference.attr().empty();
    return function;
  }

  // The last node that it adds has the call's name and its results.
  Status Inline(NodeRecord call, const Definition& callee, std::string_view prefix) {
    const proto::OpDef& signature = callee.message->signature();
    const auto controls = std::ranges::stable_partition(call.inputs, std::not_fn(IsControl));
    Scope scope;
    for (int i = 0; i < signature.input_arg_size(); ++i) {
      scope.arguments[signature.input_arg(i).name()] = call.inputs[i];
    }
    for (const NodeRecord& part : callee.body) {
      scope.nodes[part.name] = {NewName(absl::StrCat(prefix, part.name)), &part};
    }

    for (NodeRecord part : callee.body) {
      // The others wait through these.
      const bool first = std::ranges::all_of(part.inputs, [&](std::string_view input) {
        return IsControl(input) || scope.arguments.contains(input);
      });
      part.name = scope.nodes.at(part.name).first;
      for (std::string& input : part.inputs) input = Resolve(scope, input);
      if (first) part.inputs.insert(part.inputs.end(), controls.begin(), controls.end());
      if (part.device.empty()) part.device = call.device;
      part.attrs.erase("_class");  // It names nodes as the function does.
      for (auto& [name, attr] : part.attrs) {
        const auto given = call.attrs.find(Undecoded(attr).placeholder());
        if (given != call.attrs.end() && !given->first.empty()) attr = given->second;
      }
      WEIR_RETURN_IF_ERROR(Add(std::move(part)));
    }

    NodeRecord effects{NewName(call.name + "/effects"), "NoOp", {controls.begin(), controls.end()}};
    for (const auto& [output, name] : callee.message->control_ret()) {
      effects.inputs.push_back(Resolve(scope, "^" + name));
    }
    std::ranges::sort(effects.inputs);  // A protobuf map has no fixed order.
    NodeRecord results{call.name, signature.output_arg().empty() ? "NoOp" : "IdentityN"};
    std::vector<DType> dtypes;
    for (const proto::OpDef::ArgDef& output : signature.output_arg()) {
      const auto result = callee.message->ret().find(output.name());
      results.inputs.push_back(
          Resolve(scope, result == callee.message->ret().end() ? output.name() : result->second));
      if (const Result<DType> dtype = DecodeDType(output.type()); dtype.ok())
        dtypes.push_back(*dtype);
    }
    if (!dtypes.empty()) results.attrs["T"] = std::move(dtypes);
    results.inputs.push_back("^" + effects.name);
    effects_["^" + call.name] = results.inputs.back();
    nodes_.push_back(std::move(effects));
    nodes_.push_back(std::move(results));
    return {};
  }

  Library& library_;
  absl::flat_hash_set<std::string> names_;
  absl::flat_hash_map<std::string, std::string> effects_;  // From "^call" to its node for those.
  std::vector<NodeRecord> nodes_;
};

}  // namespace

Result<std::vector<NodeRecord>> InlineCalls(std::vector<NodeRecord> nodes,
                                            const proto::FunctionDefLibrary& message,
                                            const OpTable& ops, std::string_view origin) {
  if (message.function().empty()) return nodes;
  Library library{.ops = ops, .origin = origin};
  for (const proto::FunctionDef& function : message.function()) {
    library.functions[function.signature().name()].message = &function;
  }
  return Inliner(library).Run(std::move(nodes));
}

}  // namespace weir
