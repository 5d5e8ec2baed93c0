#include "weir/session/profile.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_format.h"
#include "weir/core/errors.h"

namespace weir {
namespace {

constexpr size_t kMostSteps = 20;
constexpr std::string_view kHeading = "      ms  share   GFLOPS        MB     GB/s  of limit";

std::string Figures(const StepProfile& step, double whole, const MachineLimits& limits) {
  const double flops = step.flops / step.seconds, bytes = step.bytes / step.seconds;
  const double of_flops = flops / limits.flops_per_second,
               of_bytes = bytes / limits.bytes_per_second;
  const std::string limit = step.device != kCpu || step.bytes == 0
                                ? ""
                                : absl::StrFormat("%.0f%% %c", 100 * std::max(of_flops, of_bytes),
                                                  of_flops > of_bytes ? 'F' : 'M');
  return absl::StrFormat("%8.3f %5.1f%% %8s %9.2f %8.1f %9s", step.seconds * 1e3,
                         100 * step.seconds / whole,
                         step.flops == 0 ? "" : absl::StrFormat("%.1f", flops / 1e9),
                         step.bytes / 1e6, bytes / 1e9, limit);
}

// The steps of one op or of one kernel, with their number as its calls.
struct Sum : StepProfile {
  void Add(const StepProfile& step) {
    if (step.device != kCpu) device = step.device;
    ++calls;
    seconds += step.seconds;
    flops += step.flops;
    bytes += step.bytes;
  }
};

std::vector<std::pair<std::string, Sum>> SlowestFirst(const std::map<std::string, Sum>& sums) {
  std::vector<std::pair<std::string, Sum>> list(sums.begin(), sums.end());
  std::ranges::stable_sort(list, std::greater(),
                           [](const auto& sum) { return sum.second.seconds; });
  return list;
}

// A line for each op, and below it one for each of its kernels if it has several.
std::string SumsByOp(const RunProfile& profile, const MachineLimits& limits) {
  std::map<std::string, std::map<std::string, Sum>> kernels;
  std::map<std::string, Sum> ops;
  for (const StepProfile& step : profile.steps) {
    const std::string op = step.ops.substr(0, step.ops.find('+'));
    ops[op].Add(step);
    kernels[op][step.kernel.substr(0, step.kernel.find(' '))].Add(step);  // Without its setting.
  }
  std::string text;
  const auto add = [&](const Sum& sum, const auto&... label) {
    absl::StrAppend(&text, Figures(sum, profile.seconds, limits), "  ", label..., ", ",
                    Counted(sum.calls, "step"), "\n");
  };
  for (const auto& [op, sum] : SlowestFirst(ops)) {
    const std::map<std::string, Sum>& own = kernels[op];
    add(sum, op, own.size() == 1 ? absl::StrCat(" [", own.begin()->first, "]") : "");
    if (own.size() == 1) continue;
    for (const auto& [kernel, part] : SlowestFirst(own)) add(part, "  [", kernel, "]");
  }
  return text;
}

}  // namespace

std::string RunProfile::ToString(const MachineLimits& limits) const {
  double in_steps = 0;
  for (const StepProfile& step : steps) in_steps += step.seconds;
  std::vector<StepProfile> slowest = steps;
  std::ranges::stable_sort(slowest, std::greater(), &StepProfile::seconds);
  slowest.resize(std::min(slowest.size(), kMostSteps));
  std::string text = absl::StrFormat(
      "A run takes %.3f ms, and its steps %.3f ms.\n"
      "The limits on %s: %.1f GFLOPS (F), and %.1f GB/s from memory (M).\n"
      "A step can pass M if its data is in cache, and F if its kernel saves arithmetic.\n\n"
      "%s  op\n%s\n%s  step (the slowest %d of %d)\n",
      seconds * 1e3, in_steps * 1e3, Counted(limits.threads, "thread"),
      limits.flops_per_second / 1e9, limits.bytes_per_second / 1e9, kHeading,
      SumsByOp(*this, limits), kHeading, slowest.size(), steps.size());
  for (const StepProfile& step : slowest) {
    const std::string branch = step.branch == 0 ? "" : absl::StrCat("branch ", step.branch, ": ");
    absl::StrAppend(&text, Figures(step, seconds, limits), "  ", branch, step.ops, " '", step.node,
                    "' [", step.kernel, "]", step.calls == 1 ? "" : absl::StrCat(" x", step.calls),
                    "\n");
  }
  return text;
}

}  // namespace weir
