#include "weir/core/os/float_mode.h"

#include "weir/core/intrinsics/processor.h"

namespace weir {

using processor::kNoDenormals;

// The whole environment also has the x87's traps, which libm can spring.
StandardFloatMode::StandardFloatMode() {
  const uint32_t mode = processor::FloatMode();
  const uint32_t standard = processor::kStandardFloats | (mode & kNoDenormals);
  if (mode == standard) return;
  std::fegetenv(&saved_.emplace());
  std::fesetenv(FE_DFL_ENV);
  processor::SetFloatMode(standard);
}

StandardFloatMode::~StandardFloatMode() {
  if (saved_) std::fesetenv(&*saved_);
}

FlushDenormals::FlushDenormals(bool enable) : enabled_(enable) {
  if (!enabled_) return;
  saved_mode_ = processor::FloatMode();
  processor::SetFloatMode(saved_mode_ | kNoDenormals);
}

FlushDenormals::~FlushDenormals() {
  if (enabled_) processor::SetFloatMode(saved_mode_);
}

}  // namespace weir
