// What the lowerings of attention share.

#ifndef WEIR_FORMATS_ONNX_OPS_HEADS_H_
#define WEIR_FORMATS_ONNX_OPS_HEADS_H_

#include "weir/formats/onnx/ops/call.h"

namespace weir::onnx {

// [batch, positions, count * width] as [batch, positions, count, width], and back.
Output SplitHeads(const Call& call, const Output& x, const Output& count);
Output JoinHeads(const Call& call, const Output& heads);

// Between that and [batch, count, positions, width].
Output SwapHeads(const Output& heads);

// The rotary embedding of `heads`, whose axis `heads_axis` counts them. The tables are [batch,
// positions, pairs].
Output Rotated(const Call& call, const Output& heads, int heads_axis, const Output& cos,
               const Output& sin, bool interleaved);

}  // namespace weir::onnx

#endif  // WEIR_FORMATS_ONNX_OPS_HEADS_H_
