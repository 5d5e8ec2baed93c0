// Teaches a pretrained language model the manner of a text file, with LoRA, and has it write some.

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <numeric>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "absl/flags/flag.h"
#include "weir/examples/finetuning/byte_pairs.h"
#include "weir/examples/training/console.h"

ABSL_FLAG(std::string, model, "model.onnx",
          "A decoder from Optimum, such as SmolLM2-135M's, in floats or in 4 bits");
ABSL_FLAG(std::string, tokenizer, ".", "The folder with vocab.json and merges.txt");
ABSL_FLAG(std::vector<std::string>, layers, std::vector<std::string>({"*/q_proj", "*/v_proj"}),
          "Those that get adapters");
ABSL_FLAG(int, steps, 100, "");
ABSL_FLAG(int, tokens, 256, "In each step");
ABSL_FLAG(std::string, output, "imitation", "The folder for the adapters and the logs");

namespace examples {
namespace {

using namespace weir;  // NOLINT(google-build-using-namespace)

constexpr std::string_view kUsage = "usage: imitate TEXT_FILE";

// A tensor for each input of the graph, for all but the last of `tokens`, and with no past.
std::vector<Tensor> BatchOf(std::span<const int64_t> tokens, const std::vector<Output>& inputs) {
  const int64_t count = std::ssize(tokens) - 1;
  std::vector<Tensor> batch;
  for (const Output& input : inputs) {
    const std::string name = input.name();
    std::vector<int64_t> values(count, 1);
    if (name == "position_ids") std::iota(values.begin(), values.end(), 0);
    if (name == "input_ids" || name == "next_ids")
      std::copy_n(tokens.begin() + (name == "next_ids"), count, values.begin());
    const Shape shape = input.shape();
    batch.push_back(shape.rank() == 4 ? Tensor::Zeros(input.dtype(), {1, shape[1], 0, shape[3]})
                                      : Tensor::Of(values, {1, count}));
  }
  return batch;
}

// Returns the model with its adapters frozen in.
Graph Train(const Graph& model, std::span<const int64_t> tokens) {
  const Graph graph = Must(nn::AddLora(model, {absl::GetFlag(FLAGS_layers)}));
  FreezeSpec spec;
  for (const Output& input : graph.inputs()) spec.inputs.push_back({input.name(), input});
  for (const Output& output : graph.outputs()) spec.outputs.push_back({output.name(), output});
  const int64_t steps = absl::GetFlag(FLAGS_steps), length = absl::GetFlag(FLAGS_tokens);
  const Output loss = nn::SoftmaxCrossEntropy(graph.Find("logits"),
                                              Placeholder(graph, "next_ids", kInt64, {kAny, kAny}));
  const Output step = nn::Minimize(
      loss, nn::AdamW{.rate = nn::Warmup(steps / 10 + 1, nn::CosineDecay(2e-3, steps))},
      {.clip_norm = 1});

  const Session session(graph, OptionsFromFlags());
  const std::vector<Output> inputs = graph.inputs();
  const Plan plan = Must(session.Compile({inputs, {loss}, {step}}));
  const std::filesystem::path output = absl::GetFlag(FLAGS_output);
  EventWriter events = Must(EventWriter::Create(output / "logs"));
  std::mt19937 random;
  for (int64_t done = 0; done < steps;) {
    const int64_t end = std::min(done + steps / 4 + 1, steps);
    ProgressBar bar("step " + std::to_string(end), end - done, "tokens");
    for (; done < end; ++done) {
      const float now = FloatOf(Must(plan.Run(
          BatchOf(tokens.subspan(random() % (tokens.size() - length), length + 1), inputs)))[0]);
      bar.Step(now, length);
      Must(events.Scalar("loss", done, now));
    }
    bar.Finish();
  }
  Must(nn::SaveAdapters(session, output / "adapters.safetensors"));
  return Must(Freeze(session, spec));
}

void Main(const std::string& path) {
  const std::filesystem::path files = absl::GetFlag(FLAGS_tokenizer);
  const BytePairs pairs =
      Must(BytePairs::Parse(ReadText(files / "vocab.json"), ReadText(files / "merges.txt")));
  const std::vector<int64_t> tokens = pairs.Encode(ReadText(path));
  const int length = absl::GetFlag(FLAGS_tokens);
  if (length < 1 || std::ssize(tokens) <= length)
    Quit(path + " must have more tokens than a step takes");

  Generator generator = Must(Generator::Create(
      Train(Must(Load(absl::GetFlag(FLAGS_model))), tokens), {.session = OptionsFromFlags()}));
  const auto print = [&](int64_t token) {
    return static_cast<bool>(std::cout << pairs.Decode(token) << std::flush);
  };
  const std::span prompt = std::span(tokens).first(std::min(length, 8));
  for (const int64_t token : prompt) print(token);
  Must(generator.Generate(
      prompt, {.max_tokens = 100, .temperature = 0.7F, .top_p = 0.9F, .on_token = print}));
  std::cout << '\n';
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  examples::Main(examples::ParseArguments(argc, argv, examples::kUsage));
}
