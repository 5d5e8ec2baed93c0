// Keeps one model loaded on Weir, and times it in the turns that turns.py asks for.
//
//   time_model MODEL THREADS CALLERS
//
// The model is fed at `input` and fetched at `logits`, and has input.npy and logits.npy beside it.

#include <algorithm>
#include <chrono>
#include <cmath>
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
    return InvalidArgument("the logits are ", logits.dtype(), logits.shape(), " and logits.npy is ",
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
Result<std::string> TimeRuns(const Plan& plan, const Tensor& input, Seconds length) {
  std::vector<double> times;
  const Clock::time_point first = Clock::now();
  do {
    const Clock::time_point start = Clock::now();
    WEIR_RETURN_IF_ERROR(plan.Run({input}).status());
    times.push_back(Seconds(Clock::now() - start).count());
  } while (Clock::now() - first < length);
  return absl::StrCat("[", absl::StrJoin(times, ","), "]");
}

Status TakeTurn(const Plan& plan, const Tensor& input, int callers, Seconds length) {
  std::vector<std::future<Result<std::string>>> turns;
  for (int i = 1; i <= callers; ++i) {
    turns.push_back(std::async(i < callers ? std::launch::async : std::launch::deferred,
                               [&] { return TimeRuns(plan, input, length); }));
  }
  // The last turn is this thread's own, so it comes before any wait for the others.
  std::vector<std::string> times;
  for (; !turns.empty(); turns.pop_back()) {
    WEIR_ASSIGN_OR_RETURN(times.emplace_back(), turns.back().get());
  }
  std::cout << absl::StreamFormat(R"({"times": [%s], "peak_rss_mb": %.1f})",
                                  absl::StrJoin(times, ","), cli::PeakMemoryMiB())
            << "\n"
            << std::flush;
  return {};
}

Status Serve(const std::filesystem::path& model, int threads, int callers) {
  WEIR_ASSIGN_OR_RETURN(const Tensor input, LoadNpy(model.parent_path() / "input.npy"));
  WEIR_ASSIGN_OR_RETURN(const Tensor expected, LoadNpy(model.parent_path() / "logits.npy"));
  WEIR_ASSIGN_OR_RETURN(const Graph graph, Load(model));
  const Session session(graph, {.threads = threads});
  WEIR_ASSIGN_OR_RETURN(const Plan plan,
                        session.Compile({.feeds = {"input"}, .fetches = {"logits"}}));
  WEIR_ASSIGN_OR_RETURN(const std::vector<Tensor> results, plan.Run({input}));
  WEIR_ASSIGN_OR_RETURN(const double error, LargestError(results[0], expected));
  std::cout << absl::StreamFormat(R"({"batch": %d, "error": %g, "heap_mb": %.1f})",
                                  input.shape().rank() > 0 ? input.shape()[0] : 1, error,
                                  cli::HeapMiB())
            << "\n"
            << std::flush;
  for (double seconds = 0; std::cin >> seconds;) {
    WEIR_RETURN_IF_ERROR(TakeTurn(plan, input, callers, Seconds(seconds)));
  }
  return {};
}

}  // namespace
}  // namespace weir::bench

int main(int argc, char** argv) {
  int threads = 0, callers = 0;
  if (argc != 4 || !absl::SimpleAtoi(argv[2], &threads) || !absl::SimpleAtoi(argv[3], &callers) ||
      callers < 1) {
    std::cerr << "usage: time_model MODEL THREADS CALLERS\n";
    return 2;
  }
  const weir::Status status = weir::bench::Serve(argv[1], threads, callers);
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
