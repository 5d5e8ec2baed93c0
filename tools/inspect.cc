#include <algorithm>
#include <map>
#include <ostream>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "weir/core/errors.h"
#include "weir/graph/control_ops.h"
#include "weir/tools/commands.h"
#include "weir/tools/job.h"
#include "weir/tools/picture/pictures.h"

namespace weir::cli {
namespace {

using Rows = std::vector<std::pair<std::string, std::string>>;

void PrintTable(std::string_view heading, const Rows& rows, std::ostream& out) {
  out << heading << (rows.empty() ? ": none\n" : ":\n");
  size_t width = 0;
  for (const auto& [name, text] : rows) width = std::max(width, name.size());
  for (const auto& [name, text] : rows)
    out << absl::StreamFormat("  %-*s  %s\n", width, name, text);
}

Rows Describe(const std::vector<Output>& tensors) {
  Rows rows;
  for (const Output& tensor : tensors) {
    const bool known = tensor.dtype() != kUnknownDType;
    rows.emplace_back(tensor.name(),
                      known ? absl::StrCat(tensor.dtype(), tensor.shape()) : "unknown");
  }
  return rows;
}

// With those of the functions, each counted once.
std::vector<const Node*> AllNodes(const Graph& graph) {
  std::vector<const Node*> nodes = GraphAccess::State(graph)->nodes();
  std::erase_if(nodes, [](const Node* node) { return node->body != 0; });
  std::set<const Function*> seen;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const Control* control = ControlOf(*nodes[i]);
    for (size_t j = 0; control != nullptr && j < control->functions.size(); ++j) {
      const Function& function = *control->functions[j];
      if (!seen.insert(&function).second) continue;
      std::ranges::copy(GraphAccess::State(function.graph)->nodes(), std::back_inserter(nodes));
    }
  }
  return nodes;
}

void PrintOps(const Graph& graph, std::ostream& out) {
  const std::vector<const Node*> nodes = AllNodes(graph);
  std::map<std::string, std::vector<const Node*>> by_op;
  for (const Node* node : nodes) by_op[node->op_name].push_back(node);
  Rows counts, unsupported;
  for (const auto& [op, users] : by_op) {
    counts.emplace_back(op, absl::StrCat(users.size()));
    if (users[0]->op != nullptr) continue;
    unsupported.emplace_back(
        op, absl::StrCat(Counted(users.size(), "node"), users.size() == 1 ? ": '" : ", such as '",
                         users[0]->name, "'"));
  }
  PrintTable(absl::StrCat("Ops (", Counted(nodes.size(), "node"), ")"), counts, out);
  PrintTable("Unsupported ops", unsupported, out);
}

Result<RunProfile> ProfileBriefly(const Plan& plan, const Job& job) {
  constexpr double kSeconds = 2, kLeastRuns = 5, kMostRuns = 200;
  WEIR_ASSIGN_OR_RETURN(const RunProfile trial, plan.Profile(job.inputs, 1));
  return plan.Profile(
      job.inputs, static_cast<int>(std::clamp(kSeconds / trial.seconds, kLeastRuns, kMostRuns)));
}

Request RequestOf(const Job& job, const Graph& graph) {
  Request request;
  for (const Output& feed : job.feeds) request.feeds.push_back(GraphAccess::ValueOf(feed));
  for (const NamedFile& fetch : job.fetches) {
    request.fetches.push_back(GraphAccess::ValueOf(graph.Find(fetch.name)));
  }
  return request;
}

// As text or as a picture.
Status PrintPlan(const CommandLine& line, const Graph& graph, std::ostream& out) {
  WEIR_ASSIGN_OR_RETURN(Job job, Job::Of(line, graph));
  WEIR_RETURN_IF_ERROR(job.FeedTheRest(graph));
  const Session session(graph, line.session);
  WEIR_ASSIGN_OR_RETURN(const Plan plan, job.Start(line, session));
  std::vector<Shape> shapes(job.inputs.size());
  std::ranges::transform(job.inputs, shapes.begin(), &Tensor::shape);
  if (!line.dot) {
    WEIR_ASSIGN_OR_RETURN(const std::string steps, plan.Describe(shapes));
    out << "Plan:\n" << steps;
    return {};
  }
  WEIR_ASSIGN_OR_RETURN(const RunProfile profile,
                        line.profile ? ProfileBriefly(plan, job) : RunProfile());
  WEIR_ASSIGN_OR_RETURN(
      const std::vector<StepView> steps,
      ViewPlan(SessionAccess::RuntimeOf(session), RequestOf(job, graph), shapes, profile));
  out << picture::ToDot(picture::DrawPlan(steps, line.depth));
  return {};
}

}  // namespace

Status Inspect(const CommandLine& line, const Graph& graph, std::ostream& out) {
  if (line.dot && (line.plan || line.profile)) return PrintPlan(line, graph, out);
  if (line.dot) {
    out << picture::ToDot(picture::DrawGraph(graph, line.depth));
    return {};
  }
  PrintTable("Inputs", Describe(graph.inputs()), out);
  PrintTable("Likely outputs", Describe(graph.outputs()), out);
  PrintOps(graph, out);
  return line.plan ? PrintPlan(line, graph, out) : Status();
}

}  // namespace weir::cli
