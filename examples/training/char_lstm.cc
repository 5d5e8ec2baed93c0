// Trains an LSTM to predict the next byte of a text, and then lets it write.

#include <algorithm>
#include <iostream>
#include <random>

#include "absl/flags/flag.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "weir/examples/training/console.h"
#include "weir/weir.h"

ABSL_FLAG(int, epochs, 20, "How many times to go through the text");
ABSL_FLAG(int, sample, 400, "How many bytes to write");
ABSL_FLAG(double, temperature, 0.7, "The lower, the more it keeps to the likeliest bytes");

namespace examples {
namespace {

using namespace weir;

constexpr std::string_view kUsage = "Usage: char_lstm TEXT_FILE";

constexpr int64_t kSymbols = 256;
constexpr int64_t kUnits = 128;
constexpr int64_t kSteps = 32;  // How far back a gradient goes. The state remembers further.
constexpr int64_t kMostStreams = 32;

// The network over a number of time steps. Training and writing each make one, with one store.
struct Model {
  explicit Model(int64_t steps)
      : bytes(Placeholder(graph, "bytes", kUInt8, {kAny, steps})),
        h(Placeholder(graph, "h", kFloat32, {kAny, kUnits})),
        c(Placeholder(graph, "c", kFloat32, {kAny, kUnits})),
        lstm(nn::Lstm("lstm", kUnits)(nn::Embedding("embedding", kSymbols, 32)(Cast(bytes, kInt32)),
                                      {h, c})),
        logits(nn::Dense("output", kSymbols)(lstm.outputs)) {}

  Graph graph;
  Output bytes, h, c;
  nn::Sequence lstm;
  Output logits;
};

void Train(const std::string& text, const SessionOptions& options) {
  // The text is cut into streams that are read side by side, kSteps bytes at a time.
  const int64_t targets = std::ssize(text) - 1;
  const int64_t streams = std::clamp<int64_t>(targets / (16 * kSteps), 1, kMostStreams);
  const int64_t batches = targets / streams / kSteps;
  const int epochs = absl::GetFlag(FLAGS_epochs);

  const Model model(kSteps);
  const Output next = Placeholder(model.graph, "next", kUInt8, {kAny, kSteps});
  const Output loss = nn::SoftmaxCrossEntropy(model.logits, next);
  const nn::Adam adam{.rate = nn::CosineDecay(0.01, epochs * batches)};
  const Output step = nn::Minimize(loss, adam, {.clip_norm = 1});
  const Plan plan = Must(Session(model.graph, options)
                             .Compile({{model.bytes, next, model.h, model.c},
                                       {loss, model.lstm.state[0], model.lstm.state[1]},
                                       {step}}));

  const auto window = [&](int64_t offset) {
    std::vector<uint8_t> bytes(streams * kSteps);
    for (int64_t i = 0; i < streams; ++i) {
      std::copy_n(&text[i * (targets / streams) + offset], kSteps, &bytes[i * kSteps]);
    }
    return Tensor::Of(bytes, {streams, kSteps});
  };
  for (int epoch = 1; epoch <= epochs; ++epoch) {
    ProgressBar bar(absl::StrFormat("epoch %2d", epoch), batches, "bytes");
    std::vector<Tensor> fetched(3, Tensor::Zeros(kFloat32, {streams, kUnits}));
    for (int64_t offset = 0; offset < batches * kSteps; offset += kSteps) {
      // The state that one run fetched is fed to the next as it is.
      fetched = Must(plan.Run({window(offset), window(offset + 1), fetched[1], fetched[2]}));
      bar.Step(FloatOf(fetched[0]), streams * kSteps);
    }
    bar.Finish();
  }
}

void Write(uint8_t byte, const SessionOptions& options) {
  const Model model(1);
  const Output odds = Softmax(model.logits / absl::GetFlag(FLAGS_temperature));
  const Plan plan = Must(Session(model.graph, options)
                             .Compile({{model.bytes, model.h, model.c},
                                       {odds, model.lstm.state[0], model.lstm.state[1]}}));
  std::mt19937 random;
  std::vector<Tensor> fetched(3, Tensor::Zeros(kFloat32, {1, kUnits}));
  for (int i = 0; i < absl::GetFlag(FLAGS_sample); ++i) {
    std::cout << static_cast<char>(byte);
    fetched = Must(plan.Run({Tensor::Borrow(&byte, {1, 1}), fetched[1], fetched[2]}));
    const TensorView<const float> weights = Must(fetched[0].view<float>());
    byte = std::discrete_distribution<int>(weights.begin(), weights.end())(random);
  }
  std::cout << '\n';
}

void Main(const std::string& path) {
  const std::string text = ReadText(path);
  if (std::ssize(text) <= kSteps)
    Quit(absl::StrCat(path, " must be a file of over ", kSteps, " bytes"));
  if (!(absl::GetFlag(FLAGS_temperature) > 0)) Quit("The temperature must be above 0");

  SessionOptions options = OptionsFromFlags();
  options.store = VariableStore();
  Train(text, options);
  Write(text.front(), options);
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  examples::Main(examples::ParseArguments(argc, argv, examples::kUsage));
}
