#include "weir/nn/initializers.h"

#include <algorithm>
#include <cmath>

#include "absl/crc/crc32c.h"
#include "weir/core/errors.h"
#include "weir/graph/node.h"
#include "weir/nn/seed.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/random.h"
#include "weir/ops/repeat.h"

namespace weir::nn {
namespace {

// The seed is a constant in the graph, so that it is saved with it.
constexpr std::string_view kSeedNode = "weir.seed";

std::vector<int64_t> ListOf(const Shape& shape) { return {shape.begin(), shape.end()}; }

Output SeedOf(const Graph& graph, std::string_view name) {
  return Const(graph, Tensor::Of(SeedsFor(graph, name), {2}));
}

struct Fans {
  explicit Fans(const Shape& shape) {
    const int rank = shape.rank();
    const auto size = [&](int from_end) { return rank < from_end ? 1 : shape[rank - from_end]; };
    const auto count = static_cast<double>(std::max<int64_t>(shape.num_elements(), 1));
    in = count / static_cast<double>(std::max<int64_t>(size(1), 1));
    out = count / static_cast<double>(std::max<int64_t>(size(2), 1));
  }

  double in;
  double out;
};

}  // namespace

Status SetSeed(const Graph& graph, int64_t seed) {
  const GraphState& state = *GraphAccess::State(graph);
  if (state.Find(kSeedNode) != nullptr) return InvalidArgument("the graph already has a seed");
  if (!state.scopes.back().prefix.empty()) {
    return InvalidArgument("the seed is the whole graph's, so set it outside any NameScope");
  }
  return Const(graph, Tensor::Scalar(seed), kSeedNode).status();
}

std::array<int64_t, 2> SeedsFor(const Graph& graph, std::string_view name) {
  const Node* node = GraphAccess::State(graph)->Find(kSeedNode);
  const ConstantPtr seed = node != nullptr ? Value{node}.constant() : nullptr;
  const bool valid = seed != nullptr && seed->dtype() == kInt64 && seed->shape() == Shape();
  return {valid ? ToIntegers(*seed->held())[0] : 0,
          int64_t{static_cast<uint32_t>(absl::ComputeCrc32c(name))} + 1};
}

Initializer Filled(double value) {
  return [=](const Graph& graph, std::string_view /*name*/, DType dtype, const Shape& shape) {
    return Fill(ListOf(shape), Cast(Const(graph, Tensor::Scalar(value)), dtype));
  };
}

Initializer Normal(double deviation) {
  return [=](const Graph& graph, std::string_view name, DType dtype, const Shape& shape) {
    return StatelessRandomNormal(ListOf(shape), SeedOf(graph, name), dtype) * deviation;
  };
}

Initializer Uniform(double limit) {
  return [=](const Graph& graph, std::string_view name, DType dtype, const Shape& shape) {
    return StatelessRandomUniform(ListOf(shape), SeedOf(graph, name), dtype) * (2 * limit) - limit;
  };
}

Initializer GlorotUniform() {
  return [](const Graph& graph, std::string_view name, DType dtype, const Shape& shape) {
    const Fans fans(shape);
    return Uniform(std::sqrt(6 / (fans.in + fans.out)))(graph, name, dtype, shape);
  };
}

Initializer HeNormal() {
  return [](const Graph& graph, std::string_view name, DType dtype, const Shape& shape) {
    return Normal(std::sqrt(2 / Fans(shape).in))(graph, name, dtype, shape);
  };
}

}  // namespace weir::nn
