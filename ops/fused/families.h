// The ops of each file in this folder, for the library's one table.

#ifndef WEIR_OPS_FUSED_FAMILIES_H_
#define WEIR_OPS_FUSED_FAMILIES_H_

#include <span>

#include "weir/graph/op_def.h"

namespace weir {

std::span<const OpDef> ActivationOps();
std::span<const OpDef> AttentionOps();
std::span<const OpDef> ClassicalOps();
std::span<const OpDef> FourierOps();
std::span<const OpDef> LayerNormOps();
std::span<const OpDef> RecurrenceOps();

}  // namespace weir

#endif  // WEIR_OPS_FUSED_FAMILIES_H_
