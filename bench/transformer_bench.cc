// Times a transformer's training step, and prints a JSON object. It first saves its batches and its
// initial weights in FOLDER, from which time_transformers.py trains the same network on PyTorch.

#include <filesystem>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "weir/bench/training_networks.h"

ABSL_FLAG(std::string, model, "",
          "The ONNX file of MiniLM or of a decoder. Without one it is a small GPT.");
ABSL_FLAG(std::string, folder, "", "Where to save the weights and the batches.");
ABSL_FLAG(int64_t, batch, 16, "");
ABSL_FLAG(int64_t, tokens, 128, "");
ABSL_FLAG(bool, lora, false, "");
ABSL_FLAG(bool, recompute, false, "");
ABSL_FLAG(bool, bfloat16, false, "");
ABSL_FLAG(int, checked_steps, 20, "");
ABSL_FLAG(int, threads, 2, "");

namespace weir {
namespace {

constexpr int64_t kWords = 8000, kWidth = 256, kBlocks = 4, kHeads = 4, kClasses = 4, kBatches = 4;

struct Work {
  Graph graph;
  Output logits;
  bool per_token = true;  // Whether each token has a label, or each sequence.
};

Work Gpt() {
  const Graph graph;
  const Output ids = Placeholder(graph, "input_ids", kInt64, {kAny, absl::GetFlag(FLAGS_tokens)});
  const auto table = [&](std::string_view name, int64_t rows) {
    return Variable(graph, name, nn::Normal(0.02)(graph, name, kFloat32, {rows, kWidth}));
  };
  const Output words = table("words", kWords);
  Output x = Gather(words, ids) + table("positions", ids.shape()[1]);
  for (int block = 0; block < kBlocks; ++block) {
    const NameScope scope(graph, absl::StrCat("block", block));
    x = x + nn::Attention("attention", kWidth, kHeads,
                          {.causal = true})(nn::LayerNorm("first_norm")(x));
    x = x + nn::Dense("down",
                      kWidth)(Gelu(nn::Dense("up", 4 * kWidth)(nn::LayerNorm("second_norm")(x))));
  }
  return {graph, BatchMatMul(nn::LayerNorm("norm")(x), words, {.transpose_b = true})};
}

Work Loaded(const std::string& path) {
  const Graph model = Must(Load(path));
  const bool decodes = model.Find("logits").ok();
  const nn::Selection layers = {decodes ? std::vector<std::string>{"*/q_proj", "*/v_proj"}
                                        : std::vector<std::string>{"*/query", "*/value"}};
  const Graph graph =
      Must(absl::GetFlag(FLAGS_lora) ? nn::AddLora(model, layers) : nn::MakeTrainable(model));
  if (decodes) return {graph, graph.Find("logits")};
  return {graph, nn::Dense("head", kClasses)(Mean(graph.Find("last_hidden_state"), 1)), false};
}

Tensor Integers(const Shape& shape, const std::function<int64_t(int64_t)>& element) {
  std::vector<int64_t> values(shape.num_elements());
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = element(i);
  return Tensor::Of(values, shape);
}

// A decoder has no past.
Tensor FeedFor(const Output& input, const Shape& shape, std::mt19937& random, bool per_token) {
  const std::string name = input.name();
  if (name == "labels" && !per_token)
    return Integers({shape[0]}, [&](int64_t) { return random() % kClasses; });
  if (name == "labels" || name == "input_ids")
    return Integers(shape, [&](int64_t) { return random() % kWords; });
  if (input.dtype() != kInt64)
    return Tensor::Zeros(input.dtype(), {shape[0], input.shape()[1], 0, input.shape()[3]});
  return Integers(shape, [&](int64_t i) {
    return name == "position_ids" ? i % shape[1] : name == "attention_mask";
  });
}

// Exporters give a kernel no name of its own, so it takes its layer's.
void SaveWeights(const Session& session, const Graph& graph, const std::filesystem::path& folder) {
  for (const nn::WeightInfo& weight : nn::Weights(graph)) {
    const std::string_view name =
        weight.name.starts_with("onnx::") ? absl::StripPrefix(weight.layers[0], "/") : weight.name;
    const Tensor value = Must(Must(session.Compile({.fetches = {weight.value}})).Run({}))[0];
    Check(SaveNpy(value, folder / absl::StrCat(weight.trainable ? "trained." : "frozen.",
                                               absl::StrReplaceAll(name, {{"/", "."}}), ".npy")));
  }
}

void Main() {
  const std::string model = absl::GetFlag(FLAGS_model);
  const std::filesystem::path folder = absl::GetFlag(FLAGS_folder);
  const auto [graph, logits, per_token] = model.empty() ? Gpt() : Loaded(model);
  const Output loss = nn::SoftmaxCrossEntropy(
      logits, Placeholder(graph, "labels", kInt64, Shape::UnknownSizes(per_token ? 2 : 1)));
  nn::StepOptions options;
  if (absl::GetFlag(FLAGS_recompute)) options.recompute = {model.empty() ? "block*" : "*/layer*.*"};
  const Output step = nn::Minimize(
      loss, nn::AdamW{.rate = model.empty() || absl::GetFlag(FLAGS_lora) ? 1e-3 : 2e-5}, options);
  const Session session(graph, {.threads = absl::GetFlag(FLAGS_threads),
                                .precision = absl::GetFlag(FLAGS_bfloat16) ? Precision::kBFloat16
                                                                           : Precision::kFull});
  if (!folder.empty()) SaveWeights(session, graph, folder);
  const Plan plan = Must(session.Compile({graph.inputs(), {loss}, {step}}));

  std::mt19937 random(1);
  std::vector<std::vector<Tensor>> batches(kBatches);
  for (int i = 0; i < kBatches; ++i) {
    for (const Output& input : graph.inputs()) {
      batches[i].push_back(FeedFor(input, {absl::GetFlag(FLAGS_batch), absl::GetFlag(FLAGS_tokens)},
                                   random, per_token));
      if (!folder.empty())
        Check(SaveNpy(batches[i].back(), folder / absl::StrCat(input.name(), ".", i, ".npy")));
    }
  }
  int steps = 0;
  TimeSteps(
      [&] { return *Must(Must(plan.Run(batches[steps++ % kBatches]))[0].view<float>()).begin(); },
      absl::GetFlag(FLAGS_checked_steps));
}

}  // namespace
}  // namespace weir

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  weir::Main();
}
