#ifndef WEIR_QUANTIZE_QUANTIZE_H_
#define WEIR_QUANTIZE_QUANTIZE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "weir/session/freeze.h"

namespace [[gnu::visibility("default")]] weir {

// A matrix has a scale for each 32 of its weights. A filter, or a matrix whose depth is no multiple
// of that, has 8 bits and a scale for each output channel.
enum class WeightType : uint8_t { kInt8Weights, kInt4Weights };
using enum WeightType;

struct QuantizeOptions {
  WeightType weights = kInt8Weights;
  // Whether products with 8-bit weights may round their other factor to 8 bits, with a scale for
  // each 32. That is faster, and loses about as much again. With 4-bit weights they always may.
  bool round_inputs = false;
  // Whether the layers' inputs become bytes too, in the ranges that the samples give them. That
  // takes 8-bit weights, with a scale for each output channel.
  bool calibrate = false;
  // Typical inputs. Each sample has a tensor for each input of the spec, in order.
  std::vector<std::vector<Tensor>> samples;
  std::vector<std::string> keep_float;  // Layers, by their names in Quantized::layers.
};

struct QuantizedLayer {
  std::string name;
  // The root mean square of what quantising this layer alone changes in its result, over that of
  // the result, for the first sample. Without a sample it is 0.
  double error = 0;
};

struct Quantized {
  Graph graph;
  std::vector<QuantizedLayer> layers;  // From the greatest error down.
};

// As Freeze, but the float32 weights of products, convolutions and embeddings become integers.
Result<Quantized> Quantize(const Session& session, const FreezeSpec& spec,
                           const QuantizeOptions& options = {});

}  // namespace weir

#endif  // WEIR_QUANTIZE_QUANTIZE_H_
