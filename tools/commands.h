#ifndef WEIR_TOOLS_COMMANDS_H_
#define WEIR_TOOLS_COMMANDS_H_

#include <iosfwd>

#include "weir/tools/command_line.h"

namespace weir::cli {

Status Bench(const CommandLine& line, const Graph& graph, std::ostream& out);
Status Inspect(const CommandLine& line, const Graph& graph, std::ostream& out);

}  // namespace weir::cli

#endif  // WEIR_TOOLS_COMMANDS_H_
