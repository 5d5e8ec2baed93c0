#ifndef WEIR_TOOLS_CLI_H_
#define WEIR_TOOLS_CLI_H_

#include <iosfwd>
#include <string_view>
#include <vector>

namespace weir::cli {

// The `weir` program, given the words after its name. It returns 0 on success, 1 for a bad model or
// input, and 2 for bad usage.
int Main(const std::vector<std::string_view>& words, std::ostream& out, std::ostream& err);

}  // namespace weir::cli

#endif  // WEIR_TOOLS_CLI_H_
