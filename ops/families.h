// The ops of each file, for the library's one table.

#ifndef WEIR_OPS_FAMILIES_H_
#define WEIR_OPS_FAMILIES_H_

#include <span>

#include "weir/graph/op_def.h"

namespace weir {

std::span<const OpDef> BatchNormOps();
std::span<const OpDef> ConvOps();
std::span<const OpDef> ElementwiseOps();
std::span<const OpDef> MatMulOps();
std::span<const OpDef> PartitionOps();
std::span<const OpDef> PoolOps();
std::span<const OpDef> RearrangeOps();
std::span<const OpDef> ReduceOps();
std::span<const OpDef> ReshapeOps();
std::span<const OpDef> SliceOps();

}  // namespace weir

#endif  // WEIR_OPS_FAMILIES_H_
