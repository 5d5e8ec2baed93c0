// The ops of each file, for the library's one table.

#ifndef WEIR_OPS_HOST_SPARSE_FAMILIES_H_
#define WEIR_OPS_HOST_SPARSE_FAMILIES_H_

#include <span>

#include "weir/graph/op_def.h"

namespace weir::host {

std::span<const OpDef> CountingOps();
std::span<const OpDef> CrossOps();
std::span<const OpDef> RaggedOps();
std::span<const OpDef> SparseOps();
std::span<const OpDef> SparseSumOps();
std::span<const OpDef> UnraggingOps();

}  // namespace weir::host

#endif  // WEIR_OPS_HOST_SPARSE_FAMILIES_H_
