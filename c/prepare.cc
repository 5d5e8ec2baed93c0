// From the messages of nodes to operations that are checked and connected.

#include <algorithm>

#include "absl/strings/strip.h"
#include "weir/c/graph.h"
#include "weir/c/signature.h"
#include "weir/core/errors.h"
#include "weir/formats/tensorflow/node_proto.h"

namespace weir::c_api {
namespace {

constexpr std::string_view kShapesHint = "_output_shapes";

// An op with no signature has as many outputs as its readers need, up to this.
constexpr int kMostGuessedOutputs = 1 << 16;

Status Declare(TF_Operation& operation, proto::NodeDef& node) {
  if (node.op().empty()) return InvalidArgument("it has no op");
  if (const auto hint = node.attr().find(kShapesHint); hint != node.attr().end()) {
    for (const auto& shape : hint->second.list().shape()) {
      operation.shapes.push_back(DecodeShape(shape));
    }
    node.mutable_attr()->erase(kShapesHint);
  }
  if (operation.signature == nullptr) {
    operation.output_types.resize(std::max<size_t>(operation.shapes.size(), 1));
    return {};
  }
  WEIR_RETURN_IF_ERROR(CompleteAttrs(*operation.signature, node));
  WEIR_ASSIGN_OR_RETURN(operation.input_types, TypesOf(operation.signature->input_arg(), node));
  WEIR_ASSIGN_OR_RETURN(operation.output_types, TypesOf(operation.signature->output_arg(), node));
  return {};
}

bool IsGuessed(const TF_Operation& operation) {
  return operation.signature == nullptr && operation.graph == nullptr;
}

Status Connect(TF_Operation& operation, std::string_view input, TF_Operation* producer) {
  if (producer == nullptr) return InvalidArgument("its input '", input, "' is not in the graph");
  if (input.starts_with('^')) {
    if (std::ranges::count(operation.controls, producer) == 0) {
      operation.controls.push_back(producer);
    }
    return {};
  }
  const int index = SplitOutputName(input).second;
  std::vector<int>& types = producer->output_types;
  if (index >= std::ssize(types)) {
    if (!IsGuessed(*producer) || index >= kMostGuessedOutputs) {
      return InvalidArgument("it reads '", input, "', but that node has ",
                             Counted(types.size(), "output"));
    }
    types.resize(index + 1);
  }
  const size_t position = operation.inputs.size();
  operation.inputs.push_back({producer, index});
  if (IsGuessed(*producer) && position < operation.input_types.size()) {
    types[index] = operation.input_types[position];
  }
  return {};
}

Status CheckInputs(TF_Operation& operation) {
  std::vector<int> given;
  given.reserve(operation.inputs.size());
  for (const auto& [producer, index] : operation.inputs) {
    given.push_back(producer->output_types[index]);
  }
  if (operation.signature == nullptr) operation.input_types = given;
  for (size_t i = 0; i < given.size(); ++i) {
    if (operation.inputs[i].oper->signature == nullptr) given[i] = kUnknownType;
  }
  return CheckInputTypes(operation.input_types, given);
}

}  // namespace

Result<Operations> SharedGraph::Prepare(std::vector<proto::NodeDef> nodes) const {
  Operations operations;
  absl::flat_hash_map<std::string_view, TF_Operation*> added;
  for (proto::NodeDef& node : nodes) {
    TF_Operation& operation = *operations.emplace_back(std::make_unique<TF_Operation>());
    operation.signature = FindSignature(node.op());
    const Status declared = Declare(operation, node);
    operation.record = DecodeNode(std::move(node));
    WEIR_RETURN_IF_ERROR(operation.Blame(declared));
    const std::string& name = operation.record.name;
    if (name.empty()) return InvalidArgument("node ", added.size(), " has no name");
    if (Find(name) != nullptr || !added.emplace(name, &operation).second) {
      return InvalidArgument("two nodes are named '", name, "'");
    }
  }
  for (const std::unique_ptr<TF_Operation>& operation : operations) {
    for (const std::string& input : operation->record.inputs) {
      const std::string_view name = SplitOutputName(absl::StripPrefix(input, "^")).first;
      const auto found = added.find(name);
      WEIR_RETURN_IF_ERROR(operation->Blame(
          Connect(*operation, input, found != added.end() ? found->second : Find(name))));
    }
  }
  for (const std::unique_ptr<TF_Operation>& operation : operations) {
    WEIR_RETURN_IF_ERROR(operation->Blame(CheckInputs(*operation)));
  }
  return operations;
}

}  // namespace weir::c_api
