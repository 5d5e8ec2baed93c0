#ifndef WEIR_TOOLS_VERSION_H_
#define WEIR_TOOLS_VERSION_H_

#include <string_view>

namespace weir {

// tools/package.sh takes it from `weir --version`, and the wheel from this line.
inline constexpr std::string_view kVersion = "0.1.0";

}  // namespace weir

#endif  // WEIR_TOOLS_VERSION_H_
