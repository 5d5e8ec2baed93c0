// Times each CPU kernel for some matrix products, in turns, and prints their GFLOPS.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <limits>
#include <memory>
#include <random>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "weir/built_in.h"
#include "weir/weir.h"

ABSL_FLAG(int, threads, 1, "The threads that each product may use.");

namespace weir {
namespace {

struct Trial {
  const char* name;
  int64_t matrices, rows, depth, columns;
  bool constant;  // Whether the second factor is.
  MatMulOptions options;
};

constexpr Trial kTrials[] = {
    {"recurrent step", 1, 1, 64, 256, true},
    {"classifier", 1, 1, 2048, 1000, true},
    {"large dense layer", 1, 1, 4096, 4096, true},
    {"short sentence", 1, 8, 384, 1536, true},
    {"sentence", 1, 32, 384, 384, true},
    {"long sentence", 1, 128, 384, 1536, true},
    {"long sentence", 1, 128, 1536, 384, true},
    {"1x1 convolution", 1, 3136, 64, 256, true},
    {"1x1 convolution", 1, 49, 2048, 512, true},
    {"square", 1, 1024, 1024, 1024, false},
    {"queries by keys", 12, 128, 32, 128, false, {false, true}},
    {"weights by values", 12, 128, 128, 32, false},
    {"forward", 1, 32, 784, 128, false},
    {"input's gradient", 1, 64, 512, 512, false, {false, true}},
    {"weights' gradient", 1, 784, 32, 128, false, {true, false}},
    {"weights' gradient", 1, 512, 1024, 512, false, {true, false}},
    {"row by variable", 1, 1, 1024, 1024, false},
    {"row by transpose", 1, 1, 1024, 1024, false, {false, true}},
    {"matrix by column", 1, 1024, 1024, 1, false},
    {"tiny batch", 4096, 3, 3, 3, false},
};

Tensor RandomMatrices(int64_t matrices, int64_t rows, int64_t columns, bool transposed) {
  std::minstd_rand engine(rows);
  std::uniform_real_distribution<float> uniform(0, 1);
  std::vector<float> values(matrices * rows * columns);
  std::ranges::generate(values, [&] { return uniform(engine); });
  if (transposed) std::swap(rows, columns);
  return Tensor::Of(values, {matrices, rows, columns});
}

// A prepared kernel with its buffers.
struct Contender {
  // The seconds for a run, over about 5 ms of them.
  double Time(const Tensor& a, const Tensor& b) {
    const void* inputs[] = {a.data(), b.data()};
    void* outputs[] = {result.mutable_data()};
    const KernelArgs args{inputs, outputs, scratch.mutable_data(), state.get()};
    const auto start = std::chrono::steady_clock::now();
    std::chrono::duration<double> time{};
    int runs = 0;
    for (; time.count() < 0.005; ++runs, time = std::chrono::steady_clock::now() - start) {
      if (!kernel->Run(args).ok()) return std::numeric_limits<double>::infinity();
    }
    return time.count() / runs;
  }

  std::string name;
  std::unique_ptr<Kernel> kernel;
  std::unique_ptr<KernelState> state;
  Tensor scratch;
  Tensor result;
  double best = std::numeric_limits<double>::infinity();
};

bool Agree(const Tensor& a, const Tensor& b) {
  const auto close = [](float x, float y) { return std::abs(x - y) <= 1e-4 * std::abs(y); };
  return std::ranges::equal(*a.view<float>(), *b.view<float>(), close);
}

bool Compare(Device& cpu, const Trial& product) {
  const auto& [name, matrices, rows, depth, columns, constant, options] = product;
  const Tensor a = RandomMatrices(matrices, rows, depth, options.transpose_a);
  const Tensor b = RandomMatrices(matrices, depth, columns, options.transpose_b);
  const Shape shape{matrices, rows, columns};
  const Problem problem = Problem::Of(
      "BatchMatMulV2", Params::Of(options),
      {{kFloat32, a.shape()}, {kFloat32, b.shape(), constant ? Constant::Of(b) : nullptr}},
      {{kFloat32, shape}});

  std::vector<Contender> contenders;
  for (const Candidate& candidate : cpu.CandidatesFor(problem)) {
    if (candidate.name == "reference") continue;
    Result<std::unique_ptr<Kernel>> kernel = candidate.prepare();
    if (!kernel.ok()) continue;
    Result<std::unique_ptr<KernelState>> state = (*kernel)->NewState();
    if (!state.ok()) return false;
    const auto bytes = static_cast<int64_t>((*kernel)->needs().scratch_bytes);
    contenders.push_back({candidate.name, *std::move(kernel), *std::move(state),
                          Tensor::Uninitialized(kUInt8, {bytes}), Tensor::Zeros(kFloat32, shape)});
  }
  for (int round = 0; round < 10; ++round) {
    for (Contender& one : contenders) one.best = std::min(one.best, one.Time(a, b));
  }
  std::printf("%-18s %-22s", name, Shape{matrices, rows, depth, columns}.ToString().c_str());
  for (const Contender& one : contenders) {
    const auto operations = static_cast<double>(2 * shape.num_elements() * depth);
    std::printf("  %s %6.1f", one.name.c_str(), operations / one.best / 1e9);
  }
  std::printf("\n");
  return Agree(contenders.front().result, contenders.back().result);
}

}  // namespace
}  // namespace weir

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  const std::shared_ptr<weir::Device> cpu =
      weir::BuiltInBackend({.tuning = weir::Tuning::kOff})
          .make_cpu(weir::ThreadPool::Shared(absl::GetFlag(FLAGS_threads)));
  for (const weir::Trial& product : weir::kTrials) {
    if (weir::Compare(*cpu, product)) continue;
    std::fprintf(stderr, "The kernels disagree.\n");
    return 1;
  }
  return 0;
}
