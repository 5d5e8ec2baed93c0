// Random graphs that are valid, and whose results rounding changes only a little.

#ifndef WEIR_TESTS_ROBUSTNESS_RANDOM_GRAPH_H_
#define WEIR_TESTS_ROBUSTNESS_RANDOM_GRAPH_H_

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weir/weir.h"

namespace weir {

// Gives a number in [0, count). Smaller ones make simpler graphs.
using Draw = std::function<int(int count)>;

struct RandomGraph {
  static RandomGraph From(const Draw& draw);

  // Each adds an op or a pattern of them.
  static std::vector<std::string_view> StepNames();

  Graph graph;
  std::vector<std::string> feeds;  // Their placeholders may know less than the shapes of `inputs`.
  std::vector<Tensor> inputs;
  std::vector<std::string> fetches;
  std::vector<std::string_view> steps;  // Those that made it.
};

}  // namespace weir

#endif  // WEIR_TESTS_ROBUSTNESS_RANDOM_GRAPH_H_
