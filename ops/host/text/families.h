// The ops of each file, for the library's one table.

#ifndef WEIR_OPS_HOST_TEXT_FAMILIES_H_
#define WEIR_OPS_HOST_TEXT_FAMILIES_H_

#include <span>

#include "weir/graph/op_def.h"

namespace weir::host {

std::span<const OpDef> BucketOps();
std::span<const OpDef> JoiningOps();
std::span<const OpDef> NumeralOps();
std::span<const OpDef> PatternOps();
std::span<const OpDef> PrintingOps();
std::span<const OpDef> SplittingOps();
std::span<const OpDef> StringOps();
std::span<const OpDef> UnicodeOps();

// The two have one shape.
Output JoinStrings(const Output& a, const Output& b);

}  // namespace weir::host

#endif  // WEIR_OPS_HOST_TEXT_FAMILIES_H_
