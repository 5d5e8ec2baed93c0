#include "weir/core/float_mode.h"

#include <pmmintrin.h>

namespace weir {
namespace {

constexpr uint32_t kNoDenormals = _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON;

}  // namespace

// Reading MXCSR is cheap. The whole environment also has the x87's traps, which libm can spring.
StandardFloatMode::StandardFloatMode() {
  const uint32_t mode = _mm_getcsr();
  if ((mode & (_MM_MASK_MASK | _MM_ROUND_MASK)) == (_MM_MASK_MASK | _MM_ROUND_NEAREST)) return;
  std::fegetenv(&saved_.emplace());
  std::fesetenv(FE_DFL_ENV);
  _mm_setcsr(_MM_MASK_MASK | (mode & kNoDenormals));
}

StandardFloatMode::~StandardFloatMode() {
  if (saved_) std::fesetenv(&*saved_);
}

FlushDenormals::FlushDenormals(bool enable) : enabled_(enable) {
  if (!enabled_) return;
  saved_mode_ = _mm_getcsr();
  _mm_setcsr(saved_mode_ | kNoDenormals);
}

FlushDenormals::~FlushDenormals() {
  if (enabled_) _mm_setcsr(saved_mode_);
}

}  // namespace weir
