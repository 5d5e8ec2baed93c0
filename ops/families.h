// The ops of each file, for the library's one table.

#ifndef WEIR_OPS_FAMILIES_H_
#define WEIR_OPS_FAMILIES_H_

#include <span>

#include "weir/graph/op_def.h"

namespace weir {

std::span<const OpDef> ActivationGradOps();
std::span<const OpDef> BatchNormOps();
std::span<const OpDef> BlockOps();
std::span<const OpDef> CheckOps();
std::span<const OpDef> ControlOps();
std::span<const OpDef> ConvOps();
std::span<const OpDef> EinsumOps();
std::span<const OpDef> ElementwiseOps();
std::span<const OpDef> GatherOps();
std::span<const OpDef> HandleUpdateOps();
std::span<const OpDef> ImageOps();
std::span<const OpDef> ListOps();
std::span<const OpDef> LogicOps();
std::span<const OpDef> LossOps();
std::span<const OpDef> MatMulOps();
std::span<const OpDef> MathOps();
std::span<const OpDef> PartitionOps();
std::span<const OpDef> PlaneOps();
std::span<const OpDef> PoolOps();
std::span<const OpDef> PositionalOps();
std::span<const OpDef> RandomOps();
std::span<const OpDef> RearrangeOps();
std::span<const OpDef> ReduceOps();
std::span<const OpDef> RepeatOps();
std::span<const OpDef> ReshapeOps();
std::span<const OpDef> ScanOps();
std::span<const OpDef> ScatterOps();
std::span<const OpDef> SearchOps();
std::span<const OpDef> SliceOps();
std::span<const OpDef> SplitOps();
std::span<const OpDef> TensorArrayOps();
std::span<const OpDef> UpdateOps();

}  // namespace weir

#endif  // WEIR_OPS_FAMILIES_H_
