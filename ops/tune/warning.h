#ifndef WEIR_OPS_TUNE_WARNING_H_
#define WEIR_OPS_TUNE_WARNING_H_

#include <cstdio>
#include <mutex>
#include <set>
#include <string>

namespace weir::tune {

// Tells the standard error stream of a fault that costs only speed, unless this process has before.
inline void WarnOnce(const std::string& message) {
  static std::mutex mutex;
  static auto* const given = new std::set<std::string>;
  const std::scoped_lock lock(mutex);
  if (given->insert(message).second) std::fprintf(stderr, "weir: warning: %s\n", message.c_str());
}

}  // namespace weir::tune

#endif  // WEIR_OPS_TUNE_WARNING_H_
