// The window of a convolution or a pooling, as ONNX's attributes give it.

#ifndef WEIR_FORMATS_ONNX_OPS_SLIDING_H_
#define WEIR_FORMATS_ONNX_OPS_SLIDING_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "weir/formats/onnx/ops/call.h"
#include "weir/ops/geometry/window.h"

namespace weir::onnx {

// Amounts for each axis along which a window slides, as folded vectors.
struct Margins {
  Output before, after;
};

struct Sliding {
  enum class Rule : uint8_t { kExplicit, kSameUpper, kSameLower };

  // Reads "strides", "dilations", "pads" and "auto_pad".
  static Result<Sliding> Of(Call& call, const Ints& sizes);

  int num_axes() const { return static_cast<int>(axes.size()); }

  // One of the settings of each axis.
  Ints Each(int64_t Sweep::* setting) const;
  Ints Spans() const;

  // Divides a total amount between the two sides, as the rule does.
  Margins Halves(const Call& call, const Output& total) const;

  // The padding of an image with these sizes.
  Margins Padding(const Call& call, const Output& sizes) const;

  // Weir's window with that padding, if it is known and none is negative.
  std::optional<Window> WithPadding(const Call& call, const Margins& margins) const;

  std::vector<Sweep> axes;
  Rule rule = Rule::kExplicit;
};

// Pads or crops an image whose channels come last.
Output PadImage(const Call& call, const Output& image, const Margins& margins, const Input& value);

// Adds one of Weir's ops that slide a window over an image whose channels come last. They have
// two or three axes, so a window with one needs tensors from AsPlane, and gives one for AsLine.
Output AddWindowOp(const Call& call, std::string_view op, const std::vector<Input>& inputs,
                   Window window);
Output AsPlane(const Output& x, int num_axes, int at = 1);
Output AsLine(const Output& x, int num_axes);

}  // namespace weir::onnx

#endif  // WEIR_FORMATS_ONNX_OPS_SLIDING_H_
