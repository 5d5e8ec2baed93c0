// A language model of two layers, in the ways that exporters write one.

#ifndef WEIR_TESTS_GENERATE_DECODERS_H_
#define WEIR_TESTS_GENERATE_DECODERS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "weir/weir.h"

namespace weir {

inline constexpr int64_t kVocabulary = 80;

enum class Spelling : uint8_t {
  kPlain,       // Standard ops, as Optimum exports them.
  kWindow,      // The same, where a token sees itself and the 4 before it.
  kOneAhead,    // It also sees the next token of the same run.
  kTiledHeads,  // Neighbouring heads have different keys.
  kSloped,      // The mask has a term that grows with the position.
  kFused,       // GroupQueryAttention, as onnxruntime-genai's builder writes it.
};

// The text of its ONNX graph. All spellings have the same weights, which fit bfloat16.
std::string DecoderText(Spelling spelling);
Graph LoadDecoder(Spelling spelling);

// A batch of one, and the positions from `first` on.
Tensor TokenRow(const std::vector<int64_t>& tokens);
Tensor Positions(int64_t first, int64_t count);

}  // namespace weir

#endif  // WEIR_TESTS_GENERATE_DECODERS_H_
