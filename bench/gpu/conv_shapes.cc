// Times the convolution that a session chooses beside cuDNN's first suggestion, for each shape of a
// file. Both are checked against the CPU.

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <iostream>
#include <random>
#include <sstream>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "weir/bench/gpu/precision_flag.h"
#include "weir/built_in.h"
#include "weir/core/errors.h"
#include "weir/ops/geometry/window_signature.h"
#include "weir/ops/tune/trial.h"

ABSL_FLAG(bool, sweep, false, "Instead, print the time of every candidate.");

namespace weir {
namespace {

struct Layer {
  std::string text;
  Shape image;
  Shape filter;
  Window window;
};

// A header line, and then on each line: a label, N C H W K R S pad_h pad_w stride_h stride_w.
Result<std::vector<Layer>> ReadLayers(const std::string& path) {
  std::ifstream file(path);
  std::string line;
  if (!std::getline(file, line)) return NotFound("cannot read ", path);
  std::vector<Layer> layers;
  while (std::getline(file, line)) {
    std::string label;
    std::array<int64_t, 11> numbers{};
    std::istringstream fields(line);
    fields >> label;
    for (int64_t& number : numbers) fields >> number;
    const auto [n, c, h, w, k, r, s, pad_h, pad_w, stride_h, stride_w] = numbers;
    if (!fields || std::min({n, c, k, r, s, stride_h, stride_w, pad_h + 1, pad_w + 1,
                             h + 2 * pad_h - r + 1, w + 2 * pad_w - s + 1}) < 1) {
      return InvalidArgument(path, " has a line that is no convolution: ", line);
    }
    Window window = Window::Of({stride_h, stride_w}, {1, 1},
                               ExplicitPadding{pad_h, pad_h, pad_w, pad_w}, kNHWC);
    window.signature = SignatureOf("Conv2D");
    layers.push_back({absl::StrJoin(numbers, "\t"), {n, h, w, c}, {r, s, c, k}, window});
  }
  if (layers.empty()) return InvalidArgument(path, " lists no shapes");
  return layers;
}

// As it is in the middle of a network.
Result<Problem> ProblemOf(const Layer& layer, Precision precision) {
  const DType dtype = precision == Precision::kFloat16    ? kFloat16
                      : precision == Precision::kBFloat16 ? kBFloat16
                                                          : kFloat32;
  std::vector<float> weights(layer.filter.num_elements());
  std::minstd_rand random;
  for (float& weight : weights) weight = std::uniform_real_distribution<float>(-0.1F, 0.1F)(random);
  WEIR_ASSIGN_OR_RETURN(const Shape result,
                        layer.window.OutputShape(layer.image, layer.filter, layer.filter[3]));
  Problem problem =
      Problem::Of("Conv2D", Params::Of(layer.window),
                  {{dtype, layer.image},
                   {dtype, layer.filter, Constant::Of(Tensor::Of(weights, layer.filter))}},
                  {{dtype, result}});
  problem.factors = dtype;
  return problem;
}

struct Devices {
  Precision precision;
  std::shared_ptr<Device> cpu;
  std::shared_ptr<Device> chooser;  // A session's.
  std::shared_ptr<Device> all;      // With every candidate.
};

// The speed of the chosen kernel over that of cuDNN's, or NaN if that has none.
Result<double> Compare(const Devices& devices, const Layer& layer) {
  WEIR_ASSIGN_OR_RETURN(const Problem problem, ProblemOf(layer, devices.precision));
  const Candidates offered = devices.all->CandidatesFor(problem);
  WEIR_ASSIGN_OR_RETURN(tune::Trial trial, tune::Trial::For(*devices.all, *devices.cpu, problem,
                                                            offered.front(), devices.precision));
  if (absl::GetFlag(FLAGS_sweep)) {
    for (const Candidate& candidate : offered) {
      const Result<double> seconds = trial.Time(candidate, INFINITY);
      if (seconds.ok()) absl::PrintF("%s\t%s\t%.2f\n", layer.text, candidate.name, *seconds * 1e6);
    }
    return NAN;
  }
  const Candidate chosen = devices.chooser->CandidatesFor(problem).front();
  WEIR_ASSIGN_OR_RETURN(const double seconds, trial.Time(chosen, INFINITY));
  const auto first = std::ranges::find_if(
      offered, [](const Candidate& each) { return each.name.starts_with("cudnn"); });
  const Result<double> cudnn = trial.Time(*first, INFINITY);
  const double speed = cudnn.ok() ? *cudnn / seconds : NAN;
  absl::PrintF("%s\t%s\t%.1f\t%.2f\n", layer.text, chosen.name, seconds * 1e6, speed);
  return speed;
}

Status Main(const std::string& path) {
  WEIR_ASSIGN_OR_RETURN(const std::vector<Layer> layers, ReadLayers(path));
  WEIR_ASSIGN_OR_RETURN(const Precision precision, PrecisionFlag());
  const Backend backend = BuiltInBackend({.direct_convolution = true});
  Devices devices = {precision, backend.make_cpu(PoolFor(0))};
  WEIR_ASSIGN_OR_RETURN(devices.chooser, backend.open_gpu({precision}));
  WEIR_ASSIGN_OR_RETURN(devices.all, OpenCudaPlugin({precision}));
  std::cout << "N\tC\tH\tW\tK\tR\tS\tpad_h\tpad_w\tstride_h\tstride_w\tkernel\tus"
            << (absl::GetFlag(FLAGS_sweep) ? "\n" : "\tspeed\n");
  std::vector<double> speeds;
  for (const Layer& layer : layers) {
    WEIR_ASSIGN_OR_RETURN(const double speed, Compare(devices, layer));
    if (!std::isnan(speed)) speeds.push_back(speed);
    std::cout.flush();
  }
  if (absl::GetFlag(FLAGS_sweep)) return {};
  if (speeds.empty()) return Unimplemented("cuDNN ran none of the shapes");
  double logarithms = 0;
  for (const double speed : speeds) logarithms += std::log(speed);
  absl::PrintF("%s, on %d of %d shapes\ngeometric mean: %.2f\nworst: %.2f\n",
               devices.all->chip().name, speeds.size(), layers.size(),
               std::exp(logarithms / static_cast<double>(speeds.size())), std::ranges::min(speeds));
  return {};
}

}  // namespace
}  // namespace weir

int main(int argc, char** argv) {
  absl::SetProgramUsageMessage("conv_shapes [--precision full|tf32|bf16|f16] [--sweep] SHAPES.tsv");
  const std::vector<char*> arguments = absl::ParseCommandLine(argc, argv);
  if (arguments.size() != 2) {
    std::cerr << "usage: " << absl::ProgramUsageMessage() << "\n";
    return 2;
  }
  const weir::Status status = weir::Main(arguments[1]);
  if (!status.ok()) std::cerr << "conv_shapes: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
