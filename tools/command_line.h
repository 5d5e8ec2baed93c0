#ifndef WEIR_TOOLS_COMMAND_LINE_H_
#define WEIR_TOOLS_COMMAND_LINE_H_

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weir/generate/generator.h"
#include "weir/quantize/quantize.h"
#include "weir/session/session.h"

namespace weir::cli {

enum class Command : uint8_t {
  kHelp,
  kVersion,
  kRun,
  kBench,
  kInspect,
  kTune,
  kQuantize,
  kConvert,
  kGenerate
};

// NAME=FILE, split at the last '=', or NAME alone.
struct NamedFile {
  std::string name;
  std::string file;
};

struct CommandLine {
  Command command = Command::kHelp;
  std::string help;  // The text, if that is the command.
  std::string model;
  std::vector<NamedFile> feeds;
  std::string feed_set;  // A folder or an archive.
  std::map<std::string, Shape> shapes;
  std::map<std::string, int64_t> sizes;
  std::vector<NamedFile> fetches;
  std::vector<std::string> inits;
  std::string signature;
  SessionOptions session;
  std::optional<double> timeout;  // In seconds.
  std::optional<int> runs;
  int callers = 1;
  bool scaling = false;
  bool json = false;
  bool profile = false;
  std::string trace;
  bool plan = false;
  bool dot = false;
  std::optional<int> depth;
  bool train = false;
  std::optional<double> minutes;
  std::string out;
  std::string calibration;  // A folder.
  QuantizeOptions quantize;
  std::string prompt;   // A file.
  std::string encoder;  // Likewise.
  bool float16_cache = false;
  GenerateOptions generate;

  // The message of an error ends with the usage.
  static Result<CommandLine> Parse(std::span<const std::string_view> words);
};

}  // namespace weir::cli

#endif  // WEIR_TOOLS_COMMAND_LINE_H_
