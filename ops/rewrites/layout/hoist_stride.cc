#include "weir/graph/builder.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/geometry/window.h"
#include "weir/ops/pool.h"
#include "weir/ops/rewrites/layout/rules.h"
#include "weir/ops/rewrites/match.h"

namespace weir {
namespace {

// The strides of a window with one tap and no padding, if they skip any pixels.
std::optional<Extent2> SkipsOf(const Window& window) {
  const Sweep &down = window.axes[0], &across = window.axes[1];
  const bool padded = down.pad_before + down.pad_after + across.pad_before + across.pad_after != 0;
  if (window.format != kNHWC || padded || down.stride * across.stride == 1) return std::nullopt;
  return Extent2{down.stride, across.stride};
}

Output Thinned(const Output& images, Extent2 strides) {
  return MaxPool(images, {.window = {1, 1}, .strides = strides});
}

Output WithStrides(const Node& convolution, const Output& images, Extent2 strides) {
  Window window = convolution.params.as<Window>();
  for (int i = 0; i < 2; ++i) {
    Sweep& axis = window.axes[i];
    axis.stride = i == 0 ? strides.height : strides.width;
    if (!window.same) continue;
    // That of a stride of 1, which does not depend on the image.
    const int64_t padding = (convolution.inputs[1].shape()[i] - 1) * axis.dilation;
    axis.pad_before = padding / 2;
    axis.pad_after = padding - axis.pad_before;
  }
  window.same = false;
  return AddNodeLike(convolution, {images, convolution.input(1)},
                     window.ToAttrs(Window::kConvolution));
}

// The end of a residual block has two readers, which may turn out to skip alike.
Edit SplitOffStride(const Node& convolution, const Uses& uses) {
  const Value images = convolution.inputs[0];
  const std::optional<Extent2> strides = SkipsOf(convolution.params.as<Window>());
  if (!strides || !images.node->Is("Relu") || images.dtype() != kFloat32 ||
      uses.Count(images) > (images.node->inputs[0].node->Is("AddV2") ? 2 : 1)) {
    return {};
  }
  return {WithStrides(convolution, Thinned(images.output(), *strides), {1, 1})};
}

bool IsUnstrided(const Node& node) {
  if (!node.Is("Conv2D") || node.inputs[1].constant() == nullptr) return false;
  const Window& window = node.params.as<Window>();
  return window.format == kNHWC && window.axes[0].stride * window.axes[1].stride == 1;
}

// Whether neither term is broadcast over the pixels.
bool AddsWholeImages(const Node& node) {
  if (!node.Is("AddV2")) return false;
  const Shape &a = node.inputs[0].shape(), &b = node.inputs[1].shape();
  return a.has_rank() && a.rank() == 4 && a == b && a[1] != kAny && a[2] != kAny;
}

}  // namespace

Edit HoistStride(const Node& node, const Uses& uses) {
  if (IsOneByOne(node)) return SplitOffStride(node, uses);
  if (!node.Is("MaxPool") || uses.Count(node.inputs[0]) != 1) return {};
  const Window& window = node.params.as<Window>();
  const std::optional<Extent2> strides = SkipsOf(window);
  if (!strides || window.sizes().num_elements() != 1) return {};

  const Node& before = *node.inputs[0].node;
  if (IsUnstrided(before)) return {WithStrides(before, before.input(0), *strides)};
  const bool biases = before.Is("BiasAdd") && before.params.as<BiasAddOptions>().format == kNHWC;
  if (!biases && !before.Is("Relu") && !AddsWholeImages(before)) return {};
  std::vector<Input> inputs = InputsOf(before);
  for (int i = 0; i < (before.Is("AddV2") ? 2 : 1); ++i)
    inputs[i] = Thinned(before.input(i), *strides);
  return {AddNodeLike(before, inputs, before.attrs)};
}

}  // namespace weir
