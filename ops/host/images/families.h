// The ops of each file, for the library's one table.

#ifndef WEIR_OPS_HOST_IMAGES_FAMILIES_H_
#define WEIR_OPS_HOST_IMAGES_FAMILIES_H_

#include <span>

#include "weir/graph/op_def.h"

namespace weir::host {

std::span<const OpDef> ColourOps();
std::span<const OpDef> DecodingOps();
std::span<const OpDef> MaximaOps();
std::span<const OpDef> ResizingOps();
std::span<const OpDef> SuppressionOps();
std::span<const OpDef> WarpingOps();

}  // namespace weir::host

#endif  // WEIR_OPS_HOST_IMAGES_FAMILIES_H_
