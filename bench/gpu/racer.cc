// Weir's side of a race. It readies one model or one training step, with its inputs on the device,
// and then times it in the turns that turns.py asks for.
//
//   racer FOLDER --model FILE    Feeds input.npy to `input`, and saves `logits` as output.npy.
//   racer FOLDER --train NAME    Saves the first weights, and trains on input.npy and labels.npy.

#include <sys/prctl.h>

#include <chrono>
#include <csignal>
#include <filesystem>
#include <iostream>
#include <string>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "weir/bench/gpu/precision_flag.h"
#include "weir/bench/gpu/trained_networks.h"
#include "weir/core/errors.h"
#include "weir/session/runtime/backend.h"
#include "weir/weir.h"

ABSL_FLAG(std::string, model, "", "A model's file");
ABSL_FLAG(std::string, train, "", "resnet18 or transformer");
ABSL_FLAG(int, width, 64, "The channels of the trained network's first layer");
ABSL_FLAG(int, classes, 1000, "The trained network's logits");
ABSL_FLAG(bool, gpu, false, "Whether to run on the GPU");
ABSL_FLAG(int, threads, 0, "0 is one for each core");

namespace weir::bench {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// Enough that the last is a replay, even where a step's buffers take turns.
constexpr int kCheckedRuns = 6;

class Racer {
 public:
  Racer(std::filesystem::path folder, Precision precision)
      : folder_(std::move(folder)),
        options_{.threads = absl::GetFlag(FLAGS_threads),
                 .device = absl::GetFlag(FLAGS_gpu) ? kGpu : kCpu,
                 .precision = precision} {}

  Status Infer(const std::string& model) {
    WEIR_RETURN_IF_ERROR(AddInput("input.npy"));
    WEIR_ASSIGN_OR_RETURN(const Graph graph, Load(model));
    WEIR_ASSIGN_OR_RETURN(const Plan plan,
                          Session(graph, options_).Compile({{"input"}, {"logits"}}));
    for (int run = 0; run < kCheckedRuns; ++run) WEIR_RETURN_IF_ERROR(Run(plan));
    WEIR_RETURN_IF_ERROR(SaveNpy(output_.CopyToHost(), folder_ / "output.npy"));
    return TakeTurns(plan, {});
  }

  Status Train(const std::string& name) {
    WEIR_RETURN_IF_ERROR(AddInput("input.npy"));
    WEIR_RETURN_IF_ERROR(AddInput("labels.npy"));
    const Graph graph;
    const Output input = Placeholder(graph, "input", inputs_[0].dtype(), inputs_[0].shape());
    const Output labels = Placeholder(graph, "labels", inputs_[1].dtype(), inputs_[1].shape());
    WEIR_ASSIGN_OR_RETURN(
        const TrainedNetwork network,
        BuildNetwork(name, graph, input, absl::GetFlag(FLAGS_width), absl::GetFlag(FLAGS_classes)));
    const Output loss = nn::SoftmaxCrossEntropy(network.logits, labels);
    const std::vector<Output> weights = Variables(graph);
    const Output step = nn::Minimize(loss, network.optimizer);

    // The CPU makes the first weights, which spares the GPU's time the compiling of initialisers.
    const Session on_cpu(graph);
    WEIR_ASSIGN_OR_RETURN(const std::vector<Tensor> values, on_cpu.Run({}, weights));
    for (size_t i = 0; i < weights.size(); ++i) {
      const std::string dotted = absl::StrReplaceAll(weights[i].name(), {{"/", "."}});
      WEIR_RETURN_IF_ERROR(SaveNpy(values[i], folder_ / ("weight." + dotted + ".npy")));
    }
    options_.store = on_cpu.store();
    WEIR_ASSIGN_OR_RETURN(const Plan plan,
                          Session(graph, options_).Compile({{input, labels}, {loss}, {step}}));
    std::vector<float> losses;
    for (int run = 0; run < kCheckedRuns; ++run) {
      WEIR_RETURN_IF_ERROR(Run(plan));
      WEIR_ASSIGN_OR_RETURN(const TensorView<const float> value, output_.view<float>());
      losses.push_back(value[0]);
    }
    return TakeTurns(plan, losses);
  }

 private:
  Status AddInput(const char* file) {
    WEIR_ASSIGN_OR_RETURN(Tensor input, LoadNpy(folder_ / file));
    if (options_.device == kGpu) {
      WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<Device> gpu, OpenCudaPlugin({}));
      WEIR_ASSIGN_OR_RETURN(input, CopyTo(gpu->memory(), input));
    }
    inputs_.push_back(std::move(input));
    return {};
  }

  Status Run(const Plan& plan) { return plan.Run(inputs_, {&output_, 1}); }

  // What a warm run sends to or from the GPU shows whether it has steps on the CPU.
  Status TakeTurns(const Plan& plan, const std::vector<float>& losses) {
    const Counters before = ReadCounters();
    WEIR_RETURN_IF_ERROR(Run(plan));
    // The losses are a string, since JSON has no NaN.
    std::cout << R"({"losses": ")" << absl::StrJoin(losses, " ") << R"(", "bytes_transferred": )"
              << (ReadCounters() - before).bytes_transferred << "}\n"
              << std::flush;
    for (double seconds = 0; std::cin >> seconds;) {
      std::vector<double> times;
      const Clock::time_point first = Clock::now();
      do {
        const Clock::time_point start = Clock::now();
        WEIR_RETURN_IF_ERROR(Run(plan));
        times.push_back(Seconds(Clock::now() - start).count());
      } while (Clock::now() - first < Seconds(seconds));
      std::cout << R"({"times": [[)" << absl::StrJoin(times, ",") << "]]}\n" << std::flush;
    }
    return {};
  }

  const std::filesystem::path folder_;
  SessionOptions options_;
  std::vector<Tensor> inputs_;
  Tensor output_;
};

Status Race(std::span<char* const> arguments) {
  const std::string model = absl::GetFlag(FLAGS_model), network = absl::GetFlag(FLAGS_train);
  if (arguments.size() != 2 || model.empty() == network.empty()) {
    return InvalidArgument("it takes a folder, and either --model or --train");
  }
  WEIR_ASSIGN_OR_RETURN(const Precision precision, PrecisionFlag());
  Racer racer(arguments[1], precision);
  return model.empty() ? racer.Train(network) : racer.Infer(model);
}

}  // namespace
}  // namespace weir::bench

int main(int argc, char** argv) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // If its race runs out of time, it must not slow the next.
  const weir::Status status = weir::bench::Race(absl::ParseCommandLine(argc, argv));
  if (!status.ok()) std::cerr << "racer: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
