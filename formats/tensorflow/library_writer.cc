#include "weir/formats/tensorflow/library_writer.h"

#include <algorithm>

#include "absl/strings/str_replace.h"
#include "weir/core/errors.h"
#include "weir/formats/tensorflow/node_proto.h"
#include "weir/formats/tensorflow/output_names.h"
#include "weir/graph/function.h"

namespace weir {
namespace {

// A parameter with no dtype came from a file, in which it was a variable's handle.
void Declare(const std::string& name, DType dtype, proto::OpDef::ArgDef& message) {
  message.set_name(name);
  message.set_type(dtype == kUnknownDType ? proto::DT_RESOURCE : EncodeDType(dtype));
}

// How the nodes of a function name each other.
class Names {
 public:
  Names(const Function& function, std::span<const Node* const> nodes) : function_(function) {
    absl::flat_hash_set<std::string> taken;
    for (const Node* node : nodes) taken.insert(node->name);
    for (const Node* node : nodes) {
      std::string& name = names_[node] = absl::StrReplaceAll(node->name, {{":", "_"}, {"^", "_"}});
      while (name != node->name && !taken.insert(name).second) name += "_";
    }
  }

  bool IsParameter(const Node* node) const {
    return std::ranges::count(function_.parameters, Value{node}) != 0;
  }

  const std::string& Of(const Node* node) const { return names_.at(node); }

  std::string Of(Value value) const {
    if (IsParameter(value.node)) return value.node->name;
    const OpDef* saved = IsSavedInPieces(*value.node) ? &kIdentityOp : value.node->op;
    return NameInFunction(Of(value.node), saved, value.index, value.node->attrs);
  }

 private:
  const Function& function_;
  absl::flat_hash_map<const Node*, std::string> names_;
};

}  // namespace

Status CheckGraphDefSize(size_t bytes) {
  if (std::in_range<int32_t>(bytes)) return {};
  return InvalidArgument("a GraphDef is limited to 2 GiB, and this has ", bytes, " bytes or more");
}

LibraryWriter::LibraryWriter(proto::GraphDef& graph) : graph_(graph) {
  for (const proto::FunctionDef& function : graph.library().function()) {
    names_.insert(function.signature().name());
  }
}

Status LibraryWriter::Encode(NodeRecord node, proto::NodeDef& message) {
  for (auto& [name, attr] : node.attrs) {
    // A few bytes of a model can stand for a huge constant, so this comes before it is made.
    if (const auto* value = std::get_if<ConstantPtr>(&attr)) {
      const DType dtype = (*value)->dtype();
      constant_bytes_ += (*value)->shape().num_elements() * (dtype == kString ? 2 : SizeOf(dtype));
      WEIR_RETURN_IF_ERROR(CheckGraphDefSize(constant_bytes_));
    }
    if (auto* function = std::get_if<FunctionPtr>(&attr)) WEIR_RETURN_IF_ERROR(Refer(*function));
    if (auto* functions = std::get_if<std::vector<FunctionPtr>>(&attr)) {
      for (FunctionPtr& function : *functions) WEIR_RETURN_IF_ERROR(Refer(function));
    }
  }
  return EncodeNode(node, message);
}

Status LibraryWriter::Refer(FunctionPtr& function) {
  if (function->in_library) return {};
  if (!references_.contains(function.get())) {
    std::string name;
    for (size_t serial = names_.size(); name.empty() || !names_.insert(name).second; ++serial) {
      name = absl::StrCat("weir_", function->name, "_", serial);
    }
    proto::FunctionDef message;
    message.mutable_signature()->set_name(name);
    WEIR_RETURN_IF_ERROR(EncodeBody(*function, message));
    *graph_.mutable_library()->add_function() = std::move(message);
    references_[function.get()] = std::make_shared<Function>(name);
  }
  function = references_.at(function.get());
  return {};
}

Status LibraryWriter::EncodeBody(const Function& function, proto::FunctionDef& message) {
  WEIR_ASSIGN_OR_RETURN(const std::vector<const Node*> nodes, NodesOf(function));
  const Names names(function, nodes);
  proto::OpDef& signature = *message.mutable_signature();
  signature.set_is_stateful(true);
  for (const Value& parameter : function.parameters) {
    Declare(parameter.node->name, parameter.dtype(), *signature.add_input_arg());
  }
  const auto spell = [](const std::string& node, const OpDef* op, int index) {
    return NameInFunction(node, op, index);
  };
  for (const Node* node : nodes) {
    if (names.IsParameter(node)) continue;
    NodeRecord record{names.Of(node), node->op_name, {}, node->device, node->attrs};
    for (const Value& input : node->inputs) record.inputs.push_back(names.Of(input));
    for (const Node* control : node->controls) record.inputs.push_back("^" + names.Of(control));
    WEIR_ASSIGN_OR_RETURN(std::vector<NodeRecord> plain,
                          InPlainOps(*node, std::move(record), spell));
    for (NodeRecord& piece : plain)
      WEIR_RETURN_IF_ERROR(Encode(std::move(piece), *message.add_node_def()));
  }
  for (const Value& result : function.results) {
    const std::string name = absl::StrCat("result", signature.output_arg_size());
    Declare(name, result.dtype(), *signature.add_output_arg());
    (*message.mutable_ret())[name] = names.Of(result);
  }
  for (const Node* effect : function.effects) {
    const std::string name = absl::StrCat("effect", signature.control_output_size());
    signature.add_control_output(name);
    (*message.mutable_control_ret())[name] = names.Of(effect);
  }
  return {};
}

}  // namespace weir
