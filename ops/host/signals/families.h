// The ops of each file, for the library's one table.

#ifndef WEIR_OPS_HOST_SIGNALS_FAMILIES_H_
#define WEIR_OPS_HOST_SIGNALS_FAMILIES_H_

#include <span>

#include "weir/graph/op_def.h"

namespace weir::host {

std::span<const OpDef> ComplexOps();
std::span<const OpDef> SpeechOps();
std::span<const OpDef> TranscriptionOps();
std::span<const OpDef> TransformOps();
std::span<const OpDef> WavOps();

}  // namespace weir::host

#endif  // WEIR_OPS_HOST_SIGNALS_FAMILIES_H_
