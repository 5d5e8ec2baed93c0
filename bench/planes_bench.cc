// Times the image primitives on one thread, as plain functions and as compiled plans.

#include <benchmark/benchmark.h>

#include <cstring>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "weir/weir.h"

namespace weir::bench {
namespace {

constexpr ExplicitPadding kOne = {1, 1, 1, 1};

template <typename T>
Tensor Random(const Shape& shape) {
  std::mt19937 engine(1);
  std::uniform_real_distribution<T> uniform;
  std::vector<T> values(shape.num_elements());
  for (T& value : values) value = uniform(engine);
  return Tensor::Of(values, shape);
}

void Time(benchmark::State& state, const auto& run) {
  if (!run()) return state.SkipWithError("the run failed");
  for ([[maybe_unused]] auto _ : state) benchmark::DoNotOptimize(run());
}

// Each of `parts` is called as part(x, gradient), with two Tensors and with two Outputs.
void Register(const std::string& name, const Tensor& x, const Tensor& gradient,
              const auto&... parts) {
  benchmark::RegisterBenchmark("function/" + name, [=](benchmark::State& state) {
    Time(state, [&] { return (parts(x, gradient).ok() && ...); });
  });
  benchmark::RegisterBenchmark("plan/" + name, [=](benchmark::State& state) {
    const Graph graph;
    const Output first = Placeholder(graph, "x", x.dtype());
    const Output second = Placeholder(graph, "gradient", x.dtype());
    const Result<Plan> plan =
        Session(graph, {.threads = 1}).Compile({{first, second}, {parts(first, second)...}});
    if (!plan.ok()) return state.SkipWithError(std::string(plan.status().message()));
    const Tensor inputs[] = {x, gradient};
    Time(state, [&] { return plan->Run(inputs).ok(); });
  });
}

template <typename T>
std::string NameOf(std::string_view primitive, const Shape& shape) {
  return absl::StrCat(primitive, "/", kDTypeOf<T>, "/", absl::StrJoin(shape, "x"));
}

template <typename T>
void RegisterWindows(const Shape& shape, int64_t size) {
  const image::WindowOptions window{.window = {size, size}};
  const image::PoolOptions pool{.window = {size, size}, .strides = Extent2{1, 1}};
  const Tensor x = Random<T>(shape);
  const Tensor columns = *image::Im2Col(x, window);
  const Tensor gradient = *image::MaxPool(x, pool);
  const auto forward = [=](const auto& in, const auto&) { return image::MaxPool(in, pool); };

  Register(NameOf<T>("im2col", shape), x, x,
           [=](const auto& in, const auto&) { return image::Im2Col(in, window); });
  Register(NameOf<T>("col2im", shape), columns, x,
           [=](const auto& in, const auto&) { return image::Col2Im(in, shape, window); });
  Register(NameOf<T>("pool", shape), x, x, forward);
  benchmark::RegisterBenchmark("layer/" + NameOf<T>("pool", shape), [=](benchmark::State& state) {
    const Graph graph;
    const Tensor image = x.Reshaped({1, shape[0], shape[1], 1});
    const Output fed = Placeholder(graph, "image", x.dtype());
    const Result<Plan> plan = Session(graph, {.threads = 1})
                                  .Compile({{fed}, {MaxPool(fed, {pool.window, pool.strides})}});
    Time(state, [&] { return plan.ok() && plan->Run({image}).ok(); });
  });
  // PyTorch finds the maxima on the way forward, so the two passes are timed together.
  Register(NameOf<T>("pool_and_backward", shape), x, gradient, forward,
           [=](const auto& in, const auto& dy) { return image::MaxPoolBackward(in, dy, pool); });
  benchmark::RegisterBenchmark(
      "memcpy/" + NameOf<T>("im2col", shape), [=](benchmark::State& state) {
        Tensor copy = columns.CopyToHost();
        for ([[maybe_unused]] auto _ : state) {
          benchmark::DoNotOptimize(
              std::memcpy(copy.mutable_data(), columns.data(), columns.num_bytes()));
          benchmark::ClobberMemory();
        }
      });
}

template <typename T>
void RegisterAll() {
  RegisterWindows<T>({3, 4}, 2);
  RegisterWindows<T>({28, 28}, 5);
  RegisterWindows<T>({100, 100}, 10);
  for (const Shape& shape : {Shape{60, 60}, Shape{3, 60, 60}}) {
    const Tensor x = Random<T>(shape);
    Register(NameOf<T>("pad", shape), x, x,
             [](const auto& in, const auto&) { return image::Pad(in, kOne); });
    Register(NameOf<T>("crop", shape), x, x,
             [](const auto& in, const auto&) { return image::Crop(in, kOne); });
  }
}

}  // namespace
}  // namespace weir::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  weir::bench::RegisterAll<float>();
  weir::bench::RegisterAll<double>();
  benchmark::RunSpecifiedBenchmarks();
}
