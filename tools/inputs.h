// What a command line says of a model's inputs: their files, their shapes and their symbolic sizes.

#ifndef WEIR_TOOLS_INPUTS_H_
#define WEIR_TOOLS_INPUTS_H_

#include <map>
#include <string>
#include <vector>

#include "weir/tools/command_line.h"

namespace weir::cli {

using Shapes = std::map<std::string, Shape>;  // By input.

// NAME and FILE may both hold '='. This splits them again, after the longest name that `graph` has.
NamedFile Resplit(const NamedFile& given, const Graph& graph);

// The arrays in the folder or the archive at `path`, which must be named after inputs. Those that
// are named after outputs are left out, as people keep the expected results beside the inputs.
Result<std::vector<NamedFile>> ListFeeds(const std::string& path, const Graph& graph);

// For each symbolic size, the inputs that have it.
std::map<std::string, std::vector<std::string>> SymbolicSizes(const Graph& graph);

// The shapes of the inputs that are not `fed`. A size comes from --shape, or else from --size, or
// else from another input with a size of that name, and is otherwise 1. An input whose rank stays
// unknown is left out.
Result<Shapes> ChooseShapes(const CommandLine& line, const Graph& graph, const Shapes& fed);

}  // namespace weir::cli

#endif  // WEIR_TOOLS_INPUTS_H_
