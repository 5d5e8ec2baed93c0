// The initial values of weights. The random ones depend only on the graph's seed and the weight's
// name, so adding a layer changes no other.

#ifndef WEIR_NN_INITIALIZERS_H_
#define WEIR_NN_INITIALIZERS_H_

#include <cstdint>
#include <functional>
#include <string_view>

#include "weir/graph/graph.h"

namespace weir {
namespace [[gnu::visibility("default")]] nn {

// Seeds the initial values and the dropout of the layers that are then added. It is 0 by default,
// and can be set once.
Status SetSeed(const Graph& graph, int64_t seed);

// Makes the initial value of the weight with this full name.
using Initializer = std::function<Output(const Graph& graph, std::string_view name, DType dtype,
                                         const Shape& shape)>;

Initializer Filled(double value);
Initializer Normal(double deviation);
Initializer Uniform(double limit);  // In [-limit, limit).

// These take a weight as [taps..., inputs, outputs].
Initializer GlorotUniform();  // Its variance is 2 / (fan in + fan out).
Initializer HeNormal();       // Its variance is 2 / fan in, which suits deep ReLU networks.

}  // namespace nn
}  // namespace weir

#endif  // WEIR_NN_INITIALIZERS_H_
