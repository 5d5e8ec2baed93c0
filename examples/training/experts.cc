// A mixture of experts. A gate sends each point to one small network, and only that one runs.

#include <algorithm>
#include <cmath>
#include <iostream>
#include <random>

#include "absl/flags/flag.h"
#include "absl/strings/str_cat.h"
#include "weir/examples/training/console.h"
#include "weir/weir.h"

ABSL_FLAG(int, rounds, 5, "How many times to take 1000 steps");

namespace examples {
namespace {

using namespace weir;

constexpr std::string_view kUsage = "Usage: experts OUTPUT.pb";

constexpr int kExperts = 8;
constexpr int64_t kBatch = 32;
constexpr int kStepsPerRound = 1000;

// A different function in each quadrant of the plane.
float Truth(float x, float y) {
  if (x > 0) return y > 0 ? std::sin(3 * x) : x * y;
  return y > 0 ? 1 - y * y : x + y;
}

struct Mixture {
  Output prediction;
  Output shares;     // Of the batch, for each expert.
  Output imbalance;  // 1 when the gate is even-handed, and kExperts when it has one favourite.
};

Mixture Mix(const Output& points) {
  const Output gate = Softmax(nn::Dense("gate", kExperts)(points));
  const Output choice = ArgMax(gate, 1, kInt32);
  const std::vector<Output> places =
      DynamicPartition(Range(0, NumElementsOf(choice)), choice, kExperts);
  std::vector<Output> rows = DynamicPartition(points, choice, kExperts);
  for (int k = 0; k < kExperts; ++k) {
    const std::string name = absl::StrCat("expert", k);
    rows[k] = nn::Dense(name + "/output", 1)(Tanh(nn::Dense(name + "/hidden", 16)(rows[k])));
  }
  // The choice has no gradient, so the gate learns through its confidence in it.
  const Output confidence = Max(gate, 1, {.keep_dims = true});
  const Output shares = Mean(OneHot(choice, kExperts), 0);
  return {DynamicStitch(places, rows) * confidence, shares,
          Sum(shares * Mean(gate, 0), 0) * kExperts};
}

void Main(const std::string& path) {
  const int rounds = absl::GetFlag(FLAGS_rounds);
  const Graph graph;
  const Output points = Placeholder(graph, "points", kFloat32, {kAny, 2});
  const Output targets = Placeholder(graph, "targets", kFloat32, {kAny, 1});
  const auto [prediction, shares, imbalance] = Mix(points);
  const Output loss = nn::MeanSquaredError(prediction, targets);
  const nn::Adam adam{.rate = nn::CosineDecay(0.02, int64_t{rounds} * kStepsPerRound)};
  const Output step = nn::Minimize(loss + imbalance * 0.01, adam);

  const Session session(graph, OptionsFromFlags());
  const Plan plan = Must(session.Compile({{points, targets}, {loss, Min(shares, 0)}, {step}}));

  std::mt19937 random;
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<float> xy(2 * kBatch), z(kBatch);
  for (int round = 1; round <= rounds; ++round) {
    ProgressBar bar(absl::StrCat("round ", round), kStepsPerRound, "points");
    int idle = 0;
    for (int i = 0; i < kStepsPerRound; ++i) {
      std::ranges::generate(xy, [&] { return uniform(random); });
      for (int64_t row = 0; row < kBatch; ++row) z[row] = Truth(xy[2 * row], xy[2 * row + 1]);
      const std::vector<Tensor> fetched = Must(plan.Run(
          {Tensor::Borrow(xy.data(), {kBatch, 2}), Tensor::Borrow(z.data(), {kBatch, 1})}));
      bar.Step(FloatOf(fetched[0]), kBatch);
      idle += FloatOf(fetched[1]) == 0;
    }
    bar.Finish(absl::StrCat("an expert had no rows in ", idle, " steps"));
  }

  Must(Save(Must(Freeze(session, {{{"points", points}}, {{"prediction", prediction}}})), path));
  const Tensor samples = Tensor::Of({0.5F, 0.5F, 0.5F, -0.5F, -0.5F, 0.5F, -0.5F, -0.5F}, {4, 2});
  std::cout << "Wrote " << path << ". For the points\n"
            << samples << "\nit predicts\n"
            << Must(session.Run({{points, samples}}, {prediction}))[0] << '\n';
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  examples::Main(examples::ParseArguments(argc, argv, examples::kUsage));
}
