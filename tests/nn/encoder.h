// A BERT of two layers as PyTorch's exporter writes one, with every norm and activation in pieces.

#ifndef WEIR_TESTS_NN_ENCODER_H_
#define WEIR_TESTS_NN_ENCODER_H_

#include <string>
#include <vector>

#include "weir/weir.h"

namespace weir {

enum class Kernels : uint8_t { kFloats, kDynamicBytes, kNibbles, kQuantizedPairs };

// The bytes of the model. It takes input_ids, below 50, and attention_mask, and gives
// last_hidden_state, which is 64 wide.
std::string EncoderFile(Kernels kernels = Kernels::kFloats, int seed = 1);

inline Graph LoadEncoder(Kernels kernels = Kernels::kFloats, int seed = 1) {
  return *LoadFromBytes(EncoderFile(kernels, seed), GraphFormat::kOnnx);
}

// Three sequences of five tokens, of which the last has padding.
std::vector<Feed> EncoderFeeds();

}  // namespace weir

#endif  // WEIR_TESTS_NN_ENCODER_H_
