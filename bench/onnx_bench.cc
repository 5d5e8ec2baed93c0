// Times one ONNX model on one engine, and prints a JSON object. compare_onnx.py runs it for each
// turn.
//
//   onnx_bench stream FOLDER     A recurrent model from make_recurrent_models.py, a frame at a
//   time. onnx_bench lengths MODEL     A BERT model, on a new sequence length in each call.

#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "weir/bench/engine.h"
#include "weir/core/errors.h"
#include "weir/formats/npy.h"

ABSL_FLAG(std::string, onnxruntime, "", "A libonnxruntime.so to time in the place of Weir.");
ABSL_FLAG(bool, io_binding, false, "Whether ONNX Runtime streams with IO binding.");
ABSL_FLAG(int, threads, 1, "The threads that the engine may use.");
ABSL_FLAG(int, longest, 128, "The longest sequence.");
ABSL_FLAG(int, width, 384, "The last size of last_hidden_state.");
ABSL_FLAG(std::string, result, "", "A .npy file for the outputs of the last call.");

namespace weir::bench {
namespace {

Result<std::unique_ptr<Engine>> Open(EngineOptions options) {
  options.threads = absl::GetFlag(FLAGS_threads);
  const std::string library = absl::GetFlag(FLAGS_onnxruntime);
  return library.empty() ? OpenWeir(options)
                         : OpenOnnxRuntime(options, library, absl::GetFlag(FLAGS_io_binding));
}

Result<double> Seconds(const auto& call) {
  const auto start = std::chrono::steady_clock::now();
  WEIR_RETURN_IF_ERROR(call());
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

Status SaveResult(const Tensor& result) {
  const std::string path = absl::GetFlag(FLAGS_result);
  return path.empty() ? Status() : SaveNpy(result, path);
}

Status Stream(const std::filesystem::path& folder) {
  WEIR_ASSIGN_OR_RETURN(const Tensor frames, LoadNpy(folder / "x.npy"));
  WEIR_ASSIGN_OR_RETURN(const Tensor expected, LoadNpy(folder / "y.npy"));
  Tensor x = Tensor::Zeros(kFloat32, {1, 1, frames.shape()[2]});
  const Tensor y = Tensor::Zeros(kFloat32, {1, 1, expected.shape()[2]});
  EngineOptions options{folder / "model.onnx", {"x"}, {"y"}};
  std::vector<Tensor> initial;
  for (const std::string name : {"h", "c"}) {
    if (!exists(folder / (name + ".npy"))) continue;
    WEIR_ASSIGN_OR_RETURN(initial.emplace_back(), LoadNpy(folder / (name + ".npy")));
    options.inputs.push_back(name);
    options.outputs.push_back("next_" + name);
  }
  WEIR_ASSIGN_OR_RETURN(const std::unique_ptr<Engine> engine, Open(options));
  WEIR_ASSIGN_OR_RETURN(const Engine::Stream calls, engine->Carry(x, y, initial));

  Tensor results = Tensor::Zeros(kFloat32, expected.shape());
  const int64_t count = frames.shape()[0];
  const auto stream = [&]() -> Status {
    WEIR_RETURN_IF_ERROR(calls.restart());
    const auto* from = static_cast<const std::byte*>(frames.data());
    auto* to = static_cast<std::byte*>(results.mutable_data());
    for (int64_t i = 0; i < count; ++i, from += x.num_bytes(), to += y.num_bytes()) {
      std::memcpy(x.mutable_data(), from, x.num_bytes());
      WEIR_RETURN_IF_ERROR(calls.step());
      std::memcpy(to, y.data(), y.num_bytes());
    }
    return {};
  };
  std::vector<double> times(25);
  for (double& time : times) {
    WEIR_ASSIGN_OR_RETURN(time, Seconds(stream));
  }
  absl::PrintF("{\"frame_us\": %g}\n", 1e6 * Median(times) / static_cast<double>(count));
  return SaveResult(results);
}

double ResidentMiB() {
  double mapped_pages = 0, resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  return resident_pages * getpagesize() / (1 << 20);
}

// Each length is timed the first time that the engine sees it, and then warm.
Status Lengths(const std::string& model) {
  constexpr int kShortest = 8, kWarmRuns = 3;
  WEIR_ASSIGN_OR_RETURN(
      const std::unique_ptr<Engine> engine,
      Open({model, {"input_ids", "attention_mask", "token_type_ids"}, {"last_hidden_state"}}));
  std::vector<int64_t> lengths(std::max(absl::GetFlag(FLAGS_longest) + 1 - kShortest, 1));
  std::iota(lengths.begin(), lengths.end(), kShortest);
  std::mt19937 random(1);
  std::ranges::shuffle(lengths, random);
  lengths.insert(lengths.begin(), kShortest - 1);  // For the first run, which packs the weights.

  std::vector<std::string> rows;
  std::array<Tensor, 1> outputs;
  for (const int64_t length : lengths) {
    std::vector<int64_t> tokens(length);
    std::ranges::generate(tokens, [&] { return 1000 + random() % 20000; });
    const Shape shape{1, length};
    const std::array inputs = {Tensor::Of(tokens, shape),
                               Tensor::Of(std::vector<int64_t>(length, 1), shape),
                               Tensor::Zeros(kInt64, shape)};
    outputs[0] = Tensor::Zeros(kFloat32, {1, length, absl::GetFlag(FLAGS_width)});
    std::vector<double> times(1 + kWarmRuns);
    for (double& time : times) {
      WEIR_ASSIGN_OR_RETURN(time, Seconds([&] { return engine->Run(inputs, outputs); }));
    }
    if (length < kShortest) continue;
    rows.push_back(absl::StrFormat(
        R"({"length": %d, "new_ms": %g, "warm_ms": %g, "resident_mib": %g})", length,
        1e3 * times[0], 1e3 * Median({times.begin() + 1, times.end()}), ResidentMiB()));
  }
  absl::PrintF("{\"calls\": [%s]}\n", absl::StrJoin(rows, ",\n"));
  return SaveResult(outputs[0]);
}

}  // namespace
}  // namespace weir::bench

int main(int argc, char** argv) {
  const std::vector<char*> words = absl::ParseCommandLine(argc, argv);
  const std::string mode = words.size() == 3 ? words[1] : "";
  if (mode != "stream" && mode != "lengths") {
    std::cerr << "Usage: onnx_bench stream FOLDER | onnx_bench lengths MODEL\n";
    return 2;
  }
  const weir::Status status =
      mode == "stream" ? weir::bench::Stream(words[2]) : weir::bench::Lengths(words[2]);
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}
