// The ops of each file, for the library's one table.

#ifndef WEIR_OPS_HOST_TABLES_FAMILIES_H_
#define WEIR_OPS_HOST_TABLES_FAMILIES_H_

#include <span>

#include "weir/graph/op_def.h"

namespace weir::host {

std::span<const OpDef> FileOps();
std::span<const OpDef> LookupOps();

// `ids`, which are int64 with the shape of `words`, but `id` wherever the word is `mask`.
Output MaskIds(const Output& words, const Output& mask, const Output& id, const Output& ids);

}  // namespace weir::host

#endif  // WEIR_OPS_HOST_TABLES_FAMILIES_H_
