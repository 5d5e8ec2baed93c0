#include <algorithm>
#include <array>
#include <chrono>
#include <ostream>

#include "absl/strings/str_format.h"
#include "weir/core/errors.h"
#include "weir/ops/tune/tuner.h"
#include "weir/tools/commands.h"
#include "weir/tools/job.h"
#include "weir/tools/tuning/random_workload.h"
#include "weir/tools/tuning/training.h"

namespace weir::cli {
namespace {

using Clock = std::chrono::steady_clock;

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

Status MeasureLayers(const CommandLine& line, const Graph& graph, const Job& job,
                     std::ostream& out) {
  WEIR_ASSIGN_OR_RETURN(const auto layers, job.TunableLayers(line, graph));
  if (layers.empty()) out << "No product or convolution is large enough to tune.\n";
  for (size_t done = 0; const auto& layer : layers) {
    const tune::CandidateSet& candidate_set = *layer->candidate_set;
    out << "[" << ++done << "/" << layers.size() << "] " << candidate_set.workload().Sizes() << ": "
        << std::flush;
    out << candidate_set.NameOf(tune::Tuner(*layer->device).Measure(candidate_set)) << "\n";
  }
  return {};
}

// The plans take turns, so that the machine's drift cancels in the ratios.
Status CompareModes(const CommandLine& line, const Graph& graph, const Job& job,
                    std::ostream& out) {
  constexpr int kLeastRounds = 5, kMostRounds = 1000;
  constexpr double kSeconds = 3;
  struct Mode {
    std::string_view name;
    Tuning tuning;
    std::optional<Plan> plan;
    std::vector<double> seconds;
    std::vector<double> speeds;
  };
  std::array modes = {Mode{"off", Tuning::kOff}, Mode{"predict", Tuning::kPredict},
                      Mode{"measure", Tuning::kMeasure}};
  for (Mode& mode : modes) {
    SessionOptions options = line.session;
    options.tuning = mode.tuning;
    WEIR_ASSIGN_OR_RETURN(mode.plan, job.Start(line, Session(graph, options)));
    WEIR_ASSIGN_OR_RETURN(const std::vector<Tensor> results, mode.plan->Run(job.inputs));
    if (mode.tuning == Tuning::kMeasure) WEIR_RETURN_IF_ERROR(job.Save(results));
  }
  const Clock::time_point first = Clock::now();
  for (int round = 0;
       round < kLeastRounds || (round < kMostRounds && SecondsSince(first) < kSeconds); ++round) {
    for (size_t turn = 0; turn < modes.size(); ++turn) {
      Mode& mode = modes[(round + turn) % modes.size()];
      WEIR_RETURN_IF_ERROR(mode.plan->Run(job.inputs).status());  // It takes the caches back.
      const Clock::time_point start = Clock::now();
      WEIR_RETURN_IF_ERROR(mode.plan->Run(job.inputs).status());
      mode.seconds.push_back(SecondsSince(start));
    }
    for (Mode& mode : modes) mode.speeds.push_back(modes[0].seconds.back() / mode.seconds.back());
  }
  for (Mode& mode : modes) {
    out << absl::StreamFormat("--tuning %-7s  %8.4g ms  %.3fx\n", mode.name,
                              1e3 * MedianOf(mode.seconds), MedianOf(mode.speeds));
  }
  return {};
}

}  // namespace

Status Tune(const CommandLine& line, const Graph& graph, std::ostream& out) {
  WEIR_ASSIGN_OR_RETURN(Job job, Job::Of(line, graph));
  WEIR_RETURN_IF_ERROR(job.FeedTheRest(line, graph));
  WEIR_RETURN_IF_ERROR(MeasureLayers(line, graph, job, out));
  return CompareModes(line, graph, job, out);
}

Status TrainProfiles(const CommandLine& line, std::ostream& out) {
  constexpr double kDefaultMinutes = 10;
  const DeviceType type = line.session.device.value_or(kCpu);
  const int threads = type == kGpu ? 1 : PoolFor(line.session.threads)->threads();
  const double minutes = line.minutes.value_or(kDefaultMinutes);
  const auto open = [&](int count) {
    // On the CPU the precision only puts a library's kernel before the tuned ones.
    return tune::OpenUntuned({.threads = count,
                              .device = type,
                              .precision = type == kGpu ? line.session.precision : Precision::kFull,
                              .gpu = line.session.gpu});
  };
  const std::string where = type == kGpu ? "--device gpu" : absl::StrCat("--threads ", threads);
  return tune::Training{open,
                        threads,
                        tune::TypicalWork(type, threads),
                        60 * minutes,
                        CacheFolder(""),
                        absl::StrCat("weir tune --train ", where, " --minutes ", minutes)}
      .Run(out);
}

}  // namespace weir::cli
