// Times data-parallel training under mpirun, with one thread and one whole batch for each rank, and
// prints a Markdown table. Three ways of training take turns, so a machine's drift hits all alike.

#include <algorithm>
#include <chrono>
#include <iostream>
#include <numeric>
#include <random>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "weir/bench/training_networks.h"
#include "weir/mpi/mpi.h"

namespace weir {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr Seconds kTurn(1);

// A model with weights of its own.
Plan CompileStep(const Network& network, bool together) {
  const Graph graph;
  const Output images = Placeholder(graph, "images", kFloat32, network.batch);
  const Output labels = Placeholder(graph, "labels", kInt32, {network.batch[0]});
  const Output loss = nn::SoftmaxCrossEntropy(network.logits(images), labels);
  const Session session(graph, {.threads = 1, .flush_denormals = true});
  const Output step = together ? mpi::Minimize(session, loss, network.optimizer)
                               : nn::Minimize(loss, network.optimizer);
  return Must(session.Compile({{images, labels}, {loss}, {step}}));
}

// Runs some steps, or waits while the others do. It gives the seconds of each, with a row for each
// rank that took part.
TensorView<const double> TakeTurn(const Plan& plan, std::span<const Tensor> batch, int steps,
                                  bool takes_part = true) {
  std::vector<double> times(takes_part ? steps : 0);
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    Must(plan.Run(batch));
    time = Seconds(std::chrono::steady_clock::now() - start).count();
  }
  const Graph graph;
  const Output all = mpi::AllGather(Const(graph, Tensor::Of(times, {takes_part ? 1 : 0, steps})));
  return Must(Must(Session(graph, {.threads = 1}).Run({}, {all}))[0].view<double>());
}

// The steps that all the ranks take in a second.
double Rate(const TensorView<const double>& times) {
  const int64_t steps = times.shape()[1];
  double rate = 0;
  for (const double* row = times.begin(); row != times.end(); row += steps) {
    rate += static_cast<double>(steps) / std::reduce(row, row + steps);
  }
  return rate;
}

// Likewise if each step had waited for its slowest rank, as it must even when sending is free.
double RateInStep(const TensorView<const double>& times) {
  std::vector<double> slowest(times.shape()[1]);
  for (size_t i = 0; i < times.size(); ++i) {
    slowest[i % slowest.size()] = std::max(slowest[i % slowest.size()], times[i]);
  }
  return static_cast<double>(times.size()) / std::reduce(slowest.begin(), slowest.end());
}

double Quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  return values[static_cast<size_t>(share * static_cast<double>(values.size()))];
}

struct Way {
  std::string name;
  std::vector<double> rates;  // In each round.
};

void Report(const Network& network, std::span<const Way> ways, const mpi::Traffic& step) {
  std::cout << "| " << network.name
            << " | Images/s | Step, ms | Over one rank | Its quartiles |\n|---|---|---|---|---|\n";
  for (const Way& way : ways) {
    std::vector<double> ratios(way.rates.size());
    std::ranges::transform(way.rates, ways[0].rates, ratios.begin(), std::divides());
    const double rate = Quantile(way.rates, 0.5);
    const int ranks = &way == ways.data() ? 1 : mpi::Size();
    std::cout << absl::StreamFormat("| %s | %.0f | %.4g | %.2fx | %.2f to %.2f |\n", way.name,
                                    rate * static_cast<double>(network.batch[0]),
                                    1000 * ranks / rate, Quantile(ratios, 0.5),
                                    Quantile(ratios, 0.25), Quantile(ratios, 0.75));
  }
  std::cout << "\nA step averages " << step.bytes << " bytes, and has " << step.collectives
            << " collectives.\n";
}

void Compare(const Network& network, int rounds) {
  std::mt19937 engine(mpi::Rank() + 1);
  const std::vector<Tensor> batch = RandomBatch(network.batch, engine);
  const Plan apart = CompileStep(network, /*together=*/false);
  const Plan together = CompileStep(network, /*together=*/true);

  Must(apart.Run(batch));
  const mpi::Traffic before = mpi::ReadTraffic();
  Must(together.Run(batch));
  const mpi::Traffic after = mpi::ReadTraffic();
  const double rate = Rate(TakeTurn(together, batch, 2)) / mpi::Size();
  const int steps = 1 + static_cast<int>(rate * kTurn.count());

  Way ways[] = {{"1 rank"},
                {absl::StrFormat("%d ranks", mpi::Size())},
                {absl::StrFormat("%d independent processes", mpi::Size())},
                {"Those, counting the slowest of each step"}};
  for (int round = 0; round < rounds; ++round) {
    ways[0].rates.push_back(Rate(TakeTurn(apart, batch, steps, mpi::Rank() == 0)));
    ways[1].rates.push_back(Rate(TakeTurn(together, batch, steps)));
    const TensorView<const double> independent = TakeTurn(apart, batch, steps);
    ways[2].rates.push_back(Rate(independent));
    ways[3].rates.push_back(RateInStep(independent));
  }
  if (mpi::Rank() != 0) return;
  Report(network, ways, {after.collectives - before.collectives, after.bytes - before.bytes});
}

int Main(std::span<char* const> args) {
  int rounds = 0;
  for (const Network& network : TrainingNetworks()) {
    if (args.size() != 3 || network.name != args[1]) continue;
    if (!absl::SimpleAtoi(args[2], &rounds) || rounds < 1) continue;
    Check(mpi::Init());
    Compare(network, rounds);
    return 0;
  }
  std::cerr << "usage: mpirun -n RANKS mpi_bench perceptron|convnet|resnet20 ROUNDS\n";
  return 2;
}

}  // namespace
}  // namespace weir

int main(int argc, char** argv) { return weir::Main({argv, static_cast<size_t>(argc)}); }
