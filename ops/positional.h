// Ops in which an element's position decides its value.

#ifndef WEIR_OPS_POSITIONAL_H_
#define WEIR_OPS_POSITIONAL_H_

#include <cstdint>

#include "weir/graph/output.h"

namespace [[gnu::visibility("default")]] weir {

// The vector start, start + step, and so on, up to but not including `limit`.
Output Range(const Input& start, const Input& limit, const Input& step = 1);

// Adds `axis`, of size `depth`, along which position indices[...] is `on` and the others are `off`.
// An index out of range gives only `off`.
Output OneHot(const Input& indices, const Input& depth, const Input& on = 1.0,
              const Input& off = 0.0, int64_t axis = -1);

// Keeps `below` diagonals under the main one of each matrix and `above` over it, and sets the rest
// to zero. A negative number keeps them all.
Output MatrixBandPart(const Input& x, const Input& below, const Input& above);

struct ReverseSequenceOptions {
  int64_t sequence_axis = 1;
  int64_t batch_axis = 0;
};

// Reverses the first lengths[b] elements of sequence b.
Output ReverseSequence(const Input& x, const Input& lengths,
                       const ReverseSequenceOptions& options = {});

// The vector y with y[permutation[i]] = i.
Output InvertPermutation(const Input& permutation);

}  // namespace weir

#endif  // WEIR_OPS_POSITIONAL_H_
