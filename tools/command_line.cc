#include "weir/tools/command_line.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "weir/core/errors.h"

namespace weir::cli {
namespace {

// Until the graph is known, this splits at the last '='.
bool AddNamedFile(std::string_view text, bool needs_file, std::vector<NamedFile>& list) {
  const size_t split = text.rfind('=');
  const bool has_file = split != std::string_view::npos;
  const NamedFile& added = list.emplace_back(std::string(text.substr(0, split)),
                                             std::string(has_file ? text.substr(split + 1) : ""));
  return !added.name.empty() && (has_file ? !added.file.empty() : !needs_file);
}

bool ParseCount(std::string_view text, int& count) {
  return absl::SimpleAtoi(text, &count) && count > 0;
}

bool ParseTime(std::string_view text, double& time) {
  return absl::SimpleAtod(text, &time) && time > 0 && std::isfinite(time);
}

bool ParseLimit(std::string_view text, Limits& limits) {
  const std::pair<std::string_view, std::string_view> parts =
      absl::StrSplit(text, absl::MaxSplits('=', 1));
  const auto set = [&](std::string_view name, auto& limit) {
    return parts.first == name && absl::SimpleAtoi(parts.second, &limit) && limit > 0;
  };
  return set("file_bytes", limits.file_bytes) || set("nodes", limits.nodes) ||
         set("nesting", limits.nesting) || set("rank", limits.rank) ||
         set("tensor_bytes", limits.tensor_bytes) || set("memory_bytes", limits.memory_bytes) ||
         set("folding_bytes", limits.folding_bytes);
}

struct Option {
  std::string_view name;
  std::string_view value;  // What it takes, for messages. Empty if nothing.
  bool (*apply)(std::string_view value, CommandLine& line);  // False for a bad value.
  std::optional<Command> only_for;
  std::optional<Command> also_for;

  bool IsFor(Command command) const {
    return only_for.value_or(command) == command || also_for == command;
  }
};

constexpr Option kOptions[] = {
    {"--feed", "NAME=FILE.npy",
     [](auto value, auto& line) { return AddNamedFile(value, true, line.feeds); }},
    {"--fetch", "NAME or NAME=FILE.npy",
     [](auto value, auto& line) { return AddNamedFile(value, false, line.fetches); }},
    {"--init", "a node's name",
     [](auto value, auto& line) { return !line.inits.emplace_back(value).empty(); }},
    {"--signature", "a key",
     [](auto value, auto& line) { return !(line.signature = value).empty(); }},
    {"--device", "cpu or gpu",
     [](auto value, auto& line) {
       line.session.device = value == "gpu" ? kGpu : kCpu;
       return value == "cpu" || value == "gpu";
     }},
    {"--threads", "a number above 0",
     [](auto value, auto& line) { return ParseCount(value, line.session.threads); }},
    {"--precision", "full, tf32 or bf16",
     [](auto value, auto& line) {
       line.session.precision = value == "tf32"   ? Precision::kTensorFloat32
                                : value == "bf16" ? Precision::kBFloat16
                                                  : Precision::kFull;
       return value == "full" || line.session.precision != Precision::kFull;
     }},
    {"--direct-convolution", "",
     [](auto, auto& line) { return line.session.direct_convolution = true; }},
    {"--tuning", "predict, measure or off",
     [](auto value, auto& line) {
       line.session.tuning = value == "measure" ? Tuning::kMeasure
                             : value == "off"   ? Tuning::kOff
                                                : Tuning::kPredict;
       return value == "predict" || line.session.tuning != Tuning::kPredict;
     }},
    {"--limit", "a limit's name, '=' and a whole number above 0",
     [](auto value, auto& line) { return ParseLimit(value, line.session.limits); }},
    {"--timeout", "seconds above 0",
     [](auto value, auto& line) { return ParseTime(value, line.timeout.emplace()); }},
    {"--runs", "a number above 0",
     [](auto value, auto& line) { return ParseCount(value, line.runs.emplace()); },
     Command::kBench},
    {"--json", "", [](auto, auto& line) { return line.json = true; }, Command::kBench},
    {"--profile", "", [](auto, auto& line) { return line.profile = true; }, Command::kBench,
     Command::kInspect},
    {"--trace", "a file", [](auto value, auto& line) { return !(line.trace = value).empty(); },
     Command::kBench},
    {"--plan", "", [](auto, auto& line) { return line.plan = true; }, Command::kInspect},
    {"--dot", "", [](auto, auto& line) { return line.dot = true; }, Command::kInspect},
    {"--depth", "a number above 0",
     [](auto value, auto& line) { return ParseCount(value, line.depth.emplace()); },
     Command::kInspect},
    {"--train", "", [](auto, auto& line) { return line.train = true; }, Command::kTune},
    {"--minutes", "a number above 0",
     [](auto value, auto& line) { return ParseTime(value, line.minutes.emplace()); },
     Command::kTune},
};

Result<Command> ParseCommand(std::string_view word) {
  if (word == "run") return Command::kRun;
  if (word == "bench") return Command::kBench;
  if (word == "inspect") return Command::kInspect;
  if (word == "tune") return Command::kTune;
  return InvalidArgument("there is no command '", word, "'");
}

// Applies the option at words[i], and leaves `i` at the last word that it took.
Status ParseOption(std::span<const std::string_view> words, size_t& i, CommandLine& line) {
  const std::string_view word = words[i], name = word.substr(0, word.find('='));
  const Option* option = std::ranges::find(kOptions, name, &Option::name);
  if (option == std::end(kOptions) || !option->IsFor(line.command)) {
    return InvalidArgument(words[0], " has no option ", name);
  }
  std::string_view value;
  if (name != word) {
    if (option->value.empty()) return InvalidArgument(name, " takes no value");
    value = word.substr(name.size() + 1);
  } else if (!option->value.empty()) {
    if (++i == words.size()) return InvalidArgument(name, " takes ", option->value);
    value = words[i];
  }
  if (option->apply(value, line)) return {};
  return InvalidArgument(name, " takes ", option->value, ", not '", value, "'");
}

}  // namespace

NamedFile NamedFile::In(const Graph& graph) const {
  for (NamedFile split = *this;;) {
    if (graph.Find(split.name).ok()) return split;
    const size_t at = split.name.rfind('=');
    if (at == std::string::npos) return *this;
    split = {split.name.substr(0, at), absl::StrCat(split.name.substr(at + 1), "=", split.file)};
  }
}

Result<CommandLine> CommandLine::Parse(std::span<const std::string_view> words) {
  CommandLine line;
  if (words.empty()) return InvalidArgument("no command was given");
  const auto asks_for_help = [](std::string_view word) { return word == "--help" || word == "-h"; };
  if (words[0] == "help" || std::ranges::any_of(words, asks_for_help)) {
    for (const std::string_view word : words) {
      if (const Result<Command> topic = ParseCommand(word); topic.ok()) {
        return CommandLine{.topic = *topic};
      }
    }
    return line;
  }
  if (words[0] == "--version") return CommandLine{.command = Command::kVersion};

  WEIR_ASSIGN_OR_RETURN(line.command, ParseCommand(words[0]));
  for (size_t i = 1; i < words.size(); ++i) {
    if (words[i].starts_with('-')) {
      WEIR_RETURN_IF_ERROR(ParseOption(words, i, line));
    } else if (line.model.empty()) {
      line.model = words[i];
    } else {
      return InvalidArgument("two models were given: '", line.model, "' and '", words[i], "'");
    }
  }
  if (line.train && !line.model.empty()) return InvalidArgument("--train takes no model");
  if (!line.train && line.model.empty()) return InvalidArgument("no model was given");
  if (!line.train && line.minutes) return InvalidArgument("--minutes goes with --train");
  if (line.json && line.profile) return InvalidArgument("--json and --profile do not go together");
  if (line.command == Command::kInspect && !line.dot && (line.depth || line.profile)) {
    return InvalidArgument(line.depth ? "--depth" : "--profile", " goes with --dot");
  }
  return line;
}

}  // namespace weir::cli
