// Trains a small convolutional network on Fashion-MNIST, with checkpoints, TensorBoard and export.
// Built as fashion_mnist_mpi and started by mpirun, its ranks share each batch.

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <numeric>
#include <optional>
#include <random>

#include "absl/flags/flag.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "weir/examples/training/console.h"
#include "weir/examples/training/idx.h"
#include "weir/mpi/mpi.h"
#include "weir/weir.h"

ABSL_FLAG(std::string, out, "fashion_mnist.out", "The folder for the checkpoint, events and model");
ABSL_FLAG(int, gpus, 1, "With --gpu: how many each host has, for its ranks to take in turn");
ABSL_FLAG(int, epochs, 15, "How many times to go through the images");

namespace examples {
namespace {

using namespace weir;

constexpr std::string_view kUsage =
    "Usage: fashion_mnist FOLDER\n"
    "FOLDER has the IDX files. Debian's dataset-fashion-mnist puts them in "
    "/usr/share/datasets/fashion-mnist.\nIt goes on from the checkpoint in --out, if there is one.";

constexpr int64_t kBatch = 64;

struct Dataset {
  Dataset(const std::filesystem::path& folder, const std::string& part)
      : images(Must(ReadIdx(folder, part + "-images-idx3-ubyte"))),
        labels(Must(ReadIdx(folder, part + "-labels-idx1-ubyte"))) {
    if (size() > 0 && labels.shape().rank() == 1 && images.shape() == Shape{size(), 28, 28}) return;
    Quit(absl::StrCat("The '", part, "' files should have 28x28 images and a label for each, not ",
                      images.shape(), " and ", labels.shape()));
  }

  int64_t size() const { return labels.num_elements(); }
  int64_t batches() const { return (size() + kBatch - 1) / kBatch; }

  Tensor images;
  Tensor labels;
};

Output Network(const Output& image) {
  Output x = nn::MaxPool(Relu(nn::Conv2D("conv1", 10, {5, 5})(image)), {.window = {2, 2}});
  x = nn::MaxPool(Relu(nn::Conv2D("conv2", 16, {5, 5})(x)), {.window = {2, 2}});
  x = Relu(nn::Dense("dense1", 80)(nn::Flatten(x)));
  return nn::Dense("dense2", 10)(x);
}

// Calls step(inputs, count) with the feeds of each batch. The order depends only on the seed.
void ForEachBatch(const Dataset& data, int seed, const auto& step) {
  std::vector<int32_t> order(data.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, std::mt19937(seed));
  for (int64_t first = 0; first < data.size(); first += kBatch) {
    const int64_t count = std::min(kBatch, data.size() - first);
    step(std::array{data.images, data.labels, Tensor::Borrow(&order[first], {count})}, count);
  }
}

// The epoch after which the checkpoint was saved, or 0 if there is none. Only rank 0 needs the
// file.
int Resume(const Graph& graph, const Session& session, const std::filesystem::path& checkpoint) {
  const Output exists = mpi::Broadcast(Const(graph, std::filesystem::exists(checkpoint)));
  if (!Must(Must(session.Run({}, {exists}))[0].view<bool>())[0]) return 0;
  int epoch = 0;
  if (!absl::SimpleAtoi(Must(mpi::RestoreCheckpoint(session, checkpoint))["epoch"], &epoch)) {
    Quit(checkpoint.native() + " does not say which epoch it is from");
  }
  if (mpi::Rank() == 0) {
    std::cout << "Going on after epoch " << epoch << " from " << checkpoint.native() << '\n';
  }
  return epoch;
}

void Train(const std::filesystem::path& folder, const std::filesystem::path& out, int epochs) {
  const Dataset train(folder, "train"), test(folder, "t10k");

  // A feed is never copied, so each run is given all the images, and picks its batch from them.
  const Graph graph;
  const Output all_images = Placeholder(graph, "all_images", kUInt8, {kAny, 28, 28});
  const Output all_labels = Placeholder(graph, "all_labels", kUInt8, {kAny});
  const Output batch = Placeholder(graph, "batch", kInt32, {kAny});
  const auto pick = [&](const Output& all) {
    const DeviceScope host(graph, kCpu);  // Only the rank's shard of the batch need go to a GPU.
    return Gather(all, StridedSlice(batch, {mpi::Rank()}, {0}, {mpi::Size()}, {.end_mask = 1}));
  };
  const Output image = ExpandDims(Cast(pick(all_images), kFloat32) / 255, 3);
  const Output labels = pick(all_labels);
  const Output logits = Network(image);

  // Shards may differ in size, or be empty. With these weights the mean over the ranks is the mean
  // over the batch, so the number of ranks changes nothing but rounding.
  const Output weight =
      Cast(NumElementsOf(labels) * mpi::Size(), kFloat32) / Cast(NumElementsOf(batch), kFloat32);
  const auto weighted = [&](const Output& x) { return Select(Greater(weight, 0), x * weight, 0); };
  const auto over_ranks = [](const Output& x) { return mpi::AllReduce(x, mpi::kMean); };
  const Output loss = weighted(nn::SoftmaxCrossEntropy(logits, labels));

  SessionOptions options = OptionsFromFlags();
  options.gpu = mpi::LocalRank() % std::max(absl::GetFlag(FLAGS_gpus), 1);
  const Session session(graph, options);
  const nn::Schedule rate = nn::CosineDecay(0.004, epochs * train.batches());
  const Output step = mpi::Minimize(session, loss, nn::AdamW{.rate = rate, .weight_decay = 0.05});
  const TensorRefs feeds = {all_images, all_labels, batch};
  const Plan learn = Must(session.Compile({feeds, {over_ranks(loss)}, {step}}));
  const Plan score =
      Must(session.Compile({feeds, {over_ranks(weighted(nn::Accuracy(logits, labels)))}}));

  const bool reports = mpi::Rank() == 0;
  std::optional<EventWriter> events;
  if (reports) events = Must(EventWriter::Create(out));
  const std::filesystem::path checkpoint = out / "checkpoint.safetensors";

  for (int epoch = Resume(graph, session, checkpoint) + 1; epoch <= epochs; ++epoch) {
    ProgressBar bar(absl::StrFormat("epoch %2d", epoch), train.batches(), "images");
    ForEachBatch(train, epoch, [&](std::span<const Tensor> inputs, int64_t count) {
      const float batch_loss = FloatOf(Must(learn.Run(inputs))[0]);
      if (reports) bar.Step(batch_loss, count);
    });
    double accuracy = 0;
    ForEachBatch(test, 0, [&](std::span<const Tensor> inputs, double count) {
      accuracy += FloatOf(Must(score.Run(inputs))[0]) * count / static_cast<double>(test.size());
    });
    if (!reports) continue;
    Must(events->Scalar("loss", epoch, bar.mean_loss()));
    Must(events->Scalar("accuracy", epoch, accuracy));
    for (const Output& variable : TrainableVariables(graph)) {
      Must(events->Histogram(variable.name(), epoch, Must(session.store().Get(variable.name()))));
    }
    Must(SaveCheckpoint(session, checkpoint, {{"epoch", absl::StrCat(epoch)}}));
    bar.Finish(absl::StrFormat("test accuracy %.2f%%", 100 * accuracy));
  }
  if (!reports) return;

  const Graph frozen = Must(Freeze(session, {{{"image", image}}, {{"logits", logits}}}));
  Must(Save(frozen, out / "frozen.pb"));
  std::cout << "Wrote " << (out / "frozen.pb").native() << '\n';
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  const std::string folder = examples::ParseArguments(argc, argv, examples::kUsage);
  examples::Must(weir::mpi::Init());
  examples::Train(folder, absl::GetFlag(FLAGS_out), absl::GetFlag(FLAGS_epochs));
}
