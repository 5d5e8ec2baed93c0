#ifndef WEIR_TOOLS_COMMAND_LINE_H_
#define WEIR_TOOLS_COMMAND_LINE_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weir/session/session.h"

namespace weir::cli {

enum class Command : uint8_t { kHelp, kVersion, kRun, kBench, kInspect, kTune };

// NAME=FILE, or NAME alone.
struct NamedFile {
  // Both may hold '='. This splits the two again, after the longest name that `graph` has.
  NamedFile In(const Graph& graph) const;

  std::string name;
  std::string file;
};

struct CommandLine {
  Command command = Command::kHelp;
  Command topic = Command::kHelp;  // The command that help is wanted for.
  std::string model;
  std::vector<NamedFile> feeds;
  std::vector<NamedFile> fetches;
  std::vector<std::string> inits;
  std::string signature;
  SessionOptions session;
  std::optional<double> timeout;  // In seconds.
  std::optional<int> runs;
  bool json = false;
  bool profile = false;
  std::string trace;
  bool plan = false;
  bool dot = false;
  std::optional<int> depth;
  bool train = false;
  std::optional<double> minutes;

  // An option's value is the next word, or follows '='.
  static Result<CommandLine> Parse(std::span<const std::string_view> words);
};

}  // namespace weir::cli

#endif  // WEIR_TOOLS_COMMAND_LINE_H_
