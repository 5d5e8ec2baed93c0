#include <chrono>
#include <map>
#include <ostream>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "weir/core/errors.h"
#include "weir/formats/model.h"
#include "weir/formats/npy.h"
#include "weir/tools/commands.h"
#include "weir/tools/job.h"
#include "weir/tools/memory_use.h"

namespace weir::cli {
namespace {

Result<std::vector<int64_t>> ReadPrompt(const std::string& file) {
  WEIR_ASSIGN_OR_RETURN(const Tensor ids, LoadNpy(file));
  const Shape& shape = ids.shape();
  if (!kIntegers.contains(ids.dtype()) || shape.rank() < 1 ||
      shape.sizes().back() != ids.num_elements())
    return InvalidArgument(file, " is ", ids.dtype(), shape, " but must be one list of integers");
  return VisitDType<kIntegers>(ids.dtype(), [&]<typename T>(std::type_identity<T>) {
    const T* first = static_cast<const T*>(ids.data());
    return std::vector<int64_t>(first, first + ids.num_elements());
  });
}

Result<Generator> GeneratorFor(const CommandLine& line, const Graph& graph, int64_t capacity) {
  GeneratorOptions options = {line.session, capacity, line.float16_cache};
  if (!line.encoder.empty()) {
    WEIR_ASSIGN_OR_RETURN(
        options.encoder, Load(line.encoder, {.limits = line.session.limits, .lazy_weights = true}));
  }
  WEIR_ASSIGN_OR_RETURN(const Job job, Job::Of(line, options.encoder.value_or(graph)));
  std::map<std::string, Tensor> context;
  for (size_t i = 0; i < job.feeds.size(); ++i) context[job.feeds[i].name()] = job.inputs[i];
  WEIR_ASSIGN_OR_RETURN(Generator generator, Generator::Create(graph, options));
  WEIR_RETURN_IF_ERROR(generator.SetContext(context));
  return generator;
}

}  // namespace

Status Generate(const CommandLine& line, const Graph& graph,
                std::chrono::steady_clock::time_point start, std::ostream& out) {
  const auto lap = [&] {
    const auto now = std::chrono::steady_clock::now();
    return std::chrono::duration<double, std::milli>(now - std::exchange(start, now)).count();
  };
  WEIR_ASSIGN_OR_RETURN(const std::vector<int64_t> prompt, ReadPrompt(line.prompt));
  GenerateOptions options = line.generate;
  WEIR_ASSIGN_OR_RETURN(Generator generator,
                        GeneratorFor(line, graph, std::ssize(prompt) + options.max_tokens));
  std::vector<double> times;
  times.reserve(options.max_tokens);
  options.on_token = [&](int64_t) { return times.push_back(lap()), true; };
  const double load = lap();
  WEIR_ASSIGN_OR_RETURN(const std::vector<int64_t> tokens, generator.Generate(prompt, options));
  if (!line.out.empty())
    WEIR_RETURN_IF_ERROR(SaveNpy(Tensor::Of(tokens, {std::ssize(tokens)}), line.out));

  const double first = times.front();
  times.erase(times.begin());
  const double median = times.empty() ? 0 : MedianOf(times);
  if (line.json) {
    out << absl::StreamFormat(
               R"({"load_ms": %g, "prompt_ms": %g, "token_ms": %g, "peak_rss_mb": %.1f, "tokens": [%s]})",
               load, first, median, PeakMemoryMiB(), absl::StrJoin(tokens, ", "))
        << "\n";
    return {};
  }
  if (line.plan) {
    WEIR_ASSIGN_OR_RETURN(const std::string steps, generator.Describe());
    out << steps;
  }
  if (line.out.empty()) out << absl::StrJoin(tokens, " ") << "\n";
  out << absl::StreamFormat(
      "loading      %.4g ms\nprompt       %.4g ms for %s\na token      %.4g ms\npeak memory  %.1f "
      "MiB\n",
      load, first, Counted(prompt.size(), "token"), median, PeakMemoryMiB());
  return {};
}

}  // namespace weir::cli
