// The engine adds the nodes of a gradient, and they then become operations.

#include "weir/ops/gradients.h"

#include <mutex>

#include "absl/strings/strip.h"
#include "weir/c/graph.h"
#include "weir/c/status.h"
#include "weir/graph/order.h"

namespace weir::c_api {
namespace {

Result<std::vector<Output>> OutputsOf(const SharedGraph& graph, const TF_Output* first, int count,
                                      const char* what) {
  WEIR_ASSIGN_OR_RETURN(const std::span given, ArrayOf(first, count, what));
  std::vector<Output> outputs;
  for (const TF_Output& output : given) {
    WEIR_RETURN_IF_ERROR(graph.Check(output).WithContext(absl::StrCat("one of the ", what)));
    outputs.push_back(ValueOf(output).output());
  }
  return outputs;
}

// Makes an operation of a node whose inputs have theirs.
void Expose(SharedGraph& graph, const Node& node, const std::string& name) {
  auto operation = std::make_unique<TF_Operation>();
  NodeRecord& record = operation->record = {name, node.op_name, {}, node.device, node.attrs};
  operation->signature = graph.FindSignature(node.op_name);
  operation->node = &node;
  for (const auto& [source, index] : node.inputs) {
    const TF_Output input = operation->inputs.emplace_back(graph.Find(source), index);
    operation->input_types.push_back(TF_OperationOutputType(input));
    record.inputs.push_back(absl::StrCat(input.oper->record.name, ":", index));
  }
  for (const Node* control : node.controls) {
    record.inputs.push_back("^" +
                            operation->controls.emplace_back(graph.Find(control))->record.name);
  }
  for (const Operand& output : node.outputs) {
    operation->output_types.push_back(static_cast<int>(output.dtype));
  }
  graph.Keep(std::move(operation));
}

// That covers any nodes of inlined calls that the gradients read.
void ExposeAll(SharedGraph& graph, std::span<const Node* const> roots, std::string_view scope) {
  const auto needs = [&](const Node& node, std::vector<const Node*>& needed) {
    if (graph.Find(&node) == nullptr) InputsAndControls(node, needed);
  };
  for (const Node* node : PostOrder(roots, needs).nodes) {
    if (graph.Find(node) != nullptr) continue;
    const std::string_view name = absl::StripPrefix(node->name, "gradients/");
    Expose(graph, *node, graph.FreeName(absl::StrCat(scope, "/", name)));
  }
}

}  // namespace

extern "C" {

void TF_AddGradients(TF_Graph* graph, TF_Output* y, int ny, TF_Output* x, int nx, TF_Output* dx,
                     TF_Status* status, TF_Output* dy) {
  TF_AddGradientsWithPrefix(graph, nullptr, y, ny, x, nx, dx, status, dy);
}

void TF_AddGradientsWithPrefix(TF_Graph* graph, const char* prefix, TF_Output* y, int ny,
                               TF_Output* x, int nx, TF_Output* dx, TF_Status* status,
                               TF_Output* dy) {
  Guard(status, [&]() -> Status {
    SharedGraph& shared = *graph->shared;
    const std::unique_lock lock(shared.mutex);
    const std::string scope = prefix != nullptr ? prefix : shared.FreeName("gradients");
    WEIR_RETURN_IF_ERROR(CheckName(scope).WithContext("the prefix"));
    if (shared.IsTaken(scope)) return InvalidArgument("the prefix '", scope, "' is in use already");
    WEIR_RETURN_IF_ERROR(ArrayOf(dy, nx, "gradients").status());
    WEIR_ASSIGN_OR_RETURN(const std::vector<Output> ys, OutputsOf(shared, y, ny, "ys"));
    WEIR_ASSIGN_OR_RETURN(const std::vector<Output> xs, OutputsOf(shared, x, nx, "xs"));
    WEIR_ASSIGN_OR_RETURN(const std::vector<Output> seeds,
                          OutputsOf(shared, dx, dx != nullptr ? ny : 0, "seeds"));

    const std::vector<Output> gradients = Gradients(ys, xs, {.seeds = seeds});
    std::vector<const Node*> roots;
    for (const Output& gradient : gradients) {
      if (!gradient.ok()) return InvalidArgument(gradient.status().message());
      roots.push_back(GraphAccess::ValueOf(gradient).node);
    }
    ExposeAll(shared, roots, scope);
    for (int i = 0; i < nx; ++i) {
      dy[i] = {shared.Find(roots[i]), GraphAccess::ValueOf(gradients[i]).index};
    }
    return {};
  });
}

}  // extern "C"
}  // namespace weir::c_api
