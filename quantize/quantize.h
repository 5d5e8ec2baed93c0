#ifndef WEIR_QUANTIZE_QUANTIZE_H_
#define WEIR_QUANTIZE_QUANTIZE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "weir/session/freeze.h"

namespace [[gnu::visibility("default")]] weir {

enum class WeightType : uint8_t {
  kInt8Weights,  // With a scale for each output channel.
  kInt4Weights,  // With a scale for each 32. Filters, and matrices of other depths, get 8 bits.
};
using enum WeightType;

struct QuantizeOptions {
  WeightType weights = kInt8Weights;
  // Whether the layers' inputs become bytes too, in the ranges that the samples give them. That
  // takes 8-bit weights.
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
