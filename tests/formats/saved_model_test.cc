#include <fstream>
#include <numeric>
#include <thread>

#include "weir/core/files/file.h"
#include "weir/formats/io/masked_crc.h"
#include "weir/formats/tensorflow/sorted_table.h"
#include "weir/formats/tensorflow/tensor_slice.h"
#include "weir/tests/plans.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::Property;
using namespace std::string_literals;

constexpr const char* kVersion1 = "tests/formats/data/version_1";
constexpr const char* kVersion2 = "tests/formats/data/version_2";
constexpr const char* kCustomised = "tests/formats/data/customised";
constexpr const char* kInitOp = "tests/formats/data/init_op";

auto Named(const char* name) { return Property(&Output::name, name); }
Tensor Vector(const std::vector<float>& values) { return Tensor::Of(values, {std::ssize(values)}); }

TEST(SavedModel, HasItsSignaturesKeysAsNames) {
  for (const fs::path& path : {fs::path(kVersion2), fs::path(kVersion2) / "saved_model.pb"}) {
    const Graph graph = Must(Load(path));
    EXPECT_THAT(graph.inputs(), ElementsAre(Named("x")));
    EXPECT_THAT(graph.outputs(), ElementsAre(Named("best"), Named("word")));
    const Graph saved = Must(LoadFromBytes(Must(SaveToBytes(graph))));
    const auto fetched = Must(Session(saved).Run({{"x", Vector({5, 1, 1})}}, saved.outputs()));
    EXPECT_THAT(Elements(fetched[0]), ElementsAre(9));
    EXPECT_THAT(Elements<std::string>(fetched[1]), ElementsAre("three"));
  }
  EXPECT_THAT(Load(kVersion2, {"other"}),
              FailsWith("Its signatures are: look_up, serving_default, train"));
}

TEST(SavedModel, OfVersion1HasPartitionedAndLocalVariables) {
  const Graph graph = Must(Load(kVersion1));
  EXPECT_THAT(graph.inputs(), ElementsAre(Named("x")));
  EXPECT_THAT(Elements(Must(Session(graph).Run({{"x", Vector({2})}}, {"y"}))[0]),
              ElementsAre(12, 14, 16, 18, 20));
}

float At(const Graph& graph, const Output& y, float x) {
  return Elements(Must(Session(graph).Run({{"x", Tensor::Scalar(x)}}, {y}))[0])[0];
}

// It is also text, has a reference as an output, and has one name in two containers.
TEST(SavedModel, ItsInitOpIsRun) {
  const Graph graph = Must(Load(kInitOp));
  EXPECT_EQ(At(graph, graph.Find("y"), 10), 10 * 6 + 3 + 1000);
  EXPECT_EQ(At(graph, graph.Find("total"), 10), 100 + 1 + 10);
}

TEST(SavedModel, WhatItsInitOpCannotRunMattersOnlyToTheVariablesThatNeedIt) {
  const auto variable = [](const std::string& name) {
    return "node { name: '" + name +
           "' op: 'VariableV2' attr { key: 'dtype' value { type: DT_FLOAT } } }";
  };
  const auto signature = [](const std::string& name) {
    return "signature_def { key: '" + name +
           "' value { outputs { key: 'y' value { dtype: DT_FLOAT name: '" + name + ":0' } } } }";
  };
  const fs::path folder = fs::path(testing::TempDir()) / "asset";
  fs::create_directories(folder);
  std::ofstream(folder / "saved_model.pbtxt")
      << "meta_graphs { graph_def {" << variable("free") << variable("blocked") << R"(
         node { name: 'asset' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } }
         node { name: 'two' op: 'Const'
                attr { key: 'value' value { tensor { dtype: DT_FLOAT float_val: 2 } } } }
         node { name: 'set' op: 'Assign' input: ['free', 'two'] }
         node { name: 'add' op: 'AssignAdd' input: ['free', 'two', '^set'] }
         node { name: 'read' op: 'Assign' input: ['blocked', 'asset'] }
         node { name: 'init' op: 'NoOp' input: ['^add', '^read'] } }
         collection_def { key: 'saved_model_main_op' value { node_list { value: 'init' } } })"
      << signature("free") << signature("blocked") << "}";
  const auto run = [&](const char* name) {
    return Session(Must(Load(folder, {name}))).Run({}, {"y"});
  };
  EXPECT_THAT(Elements(Must(run("free"))[0]), ElementsAre(4));
  EXPECT_THAT(run("blocked"), FailsWith("'asset'"));
}

TEST(SavedModel, KeepsItsTrainableFlags) {
  EXPECT_THAT(TrainableVariables(Must(Load(kInitOp))), ElementsAre(Named("weight")));
  const Graph loaded = Must(Load(kCustomised));
  for (const Graph& graph : {loaded, Must(LoadFromBytes(Must(SaveToBytes(loaded))))}) {
    const std::vector<Output> trainable = TrainableVariables(graph);
    ASSERT_EQ(trainable.size(), 1);
    EXPECT_EQ(At(graph, trainable[0], 0), 2);
  }
}

TEST(SavedModel, KeepsItsCustomGradients) {
  const Graph loaded = Must(Load(kCustomised));
  for (const Graph& graph : {Must(LoadFromBytes(Must(SaveToBytes(loaded)))), loaded}) {
    const auto slope = [&](const char* y, const Output& x) {
      return At(graph, Gradients({graph.Find(y)}, {x})[0], 1);
    };
    const Output x = graph.Find("x");
    EXPECT_NEAR(slope("called", x), -std::sin(1) - 2 * std::sin(2), 1e-5);
    EXPECT_NEAR(slope("chosen", x), 5 * std::cos(1), 1e-5);
    EXPECT_NEAR(slope("chosen", TrainableVariables(graph)[0]), 10, 1e-5);
    EXPECT_NEAR(slope("looped", x), std::pow(5 * std::cos(1), 2), 1e-5);
  }
}

TEST(SavedModel, AVariableMayBeSavedInSlices) {
  std::vector<float> expected(60);
  std::iota(expected.begin(), expected.end(), 0);
  for (const bool lazy : {false, true}) {
    const Session session(Must(Load(kCustomised, {.lazy_weights = lazy})));
    EXPECT_EQ(Elements(Must(session.Run({{"x", Tensor::Scalar(1.F)}}, {"matrix"}))[0]), expected);
  }
}

TEST(TensorSlice, IsAssembledFromThePartsThatItCrosses) {
  const auto slice = [](const char* text) { return Must(TensorSlice::Parse(text, {2, 3})); };
  const StoredSlice left{slice("2 3 -:0,2"), Constant::Of(Tensor::Of({1, 2, 4, 5}, {2, 2}))};
  const StoredSlice right{slice("2 3 -:2,1"), Constant::Of(Tensor::Of({3, 6}, {2, 1}))};
  const ConstantPtr corner = Must(Assemble(kInt32, slice("2 3 1,1:1,2"), {left, right}));
  EXPECT_THAT(Elements<int32_t>(*Must(corner->Load())), ElementsAre(5, 6));
  EXPECT_THAT(Assemble(kInt32, slice(""), {left}), FailsWith("do not make it up"));
  EXPECT_THAT(TensorSlice::Parse("2 3 -:2,2", {2, 3}), FailsWith("not within"));
}

class ServingAndTraining : public testing::Test {
 protected:
  ServingAndTraining() { EXPECT_THAT(Elements(Must(serve_.Run({first_}))[0]), ElementsAre(1)); }

  // Adds 1 to the first scale, and returns its square.
  float Train() const {
    return Elements(Must(training_.Run({{"inputs/x", first_}}, {"outputs/x"}))[0])[0];
  }

  const Tensor first_ = Vector({1, 0, 0});
  const Session serving_{Must(Load(kVersion2))};
  const Session training_{Must(Load(kVersion2, {"train"})), {.store = serving_.store()}};
  const Plan serve_ = Must(serving_.Compile({{"x"}, {"best"}}));
};

TEST_F(ServingAndTraining, WeightsAreFoldedUntilTheyAreWrittenOften) {
  const auto products = [&] {
    return CountSteps(ViewOf(serve_, {{3}}), {testing::EndsWith("Mul")});
  };
  Runner runner = Must(serve_.Bind({{3}}));
  for (int scale = 2; scale < 8; ++scale) {
    EXPECT_EQ(products(), scale < 6 ? 1 : 2) << scale;
    EXPECT_EQ(Train(), scale * scale);
    Tensor best;
    ASSERT_THAT(runner.Run({&first_, 1}, {&best, 1}), IsOk());
    EXPECT_THAT(Elements(best), ElementsAre(scale * scale));
    EXPECT_THAT(Elements(Must(serve_.Run({first_}))[0]), ElementsAre(scale * scale));
  }
}

TEST_F(ServingAndTraining, NoThreadServesOlderWeightsThanItHasTrained) {
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 10; ++i) {
        const float trained = Train();
        EXPECT_GE(Elements(Must(serve_.Run({first_}))[0])[0], trained);
      }
    });
  }
}

fs::path FreshCopy() {
  const fs::path copy = fs::path(testing::TempDir()) / "models" / "1";
  fs::remove_all(copy);
  fs::create_directories(copy);
  fs::copy(kVersion2, copy, fs::copy_options::recursive);
  for (const auto& entry : fs::recursive_directory_iterator(copy)) {
    fs::permissions(entry, fs::perms::owner_write, fs::perm_options::add);
  }
  return copy;
}

Status LookUp(const fs::path& folder) {
  const Result<Graph> graph = Load(folder, {"look_up"});
  if (!graph.ok()) return graph.status();
  const auto value = Session(*graph).Run({{"i", Tensor::Scalar(4321)}}, {"value"});
  EXPECT_TRUE(!value.ok() || Elements(value->front())[0] == 4321);
  return value.status();
}

TEST(SavedModel, WeightsMustBeInItsFolder) {
  for (const char* file : {"variables.index", "variables.data-00000-of-00001"}) {
    const fs::path copy = FreshCopy(), link = copy / "variables" / file;
    fs::rename(link, copy / "moved");
    fs::create_symlink("../moved", link);
    EXPECT_THAT(LookUp(copy), IsOk());
    fs::rename(copy / "moved", copy.parent_path() / "moved");
    fs::create_symlink("../moved", copy / "moved");
    EXPECT_THAT(LookUp(copy), FailsWith("outside the model's folder"));
  }
}

TEST(SavedModel, DamagedOrMissingWeightsAreNamed) {
  const auto spoilt = [](const char* file, int offset) {
    const fs::path copy = FreshCopy();
    std::fstream(copy / "variables" / file).seekp(offset).put('\xff');
    EXPECT_FALSE(Load(copy, {"look_up"}).ok());
    return LookUp(copy);
  };
  EXPECT_THAT(LookUp(FreshCopy()), IsOk());
  EXPECT_THAT(spoilt("variables.data-00000-of-00001", 9000),
              FailsWith("00001: its bytes are damaged"));
  EXPECT_THAT(spoilt("variables.index", 20),
              FailsWith("variables.index: it is truncated or damaged"));

  const fs::path copy = FreshCopy();
  EXPECT_THAT(Load(copy.parent_path()), FailsWith("Load the SavedModel in it: " + copy.native()));
  std::ofstream(copy / "variables/variables.data-00000-of-00001")
      << "version https://git-lfs.example/spec/v1\n";
  EXPECT_THAT(LookUp(copy), FailsWith("git lfs pull"));
  fs::remove_all(copy / "variables");
  EXPECT_THAT(LookUp(copy), FailsWith("its weights are missing"));
}

TEST(SavedModel, NeedsNoFilesOnceItIsLoaded) {
  const fs::path copy = FreshCopy();
  const Graph graph = Must(Load(copy, {"look_up"}));
  const Graph lazy = Must(Load(copy, {.signature = "look_up", .lazy_weights = true}));
  std::fstream(copy / "variables/variables.data-00000-of-00001").seekp(9000).put('\xff');
  const std::vector<Feed> feeds = {{"i", Tensor::Scalar(4321)}};
  EXPECT_THAT(Session(lazy).Run(feeds, {"value"}), FailsWith("its bytes are damaged"));
  fs::remove_all(copy);
  EXPECT_THAT(Elements(Must(Session(graph).Run(feeds, {"value"}))[0]), ElementsAre(4321));
}

TEST(Load, PointsToTheLatestVersionOfAServedModel) {
  const fs::path served = fs::path(testing::TempDir()) / "served";
  for (const char* version : {"9", "10", "old"}) {
    fs::create_directories(served / version);
    std::ofstream(served / version / "saved_model.pb").flush();
  }
  EXPECT_THAT(Load(served), FailsWith("served/10"));
}

TEST(Load, SaysWhatOtherFilesAreAndTakesTextAsEditorsSaveIt) {
  const auto load = [](const std::string& name, const std::string& bytes) {
    std::ofstream(testing::TempDir() + name) << bytes;
    return Load(testing::TempDir() + name);
  };
  EXPECT_THAT(load("a.h5", "\x89HDF\r\n"), FailsWith("HDF5 file. Load it in Keras"));
  EXPECT_THAT(load("a.keras", "PK\3\4"), FailsWith("If it is a .keras file"));
  EXPECT_THAT(load("a.tflite", "\x1c\0\0\0TFL3"s), FailsWith("TensorFlow Lite"));
  EXPECT_THAT(LoadFromBytes("\x08\x01\x12"), FailsWith("Load its folder"));
  EXPECT_THAT(load("a.pb", "version https://git-lfs.example/spec/v1\n"),
              FailsWith("Git LFS pointer"));
  EXPECT_THAT(
      Must(load("a.pbtxt", "\xEF\xBB\xBFnode {\r\n  name: 'n'\r\n  op: 'NoOp'\r\n}\r\n")).Find("n"),
      IsOk());
  EXPECT_THAT(Must(load("a.pbtxt", "# A note\rnode { name: 'n' op: 'NoOp' }\r")).Find("n"), IsOk());
  EXPECT_THAT(Must(load("a.pb", "\nnode { name: 'n' op: 'NoOp' }")).Find("n"), IsOk());
  EXPECT_THAT(load("a.pbtxt", "\xFF\xFEn\0"s), FailsWith("UTF-16"));
}

TEST(SortedTable, ReadsBlocksInSnappysFormat) {
  const auto block = [](const std::string& bytes) {
    return bytes + std::string(BytesOf(MaskedCrc(bytes)));
  };
  const std::string no_restarts(4, '\0');
  // The key "k" with 12 bytes: a literal, a short repeat, a long one, and a literal with its length
  // apart.
  const std::string data = block(
      "\x14"
      "\x14\0\1\x0ckab"
      "\x09\2"
      "\x0e\4\0"
      "\xf0\3"s +
      no_restarts + "\1");
  const std::string filters = block(no_restarts + '\0');
  const std::string index = block("\0\1\2k\0\x13"s + no_restarts + '\0');
  std::string footer = "\x18\4\x21\x0a";
  footer.resize(40);
  const std::string file = data + filters + index + footer + "\x57\xfb\x80\x8b\x24\x75\x47\xdb";
  EXPECT_THAT(Must(ParseSortedTable(file)), ElementsAre(testing::Pair("k", "abababababab")));
  for (size_t size = 0; size < file.size(); ++size)
    EXPECT_FALSE(ParseSortedTable(file.substr(size + 1)).ok());
}

constexpr std::string_view kFunctions = R"(
  node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
  node { name: "call/wide" op: "Neg" input: "x" }
  node { name: "call" op: "Widen" input: "call/wide" attr { key: "To" value { type: DT_DOUBLE } } }
  node { name: "loop" op: "Loop" input: "x" }
  library {
    function {
      signature { name: "Widen" input_arg { name: "a" } output_arg { name: "b" } output_arg { name: "c" } }
      node_def { name: "wide" op: "Cast" input: "a" attr { key: "DstT" value { placeholder: "To" } } }
      ret { key: "b" value: "a" }
      ret { key: "c" value: "wide:y:0" }
    }
    function {
      signature { name: "Loop" input_arg { name: "a" } output_arg { name: "b" } }
      node_def { name: "again" op: "Loop" input: "a" }
      ret { key: "b" value: "again:b:0" }
    }
  })";

TEST(Functions, TakeAttributesAndMayNotRecurse) {
  const Session session(Must(LoadFromBytes(kFunctions, GraphFormat::kText)));
  const std::vector<Tensor> fetched = Must(session.Run({{"x", Vector({2})}}, {"call", "call:1"}));
  EXPECT_THAT(Elements(fetched[0]), ElementsAre(-2));
  EXPECT_THAT(Elements<double>(fetched[1]), ElementsAre(-2));
  EXPECT_THAT(session.Run({{"x", Vector({2})}}, {"loop"}), FailsWith("Loop (node 'loop/again')"));
}

}  // namespace
}  // namespace weir
