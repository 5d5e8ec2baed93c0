// Pieces from which the files of ops write their tables.

#ifndef WEIR_OPS_OP_ROWS_H_
#define WEIR_OPS_OP_ROWS_H_

#include <span>
#include <string_view>
#include <utility>

#include "weir/core/errors.h"
#include "weir/graph/op_def.h"
#include "weir/ops/axes.h"

namespace weir {

// A first input of any dtype.
inline constexpr InputTypes kAnyInput = {"T", kAllDTypes, {0, 0}};

// The shape rule of an op whose one output has the dtype of its first input.
template <Result<Shape> (*kShapeOf)(const Inference&)>
Status InferWithShape(Inference& node) {
  WEIR_ASSIGN_OR_RETURN(Shape shape, kShapeOf(node));
  node.AddOutput(node.dtype(0), std::move(shape));
  return {};
}

// The shape that all the inputs must have.
inline Result<Shape> CommonShape(const Inference& node) {
  Shape shape = node.shape(0);
  for (int i = 1; i < node.num_inputs(); ++i) {
    WEIR_ASSIGN_OR_RETURN(shape, Merge(shape, node.shape(i)));
  }
  return shape;
}

// A row of a table, found as the program is compiled. A name that is not there does not compile.
consteval const OpDef& OpNamed(std::span<const OpDef> table, std::string_view name) {
  const OpDef* row = table.data();
  while (row->name != name) ++row;
  return *row;
}

}  // namespace weir

#endif  // WEIR_OPS_OP_ROWS_H_
