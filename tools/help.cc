#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "weir/tools/commands.h"

namespace weir::cli {
namespace {

constexpr std::string_view kOverview = R"(Usage:
  weir run MODEL [OPTION]...      Run a model once.
  weir bench MODEL [OPTION]...    Time a model.
  weir inspect MODEL [OPTION]...  List a model's inputs, outputs and ops, or draw it.
  weir tune MODEL [OPTION]...     Find the fastest kernels for a model.
  weir tune --train [OPTION]...   Learn to predict the fastest kernels of this machine.
  weir COMMAND --help             Show a command's options, with examples.
  weir --version                  Name the libraries, the instruction set and the devices.

Example:
  weir run model.onnx --feed input=image.npy --fetch logits=logits.npy

Options of every command:
)";

constexpr std::string_view kRun = R"(Usage: weir run MODEL [OPTION]...

Runs a model once, and prints or saves what it fetches.

Examples:
  weir run model.onnx --feed input=image.npy
  weir run saved_model --signature embed --feed ids=ids.npy --fetch vectors=vectors.npy

Options:
)";

constexpr std::string_view kBench = R"(Usage: weir bench MODEL [OPTION]...

Times a model. Feeds that are not given are random, with 1 for each unknown size.

Examples:
  weir bench model.onnx --threads 1
  weir bench frozen.pb --feed input=batch.npy --profile

Options:
  --runs N                 The runs to time. The default fills two seconds.
  --json                   Print one JSON object.
  --profile                Print each step's time beside this machine's limits.
  --trace FILE             Save the steps of one run, for Perfetto.
)";

constexpr std::string_view kInspect = R"(Usage: weir inspect MODEL [OPTION]...

Lists a model's inputs, its likely outputs, its ops and those that Weir lacks, or draws it.

Examples:
  weir inspect model.onnx
  weir inspect model.onnx --dot | dot -Tsvg >graph.svg
  weir inspect model.onnx --dot --profile | dot -Tsvg >times.svg

Options:
  --plan                   Print the compiled steps too, for the feeds that bench would use.
  --dot                    Print only a picture, for Graphviz: the graph, or with --plan the steps.
  --profile                With --dot: time the steps, and colour them by their times.
  --depth N                With --dot: fold names after N scopes. The default leaves a few dozen.
)";

constexpr std::string_view kTune = R"(Usage: weir tune MODEL [OPTION]...
       weir tune --train [--minutes N] [--device cpu|gpu] [--threads N] [--precision P]

Times the kernels for a model's products and convolutions, keeps the fastest for --tuning measure,
and compares the three modes. With --train it times random ones, and learns to predict the fastest
on this machine.

Examples:
  weir tune model.onnx && weir bench model.onnx --tuning measure
  weir tune --train --minutes 5

Options:
  --train                  Learn a profile of this machine, for --tuning predict.
  --minutes N              With --train: the time to spend on measuring. The default is 10.
)";

constexpr std::string_view kForAll =
    R"(  --feed NAME=FILE.npy     Give a tensor its value. NAME is "node" or "node:1".
  --fetch NAME[=FILE.npy]  Print a tensor, or save it. The default is the model's outputs.
  --init NODE              Run a node by itself, before the fetches.
  --signature KEY          Choose a SavedModel's signature. The default is serving_default.
  --device cpu|gpu         Where to run. The default is cpu.
  --threads N              The default is one for each core.
  --precision P            The least that float32 is multiplied in: full (the default), tf32 or bf16.
  --direct-convolution     Do without Winograd's algorithm, which is faster but rounds more.
  --tuning MODE            How kernels are chosen: predict (the default), measure or off.
  --limit NAME=N           Change a limit: file_bytes, nodes, nesting, rank, tensor_bytes,
                           memory_bytes or folding_bytes.
  --timeout SECONDS        Fail if loading and running the model take longer.

MODEL is an .onnx file, a TensorFlow GraphDef in a .pb or a .pbtxt file, or a SavedModel's folder.
)";

std::string_view OwnHelpFor(Command command) {
  switch (command) {
    case Command::kRun:
      return kRun;
    case Command::kBench:
      return kBench;
    case Command::kInspect:
      return kInspect;
    case Command::kTune:
      return kTune;
    case Command::kHelp:
    case Command::kVersion:
      break;
  }
  return kOverview;
}

}  // namespace

std::string HelpFor(Command command) { return absl::StrCat(OwnHelpFor(command), kForAll); }

}  // namespace weir::cli
