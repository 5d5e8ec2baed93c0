#include "weir/tests/fuzz/fuzzers.h"

#include <chrono>
#include <cstdlib>
#include <fstream>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "weir/built_in.h"
#include "weir/core/budget.h"
#include "weir/core/disk_cache.h"
#include "weir/core/errors.h"
#include "weir/core/files/file.h"
#include "weir/formats/onnx/ops/op_table.h"
#include "weir/formats/tensorflow/bundle.h"
#include "weir/ops/tune/timing_harness.h"
#include "weir/ops/tune/tuner.h"
#include "weir/proto/graph.pb.h"
#include "weir/proto/onnx.pb.h"
#include "weir/proto/saved_model.pb.h"
#include "weir/proto/tuning.pb.h"
#include "weir/tests/fuzz/table.h"
#include "weir/tests/ops/host/cases.h"
#include "weir/tools/tuning/subject.h"
#include "weir/weir.h"

namespace weir::fuzz {
namespace {

namespace fs = std::filesystem;

// With these no single step is slow, so an input that takes seconds has found a fault.
constexpr Limits kLimits = {
    .nodes = 5000, .tensor_bytes = 256 << 10, .memory_bytes = 32 << 20, .folding_bytes = 32 << 20};
constexpr auto kTimeout = std::chrono::milliseconds(500);

fs::path Write(const fs::path& path, std::string_view bytes) {
  fs::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

// Zeros, but for some ones: they suit an index, a size and a condition, as far as any values do.
Tensor FeedFor(const Output& input, int64_t free_size) {
  Shape shape = input.shape().has_rank() ? input.shape() : Shape{free_size};
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == kAny) shape.set(axis, free_size);
  }
  if (shape.num_elements() > kLimits.tensor_bytes / 4) return {};
  Tensor feed = Tensor::Zeros(input.dtype(), shape);
  if (!feed.ok() || feed.dtype() == kString) return feed;
  auto* bytes = static_cast<char*>(feed.mutable_data());
  for (size_t i = 0; i < feed.num_bytes(); i += 2 * SizeOf(feed.dtype())) bytes[i] = 1;
  return feed;
}

std::vector<Feed> FeedsFor(const Graph& graph, int64_t free_size) {
  std::vector<Feed> feeds;
  for (const Output& input : graph.inputs()) {
    if (Tensor feed = FeedFor(input, free_size); feed.ok())
      feeds.push_back({input, std::move(feed)});
  }
  return feeds;
}

Status Run(const Graph& graph) {
  const CancelScope deadline(kTimeout);
  const Session session(graph, {.threads = 1, .limits = kLimits});
  const std::vector<Output> outputs = graph.outputs();
  Result<std::vector<Tensor>> results = session.Run(FeedsFor(graph, 2), outputs);
  // One broken node should not keep all the others from running, and a size of 1 broadcasts.
  if (!results.ok() && !outputs.empty()) {
    results = session.Run(FeedsFor(graph, 1), {outputs.back()});
  }
  WEIR_RETURN_IF_ERROR(results.status());
  for (const Tensor& result : *results) std::ignore = result.ToString();
  return {};
}

Status LoadAndRun(const fs::path& path) {
  const Result<Graph> graph = [&] {
    const CancelScope deadline(kTimeout);
    return Load(path, {.limits = kLimits});
  }();
  WEIR_RETURN_IF_ERROR(graph.status());
  // Left to itself, saving may take the 2 GiB that a GraphDef can hold.
  std::ignore = Within(*std::make_shared<Budget>(kLimits), [&] { return SaveToBytes(*graph); });
  return Run(*graph);
}

Status RunOn(const Tensor& tensor) {
  const Graph graph;
  const Output x = Const(graph, tensor);
  if (tensor.dtype() == kString) {
    Equal(x, x);
  } else {
    Abs(Cast(x, kFloat32));
  }
  return Run(graph);
}

Status GraphDef(std::string_view input, const fs::path& folder) {
  return LoadAndRun(Write(folder / (input.starts_with("node") ? "m.pbtxt" : "m.pb"), input));
}

Status Onnx(std::string_view input, const fs::path& folder) {
  if (!fs::exists(folder / kExternalData)) Write(folder / kExternalData, std::string(40'000, '\2'));
  return LoadAndRun(Write(folder / "m.onnx", input));
}

// The copy in `folder` of one of the tests' models.
fs::path CopyOf(const fs::path& original, const fs::path& folder) {
  fs::path copy = folder / original.filename();
  if (fs::exists(copy)) return copy;
  for (const fs::path& file : fs::recursive_directory_iterator(original)) {
    if (!fs::is_directory(file)) Write(copy / file.lexically_relative(original), ContentsOf(file));
  }
  return copy;
}

// Only a model from TensorFlow 2 names its variables by their attributes.
fs::path ModelFor(std::string_view input) {
  return kSavedModels[absl::StrContains(input, "ATTRIBUTES") ? 1 : 0];
}

Status SavedModel(std::string_view input, const fs::path& folder) {
  return LoadAndRun(Write(CopyOf(ModelFor(input), folder) / "saved_model.pb", input));
}

Status VariableBundle(std::string_view input, const fs::path& folder) {
  const std::pair<std::string_view, std::string_view> parts =
      absl::StrSplit(input, absl::MaxSplits(kBeforeShard, 1));
  const bool is_whole_index = parts.first.size() == input.size();
  const std::string index = is_whole_index ? std::string(input) : TableOf(parts.first);
  WEIR_ASSIGN_OR_RETURN(const SortedTable table, ParseSortedTable(index));
  const fs::path model = CopyOf(ModelFor(input), folder) / "saved_model.pb";
  Write(model.parent_path() / "variables/variables.index", index);
  Write(model.parent_path() / "variables/variables.data-00000-of-00001", parts.second);
  // Loading the model takes a hundred times as long, so it is left for bundles that are whole.
  WEIR_ASSIGN_OR_RETURN(Bundle bundle, Bundle::Beside(model));
  WeightReader weights;
  Status status;
  for (const auto& [key, entry] : table) {
    // The header, or a slice of the one partitioned variable.
    if (key.empty() || key[0] == '\0') continue;
    const Result<ConstantPtr> value = bundle.Find(key, key == "parts" ? "5 1,3" : "", weights);
    if (status.ok()) status = value.ok() ? (*value)->Load().status() : value.status();
  }
  return status.ok() ? LoadAndRun(model) : status;
}

// An input that starts with a header, which then ends with a line, gets `magic` and the header's
// length put before it. So the header may grow and shrink.
template <typename Length>
std::string Framed(std::string_view magic, std::string_view input) {
  if (!input.starts_with('{')) return std::string(input);
  return absl::StrCat(magic, BytesOf(static_cast<Length>(input.find('\n') + 1)), input);
}

Status Safetensors(std::string_view input, const fs::path& folder) {
  const fs::path path = Write(folder / "t.safetensors", Framed<uint64_t>("", input));
  WEIR_ASSIGN_OR_RETURN(const TensorFile file, LoadSafetensors(path));
  const Graph graph;
  const Output step = AssignAdd(Variable(graph, "w", Tensor::Zeros(kFloat32, {2, 3})), 1);
  const Session session(graph, {.threads = 1});
  if (RestoreCheckpoint(session, path).ok()) WEIR_RETURN_IF_ERROR(session.Run({}, {step}).status());
  for (const auto& [name, tensor] : file.tensors) WEIR_RETURN_IF_ERROR(RunOn(tensor));
  return {};
}

Status Npy(std::string_view input, const fs::path& folder) {
  constexpr std::string_view kMagic("\x93NUMPY\1\0", 8);
  WEIR_ASSIGN_OR_RETURN(const Tensor tensor,
                        LoadNpy(Write(folder / "t.npy", Framed<uint16_t>(kMagic, input))));
  return RunOn(tensor);
}

// The input is a profile, or else what is kept of the winner of a race. Whatever it says, the
// kernel that is chosen must run.
Status Tuner(std::string_view input, const fs::path& folder) {
  using tune::Workload;
  WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<Device> device, tune::OpenUntuned({.threads = 1}));
  const bool is_profile = !input.starts_with("weir:");
  for (const tune::Kind kind : tune::kKinds) {
    Write(folder / tune::kProfileFolder / tune::ProfileName(device->chip().architecture, kind),
          input);
  }
  tune::Tuner tuner(*device, folder);
  const Sweep axis{3, 1, 1, 1, 1, 5};
  for (const Workload& workload :
       {Workload{.geometry = Workload::Matrices(1, 13, 24, 40)},
        Workload{.geometry = {1, 16, 16, 1, axis, axis}, .convolves = true}}) {
    WEIR_ASSIGN_OR_RETURN(Problem problem, tune::ProblemOf(workload));
    const tune::Subject subject(device, std::move(problem));
    if (!subject.candidate_set) return InvalidArgument("there is nothing to choose from");
    const tune::CandidateSet& candidate_set = *subject.candidate_set;
    if (!is_profile)
      WEIR_RETURN_IF_ERROR(DiskCache(folder / "winners").Write(candidate_set.Key(), input));
    const tune::Choice choice =
        is_profile ? tuner.Predict(candidate_set) : tuner.Measure(candidate_set);
    static auto& tried = *new std::set<std::string>();
    if (!tried.insert(candidate_set.Summary() + candidate_set.NameOf(choice)).second) continue;
    WEIR_ASSIGN_OR_RETURN(tune::TimingHarness harness,
                          tune::TimingHarness::For(*device, subject.problem));
    WEIR_ASSIGN_OR_RETURN(const tune::TimingHarness::Mounted kernel,
                          harness.Mount(candidate_set.CandidateOf(choice)));
    WEIR_RETURN_IF_ERROR(harness.Time(kernel).status());
  }
  return {};
}

// Gives the input to each recorded node that takes strings, in the place of those, and reads it as
// a vocabulary too.
Status Request(std::string_view input, const fs::path& folder) {
  static const auto* const parsers = [] {
    auto* all = new std::vector<std::pair<Graph, Session>>;
    for (const HostCase& c : ReadHostCases()) {
      const Graph graph = *LoadFromBytes(c.graph, GraphFormat::kText);
      if (c.error.empty() && graph.Find("in0").dtype() == kString)
        all->emplace_back(graph, Session(graph, {.threads = 1, .limits = kLimits}));
    }
    return all;
  }();
  Status status = InvalidArgument("nothing takes it");
  for (const auto& [graph, session] : *parsers) {
    const Shape shape = graph.Find("in0").shape();
    const Tensor strings = Tensor::Of(std::vector(shape.num_elements(), std::string(input)), shape);
    if (session.Run({{"in0", strings}}, {}, {"op"}).ok()) status = {};
  }
  const Graph graph;
  const Output table =
      AddOp(graph, "HashTableV2", {}, {{"key_dtype", kString}, {"value_dtype", kFloat32}})[0];
  const Tensor path = Tensor::Scalar(Write(folder / "words.txt", input).native());
  std::ignore = Session(graph, {.threads = 1, .limits = kLimits})
                    .Run({}, {},
                         AddOp(graph, "InitializeTableFromTextFileV2", {table, path},
                               {{"key_index", 0}, {"value_index", 1}}));
  return status;
}

std::vector<std::string_view> NamesOf(const std::vector<const OpDef*>& ops) {
  std::vector<std::string_view> names(ops.size());
  std::ranges::transform(ops, names.begin(), &OpDef::name);
  return names;
}

}  // namespace

std::span<const Fuzzer> Fuzzers() {
  static const auto* const fuzzers = [] {
    const std::vector<std::string_view> ops = NamesOf(BuiltInOps().All());
    return new std::vector<Fuzzer>{
        {"graph_def", GraphDef, GraphDefSeeds, &proto::GraphDef::default_instance(), ops},
        {"onnx", Onnx, OnnxSeeds, &proto::onnx::ModelProto::default_instance(),
         onnx::SupportedOps()},
        {"saved_model", SavedModel, SavedModelSeeds, &proto::SavedModel::default_instance(), ops},
        {"bundle", VariableBundle, BundleSeeds},
        {"safetensors", Safetensors, SafetensorsSeeds},
        {"npy", Npy, NpySeeds},
        {"request", Request, RequestSeeds},
        {"tuner", Tuner, TunerSeeds, &proto::TuningProfile::default_instance()},
    };
  }();
  return *fuzzers;
}

}  // namespace weir::fuzz
