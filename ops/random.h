// Random numbers from the Philox generator. For the same seeds they are TensorFlow's.

#ifndef WEIR_OPS_RANDOM_H_
#define WEIR_OPS_RANDOM_H_

#include <cstdint>

#include "weir/graph/graph.h"

namespace [[gnu::visibility("default")]] weir {

struct RandomOptions {
  DType dtype = kFloat32;
  // Each store of variables starts the node's stream afresh from these. If both are 0, it starts
  // anywhere. A checkpoint holds how far it has got.
  int64_t seed = 0;
  int64_t seed2 = 0;
};

// These give new numbers on each run.
Output RandomUniform(const Graph& graph, const Input& shape,
                     const RandomOptions& options = {});  // In [0, 1).
Output RandomStandardNormal(const Graph& graph, const Input& shape,
                            const RandomOptions& options = {});
// A standard normal, drawn again while it is 2 or more away from 0.
Output TruncatedNormal(const Graph& graph, const Input& shape, const RandomOptions& options = {});

// These depend only on `seed`, an Output with two integers.
Output StatelessRandomUniform(const Input& shape, const Input& seed, DType dtype = kFloat32);
Output StatelessRandomNormal(const Input& shape, const Input& seed, DType dtype = kFloat32);
// In [low, high), which are scalars of the result's dtype.
Output StatelessRandomUniformInt(const Input& shape, const Input& seed, const Input& low,
                                 const Input& high);

}  // namespace weir

#endif  // WEIR_OPS_RANDOM_H_
