// `weir bench --scaling`.

#include <algorithm>
#include <functional>
#include <numeric>
#include <ostream>
#include <vector>

#include "absl/strings/str_format.h"
#include "weir/core/cores/rehearsal.h"
#include "weir/core/errors.h"
#include "weir/formats/io/json.h"
#include "weir/session/runtime/backend.h"
#include "weir/tools/commands.h"
#include "weir/tools/job.h"

namespace weir::cli {
namespace {

struct RehearsedStep {
  StepProfile names;
  int tasks;
  double work_ms;
  double span_ms;
};

double TotalSpan(const std::vector<RehearsedStep>& steps) {
  return std::transform_reduce(steps.begin(), steps.end(), 0.0, std::plus(),
                               std::mem_fn(&RehearsedStep::span_ms));
}

double TotalWork(const std::vector<RehearsedStep>& steps) {
  return std::transform_reduce(steps.begin(), steps.end(), 0.0, std::plus(),
                               std::mem_fn(&RehearsedStep::work_ms));
}

Result<std::vector<RehearsedStep>> Rehearse(const CommandLine& line, const Graph& graph,
                                            const Job& job, int threads) {
  constexpr int kRuns = 30;
  SessionOptions options = line.session;
  options.threads = threads;
  const Rehearsal rehearsal;
  WEIR_ASSIGN_OR_RETURN(const Plan plan, job.Start(line, Session(graph, options)));
  WEIR_ASSIGN_OR_RETURN(const RunProfile profile, plan.Profile(job.inputs, kRuns));
  std::vector<RehearsedStep> steps;
  for (size_t i = 0; const auto& [tasks, work, span] : rehearsal.steps())
    steps.push_back({profile.steps[i++], tasks, 1000 * work.count(), 1000 * span.count()});
  return steps;
}

Status PrintScalingAsJson(const std::vector<RehearsedStep>& steps, int threads, double alone_ms,
                          std::ostream& out) {
  out << absl::StreamFormat(R"({"threads": %d, "one_thread_ms": %g, "span_ms": %g, "steps": [)",
                            threads, alone_ms, TotalSpan(steps));
  for (const char* separator = "\n"; const auto& [names, tasks, work, span] : steps) {
    WEIR_ASSIGN_OR_RETURN(const std::string ops, Quoted(names.ops));
    WEIR_ASSIGN_OR_RETURN(const std::string node, Quoted(names.node));
    WEIR_ASSIGN_OR_RETURN(const std::string kernel, Quoted(names.kernel));
    out << absl::StreamFormat(
        R"(%s{"ops": %s, "node": %s, "kernel": %s, "tasks": %d, "work_ms": %g, "span_ms": %g})",
        std::exchange(separator, ",\n"), ops, node, kernel, tasks, work, span);
  }
  out << "\n]}\n";
  return {};
}

}  // namespace

Status BoundScaling(const CommandLine& line, const Graph& graph, std::ostream& out) {
  constexpr size_t kShownSteps = 20;
  if (line.session.device != kCpu) return InvalidArgument("--scaling is for the CPU");
  WEIR_ASSIGN_OR_RETURN(Job job, Job::Of(line, graph));
  WEIR_RETURN_IF_ERROR(job.FeedTheRest(line, graph));
  const int threads = line.session.threads != 0 ? line.session.threads : PoolFor(0)->threads();
  WEIR_ASSIGN_OR_RETURN(const std::vector<RehearsedStep> alone, Rehearse(line, graph, job, 1));
  WEIR_ASSIGN_OR_RETURN(std::vector<RehearsedStep> steps, Rehearse(line, graph, job, threads));
  if (steps.empty()) return InvalidArgument("the plan has no step to share among threads");
  if (line.json) return PrintScalingAsJson(steps, threads, TotalSpan(alone), out);

  out << absl::StreamFormat(
      "The steps take %.4g ms on 1 thread, and at best %.4g ms on %d: a speed-up of at most "
      "%.1f.\nTheir tasks are %.4g ms of work, and keep at most %.1f threads busy.\n\n",
      TotalSpan(alone), TotalSpan(steps), threads, TotalSpan(alone) / TotalSpan(steps),
      TotalWork(steps), TotalWork(steps) / TotalSpan(steps));
  const auto idle = [&](const RehearsedStep& step) {
    return threads * step.span_ms - step.work_ms;
  };
  std::ranges::stable_sort(steps, std::greater(), idle);
  const size_t shown = std::min(steps.size(), kShownSteps);
  out << absl::StreamFormat(
      "   tasks   work ms   span ms   bound  step (the %d of %d that leave threads most idle)\n",
      shown, steps.size());
  for (const auto& [names, tasks, work, span] : std::span(steps).first(shown)) {
    out << absl::StreamFormat("%8d %9.3f %9.3f %7.1f  %s '%s' [%s]\n", tasks, work, span,
                              work / span, names.ops, names.node, names.kernel);
  }
  return {};
}

}  // namespace weir::cli
