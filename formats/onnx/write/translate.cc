#include "weir/formats/onnx/write/translate.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "absl/strings/str_join.h"
#include "weir/core/errors.h"
#include "weir/formats/onnx/write/writer.h"
#include "weir/graph/hints.h"
#include "weir/session/compile/working_graph.h"

namespace weir::onnx::write {
namespace {

using NameSet = absl::flat_hash_set<std::string>;
using Missing = std::map<std::string, Names>;  // The nodes of each op.

// Drops the steps that nothing needs. Adds the values that the rest read to `needed`.
void Prune(Steps& graph, NameSet& needed, Missing& missing) {
  for (const Port& output : graph.outputs) needed.insert(output.name);
  std::vector<Step> kept;
  for (Step& step : std::views::reverse(graph.steps)) {
    if (std::ranges::none_of(step.outputs,
                             [&](const std::string& name) { return needed.contains(name); }))
      continue;
    needed.insert(step.inputs.begin(), step.inputs.end());
    for (const auto& [name, attribute] : step.attributes) {
      if (const auto* inner = std::get_if<std::shared_ptr<Steps>>(&attribute))
        Prune(**inner, needed, missing);
    }
    if (step.missing) missing[step.op].push_back(step.name);
    kept.push_back(std::move(step));
  }
  std::ranges::reverse(kept);
  graph.steps = std::move(kept);
}

Status Complain(const Missing& missing) {
  const auto format = [](std::string* out, const auto& entry) {
    const auto& [op, nodes] = entry;
    absl::StrAppend(out, op, " (",
                    nodes.size() == 1 ? "node '" + nodes[0] + "'" : Counted(nodes.size(), "node"),
                    ")");
  };
  return Unimplemented(Counted(missing.size(), "op"),
                       " cannot be written in ONNX: ", absl::StrJoin(missing, ", ", format));
}

Port PortFor(const Output& value, const Operand& type) {
  const auto [node, index] = GraphAccess::ValueOf(value);
  return {value.name(), type,
          index == 0 ? AttrReader(node->attrs).Optional<Names>(kSizeNamesHint, {}) : Names()};
}

}  // namespace

Result<Model> Translate(const Graph& graph, const Backend& backend) {
  WEIR_RETURN_IF_ERROR(graph.status());
  const std::vector<Output> inputs = graph.inputs(), outputs = graph.outputs();
  if (outputs.empty()) return InvalidArgument("the graph has no output");
  Request request;
  std::ranges::transform(inputs, std::back_inserter(request.feeds), GraphAccess::ValueOf);
  std::ranges::transform(outputs, std::back_inserter(request.fetches), GraphAccess::ValueOf);
  WEIR_ASSIGN_OR_RETURN(const WorkingGraph working, MakeWorkingGraph(request));
  if (!working.variables.empty())
    return working.variables[0].source->Blame(
        InvalidArgument("ONNX has no variables. Freeze the graph first."));

  Shared shared(backend.make_cpu(PoolFor(0)));
  for (const auto* ports : {&inputs, &outputs}) {
    for (const Output& port : *ports) shared.taken[port.name()] = 1;
  }
  Writer writer(shared);
  Steps& steps = writer.steps();
  for (size_t i = 0; i < inputs.size(); ++i) {
    writer.Bind(working.feeds[i],
                steps.inputs.emplace_back(PortFor(inputs[i], working.feeds[i].operand())).name);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string value = writer.Of(working.fetches[i].output()), name = outputs[i].name();
    WEIR_RETURN_IF_ERROR(shared.status);
    if (value != name) steps.steps.push_back({"Identity", shared.FreshName(name), {value}, {name}});
    steps.outputs.push_back(PortFor(outputs[i], writer.OperandOf(working.fetches[i])));
  }

  NameSet needed;
  Missing missing;
  Prune(steps, needed, missing);
  if (!missing.empty()) return Complain(missing);
  std::erase_if(shared.initializers,
                [&](const auto& initializer) { return !needed.contains(initializer.first); });
  return Model{std::move(steps), std::move(shared.initializers)};
}

}  // namespace weir::onnx::write
