// Gives a pretrained BERT-like model a new head, and fine-tunes both to tell what a text is about.

#include <algorithm>
#include <filesystem>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "weir/examples/embedding/word_pieces.h"
#include "weir/examples/training/console.h"

ABSL_FLAG(std::string, model, "model.onnx", "Such as all-MiniLM-L6-v2's");
ABSL_FLAG(std::string, vocabulary, "vocab.txt", "");
ABSL_FLAG(std::vector<std::string>, topics,
          std::vector<std::string>({"computers", "food", "law", "politics", "science", "sports"}),
          "Files in the folder");
ABSL_FLAG(int, epochs, 2, "");
ABSL_FLAG(int, lora_rank, 0, "Above 0, only adapters and the head are trained");
ABSL_FLAG(std::string, output, "classifier", "The folder for the model and the logs");

namespace examples {
namespace {

using namespace weir;  // NOLINT(google-build-using-namespace)

constexpr std::string_view kUsage =
    "usage: classify FOLDER\nFOLDER has a file for each topic, whose texts are separated by a line "
    "with a %.";
constexpr int64_t kBatch = 16, kLongest = 64;

struct Text {
  std::vector<int64_t> tokens;
  int64_t topic;
};

std::vector<Text> ReadTexts(const std::filesystem::path& folder) {
  const WordPieces pieces = Must(WordPieces::Read(absl::GetFlag(FLAGS_vocabulary)));
  std::vector<Text> texts;
  for (int64_t topic = 0; const std::string& name : absl::GetFlag(FLAGS_topics)) {
    for (const std::string_view text :
         absl::StrSplit(ReadText(folder / name), "\n%\n", absl::SkipWhitespace())) {
      std::vector<int64_t>& tokens = texts.emplace_back(pieces.Encode(text), topic).tokens;
      if (std::ssize(tokens) > kLongest)
        tokens.erase(tokens.begin() + kLongest - 1, tokens.end() - 1);
    }
    ++topic;
  }
  return texts;
}

// A tensor for each input of the graph. Shorter texts are padded.
std::vector<Tensor> BatchOf(std::span<const Text> texts, const std::vector<Output>& inputs) {
  int64_t length = 0;
  for (const Text& text : texts) length = std::max(length, std::ssize(text.tokens));
  std::vector<int64_t> ids, mask, topics;
  for (const Text& text : texts) {
    for (int64_t i = 0; i < length; ++i) {
      mask.push_back(i < std::ssize(text.tokens));
      ids.push_back(mask.back() != 0 ? text.tokens[i] : 0);
    }
    topics.push_back(text.topic);
  }
  const Shape shape = {std::ssize(texts), length};
  std::vector<Tensor> batch;
  for (const Output& input : inputs) {
    const std::string name = input.name();
    batch.push_back(name == "topics"           ? Tensor::Of(topics, {shape[0]})
                    : name == "input_ids"      ? Tensor::Of(ids, shape)
                    : name == "attention_mask" ? Tensor::Of(mask, shape)
                                               : Tensor::Zeros(kInt64, shape));
  }
  return batch;
}

void Main(const std::filesystem::path& folder) {
  std::vector<Text> texts = ReadTexts(folder);
  std::mt19937 random;
  std::ranges::shuffle(texts, random);
  const std::span<Text> held_out = std::span(texts).first(texts.size() / 10),
                        training = std::span(texts).subspan(held_out.size());
  const int64_t batches = std::ssize(training) / kBatch, epochs = absl::GetFlag(FLAGS_epochs),
                rank = absl::GetFlag(FLAGS_lora_rank);
  if (batches == 0) Quit("There are too few texts");

  const Graph model = Must(Load(absl::GetFlag(FLAGS_model)));
  const Graph graph = Must(rank > 0 ? nn::AddLora(model, {{"*/query", "*/value"}}, {.rank = rank})
                                    : nn::MakeTrainable(model));
  FreezeSpec spec;
  for (const Output& input : graph.inputs()) spec.inputs.push_back({input.name(), input});
  const Output mask = ExpandDims(Cast(graph.Find("attention_mask"), kFloat32), 2);
  const Output pooled = Sum(graph.Find("last_hidden_state") * mask, 1) / Sum(mask, 1);
  const Output logits = nn::Dense(
      "head", std::ssize(absl::GetFlag(FLAGS_topics)))(nn::Dropout("dropout", 0.1)(pooled));
  const Output topics = Placeholder(graph, "topics", kInt64, {kAny});
  const Output loss = nn::SoftmaxCrossEntropy(logits, topics, {.smoothing = 0.05}),
               accuracy = nn::Accuracy(logits, topics);
  const nn::Schedule rate =
      nn::Warmup(batches / 10 + 1, nn::CosineDecay(rank > 0 ? 3e-3 : 1e-4, epochs * batches));
  const Output step = nn::Minimize(loss, nn::AdamW{.rate = rate}, {.clip_norm = 1});

  const Session session(graph, OptionsFromFlags());
  const std::vector<Output> inputs = graph.inputs();
  const Plan train = Must(session.Compile({inputs, {loss}, {step}})),
             test = Must(session.Compile({inputs, {accuracy}}));
  const std::filesystem::path output = absl::GetFlag(FLAGS_output);
  EventWriter events = Must(EventWriter::Create(output / "logs"));
  for (int64_t epoch = 0; epoch < epochs; ++epoch) {
    std::ranges::shuffle(training, random);
    ProgressBar bar(absl::StrFormat("epoch %d", epoch + 1), batches, "texts");
    for (int64_t i = 0; i < batches; ++i) {
      const float now =
          FloatOf(Must(train.Run(BatchOf(training.subspan(i * kBatch, kBatch), inputs)))[0]);
      bar.Step(now, kBatch);
      Must(events.Scalar("loss", epoch * batches + i, now));
    }
    const float right = FloatOf(Must(test.Run(BatchOf(held_out, inputs)))[0]);
    bar.Finish(absl::StrFormat("accuracy %.1f%%", 100 * right));
    Must(events.Scalar("accuracy", (epoch + 1) * batches, right));
  }
  spec.outputs = {{"logits", logits}};
  Must(Save(Must(Freeze(session, spec)), output / "model.onnx"));
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  examples::Main(examples::ParseArguments(argc, argv, examples::kUsage));
}
