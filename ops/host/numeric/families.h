// The ops of each file, for the library's one table.

#ifndef WEIR_OPS_HOST_NUMERIC_FAMILIES_H_
#define WEIR_OPS_HOST_NUMERIC_FAMILIES_H_

#include <span>

#include "weir/graph/op_def.h"

namespace weir::host {

std::span<const OpDef> BlockLstmOps();
std::span<const OpDef> DiagonalOps();
std::span<const OpDef> SolverOps();
std::span<const OpDef> StepOps();

}  // namespace weir::host

#endif  // WEIR_OPS_HOST_NUMERIC_FAMILIES_H_
