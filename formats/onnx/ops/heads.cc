#include "weir/formats/onnx/ops/heads.h"

#include "weir/formats/onnx/ops/arrays.h"
#include "weir/ops/fused/transformer.h"

namespace weir::onnx {

Output SplitHeads(const Call& call, const Output& x, const Output& count) {
  const Output ranked = Knowing(x, Shape::UnknownSizes(3));
  return Reshaped(call, ranked, Join({Dims(ranked, 0, 2), count, FloorDiv(Dim(ranked, 2), count)}));
}

Output JoinHeads(const Call& call, const Output& heads) {
  return Reshaped(call, heads, Join({Dims(heads, 0, 2), Dim(heads, 2) * Dim(heads, 3)}));
}

Output SwapHeads(const Output& heads) { return Transpose(heads, {0, 2, 1, 3}); }

Output Rotated(const Call& call, const Output& heads, int heads_axis, const Output& cos,
               const Output& sin, bool interleaved) {
  const auto for_each_element = [&](const Output& table) {
    const Output pairs =
        ExpandDims(Knowing(CastTo(table, heads.dtype()), Shape::UnknownSizes(3)), heads_axis);
    return interleaved ? RepeatAlong(call, pairs, 3, call.Scalar(2)) : Concat({pairs, pairs}, 3);
  };
  return Rotary(heads, for_each_element(cos), for_each_element(sin), interleaved);
}

}  // namespace weir::onnx
