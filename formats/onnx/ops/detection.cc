// The two ends of a detector: decoding an image, and choosing among boxes.

#include <limits>

#include "weir/formats/onnx/ops/arrays.h"
#include "weir/formats/onnx/ops/control.h"
#include "weir/formats/onnx/ops/op_table.h"
#include "weir/ops/gather.h"
#include "weir/ops/search.h"
#include "weir/ops/split.h"

namespace weir::onnx {
namespace {

// From a centre and a size. Which coordinate comes first does not matter to an overlap.
Output Corners(const Output& boxes) {
  const std::vector<Output> parts = Split(boxes, 2, -1);
  return Concat({parts[0] - parts[1] / 2, parts[0] + parts[1] / 2}, -1);
}

// For each class of each image in turn.
Lowered LowerNonMaxSuppression(Call& call) {
  const Output boxes = call.Flag("center_point_box") ? Corners(call.input(0)) : call.input(0);
  const Output scores = call.input(1), classes = Dim(scores, 1);
  const auto setting = [&](int input, const Input& fallback) {
    return call.has(input) ? AsScalar(call.input(input)) : Const(call.graph(), fallback);
  };
  const Output limit =
      Cast(Minimum(Maximum(setting(2, 0), 0), std::numeric_limits<int32_t>::max()), kInt32);
  const Output overlap = setting(3, 0.0), least = setting(4, Lowest(kFloat32));
  const auto step = [&](const Output& index,
                        const std::vector<Output>& /*state*/) -> Result<Iteration> {
    const Output image = FloorDiv(index, classes), label = FloorMod(index, classes);
    const Output kept =
        Cast(NonMaxSuppression(Gather(boxes, image), GatherNd(scores, Stack({image, label})), limit,
                               overlap, least),
             kInt64);
    return Iteration{.items = {Stack({kept * 0 + image, kept * 0 + label, kept}, 1)}};
  };
  WEIR_ASSIGN_OR_RETURN(const Outputs lists, Iterate(call, Dim(scores, 0) * classes, {}, step));
  return TensorListConcat(lists[0], {kInt64, {kAny, 3}});
}

Lowered LowerImageDecoder(Call& call) {
  const std::string format = call.String("pixel_format", "RGB");
  Output rgb = call.Add("WeirDecodeImage", {call.input(0)});
  if (format == "RGB") return rgb;
  if (format == "BGR") return Reverse(rgb, {2});
  if (format != "Grayscale") return InvalidArgument("pixel_format is '", format, "'");
  // The weights of ITU-R BT.601, in 16 bits.
  return Cast(
      RightShift(
          Sum(Cast(rgb, kInt32) * Tensor::Of({19595, 38470, 7471}, {3}), 2, kKeepDims) + (1 << 15),
          16),
      kUInt8);
}

constexpr OpRow kDetectionRows[] = {{"ImageDecoder", 1, LowerImageDecoder},
                                    {"NonMaxSuppression", {2, 5}, LowerNonMaxSuppression}};

}  // namespace

std::span<const OpRow> DetectionRows() { return kDetectionRows; }

}  // namespace weir::onnx
