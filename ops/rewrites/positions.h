// Reading the sizes and the positions that reshapes and slices are given.

#ifndef WEIR_OPS_REWRITES_POSITIONS_H_
#define WEIR_OPS_REWRITES_POSITIONS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "weir/graph/sizes.h"
#include "weir/ops/fused/transformer.h"
#include "weir/ops/own_sizes.h"

namespace weir {

// The elements of a scalar or a vector, if each is a constant or a size of `x`.
std::optional<std::vector<NewSize>> SizesIn(Value value, Value x, Sizes& sizes);

// The position that a Gather of one constant index takes.
std::optional<AttentionParams::Pick> PickOf(const Node& node);

// Where a slice starts along each axis, if its shapes are known and it keeps the axes and skips no
// element.
std::optional<std::vector<int64_t>> CornerOf(const Node& node);

}  // namespace weir

#endif  // WEIR_OPS_REWRITES_POSITIONS_H_
