#include <algorithm>
#include <chrono>
#include <ostream>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "weir/core/errors.h"
#include "weir/formats/trace.h"
#include "weir/tools/commands.h"
#include "weir/tools/job.h"
#include "weir/tools/memory_use.h"

namespace weir::cli {
namespace {

using Clock = std::chrono::steady_clock;

double MillisecondsSince(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

// The times of at least `runs` runs, which together take at least `duration_ms`.
Result<std::vector<double>> Time(const Plan& plan, const Job& job, int runs, double duration_ms) {
  constexpr int kEnoughRuns = 100'000;  // More would only add their times to the peak memory.
  std::vector<double> times;
  const Clock::time_point first = Clock::now();
  while (std::ssize(times) < runs ||
         (std::ssize(times) < kEnoughRuns && MillisecondsSince(first) < duration_ms)) {
    const Clock::time_point start = Clock::now();
    WEIR_RETURN_IF_ERROR(plan.Run(job.inputs).status());
    times.push_back(MillisecondsSince(start));
  }
  return times;
}

}  // namespace

Status Bench(const CommandLine& line, const Graph& graph, std::ostream& out) {
  constexpr int kWarmUpRuns = 2, kLeastRuns = 5, kMostProfiledRuns = 200;
  constexpr double kWarmUpMs = 200, kTimedMs = 2000;

  WEIR_ASSIGN_OR_RETURN(Job job, Job::Of(line, graph));
  WEIR_RETURN_IF_ERROR(job.FeedTheRest(graph));

  const Clock::time_point start = Clock::now();
  WEIR_ASSIGN_OR_RETURN(const Plan plan, job.Start(line, Session(graph, line.session)));
  WEIR_ASSIGN_OR_RETURN(const std::vector<Tensor> results, plan.Run(job.inputs));
  const double first_run = MillisecondsSince(start), heap = HeapMiB();
  WEIR_RETURN_IF_ERROR(job.Save(results));

  WEIR_RETURN_IF_ERROR(Time(plan, job, kWarmUpRuns, kWarmUpMs).status());
  WEIR_ASSIGN_OR_RETURN(std::vector<double> times,
                        Time(plan, job, line.runs.value_or(kLeastRuns), line.runs ? 0 : kTimedMs));
  const double median = MedianOf(times);

  if (line.json) {
    out << absl::StreamFormat(R"({"median_ms": %g, "min_ms": %g, "max_ms": %g, "runs": %d, )"
                              R"("first_run_ms": %g, "heap_mb": %.1f, "peak_rss_mb": %.1f})",
                              median, times.front(), times.back(), times.size(), first_run, heap,
                              PeakMemoryMiB())
        << "\n";
  } else {
    out << absl::StreamFormat(
        "median       %.4g ms (%.4g to %.4g over %s)\n"
        "first run    %.4g ms, with compiling\n"
        "heap         %.1f MiB after the first run\n"
        "peak memory  %.1f MiB\n",
        median, times.front(), times.back(), Counted(times.size(), "run"), first_run, heap,
        PeakMemoryMiB());
  }
  if (!line.profile && line.trace.empty()) return {};
  const int runs = std::min(static_cast<int>(times.size()), kMostProfiledRuns);
  WEIR_ASSIGN_OR_RETURN(const RunProfile profile, plan.Profile(job.inputs, runs));
  if (line.profile) out << "\n" << profile.ToString(MeasureLimits(line.session.threads));
  return line.trace.empty() ? Status() : SaveTrace(profile, line.trace);
}

}  // namespace weir::cli
