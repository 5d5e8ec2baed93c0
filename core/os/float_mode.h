// The processor's floating-point settings, for the calling thread and the tasks that it starts.

#ifndef WEIR_CORE_OS_FLOAT_MODE_H_
#define WEIR_CORE_OS_FLOAT_MODE_H_

#include <cfenv>
#include <cstdint>
#include <optional>

namespace weir {

// While it lives, no floating-point exception traps and results round to the nearest, whatever the
// program has chosen for itself. Kernels count on both: they let an exponential underflow, and they
// compute in lanes whose results they drop. The treatment of denormal numbers stays as it is.
class StandardFloatMode {
 public:
  StandardFloatMode();
  ~StandardFloatMode();
  StandardFloatMode(const StandardFloatMode&) = delete;
  StandardFloatMode& operator=(const StandardFloatMode&) = delete;

 private:
  std::optional<std::fenv_t> saved_;
};

// While it lives, denormal numbers are treated as zero.
class FlushDenormals {
 public:
  explicit FlushDenormals(bool enable);
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  bool enabled_;
  uint32_t saved_mode_ = 0;
};

}  // namespace weir

#endif  // WEIR_CORE_OS_FLOAT_MODE_H_
