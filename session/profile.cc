#include "weir/session/profile.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_format.h"
#include "weir/core/errors.h"

namespace weir {
namespace {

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

// Each has the number of its steps as its calls. The slowest is first.
std::vector<StepProfile> SumsByKernel(const std::vector<StepProfile>& steps) {
  std::map<std::pair<std::string, std::string>, StepProfile> by_kernel;
  for (const StepProfile& step : steps) {
    const std::string op = step.ops.substr(0, step.ops.find('+'));
    const std::string kernel =
        step.kernel.substr(0, step.kernel.find(' '));  // Without its setting.
    StepProfile& sum =
        by_kernel.try_emplace({op, kernel}, op, "", kernel, step.device).first->second;
    ++sum.calls;
    sum.seconds += step.seconds;
    sum.flops += step.flops;
    sum.bytes += step.bytes;
  }
  std::vector<StepProfile> sums;
  sums.reserve(by_kernel.size());
  for (auto& [key, sum] : by_kernel) sums.push_back(std::move(sum));
  std::ranges::sort(sums, std::greater(), &StepProfile::seconds);
  return sums;
}

}  // namespace

std::string RunProfile::ToString(const MachineLimits& limits) const {
  std::string text = absl::StrFormat(
      "The limits on %s: %.1f GFLOPS (F), and %.1f GB/s from memory (M).\n\n%s  step\n",
      Counted(limits.threads, "thread"), limits.flops_per_second / 1e9,
      limits.bytes_per_second / 1e9, kHeading);
  double in_steps = 0;
  for (const StepProfile& step : steps) {
    const std::string branch = step.branch == 0 ? "" : absl::StrCat("branch ", step.branch, ": ");
    absl::StrAppend(&text, Figures(step, seconds, limits), "  ", branch, step.ops, " '", step.node,
                    "' [", step.kernel, "]", step.calls == 1 ? "" : absl::StrCat(" x", step.calls),
                    "\n");
    in_steps += step.seconds;
  }
  absl::StrAppend(&text, "\n", kHeading, "  kernel\n");
  for (const StepProfile& sum : SumsByKernel(steps)) {
    absl::StrAppend(&text, Figures(sum, seconds, limits), "  ", sum.ops, " [", sum.kernel, "], ",
                    Counted(sum.calls, "step"), "\n");
  }
  absl::StrAppendFormat(&text, "\nA run takes %.3f ms, and its steps %.3f ms.\n", seconds * 1e3,
                        in_steps * 1e3);
  return text;
}

}  // namespace weir
