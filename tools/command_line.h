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

inline constexpr std::string_view kUsage = R"(Usage:
  weir run MODEL [OPTION]...      Run a model once.
  weir bench MODEL [OPTION]...    Time a model. Feeds that are not given are random.
  weir inspect MODEL [OPTION]...  List a model's inputs, likely outputs and ops.
  weir tune MODEL [OPTION]...     Find the fastest kernels for a model, for --tuning measure.
  weir tune --train [OPTION]...   Learn to predict the fastest kernels of this machine.

MODEL is an .onnx file, a TensorFlow GraphDef in a .pb or a .pbtxt file, or a SavedModel's folder.

Options:
  --feed NAME=FILE.npy     Give a tensor its value. NAME is "node" or "node:1".
  --fetch NAME[=FILE.npy]  Print a tensor, or save it. The default is the model's outputs.
  --init NODE              Run a node by itself, before the fetches.
  --signature KEY          Choose a SavedModel's signature. The default is serving_default.
  --device cpu|gpu         Where to run. The default is cpu.
  --threads N              The default is one for each core.
  --precision P            The least that float32 is multiplied in: full (the default), tf32 or bf16.
  --direct-convolution     Do without Winograd's algorithm, which is faster but rounds more.
  --tuning MODE            How kernels are chosen: predict (the default), measure or off.
  --runs N                 bench: the runs to time. The default fills two seconds.
  --json                   bench: print one JSON object.
  --profile                bench: print each step's time beside this machine's limits.
  --trace FILE             bench: save the steps of one run, for Perfetto.
  --plan                   inspect: print the compiled steps too.
  --minutes N              tune --train: the time to spend on measuring. The default is 10.
)";

enum class Command : uint8_t { kHelp, kRun, kBench, kInspect, kTune };

// NAME=FILE, or NAME alone.
struct NamedFile {
  std::string name;
  std::string file;
};

struct CommandLine {
  Command command = Command::kHelp;
  std::string model;
  std::vector<NamedFile> feeds;
  std::vector<NamedFile> fetches;
  std::vector<std::string> inits;
  std::string signature;
  SessionOptions session;
  std::optional<int> runs;
  bool json = false;
  bool profile = false;
  std::string trace;
  bool plan = false;
  bool train = false;
  std::optional<double> minutes;

  // An option's value is the next word, or follows '='.
  static Result<CommandLine> Parse(std::span<const std::string_view> words);
};

}  // namespace weir::cli

#endif  // WEIR_TOOLS_COMMAND_LINE_H_
