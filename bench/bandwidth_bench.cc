// Large ops that do little but stream memory, on one thread, each beside a memcpy.
//
// `of_memcpy` is an op's bandwidth as a part of memcpy's. Both count the bytes read plus the bytes
// written, and the memcpy moves as many.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "weir/weir.h"

namespace weir::bench {
namespace {

using Operands = const std::vector<Output>&;

struct Op {
  const char* name;
  std::vector<Shape> inputs;  // All float32, and all read whole.
  Output (*build)(Operands x);
};

std::vector<int64_t> Shuffled(int64_t count) {
  std::vector<int64_t> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  std::ranges::shuffle(indices, std::mt19937());
  return indices;
}

std::vector<Op> Ops() {
  const Shape matrix = {2048, 2048}, images = {4, 128, 128, 64}, planes = {4, 64, 128, 128};
  return {
      {"elementwise/add", {matrix, matrix}, [](Operands x) { return x[0] + x[1]; }},
      {"elementwise/relu", {matrix}, [](Operands x) { return Relu(x[0]); }},
      {"elementwise/less", {matrix, matrix}, [](Operands x) { return Less(x[0], x[1]); }},
      {"elementwise/cast", {matrix}, [](Operands x) { return Cast(x[0], kFloat16); }},
      {"elementwise/per_channel", {{1024, 1024, 3}, {3}}, [](Operands x) { return x[0] * x[1]; }},
      {"elementwise/per_row", {matrix, {2048, 1}}, [](Operands x) { return x[0] - x[1]; }},
      {"elementwise/chain",
       {images, {64}, images},
       [](Operands x) { return Relu6(x[0] * x[1] + x[2] - 1); }},
      {"elementwise/select",
       {matrix, matrix},
       [](Operands x) { return Select(Less(x[0], 0), 0, x[1]); }},
      {"reduce/all", {matrix}, [](Operands x) { return Sum(x[0], {0, 1}); }},
      {"reduce/rows", {matrix}, [](Operands x) { return Max(x[0], 1); }},
      {"reduce/columns", {matrix}, [](Operands x) { return Sum(x[0], 0); }},
      {"reduce/pixels", {images}, [](Operands x) { return Mean(x[0], {1, 2}); }},
      {"gather/rows", {{16384, 256}}, [](Operands x) { return Gather(x[0], Shuffled(16384)); }},
      {"gather/short_rows",
       {{131072, 32}},
       [](Operands x) { return Gather(x[0], Shuffled(131072)); }},
      {"gather/columns",
       {matrix},
       [](Operands x) { return Gather(x[0], Shuffled(2048), {.axis = 1}); }},
      {"transpose/matrix", {matrix}, [](Operands x) { return Transpose(x[0], {1, 0}); }},
      {"transpose/odd_matrix", {{2001, 1999}}, [](Operands x) { return Transpose(x[0], {1, 0}); }},
      {"transpose/to_nchw", {images}, [](Operands x) { return Transpose(x[0], {0, 3, 1, 2}); }},
      {"transpose/to_nhwc", {planes}, [](Operands x) { return Transpose(x[0], {0, 2, 3, 1}); }},
      {"transpose/heads", {images}, [](Operands x) { return Transpose(x[0], {0, 2, 1, 3}); }},
  };
}

Tensor RandomTensor(const Shape& shape) {
  std::mt19937 random;
  std::vector<float> values(shape.num_elements());
  for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random);
  return Tensor::Of(values, shape);
}

template <typename Work>
double SecondsFor(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  benchmark::ClobberMemory();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void Time(benchmark::State& state, const Op& op) {
  const Graph graph;
  std::vector<Output> feeds;
  std::vector<Tensor> inputs;
  size_t bytes = 0;
  for (const Shape& shape : op.inputs) {
    feeds.push_back(Placeholder(graph, "", kFloat32, shape));
    bytes += inputs.emplace_back(RandomTensor(shape)).num_bytes();
  }
  const Result<Plan> plan =
      Session(graph, {.threads = 1}).Compile({.feeds = feeds, .fetches = {op.build(feeds)}});
  Tensor output;
  const auto run = [&] { return plan.ok() ? plan->Run(inputs, {&output, 1}) : plan.status(); };
  if (const Status first = run(); !first.ok())
    return state.SkipWithError(std::string(first.message()));
  bytes += output.num_bytes();

  // The two take turns, so that whatever else loads the machine slows both.
  const Tensor from = Tensor::Zeros(kUInt8, {static_cast<int64_t>(bytes / 2)});
  Tensor to = from.CopyToHost();
  double op_seconds = 0, copy_seconds = 0;
  for ([[maybe_unused]] auto _ : state) {
    copy_seconds += SecondsFor([&] { std::memcpy(to.mutable_data(), from.data(), bytes / 2); });
    const double seconds = SecondsFor([&] { benchmark::DoNotOptimize(run()); });
    state.SetIterationTime(seconds);
    op_seconds += seconds;
  }
  state.SetBytesProcessed(state.iterations() * bytes);
  state.counters["of_memcpy"] = copy_seconds / op_seconds;
}

}  // namespace
}  // namespace weir::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  for (const weir::bench::Op& op : weir::bench::Ops()) {
    benchmark::RegisterBenchmark(op.name, weir::bench::Time, op)
        ->UseManualTime()
        ->Unit(benchmark::kMillisecond);
  }
  benchmark::RunSpecifiedBenchmarks();
}
