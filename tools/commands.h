#ifndef WEIR_TOOLS_COMMANDS_H_
#define WEIR_TOOLS_COMMANDS_H_

#include <algorithm>
#include <chrono>
#include <iosfwd>
#include <vector>

#include "weir/tools/command_line.h"

namespace weir::cli {

void PrintVersion(std::ostream& out);

Status Bench(const CommandLine& line, const Graph& graph, std::ostream& out);
Status BoundScaling(const CommandLine& line, const Graph& graph, std::ostream& out);
Status Inspect(const CommandLine& line, const Graph& graph, std::ostream& out);
Status Convert(const CommandLine& line, const Graph& graph, std::ostream& out);
Status QuantizeModel(const CommandLine& line, const Graph& graph, std::ostream& out);

// `start` is when the model began to load.
Status Generate(const CommandLine& line, const Graph& graph,
                std::chrono::steady_clock::time_point start, std::ostream& out);
Status Tune(const CommandLine& line, const Graph& graph, std::ostream& out);
Status TrainProfiles(const CommandLine& line, std::ostream& out);

// It sorts `values`, of which there is at least one.
inline double MedianOf(std::vector<double>& values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace weir::cli

#endif  // WEIR_TOOLS_COMMANDS_H_
