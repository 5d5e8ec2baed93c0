#include "weir/bench/gpu/trained_networks.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "weir/core/errors.h"

namespace weir::bench {
namespace {

Output ConvAndNorm(const std::string& name, const Output& x, int64_t channels, int64_t size,
                   int64_t stride) {
  const ExplicitPadding padding{size / 2, size / 2, size / 2, size / 2};
  nn::Conv2D conv(name, channels, {size, size},
                  {.strides = {stride, stride}, .padding = padding, .bias = false});
  return nn::BatchNorm(name + "_norm")(conv(x));
}

Output ResNet18(const Output& images, int64_t width) {
  Output x = Relu(ConvAndNorm("stem", images, width, 7, 2));
  x = MaxPool(x, {{3, 3}, Extent2{2, 2}, ExplicitPadding{1, 1, 1, 1}});
  for (int block = 0; block < 8; ++block) {
    const std::string name = absl::StrCat("block", block);
    const int64_t channels = width << (block / 2);
    const int64_t stride = block > 0 && block % 2 == 0 ? 2 : 1;
    const Output hidden = Relu(ConvAndNorm(name + "a", x, channels, 3, stride));
    const Output shortcut = stride == 1 ? x : ConvAndNorm(name + "c", x, channels, 1, stride);
    x = Relu(ConvAndNorm(name + "b", hidden, channels, 3, 1) + shortcut);
  }
  return nn::GlobalAvgPool(x);
}

// A causal decoder, with its norms before its sublayers.
Output Transformer(const Graph& graph, const Output& ids, int64_t width, int64_t words) {
  constexpr int kLayers = 4, kHeads = 8;
  Output x = nn::Embedding("words", words, width)(ids) +
             Variable(graph, "positions", Tensor::Zeros(kFloat32, {ids.shape()[1], width}));
  for (int layer = 0; layer < kLayers; ++layer) {
    const std::string name = absl::StrCat("layer", layer);
    nn::Attention attention(name + "_attention", width, kHeads, {.causal = true});
    x = x + attention(nn::LayerNorm(name + "_norm1")(x));
    const Output wide = nn::Dense(name + "_up", 4 * width)(nn::LayerNorm(name + "_norm2")(x));
    x = x + nn::Dense(name + "_down", width)(Gelu(wide));
  }
  return nn::LayerNorm("norm")(x);
}

}  // namespace

Result<TrainedNetwork> BuildNetwork(std::string_view name, const Graph& graph, const Output& input,
                                    int64_t width, int64_t classes) {
  nn::Dense logits("logits", classes);
  if (name == "resnet18") {
    return TrainedNetwork{logits(ResNet18(input, width)), nn::Sgd{.rate = 0.003, .momentum = 0.9}};
  }
  if (name == "transformer" && input.shape().rank() == 2) {
    return TrainedNetwork{logits(Transformer(graph, input, width, classes)),
                          nn::Adam{.rate = 0.0003}};
  }
  return InvalidArgument("there is no network '", name, "' for an input of ", input.shape());
}

}  // namespace weir::bench
