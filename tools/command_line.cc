// The only file that includes CLI11, which is slow to compile.

#include "weir/tools/command_line.h"

#include <cmath>
#include <functional>
#include <map>

#include "CLI/CLI.hpp"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "weir/core/errors.h"

namespace weir::cli {
namespace {

// What an option does with each value that it is given, and what it takes, for the error.
struct Reader {
  std::string takes;
  std::function<bool(const std::string& value)> read;  // False for a bad value.
};

CLI::Option* Add(CLI::App* app, const std::string& name, const std::string& value,
                 const Reader& reader, const std::string& help) {
  const auto read = [=](const std::string& text) {
    if (reader.read(text)) return;
    throw CLI::ValidationError(absl::StrCat(name, " takes ", reader.takes, ", not '", text, "'"));
  };
  return app->add_option_function<std::string>(name, read, help)
      ->type_name(value)
      ->trigger_on_parse();
}

Reader Text(std::string& to) {
  return {"a name", [&to](const std::string& text) { return !(to = text).empty(); }};
}

Reader Count(auto& to) {
  return {"a whole number above 0", [&to](const std::string& text) {
            int count = 0;
            return absl::SimpleAtoi(text, &count) && (to = count) > 0;
          }};
}

Reader Index(std::optional<int>& to) {
  return {"a whole number from 0", [&to](const std::string& text) {
            return absl::SimpleAtoi(text, &to.emplace()) && *to >= 0;
          }};
}

Reader Time(std::optional<double>& to) {
  return {"a number above 0", [&to](const std::string& text) {
            return absl::SimpleAtod(text, &to.emplace()) && *to > 0 && std::isfinite(*to);
          }};
}

template <typename T>
Reader OneOf(const std::string& takes, T& to, const std::map<std::string, T>& choices) {
  return {takes, [&to, choices](const std::string& text) {
            if (choices.contains(text)) to = choices.at(text);
            return choices.contains(text);
          }};
}

// NAME=VALUE, split at the last '='.
Reader Named(const std::string& takes,
             const std::function<bool(const std::string& name, const std::string& value)>& read) {
  return {takes, [read](const std::string& text) {
            const size_t at = text.rfind('=');
            return at != std::string::npos && at != 0 &&
                   read(text.substr(0, at), text.substr(at + 1));
          }};
}

Reader Files(std::vector<NamedFile>& list, bool needs_file) {
  const auto add = [&list](const std::string& name, const std::string& file) {
    return !list.emplace_back(name, file).file.empty();
  };
  Reader named = Named("NAME=FILE.npy", add);
  if (needs_file) return named;
  return {"NAME or NAME=FILE.npy", [named, &list](const std::string& text) {
            if (text.find('=') != std::string::npos) return named.read(text);
            return !list.emplace_back(text).name.empty();
          }};
}

bool ParseSize(std::string_view text, int64_t& size) {
  return absl::SimpleAtoi(text, &size) && size >= 0;
}

void AddSizeOptions(CLI::App* app, CommandLine& line) {
  const auto shape = [&line](const std::string& name, const std::string& sizes) {
    Shape& shape = line.shapes[name] = {};
    if (sizes.empty()) return true;
    for (const std::string_view text : absl::StrSplit(sizes, absl::ByAnyChar("x,"))) {
      int64_t size = 0;
      if (!ParseSize(text, size)) return false;
      shape.push_back(size);
    }
    return true;
  };
  const auto size = [&line](auto& name, auto& text) { return ParseSize(text, line.sizes[name]); };
  Add(app, "--shape", "NAME=1x128", Named("an input's name and shape, as in ids=1x128", shape),
      "The shape of an input that is not fed.");
  Add(app, "--size", "NAME=N", Named("a symbolic size and a whole number, as in batch=8", size),
      "Set a symbolic size in every input that has it. The default is 1.");
}

void AddCommonOptions(CLI::App* app, CommandLine& line) {
  SessionOptions& session = line.session;
  const auto limit = [&limits = session.limits](const std::string& name, const std::string& text) {
    const auto set = [&](std::string_view own, auto& field) {
      return name == own && absl::SimpleAtoi(text, &field) && field > 0;
    };
    return set("file_bytes", limits.file_bytes) || set("nodes", limits.nodes) ||
           set("nesting", limits.nesting) || set("rank", limits.rank) ||
           set("tensor_bytes", limits.tensor_bytes) || set("memory_bytes", limits.memory_bytes) ||
           set("folding_bytes", limits.folding_bytes);
  };
  const auto init = [&line](auto& node) { return !line.inits.emplace_back(node).empty(); };
  Add(app, "MODEL", "", Text(line.model),
      "An .onnx file, a GraphDef in a .pb or a .pbtxt file, or a SavedModel's folder.");
  Add(app, "--feed", "NAME=FILE.npy", Files(line.feeds, true),
      "Give a tensor its value. NAME is \"node\" or \"node:1\".");
  Add(app, "--feeds", "FOLDER|FILE.npz", Text(line.feed_set),
      "Feed the inputs from a folder with a NAME.npy for each, or from an archive.");
  Add(app, "--fetch", "NAME[=FILE.npy]", Files(line.fetches, false),
      "Print a tensor, or save it. The default is the model's outputs.");
  Add(app, "--init", "NODE", {"a node's name", init}, "Run a node by itself, before the fetches.");
  Add(app, "--signature", "KEY", Text(line.signature),
      "Choose a SavedModel's signature. The default is serving_default.");
  Add(app, "--device", "cpu|gpu",
      OneOf("cpu or gpu", session.device, {{"cpu", kCpu}, {"gpu", kGpu}}),
      "Where to run. The default is cpu.");
  Add(app, "--gpu", "N", Index(session.gpu), "Which GPU --device gpu means. The default is 0.");
  Add(app, "--threads", "N", Count(session.threads),
      "The default is one for each core of a NUMA node.");
  Add(app, "--precision", "full|tf32|f16|bf16",
      OneOf("full, tf32, f16 or bf16", session.precision,
            {{"full", Precision::kFull},
             {"tf32", Precision::kTensorFloat32},
             {"f16", Precision::kFloat16},
             {"bf16", Precision::kBFloat16}}),
      "The least that float32 is multiplied and kept in. The default is full.");
  app->add_flag("--direct-convolution", session.direct_convolution,
                "Do without Winograd's algorithms, which are faster but round more.");
  Add(app, "--tuning", "MODE",
      OneOf("predict, measure or off", session.tuning,
            {{"predict", Tuning::kPredict}, {"measure", Tuning::kMeasure}, {"off", Tuning::kOff}}),
      "How kernels are chosen: predict (the default), measure or off.");
  Add(app, "--limit", "NAME=N", Named("a limit's name, '=' and a whole number above 0", limit),
      "Change file_bytes, nodes, nesting, rank, tensor_bytes, memory_bytes or folding_bytes.");
  Add(app, "--timeout", "SECONDS", Time(line.timeout),
      "Fail if loading and running the model take longer.");
}

void AddGenerateOptions(CLI::App* app, CommandLine& line) {
  GenerateOptions& options = line.generate;
  const auto real = [](float& to) -> Reader {
    return {"a number", [&to](const std::string& text) { return absl::SimpleAtof(text, &to); }};
  };
  const auto seed = [&options](const std::string& text) {
    return absl::SimpleAtoi(text, &options.seed);
  };
  const auto stop = [&options](const std::string& text) {
    return ParseSize(text, options.stop_tokens.emplace_back());
  };
  for (const char* other : {"--fetch", "--init"}) app->remove_option(app->get_option(other));
  Add(app, "--prompt", "IDS.npy", Text(line.prompt), "The token ids to continue.")->required();
  Add(app, "--tokens", "N", Count(options.max_tokens), "How many to add. The default is 128.");
  Add(app, "--out", "IDS.npy", Text(line.out), "Save the new ids, instead of printing them.");
  CLI::Option* json = app->add_flag("--json", line.json, "Print one JSON object, with the times.");
  app->add_flag("--plan", line.plan, "Print the steps that a token takes too.")->excludes(json);
  Add(app, "--temperature", "T", real(options.temperature),
      "Draw each token. The default, 0, takes the likeliest.");
  Add(app, "--top-k", "N", Count(options.top_k), "Draw only from the N likeliest.");
  Add(app, "--top-p", "P", real(options.top_p),
      "Draw only from the likeliest whose chances come to P.");
  Add(app, "--repetition-penalty", "R", real(options.repetition_penalty),
      "Above 1, make repeats less likely.");
  Add(app, "--seed", "N", {"a whole number from 0", seed}, "For the draws. The default is 0.");
  Add(app, "--stop", "ID", {"a token id", stop}, "End after this token.");
  app->add_flag("--float16-cache", line.float16_cache,
                "Keep the keys and values in half the memory.");
  Add(app, "--encoder", "FILE", Text(line.encoder),
      "The encoder of the model, whose inputs are then fed.");
}

void AddCommands(CLI::App& app, CommandLine& line) {
  const auto add = [&](Command command, const std::string& name, const char* summary,
                       const char* examples) {
    CLI::App* own = app.add_subcommand(name, summary);
    own->usage("Usage: weir " + name + " MODEL [OPTION]...");
    own->footer(absl::StrCat("Examples:\n", examples));
    own->callback([&line, command] { line.command = command; });
    AddCommonOptions(own, line);
    if (command != Command::kRun && command != Command::kGenerate) AddSizeOptions(own, line);
    return own;
  };
  add(Command::kRun, "run", "Run a model once, and print or save what it fetches.",
      "  weir run model.onnx --feeds inputs.npz\n"
      "  weir run saved_model --signature embed --feed ids=ids.npy --fetch vectors=vectors.npy");

  CLI::App* bench =
      add(Command::kBench, "bench", "Time a model. Inputs that are not fed are random.",
          "  weir bench model.onnx --size sequence=128 --threads 1\n"
          "  weir bench frozen.pb --shape input=8x224x224x3 --profile");
  Add(bench, "--runs", "N", Count(line.runs), "The runs to time. The default fills two seconds.");
  Add(bench, "--callers", "N", Count(line.callers), "The threads that run the plan at once.");
  bench->add_flag("--json", line.json, "Print one JSON object. With --profile it has every step.");
  bench->add_flag("--profile", line.profile, "Print the time of each op, and the slowest steps.");
  Add(bench, "--trace", "FILE", Text(line.trace), "Save the steps of one run, for Perfetto.");
  bench
      ->add_flag("--scaling", line.scaling,
                 "Print the bound that the plan's tasks put on the speed-up with --threads, even "
                 "if the machine has fewer cores.")
      ->excludes("--callers", "--runs", "--profile", "--trace");

  CLI::App* inspect =
      add(Command::kInspect, "inspect", "List a model's inputs, outputs and ops, or draw it.",
          "  weir inspect model.onnx --size batch=8\n"
          "  weir inspect model.onnx --dot --profile | dot -Tsvg >times.svg");
  inspect->add_flag("--plan", line.plan, "Print the compiled steps too, for bench's feeds.");
  CLI::Option* dot =
      inspect->add_flag("--dot", line.dot,
                        "Print only a picture, for Graphviz: the graph, or with --plan the steps.");
  inspect->add_flag("--profile", line.profile, "Colour the steps by their times.")->needs(dot);
  Add(inspect, "--depth", "N", Count(line.depth), "Fold names after N scopes.")->needs(dot);

  CLI::App* tune =
      add(Command::kTune, "tune", "Find the fastest kernels for a model, for --tuning measure.",
          "  weir tune model.onnx && weir bench model.onnx --tuning measure\n"
          "  weir tune --train --minutes 5");
  CLI::Option* train = tune->add_flag(
      "--train", line.train, "With no model: learn to predict this machine's fastest kernels.");
  Add(tune, "--minutes", "N", Time(line.minutes), "How long to train. The default is 10.")
      ->needs(train);

  CLI::App* quantize = add(Command::kQuantize, "quantize",
                           "Write a model with its weights in integers, and compare the two.",
                           "  weir quantize model.onnx small.pb --weights int4 --feeds inputs.npz\n"
                           "  weir quantize frozen.pb fast.pb --calibrate samples");
  quantize->usage("Usage: weir quantize MODEL OUT [OPTION]...");
  const auto keep = [&line](auto& layer) {
    return !line.quantize.keep_float.emplace_back(layer).empty();
  };
  Add(quantize, "OUT", "", Text(line.out), "The .pb, .pbtxt or .onnx file to write.")->required();
  Add(quantize, "--weights", "int8|int4",
      OneOf("int8 or int4", line.quantize.weights,
            {{"int8", kInt8Weights}, {"int4", kInt4Weights}}),
      "The default is int8.");
  quantize->add_flag("--round-inputs", line.quantize.round_inputs,
                     "Let products round their inputs to 8 bits as they run, as those of int4 do.");
  Add(quantize, "--calibrate", "FOLDER", Text(line.calibration),
      "Quantise the activations too, in the ranges that these samples give.");
  Add(quantize, "--keep", "LAYER", {"a layer's name", keep}, "Leave a layer in float32.");

  CLI::App* convert =
      add(Command::kConvert, "convert", "Freeze a model, and write it as ONNX or as a GraphDef.",
          "  weir convert saved_model model.onnx");
  convert->usage("Usage: weir convert MODEL OUT [OPTION]...");
  Add(convert, "OUT", "", Text(line.out), "The .onnx, .pb or .pbtxt file to write.")->required();

  AddGenerateOptions(
      add(Command::kGenerate, "generate", "Continue a list of token ids with a language model.",
          "  weir generate model.onnx --prompt ids.npy --tokens 64 --out new.npy\n"
          "  weir generate decoder.onnx --encoder encoder.onnx --feed input_features=mel.npy "
          "--prompt ids.npy"),
      line);
}

}  // namespace

Result<CommandLine> CommandLine::Parse(std::span<const std::string_view> words) {
  CommandLine line;
  CLI::App app("Runs, times, describes, tunes and quantises models, and generates with them.",
               "weir");
  app.usage("Usage: weir COMMAND MODEL [OPTION]...");
  app.footer("Example:\n  weir run model.onnx --feed input=image.npy --fetch logits=logits.npy");
  app.get_formatter()->enable_footer_formatting(false);
  app.option_defaults()->disable_flag_override();
  app.set_help_flag("-h,--help", "Show the options, with examples. Each command has its own.");
  app.set_version_flag("--version", "", "Name the libraries, the instruction set and the devices.");
  app.require_subcommand(0, 1);
  AddCommands(app, line);

  std::vector<std::string> reversed(words.rbegin(), words.rend());
  if (!words.empty() && words[0] == "help") {
    reversed.pop_back();
    reversed.insert(reversed.begin(), "--help");
  }
  std::string fault;
  try {
    app.parse(reversed);
    if (line.train != line.model.empty()) {
      fault = line.train ? "--train takes no model" : "no model was given";
    }
  } catch (const CLI::CallForHelp&) {
    return CommandLine{.help = app.help()};
  } catch (const CLI::CallForVersion&) {
    return CommandLine{.command = Command::kVersion};
  } catch (const CLI::ParseError& error) {
    fault = absl::StripPrefix(error.what(), "weir: ");
  }
  if (app.get_subcommands().empty()) {
    fault = words.empty() ? "no command was given"
                          : absl::StrCat("there is no command '", words[0], "'");
    return InvalidArgument(fault, "\n\n", app.help());
  }
  if (fault.empty()) return line;
  const CLI::App& command = *app.get_subcommands()[0];
  return InvalidArgument(fault, "\n\n", command.get_usage(), "\nFor the options, run: weir ",
                         command.get_name(), " --help\n");
}

}  // namespace weir::cli
