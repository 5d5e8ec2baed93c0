// The weights of a loaded model, and which of them train.
//
// A pattern is as in the shell, and selects the weights and the layers whose names it matches, or
// that are in a scope that it matches: "*", "*/layer.5" or "*/query". One that selects nothing is
// an error.

#ifndef WEIR_NN_WEIGHTS_H_
#define WEIR_NN_WEIGHTS_H_

#include <string>
#include <vector>

#include "weir/graph/graph.h"

namespace weir {
namespace [[gnu::visibility("default")]] nn {

struct WeightInfo {
  std::string name;
  // The constant or the variable, to fetch or to give to ReplaceOutputs. For a quantised weight it
  // is the numbers that its layer reads.
  Output value;
  std::vector<std::string> layers;  // Those that read it.
  bool quantized = false;
  bool trainable = false;  // Whether it is a variable that an optimiser takes by default.
};

// In the order of their first use. A constant counts if it is a layer's kernel, bias, scale or
// table, and not if it is a single factor, a mask, a rotary embedding's angles or batch norm's
// statistics.
std::vector<WeightInfo> Weights(const Graph& graph);

struct Selection {
  std::vector<std::string> patterns = {"*"};
  std::vector<std::string> except;
};

// A new graph in which those weights are trainable variables, with the names and the initial values
// that they have now. Quantised ones stay as they are.
Result<Graph> MakeTrainable(const Graph& graph, const Selection& weights = {});

// A new graph in which no optimiser takes those weights by default. A plan that does not write to
// one packs it once, as it does a constant.
Result<Graph> MakeFrozen(const Graph& graph, const Selection& weights = {});

}  // namespace nn
}  // namespace weir

#endif  // WEIR_NN_WEIGHTS_H_
