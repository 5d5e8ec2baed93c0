#include <algorithm>
#include <chrono>
#include <ostream>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "weir/core/cancel.h"
#include "weir/core/errors.h"
#include "weir/formats/io/json.h"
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

struct Timing {
  std::vector<double> times;  // Of all the callers' runs.
  double runs_per_second = 0;
};

// This thread is the first caller. The others are stopped if it fails, as at --timeout.
Result<Timing> TimeCallers(int callers, const Plan& plan, const Job& job, int runs,
                           double duration_ms) {
  std::vector<Result<std::vector<double>>> results(callers, std::vector<double>());
  const Clock::time_point start = Clock::now();
  {
    std::vector<std::jthread> others;
    for (int i = 1; i < callers; ++i) {
      others.emplace_back([&, i](const std::stop_token& stop) {
        const CancelScope scope(stop);
        results[i] = Time(plan, job, runs, duration_ms);
      });
    }
    results[0] = Time(plan, job, runs, duration_ms);
    WEIR_RETURN_IF_ERROR(results[0].status());
    for (std::jthread& other : others) other.join();
  }
  const double seconds = MillisecondsSince(start) / 1000;
  Timing timing;
  for (const Result<std::vector<double>>& times : results) {
    WEIR_RETURN_IF_ERROR(times.status());
    timing.times.insert(timing.times.end(), times->begin(), times->end());
  }
  timing.runs_per_second = static_cast<double>(timing.times.size()) / seconds;
  return timing;
}

// The fields that --profile adds to the JSON object.
Result<std::string> ProfileFields(const RunProfile& profile, const MachineLimits& limits) {
  std::string json = absl::StrFormat(R"(, "limit_gflops": %g, "limit_gb_per_s": %g, "steps": [)",
                                     limits.flops_per_second / 1e9, limits.bytes_per_second / 1e9);
  for (const char* separator = "\n"; const StepProfile& step : profile.steps) {
    WEIR_ASSIGN_OR_RETURN(const std::string ops, Quoted(step.ops));
    WEIR_ASSIGN_OR_RETURN(const std::string node, Quoted(step.node));
    WEIR_ASSIGN_OR_RETURN(const std::string kernel, Quoted(step.kernel));
    absl::StrAppendFormat(
        &json,
        R"(%s{"ops": %s, "node": %s, "kernel": %s, "device": "%s", "branch": %d, )"
        R"("calls": %d, "ms": %g, "flops": %.0f, "bytes": %.0f})",
        std::exchange(separator, ",\n"), ops, node, kernel, NameOf(step.device), step.branch,
        step.calls, step.seconds * 1e3, step.flops, step.bytes);
  }
  return json + "\n]";
}

}  // namespace

Status Bench(const CommandLine& line, const Graph& graph, std::ostream& out) {
  constexpr int kWarmUpRuns = 2, kLeastRuns = 5, kMostProfiledRuns = 200, kMostCallers = 1024;
  constexpr double kWarmUpMs = 200, kTimedMs = 2000;

  if (line.scaling) return BoundScaling(line, graph, out);
  if (line.callers > kMostCallers) return InvalidArgument("--callers is at most ", kMostCallers);
  WEIR_ASSIGN_OR_RETURN(Job job, Job::Of(line, graph));
  WEIR_RETURN_IF_ERROR(job.FeedTheRest(line, graph));

  const Clock::time_point start = Clock::now();
  WEIR_ASSIGN_OR_RETURN(const Plan plan, job.Start(line, Session(graph, line.session)));
  WEIR_ASSIGN_OR_RETURN(const std::vector<Tensor> results, plan.Run(job.inputs));
  const double first_run = MillisecondsSince(start), heap = HeapMiB();
  WEIR_RETURN_IF_ERROR(job.Save(results));

  WEIR_RETURN_IF_ERROR(TimeCallers(line.callers, plan, job, kWarmUpRuns, kWarmUpMs).status());
  WEIR_ASSIGN_OR_RETURN(Timing timing,
                        TimeCallers(line.callers, plan, job, line.runs.value_or(kLeastRuns),
                                    line.runs ? 0 : kTimedMs));
  auto& [times, rate] = timing;
  const double median = MedianOf(times), peak = PeakMemoryMiB();
  const double p99 = times[(99 * times.size() - 1) / 100];

  RunProfile profile;
  if (line.profile || !line.trace.empty()) {
    const int runs = std::min(static_cast<int>(times.size()), kMostProfiledRuns);
    WEIR_ASSIGN_OR_RETURN(profile, plan.Profile(job.inputs, runs));
  }
  const MachineLimits limits = line.profile ? MeasureLimits(line.session.threads) : MachineLimits();
  if (line.json) {
    WEIR_ASSIGN_OR_RETURN(const std::string more,
                          line.profile ? ProfileFields(profile, limits) : std::string());
    out << absl::StreamFormat(R"({"median_ms": %g, "min_ms": %g, "max_ms": %g, "runs": %d, )"
                              R"("p99_ms": %g, "runs_per_second": %g, )"
                              R"("first_run_ms": %g, "heap_mb": %.1f, "peak_rss_mb": %.1f%s})",
                              median, times.front(), times.back(), times.size(), p99, rate,
                              first_run, heap, peak, more)
        << "\n";
  } else {
    out << absl::StreamFormat(
        "median       %.4g ms (%.4g to %.4g over %s)\n"
        "99%% within   %.4g ms\n"
        "throughput   %.4g runs a second, from %s\n"
        "first run    %.4g ms, with compiling\n"
        "heap         %.1f MiB after the first run\n"
        "peak memory  %.1f MiB\n",
        median, times.front(), times.back(), Counted(times.size(), "run"), p99, rate,
        Counted(line.callers, "caller"), first_run, heap, peak);
    if (line.profile) {
      out << "\n" << profile.ToString(limits) << "\nAdd --json to list every step.\n";
    }
  }
  return line.trace.empty() ? Status() : SaveTrace(profile, line.trace);
}

}  // namespace weir::cli
