// The ops of each file, for the library's one table.

#ifndef WEIR_OPS_HOST_RECORDS_FAMILIES_H_
#define WEIR_OPS_HOST_RECORDS_FAMILIES_H_

#include <span>

#include "weir/graph/op_def.h"

namespace weir::host {

std::span<const OpDef> CsvOps();
std::span<const OpDef> ExampleOps();
std::span<const OpDef> RawOps();

}  // namespace weir::host

#endif  // WEIR_OPS_HOST_RECORDS_FAMILIES_H_
