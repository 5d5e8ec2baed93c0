// What a random graph is made of.

#ifndef WEIR_TESTS_ROBUSTNESS_GRAPH_STEPS_H_
#define WEIR_TESTS_ROBUSTNESS_GRAPH_STEPS_H_

#include <initializer_list>
#include <random>
#include <span>
#include <string_view>
#include <vector>

#include "weir/tests/robustness/random_graph.h"

namespace weir {

// A graph as it grows. All its values are float32, of known shapes, and not far from 1.
struct Workshop {
  template <typename T>
  T OneOf(std::initializer_list<T> choices) const {
    return choices.begin()[draw(static_cast<int>(choices.size()))];
  }
  bool Maybe() const { return draw(2) == 1; }

  // Odd sizes, and those at which kernels change their ways.
  int64_t Size() const;
  int64_t Channels() const;

  // Uniform in [-scale, scale).
  Tensor Values(const Shape& shape, float scale = 1);

  // Scaled so that a sum of `terms` products is about as large as one factor.
  Output Weights(const Shape& shape, int64_t terms = 3);

  Output NewFeed(const Shape& shape);

  // Another value with this shape: an old one, a feed or a constant.
  Output Like(const Shape& shape);

  const Draw& draw;
  RandomGraph& made;
  bool smooth = false;  // Whether its gradients will be taken, which rounding can flip at a kink.
  std::vector<Output> values;
  std::minstd_rand random;
};

struct GraphStep {
  std::string_view name;
  int least_rank;
  int most_rank;
  bool smooth;
  Output (*add)(Workshop& shop, const Output& x);  // It may fail for an x that does not suit.
};

std::span<const GraphStep> GraphSteps();

}  // namespace weir

#endif  // WEIR_TESTS_ROBUSTNESS_GRAPH_STEPS_H_
