// Pieces for the tables of ops on lists, and the builders that only other ops need.

#ifndef WEIR_OPS_LIST_ROWS_H_
#define WEIR_OPS_LIST_ROWS_H_

#include <span>

#include "weir/ops/op_rows.h"

namespace weir {

using Apply = Status (*)(const Params& params, std::span<Tensor> inputs, std::span<Tensor> outputs);

// The shape rule of an op whose outputs are scalars of these dtypes.
template <DType... kDTypes>
Status InferScalars([[maybe_unused]] Inference& node) {
  (node.AddOutput(kDTypes, {}), ...);
  return {};
}

// An optional is a list that has the parts of its value, or none.
std::span<const OpDef> OptionalOps();

// A list of the same length and type, in which no item is set. As a gradient it is zero.
Output UnsetLike(const Output& list);

// What ZerosLike and AddN are lowered to for lists and optionals.
Output ZerosLikeList(const Output& list);
Output AddLists(const Output& a, const Output& b);

}  // namespace weir

#endif  // WEIR_OPS_LIST_ROWS_H_
