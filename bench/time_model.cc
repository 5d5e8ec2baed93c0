// Keeps one model loaded on Weir, and times it in the turns that turns.py asks for.
//
//   time_model MODEL THREADS CALLERS [EXPECTED.npy]
//
// Each input has a NAME.npy beside the model. EXPECTED is named after the output that it is for,
// and is by default logits.npy beside the model.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <future>
#include <iostream>
#include <limits>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "weir/core/errors.h"
#include "weir/ops/cpu/simd/instructions.h"
#include "weir/tools/memory_use.h"
#include "weir/weir.h"

namespace weir::bench {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// As a part of the largest expected logit.
Result<double> LargestError(const Tensor& logits, const Tensor& expected) {
  if (logits.dtype() != kFloat32 || expected.dtype() != kFloat32 ||
      logits.shape() != expected.shape()) {
    return InvalidArgument("the logits are ", logits.dtype(), logits.shape(), " but should be ",
                           expected.dtype(), expected.shape(),
                           ", but both must be one float32 shape");
  }
  double error = 0, largest = std::numeric_limits<float>::min();
  for (int64_t i = 0; i < logits.num_elements(); ++i) {
    const double got = static_cast<const float*>(logits.data())[i];
    const double wanted = static_cast<const float*>(expected.data())[i];
    if (!std::isfinite(got - wanted))
      return InvalidArgument("logit ", i, " is ", got, ", not ", wanted);
    error = std::max(error, std::abs(got - wanted));
    largest = std::max(largest, std::abs(wanted));
  }
  return error / largest;
}

// One caller's turn, as a JSON list of its runs' times.
Result<std::string> TimeRuns(const Plan& plan, const std::vector<Tensor>& inputs, Seconds length) {
  std::vector<double> times;
  const Clock::time_point first = Clock::now();
  do {
    const Clock::time_point start = Clock::now();
    WEIR_RETURN_IF_ERROR(plan.Run(inputs).status());
    times.push_back(Seconds(Clock::now() - start).count());
  } while (Clock::now() - first < length);
  return absl::StrCat("[", absl::StrJoin(times, ","), "]");
}

Status TakeTurn(const Plan& plan, const std::vector<Tensor>& inputs, int callers, Seconds length,
                double started_mib) {
  std::vector<std::future<Result<std::string>>> turns;
  for (int i = 1; i <= callers; ++i) {
    turns.push_back(std::async(i < callers ? std::launch::async : std::launch::deferred,
                               [&] { return TimeRuns(plan, inputs, length); }));
  }
  // The last turn is this thread's own, so it comes before any wait for the others.
  std::vector<std::string> times;
  for (; !turns.empty(); turns.pop_back()) {
    WEIR_ASSIGN_OR_RETURN(times.emplace_back(), turns.back().get());
  }
  std::cout << absl::StreamFormat(R"({"times": [%s], "peak_rss_mb": %.1f})",
                                  absl::StrJoin(times, ","), cli::PeakMemoryMiB() - started_mib)
            << "\n"
            << std::flush;
  return {};
}

Status Serve(const std::filesystem::path& model, int threads, int callers,
             const std::filesystem::path& answer) {
  if (const char* instructions = std::getenv("WEIR_INSTRUCTIONS"))
    WEIR_RETURN_IF_ERROR(cpu::UseInstructions(instructions));
  WEIR_ASSIGN_OR_RETURN(const Tensor expected, LoadNpy(answer));
  // As for the peers, what the libraries took as they were loaded is left out.
  const double started_mib = cli::PeakMemoryMiB();
  WEIR_ASSIGN_OR_RETURN(const Graph graph, Load(model));
  std::vector<Output> fetches = {graph.Find(answer.stem().string())};
  std::vector<Tensor> inputs;
  for (const Output& input : graph.inputs()) {
    WEIR_ASSIGN_OR_RETURN(inputs.emplace_back(),
                          LoadNpy(model.parent_path() / (input.name() + ".npy")));
  }
  if (inputs.empty()) return InvalidArgument("the model has no input");
  for (const Output& output : graph.outputs()) {
    if (output.name() != answer.stem()) fetches.push_back(output);
  }
  const Session session(graph, {.threads = threads});
  WEIR_ASSIGN_OR_RETURN(const Plan plan, session.Compile({graph.inputs(), fetches}));
  WEIR_ASSIGN_OR_RETURN(const std::vector<Tensor> results, plan.Run(inputs));
  WEIR_ASSIGN_OR_RETURN(const double error, LargestError(results[0], expected));
  std::cout << absl::StreamFormat(R"({"batch": %d, "error": %g, "heap_mb": %.1f})",
                                  inputs[0].shape().rank() > 0 ? inputs[0].shape()[0] : 1, error,
                                  cli::HeapMiB())
            << "\n"
            << std::flush;
  for (double seconds = 0; std::cin >> seconds;) {
    WEIR_RETURN_IF_ERROR(TakeTurn(plan, inputs, callers, Seconds(seconds), started_mib));
  }
  return {};
}

}  // namespace
}  // namespace weir::bench

int main(int argc, char** argv) {
  int threads = 0, callers = 0;
  if (argc < 4 || argc > 5 || !absl::SimpleAtoi(argv[2], &threads) ||
      !absl::SimpleAtoi(argv[3], &callers) || callers < 1) {
    std::cerr << "usage: time_model MODEL THREADS CALLERS [EXPECTED.npy]\n";
    return 2;
  }
  const std::filesystem::path model = argv[1];
  const weir::Status status = weir::bench::Serve(
      model, threads, callers, argc == 5 ? argv[4] : model.parent_path() / "logits.npy");
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
