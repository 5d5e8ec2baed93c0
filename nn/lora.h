// LoRA: fine-tuning that leaves a layer's weights W as they are, and trains two thin matrices, its
// adapter, so that the layer uses W + A B alpha / rank.

#ifndef WEIR_NN_LORA_H_
#define WEIR_NN_LORA_H_

#include <cstdint>
#include <filesystem>

#include "weir/formats/safetensors.h"
#include "weir/nn/weights.h"
#include "weir/session/session.h"

namespace weir {
namespace [[gnu::visibility("default")]] nn {

struct LoraOptions {
  int64_t rank = 8;
  double alpha = 16;
  double dropout = 0;  // Of the adapter's input, in a matrix product.
};

// A new graph with an adapter on each product and convolution that `layers` selects, in the
// variables "<layer>/lora_a" and "<layer>/lora_b". B starts at zero. All other variables are
// frozen. Freeze merges each adapter into its weights, unless those are quantised.
Result<Graph> AddLora(const Graph& graph, const Selection& layers, const LoraOptions& options = {});

// Saves the trainable variables, which are the adapters and any new head, with a checksum of the
// weights that they adapt.
Status SaveAdapters(const Session& session, const std::filesystem::path& path,
                    const Metadata& metadata = {});

// Returns the metadata. After an error, as for a file from another model, no variable has changed.
Result<Metadata> RestoreAdapters(const Session& session, const std::filesystem::path& path);

}  // namespace nn
}  // namespace weir

#endif  // WEIR_NN_LORA_H_
