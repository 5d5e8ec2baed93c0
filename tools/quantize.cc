#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <ostream>
#include <ranges>

#include "absl/strings/str_format.h"
#include "weir/core/errors.h"
#include "weir/formats/model.h"
#include "weir/graph/node.h"
#include "weir/tools/commands.h"
#include "weir/tools/job.h"
#include "weir/tools/samples.h"

namespace weir::cli {
namespace {

double ConstantMiB(const Graph& graph) {
  double bytes = 0;
  for (const Node* node : GraphAccess::State(graph)->nodes()) {
    if (!node->Is("Const")) continue;
    const Operand& value = node->outputs[0];
    bytes += static_cast<double>(value.shape.num_elements() * SizeOf(value.dtype));
  }
  return bytes / (1 << 20);
}

// The median time of each plan, in turns.
Result<std::array<double, 2>> MillisecondsOf(const std::array<Plan, 2>& plans,
                                             const std::vector<Tensor>& inputs) {
  using Clock = std::chrono::steady_clock;
  constexpr size_t kLeastRounds = 3, kMostRounds = 200;
  std::array<std::vector<double>, 2> times;
  for (const auto end = Clock::now() + std::chrono::seconds(1);
       times[0].size() < kLeastRounds || (times[0].size() < kMostRounds && Clock::now() < end);) {
    for (size_t i = 0; i < plans.size(); ++i) {
      WEIR_RETURN_IF_ERROR(plans[i].Run(inputs).status());  // It takes the caches back.
      const Clock::time_point start = Clock::now();
      WEIR_RETURN_IF_ERROR(plans[i].Run(inputs).status());
      times[i].push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
    }
  }
  return std::array{MedianOf(times[0]), MedianOf(times[1])};
}

// How far one output is from the float model's, over all the samples.
struct Deviation {
  void Add(const Tensor& exact, const Tensor& rounded) {
    if (exact.dtype() != kFloat32 || exact.shape() != rounded.shape()) return;
    const Tensor from = exact.CopyToHost(), to = rounded.CopyToHost();
    for (int64_t i = 0; from.ok() && to.ok() && i < from.num_elements(); ++i) {
      const double a = static_cast<const float*>(from.data())[i],
                   b = static_cast<const float*>(to.data())[i];
      energy += a * a;
      other_energy += b * b;
      shared += a * b;
      error += (a - b) * (a - b);
    }
  }

  double energy = 0;
  double other_energy = 0;
  double shared = 0;
  double error = 0;
};

Status PrintErrors(const std::array<Plan, 2>& plans, const FreezeSpec& spec,
                   const QuantizeOptions& options, std::ostream& out) {
  constexpr size_t kMostSamples = 64, kMostOutputs = 8;
  std::vector<Deviation> deviations(std::min(spec.outputs.size(), kMostOutputs));
  for (const std::vector<Tensor>& sample : options.samples | std::views::take(kMostSamples)) {
    WEIR_ASSIGN_OR_RETURN(const std::vector<Tensor> exact, plans[0].Run(sample));
    WEIR_ASSIGN_OR_RETURN(const std::vector<Tensor> rounded, plans[1].Run(sample));
    for (size_t i = 0; i < deviations.size(); ++i) deviations[i].Add(exact[i], rounded[i]);
  }
  for (size_t i = 0; const auto& [energy, other_energy, shared, error] : deviations) {
    const std::string& name = spec.outputs[i++].name;
    if (energy == 0) continue;
    out << absl::StreamFormat("error      %.2f%% in '%s', at a cosine of %.5f\n",
                              100 * std::sqrt(error / energy), name,
                              shared / std::sqrt(energy * other_energy));
  }
  return {};
}

// From the folder, or else one from the feeds, with random values for the other inputs.
Result<std::vector<std::vector<Tensor>>> SamplesFor(const CommandLine& line, const Graph& graph,
                                                    Job& job) {
  if (!line.calibration.empty()) {
    job.feeds = graph.inputs();
    return ReadSamples(line.calibration, graph);
  }
  WEIR_RETURN_IF_ERROR(job.FeedTheRest(line, graph));
  return std::vector<std::vector<Tensor>>{job.inputs};
}

}  // namespace

Status QuantizeModel(const CommandLine& line, const Graph& graph, std::ostream& out) {
  constexpr size_t kLayersShown = 5;
  if (std::error_code absent; std::filesystem::equivalent(line.model, line.out, absent))
    return InvalidArgument(line.out, " is the model itself, whose weights would be lost");
  WEIR_ASSIGN_OR_RETURN(Job job, Job::Of(line, graph));
  const size_t given = job.feeds.size();
  QuantizeOptions options = line.quantize;
  options.calibrate = !line.calibration.empty();
  WEIR_ASSIGN_OR_RETURN(options.samples, SamplesFor(line, graph, job));
  const FreezeSpec spec = job.Spec();

  const Session session(graph, line.session);
  if (!line.inits.empty()) {
    job.inputs = options.samples[0];
    WEIR_RETURN_IF_ERROR(job.Start(line, session).status());
  }
  WEIR_ASSIGN_OR_RETURN(const Graph frozen, Freeze(session, spec));
  WEIR_ASSIGN_OR_RETURN(const Quantized quantized, Quantize(session, spec, options));
  WEIR_RETURN_IF_ERROR(Save(quantized.graph, line.out));
  out << absl::StreamFormat("Wrote %s, with %d layers quantised.\n", line.out,
                            quantized.layers.size())
      << absl::StreamFormat("weights    %.2f MiB, from %.2f\n", ConstantMiB(quantized.graph),
                            ConstantMiB(frozen));

  // The figures are those of the file.
  WEIR_ASSIGN_OR_RETURN(const Graph saved, Load(line.out, {.limits = line.session.limits}));
  const PlanSpec names = {std::views::transform(spec.inputs, &NamedTensor::name),
                          std::views::transform(spec.outputs, &NamedTensor::name)};
  WEIR_ASSIGN_OR_RETURN(const Plan exact, Session(frozen, line.session).Compile(names));
  WEIR_ASSIGN_OR_RETURN(const Plan rounded, Session(saved, line.session).Compile(names));
  WEIR_ASSIGN_OR_RETURN(const auto times, MillisecondsOf({exact, rounded}, options.samples[0]));
  out << absl::StreamFormat("a run      %.4g ms, from %.4g (%.2fx as fast)\n", times[1], times[0],
                            times[0] / times[1]);
  WEIR_RETURN_IF_ERROR(PrintErrors({exact, rounded}, spec, options, out));
  if (!options.calibrate && given < job.feeds.size())
    out << "Those errors are for random inputs. Give real ones with --feeds.\n";
  out << "The layers that lose most, which --keep leaves in float32:\n";
  for (const auto& [name, error] : quantized.layers | std::views::take(kLayersShown))
    out << absl::StreamFormat("  %6.2f%%  %s\n", 100 * error, name);
  return {};
}

}  // namespace weir::cli
