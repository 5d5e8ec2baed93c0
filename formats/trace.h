#ifndef WEIR_FORMATS_TRACE_H_
#define WEIR_FORMATS_TRACE_H_

#include <filesystem>

#include "weir/core/status.h"
#include "weir/session/profile.h"

namespace [[gnu::visibility("default")]] weir {

// Writes the calls of a profile in Chrome's JSON format for traces, which Perfetto opens.
Status SaveTrace(const RunProfile& profile, const std::filesystem::path& path);

}  // namespace weir

#endif  // WEIR_FORMATS_TRACE_H_
