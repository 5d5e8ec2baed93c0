// The fuzzers' first inputs, from the cases of the other tests.

#include <unistd.h>

#include <random>

#include "absl/strings/str_cat.h"
#include "google/protobuf/io/coded_stream.h"
#include "weir/core/disk_cache.h"
#include "weir/core/dtype_table.h"
#include "weir/ops/tune/database.h"
#include "weir/tests/formats/onnx/onnx_testing.h"
#include "weir/tests/fuzz/fuzzers.h"
#include "weir/tests/ops/gradient_cases.h"
#include "weir/tests/ops/host/cases.h"
#include "weir/tests/robustness/random_graph.h"

namespace weir::fuzz {
namespace {

namespace fs = std::filesystem;

// What `save` writes to a file.
std::string Saved(absl::FunctionRef<Status(const fs::path&)> save) {
  const fs::path path = fs::temp_directory_path() / absl::StrCat("weir_seed_", getpid());
  std::string bytes = save(path).ok() ? ContentsOf(path) : "";
  fs::remove(path);
  return bytes;
}

// The case with its floats fed, so that their sizes are free to change, and then its gradients.
Graph GraphOf(const gradient_testing::Case& c, bool with_gradients) {
  const Graph graph;
  std::vector<Output> inputs, floats;
  for (const Tensor& value : c.inputs) {
    const std::string name = absl::StrCat("x", inputs.size());
    inputs.push_back(
        kFloats.contains(value.dtype())
            ? floats.emplace_back(Placeholder(graph, name, value.dtype(), value.shape()))
            : Const(graph, value, name));
  }
  std::vector<Output> results = c.function(inputs).outputs;
  std::erase_if(results, [](const Output& result) { return !kFloats.contains(result.dtype()); });
  if (with_gradients) Gradients(results, floats, {.zeros_if_unreached = true});
  return graph;
}

// Subgraphs, sequences, functions and external data, which no case of a single op has.
std::vector<std::string> WholeOnnxModels() {
  using namespace onnx_text;  // NOLINT(google-build-using-namespace)
  using onnx_text::Attr;
  const auto body = [](std::string_view first, std::string_view rest) {
    return GraphAttr("body",
                     absl::StrCat("input { name: '", first, "' } input { name: 'b' } ", rest));
  };
  const std::string x = In("x", kFloat32, "2 n"), c = "input { name: 'c' } ";
  const std::string count = Int("count", 3), axis = Attr("axis", 1);
  return {
      Serialized(x + In("c", kBool, "") + Out("y") +
                 Op("y", "If", "c",
                    GraphAttr("then_branch", Op("t", "Concat", "x x", axis) + Out("t")) +
                        GraphAttr("else_branch", Out("x")))),
      Serialized(
          x + count + Out("y z") +
          Op("y z", "Loop", "count - x", body("i", c + Op("d", "Add", "c c") + Out("b d d")))),
      Serialized(x + Out("y z") + Weight("zeros", Tensor::Zeros(kFloat32, {2})) +
                 Op("y z", "Scan", "zeros x",
                    body("a", Op("d", "Add", "a b") + Out("d d")) + Attr("num_scan_inputs", 1) +
                        ListAttr("scan_input_axes", {-1}) +
                        ListAttr("scan_output_directions", {1}))),
      Serialized(x + Int("one", 1) + Out("y length") + Op("s", "SplitToSequence", "x one", axis) +
                 Op("item", "SequenceAt", "s one") + Op("t", "SequenceInsert", "s item one") +
                 Op("u", "SequenceErase", "t one") + Op("length", "SequenceLength", "u") +
                 Op("v", "SequenceMap", "u s", body("a", Op("d", "Mul", "a b") + Out("d"))) +
                 Op("y", "ConcatFromSequence", "v", axis + Attr("new_axis", 1))),
      Serialized(x + Out("y has") + Op("maybe", "Optional", "x") +
                 Op("has", "OptionalHasElement", "maybe") + Op("y", "OptionalGetElement", "maybe")),
      Serialized(x + Out("y") + Op("y", "F", "x", "domain: 'my' " + Attr("along", 1)), 18,
                 "functions { domain: 'my' name: 'F' input: 'a' output: 'b' " +
                     Op("b", "Softmax", "a",
                        "attribute { name: 'axis' type: INT ref_attr_name: 'along' }") +
                     " }"),
      Serialized(Out("y") + Op("y", "Neg", "w") +
                 absl::StrCat("initializer { name: 'w' data_type: 1 dims: 5000 data_location: "
                              "EXTERNAL external_data { key: 'offset' value: '4' } "
                              "external_data { key: 'location' value: '",
                              kExternalData, "' } }")),
      Serialized(Out("y") + Op("y", "Neg", "w") + Weight("w", Tensor::Zeros(kFloat32, {4100}))),
  };
}

std::vector<Tensor> SomeTensors() {
  return {Tensor::Of({1.0F, 2.0F, 3.0F, 4.0F, 5.0F, 6.0F}, {2, 3}),
          Tensor::Scalar<int64_t>(-7),
          Tensor::Of({true, false}, {1, 2, 1}),
          Tensor::Zeros(kBFloat16, {0, 4}),
          Tensor::Zeros(kUInt8, {3}),
          Tensor::Zeros(kFloat64, {2, 1, 2})};
}

}  // namespace

std::vector<std::string> GraphDefSeeds() {
  using namespace gradient_testing;  // NOLINT(google-build-using-namespace)
  std::vector<std::string> seeds;
  const auto add = [&](const Graph& graph, GraphFormat format = GraphFormat::kBinary) {
    if (Result<std::string> bytes = SaveToBytes(graph, format); bytes.ok()) seeds.push_back(*bytes);
  };
  for (const HostCase& c : ReadHostCases()) {
    if (c.error.empty()) add(*LoadFromBytes(c.graph, GraphFormat::kText));
  }
  for (const auto cases :
       {ArithmeticCases, ControlCases, ImageCases, IndexingCases, LayerCases, MovementCases}) {
    for (const auto& c : cases()) {
      for (const bool with_gradients : {false, true}) add(GraphOf(c, with_gradients));
    }
  }
  // These have the ops on integers, bools and lists.
  std::vector<std::string> models = WholeOnnxModels();
  for (const onnx_text::Case& c : onnx_text::ReadCases()) {
    models.push_back(c.Model(onnx_text::Case::Feeds::kFirstWithSymbolicSizes));
  }
  for (const std::string& model : models) {
    if (const Result<Graph> graph = LoadFromBytes(model); graph.ok()) add(*graph);
  }
  // And these the patterns that are fused.
  std::minstd_rand random;
  const Draw draw = [&](int count) { return static_cast<int>(random() % count); };
  for (int i = 0; i < 150; ++i) {
    add(RandomGraph::From(draw).graph, i % 50 == 0 ? GraphFormat::kText : GraphFormat::kBinary);
  }
  return seeds;
}

std::vector<std::string> OnnxSeeds() {
  using Feeds = onnx_text::Case::Feeds;
  std::vector<std::string> seeds = WholeOnnxModels();
  for (const onnx_text::Case& c : onnx_text::ReadCases()) {
    for (const Feeds feeds : {Feeds::kNone, Feeds::kFirstWithSymbolicSizes, Feeds::kAll}) {
      seeds.push_back(c.Model(feeds));
    }
  }
  return seeds;
}

std::vector<std::string> SavedModelSeeds() {
  std::vector<std::string> seeds;
  for (const fs::path model : kSavedModels) seeds.push_back(ContentsOf(model / "saved_model.pb"));
  return seeds;
}

std::vector<std::string> BundleSeeds() {
  std::vector<std::string> seeds;
  for (const fs::path model : kSavedModels) {
    const std::string index = ContentsOf(model / "variables/variables.index");
    // The one block and its checksum end where the footer's first handle points.
    uint32_t end = 0;
    google::protobuf::io::CodedInputStream footer(
        reinterpret_cast<const uint8_t*>(index.data() + index.size() - 48), 48);
    if (!footer.ReadVarint32(&end)) continue;
    seeds.push_back(index);
    seeds.push_back(absl::StrCat(index.substr(0, end - 4), kBeforeShard,
                                 ContentsOf(model / "variables/variables.data-00000-of-00001")));
  }
  return seeds;
}

std::vector<std::string> SafetensorsSeeds() {
  std::vector<std::string> seeds = {
      absl::StrCat(R"({"w":{"dtype":"F32","shape":[2,3],"data_offsets":[0,24]},)",
                   R"("random:n":{"dtype":"I64","shape":[],"data_offsets":[24,32]},)",
                   R"("__metadata__":{"\u00e9\ud83d\ude00":"\n"}})", "\n", std::string(32, '\1'))};
  for (const Tensor& tensor : SomeTensors()) {
    const TensorFile file = {{{"w", tensor}}, {{"epoch", "3"}}};
    seeds.push_back(Saved([&](const fs::path& path) { return SaveSafetensors(file, path); }));
  }
  return seeds;
}

std::vector<std::string> RequestSeeds() {
  std::vector<std::string> seeds = {"a\t1\r\nb\t2.5\n"};
  for (const HostCase& c : ReadHostCases()) {
    const Tensor first =
        *NodeView::Of(LoadFromBytes(c.graph, GraphFormat::kText)->Find("in0"))->value();
    if (first.dtype() == kString && first.num_elements() > 0)
      seeds.push_back((*first.view<std::string>())[0]);
  }
  return seeds;
}

std::vector<std::string> NpySeeds() {
  std::vector<std::string> seeds = {
      "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }\n0123456789ab",
      "{'descr': '|S2', 'fortran_order': True, 'shape': (2, 1, 2), }\n01234567",
      "{'descr': '<U1', 'fortran_order': False, 'shape': (), }\n" + std::string("\xe9\0\0\0", 4)};
  for (const Tensor& tensor : SomeTensors()) {
    seeds.push_back(Saved([&](const fs::path& path) { return SaveNpy(tensor, path); }));
  }
  return seeds;
}

std::vector<std::string> TunerSeeds() {
  std::vector<std::string> seeds = {"weir:gemm"};
  for (const tune::ProfileFile& file : tune::BuiltInProfiles()) seeds.emplace_back(file.bytes);
  return seeds;
}

}  // namespace weir::fuzz
