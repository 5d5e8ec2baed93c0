// Convolution, pooling and their gradients each relate an image, perhaps a filter, and the result
// of sliding a window over the image, and compute one of these from the others. A signature says
// which input is which, so one shape rule, one gradient rule and one change of format serve them
// all.

#ifndef WEIR_OPS_GEOMETRY_WINDOW_SIGNATURE_H_
#define WEIR_OPS_GEOMETRY_WINDOW_SIGNATURE_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "weir/ops/geometry/window.h"

namespace weir {

enum class Role : uint8_t {
  kNone,
  // These stand for the tensor itself, or for a gradient with its shape.
  kImage,
  kFilter,
  kResult,
  // What a max pooling took and gave, which tells where its maxima were.
  kPooledImage,
  kMaxima,
  // Lists with an entry for each axis: the shape of the output, or a setting of the window.
  kImageSizes,
  kFilterSizes,
  kWindowSizes,
  kStrides,
};

struct WindowSignature {
  std::string_view op;
  std::string_view family;  // The forward op.
  Role output;
  std::array<Role, 5> inputs;

  std::optional<int> Find(Role role) const;
  bool has_filter() const { return output == Role::kFilter || Find(Role::kFilter); }
  bool depthwise() const { return family == "DepthwiseConv2dNative"; }
  Window::Names attr_names() const;

  // The op of this family that is linear and gives `role`.
  const WindowSignature& Adjoint(Role role) const;
};

// Null for an op that slides no window.
const WindowSignature* SignatureOf(std::string_view op);

}  // namespace weir

#endif  // WEIR_OPS_GEOMETRY_WINDOW_SIGNATURE_H_
