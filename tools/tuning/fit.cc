#include "weir/tools/tuning/fit.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include "weir/core/errors.h"
#include "weir/weir.h"

namespace weir::tune {
namespace {

constexpr int64_t kUnits[] = {64, 32, 32, 1};
constexpr int64_t kBatch = 16;  // Trials.
constexpr int64_t kWidth = Trial::kMostTimings;
constexpr int64_t kEpochs = 120;
constexpr int64_t kLeastSteps = 500;
constexpr float kUsualLogGflops = 4;

int FamilyOf(const Profile& profile, const SearchSpace& space) {
  const auto found = std::ranges::find(profile.families, space.kernel, &Profile::Family::kernel);
  return static_cast<int>(found - profile.families.begin());
}

// All but the network.
Profile Outline(std::span<const Trial> trials) {
  Profile profile;
  for (const Feature& feature : Features()) {
    const auto value = [&](const Trial& trial) { return feature.of(trial.workload); };
    const auto [low, high] = std::ranges::minmax(trials | std::views::transform(value));
    if (low < high) profile.features.push_back({&feature, low, high});
  }
  std::set<Profile::Entry> entries;
  for (const Trial& trial : trials) {
    profile.threads = std::max(profile.threads, trial.workload.threads);
    for (const auto& [space, setting, seconds] : trial.timings) {
      const int family = FamilyOf(profile, *space);
      if (family == std::ssize(profile.families))
        profile.families.push_back(Profile::Family::Of(*space));
      entries.insert({family, setting});
    }
  }
  profile.candidates.assign(entries.begin(), entries.end());
  return profile;
}

// The network's view of one trial, padded to kWidth timings with ones that have no weight.
struct Example {
  Example(const Profile& profile, const Trial& trial) {
    const int64_t size = profile.num_inputs();
    inputs.resize(kWidth * size);
    const double least = std::ranges::min(trial.timings, {}, &Trial::Timing::seconds).seconds;
    float total = 0;
    for (int64_t i = 0; const auto& [space, setting, seconds] : trial.timings) {
      float* row = &inputs[i * size];
      std::ranges::transform(profile.features, row, [&](const Profile::Range& range) {
        return range.Encode(trial.workload);
      });
      for (const int input : profile.OnesOf({FamilyOf(profile, *space), setting})) {
        if (input >= 0) row[input] = 1;
      }
      speeds[i] = static_cast<float>(std::log(2e-9 * trial.workload.multiply_adds() / seconds)) -
                  kUsualLogGflops;
      // The fast ones matter most. A library has a single timing to be learned from.
      total += weights[i++] = static_cast<float>(0.2 + std::pow(least / seconds, 4)) *
                              (space->is_library ? 2.0F : 1.0F);
    }
    for (float& weight : weights) weight /= total;
  }

  std::vector<float> inputs;
  std::array<float, kWidth> speeds = {};
  std::array<float, kWidth> weights = {};
};

// Only the order within a trial matters, and a machine's speed drifts from one trial to the next.
// So the error that a trial's timings share counts for little. Beyond a few percent an error counts
// by its size and not by its square, as some timings were interrupted.
Output Loss(const Output& errors, const Output& weights) {
  const auto softly_absolute = [](const Output& x) { return Sqrt(x * x + 0.03 * 0.03); };
  const Output shared = Sum(errors * weights, 1, {.keep_dims = true});
  return Mean(Sum(softly_absolute(errors - shared) * weights, 1), 0) +
         0.05 * Mean(softly_absolute(shared), {0, 1});
}

std::vector<float> ValuesOf(const Tensor& tensor) {
  const auto* values = static_cast<const float*>(tensor.data());
  return {values, values + tensor.num_elements()};
}

Result<std::vector<Profile::Layer>> Train(std::span<const Example> examples, int64_t num_inputs) {
  const Graph graph;
  const Output inputs = Placeholder(graph, "inputs", kFloat32, {kBatch * kWidth, num_inputs});
  const Output speeds = Placeholder(graph, "speeds", kFloat32, {kBatch, kWidth});
  const Output weights = Placeholder(graph, "weights", kFloat32, {kBatch, kWidth});
  Output x = inputs;
  TensorRefs variables;
  for (size_t i = 0; i < std::size(kUnits); ++i) {
    const std::string name = absl::StrCat("layer", i);
    x = nn::Dense(name, kUnits[i])(i == 0 ? x : Relu(x));
    variables.push_back(name + "/kernel");
    variables.push_back(name + "/bias");
  }
  const int64_t steps = std::max(kEpochs * std::ssize(examples) / kBatch, kLeastSteps);
  const Output step =
      nn::Minimize(Loss(Reshape(x, {kBatch, kWidth}) - speeds, weights),
                   nn::AdamW{.rate = nn::CosineDecay(0.004, steps), .weight_decay = 0.1});

  const Session session(graph, {.flush_denormals = true, .tuning = Tuning::kOff});
  WEIR_ASSIGN_OR_RETURN(const Plan plan, session.Compile({{inputs, speeds, weights}, {}, {step}}));
  std::vector<float> batch_inputs(kBatch * kWidth * num_inputs), batch_speeds(kBatch * kWidth),
      batch_weights(kBatch * kWidth);
  std::mt19937 random;
  for (int64_t done = 0; done < steps; ++done) {
    for (int64_t i = 0; i < kBatch; ++i) {
      const Example& example = examples[random() % examples.size()];
      std::ranges::copy(example.inputs, &batch_inputs[i * kWidth * num_inputs]);
      std::ranges::copy(example.speeds, &batch_speeds[i * kWidth]);
      std::ranges::copy(example.weights, &batch_weights[i * kWidth]);
    }
    WEIR_RETURN_IF_ERROR(plan.Run({Tensor::Borrow(batch_inputs.data(), inputs.shape()),
                                   Tensor::Borrow(batch_speeds.data(), speeds.shape()),
                                   Tensor::Borrow(batch_weights.data(), weights.shape())})
                             .status());
  }

  WEIR_ASSIGN_OR_RETURN(const std::vector<Tensor> values, session.Run({}, variables));
  std::vector<Profile::Layer> layers;
  for (size_t i = 0; i < values.size(); i += 2)
    layers.push_back({ValuesOf(values[i]), ValuesOf(values[i + 1])});
  layers.back().bias[0] += kUsualLogGflops;
  return layers;
}

}  // namespace

Result<Profile> Fit(std::span<const Trial> trials) {
  Profile profile = Outline(trials);
  std::vector<Example> examples;
  examples.reserve(trials.size());
  for (const Trial& trial : trials) examples.emplace_back(profile, trial);
  WEIR_ASSIGN_OR_RETURN(profile.layers, Train(examples, profile.num_inputs()));
  return profile;
}

}  // namespace weir::tune
