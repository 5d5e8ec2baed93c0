#include "weir/tools/cli.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

#include "weir/tests/formats/onnx/onnx_testing.h"
#include "weir/weir.h"

namespace weir::cli {
namespace {

namespace fs = std::filesystem;
using namespace onnx_text;
using testing::AllOf;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::MatchesRegex;
using testing::Not;
using testing::StartsWith;

// The first call comes before any test has left the folder that they start in.
const fs::path& Formats() {
  static const fs::path folder = fs::absolute("tests/formats");
  return folder;
}

class CliTest : public testing::Test {
 protected:
  CliTest() {
    Formats();
    std::filesystem::current_path(testing::TempDir());
    const Graph graph;
    Identity(Relu(Placeholder(graph, "x", kFloat32, {kAny, 2}) - 1), "y");
    EXPECT_TRUE(Save(graph, "model.pb").ok());
    EXPECT_TRUE(SaveNpy(Tensor::Of({0.F, 3.F}, {1, 2}), "x.npy").ok());
  }

  int Weir(const std::vector<std::string_view>& words) {
    std::ostringstream out, err;
    const int status = Main(words, out, err);
    out_ = out.str();
    err_ = err.str();
    return status;
  }

  std::string out_;
  std::string err_;
};

TEST_F(CliTest, RunPrintsTheModelsOutputs) {
  EXPECT_EQ(Weir({"run", "model.pb", "--feed", "x=x.npy"}), 0) << err_;
  EXPECT_EQ(out_, "y: float32[1,2]\n[[0, 2]]\n");
}

// Its next token is the last plus one, modulo 5.
TEST_F(CliTest, GenerateContinuesAPrompt) {
  const Graph graph;
  Identity(
      OneHot(FloorMod(Placeholder(graph, "input_ids", kInt64, {1, kAny}) + 1, 5), 5, 9.0F, 0.0F),
      "logits");
  ASSERT_TRUE(Save(graph, "counter.pb").ok());
  ASSERT_TRUE(SaveNpy(Tensor::Of<int32_t>({0, 2}, {1, 2}), "ids.npy").ok());
  ASSERT_EQ(Weir({"generate", "counter.pb", "--prompt", "ids.npy", "--tokens", "4", "--out",
                  "new.npy", "--json"}),
            0)
      << err_;
  EXPECT_THAT(*LoadNpy("new.npy")->view<int64_t>(), ElementsAre(3, 4, 0, 1));
  EXPECT_THAT(out_, AllOf(HasSubstr("\"prompt_ms\": "), HasSubstr("\"token_ms\": "),
                          HasSubstr("\"peak_rss_mb\": ")));
  ASSERT_EQ(Weir({"generate", "counter.pb", "--prompt", "ids.npy", "--stop", "0", "--temperature",
                  "0.1"}),
            0)
      << err_;
  EXPECT_THAT(out_, StartsWith("3 4 0\n"));
  EXPECT_EQ(Weir({"generate", "counter.pb", "--prompt", "x.npy"}), 1);
  EXPECT_THAT(err_, HasSubstr("must be one list of integers"));
  EXPECT_EQ(Weir({"generate", "model.pb", "--prompt", "ids.npy"}), 1);
  EXPECT_THAT(err_, HasSubstr("needs an input 'input_ids'"));
  EXPECT_EQ(Weir({"generate", "counter.pb"}), 2);
}

class CliQuantize : public CliTest {
 protected:
  CliQuantize() {
    std::vector<float> weights(2048);
    for (size_t i = 0; i < weights.size(); ++i) weights[i] = std::sin(static_cast<float>(i));
    const Graph graph;
    Identity(MatMul(Placeholder(graph, "x", kFloat32, {1, 32}), Tensor::Of(weights, {32, 64})),
             "y");
    EXPECT_TRUE(Save(graph, "dense.pb").ok());
    examples = Tensor::Of(weights, {64, 32});
  }

  Tensor examples;
};

TEST_F(CliQuantize, ReportsTheSizeTheSpeedAndTheError) {
  ASSERT_EQ(Weir({"quantize", "dense.pb", "small.pb", "--weights", "int4"}), 0) << err_;
  EXPECT_THAT(out_, AllOf(HasSubstr("weights "), HasSubstr("as fast"),
                          ContainsRegex("% in 'y', at a cosine of 0.99"),
                          HasSubstr("random inputs"), EndsWith("%  MatMul\n")));
  EXPECT_LT(fs::file_size("small.pb"), fs::file_size("dense.pb") / 2);
  EXPECT_EQ(Weir({"bench", "small.pb", "--runs", "1"}), 0) << err_;
  EXPECT_EQ(Weir({"quantize", "dense.pb", "./dense.pb"}), 1);
  EXPECT_THAT(err_, HasSubstr("is the model itself"));
  EXPECT_EQ(Weir({"quantize", "dense.pb"}), 2);
}

TEST_F(CliQuantize, ConvertAndQuantizeWriteOnnx) {
  ASSERT_EQ(Weir({"convert", "dense.pb", "dense.onnx"}), 0) << err_;
  ASSERT_EQ(Weir({"quantize", "dense.onnx", "small.onnx"}), 0) << err_;
  EXPECT_THAT(out_, ContainsRegex("error +0.[0-4].% in 'y'"));
  EXPECT_EQ(Weir({"convert", "dense.pb", "./dense.pb"}), 1);
}

TEST_F(CliQuantize, CalibratesOnAFolderInAnyOfItsForms) {
  for (const char* file : {"stacked/x.npy", "nested/first/x.npy", "loose/any.npy"}) {
    fs::create_directories(fs::path(file).parent_path());
    ASSERT_TRUE(SaveNpy(examples, file).ok());
    ASSERT_EQ(
        Weir({"quantize", "dense.pb", "fast.pb", "--calibrate", fs::path(file).begin()->string()}),
        0)
        << err_;
    ASSERT_EQ(Weir({"inspect", "fast.pb", "--plan"}), 0) << err_;
    EXPECT_THAT(out_, HasSubstr("[weir:integer]"));
  }
  fs::create_directory("none");
  EXPECT_EQ(Weir({"quantize", "dense.pb", "fast.pb", "--calibrate", "none"}), 1);
  EXPECT_THAT(err_, HasSubstr("none has no samples"));
  ASSERT_TRUE(SaveNpy(examples.Reshaped({32, 64}), "none/x.npy").ok());
  EXPECT_EQ(Weir({"quantize", "dense.pb", "fast.pb", "--calibrate", "none"}), 1);
  EXPECT_THAT(err_, HasSubstr("'x' is float32[1,32], but its array is float32[32,64]"));
}

TEST_F(CliTest, RunSavesAFetchThatNamesAFile) {
  ASSERT_EQ(
      Weir({"run", "--feed=x:0=x.npy", "model.pb", "--fetch", "Sub=sub.npy", "--threads", "1"}), 0)
      << err_;
  EXPECT_EQ(out_, "");
  EXPECT_THAT(*LoadNpy("sub.npy")->view<float>(), ElementsAre(-1, 2));
}

TEST_F(CliTest, APathMayHoldEqualsSigns) {
  std::filesystem::create_directory("lr=0.1");
  std::filesystem::rename("x.npy", "lr=0.1/x.npy");
  ASSERT_EQ(Weir({"run", "model.pb", "--feed", "x=lr=0.1/x.npy", "--fetch", "y=k=v=2.npy"}), 0)
      << err_;
  EXPECT_THAT(*LoadNpy("k=v=2.npy")->view<float>(), ElementsAre(0, 2));
}

TEST_F(CliTest, InitNodesRunBeforeTheFetches) {
  EXPECT_EQ(Weir({"run", "model.pb", "--fetch", "Const"}), 0) << err_;
  EXPECT_EQ(Weir({"run", "model.pb", "--fetch", "Const", "--init", "y"}), 1);
  EXPECT_THAT(err_, HasSubstr("'x'"));
  EXPECT_EQ(out_, "");
}

TEST_F(CliTest, BenchMakesItsOwnInputsAndPrintsJson) {
  ASSERT_EQ(Weir({"bench", "model.pb", "--runs", "3", "--json"}), 0) << err_;
  EXPECT_THAT(out_, MatchesRegex(R"(\{("[a-z0-9_]+": [-+.e0-9]+(, )?)+\})"
                                 "\n"));
  EXPECT_THAT(out_,
              AllOf(HasSubstr("\"median_ms\""), HasSubstr("\"min_ms\""), HasSubstr("\"runs\": 3,"),
                    HasSubstr("\"first_run_ms\""), HasSubstr("\"peak_rss_mb\"")));
}

TEST_F(CliTest, BenchAddsUpTheRunsOfSeveralCallers) {
  ASSERT_EQ(Weir({"bench", "model.pb", "--runs=4", "--callers=3", "--json"}), 0) << err_;
  EXPECT_THAT(out_, AllOf(HasSubstr("\"runs\": 12,"), HasSubstr("\"p99_ms\""),
                          HasSubstr("\"runs_per_second\"")));
}

TEST_F(CliTest, BenchCountsTheTasksOfThreadsThatTheMachineLacks) {
  ASSERT_EQ(Weir({"bench", "model.pb", "--shape=x=500000x2", "--threads=5", "--scaling", "--json"}),
            0)
      << err_;
  EXPECT_THAT(out_, AllOf(HasSubstr("\"threads\": 5,"), HasSubstr("\"tasks\": 5,")));
  ASSERT_EQ(Weir({"bench", "model.pb", "--threads=5", "--scaling"}), 0) << err_;
  EXPECT_THAT(out_, ContainsRegex(
                        "on 5: a speed-up of at most.*threads busy.* 1 +[0-9.]+ +[0-9.]+ +1.0  "));
}

TEST_F(CliTest, InspectListsInputsOutputsOpsAndThePlan) {
  ASSERT_EQ(Weir({"inspect", "model.pb", "--plan"}), 0) << err_;
  EXPECT_THAT(out_,
              AllOf(HasSubstr("Inputs:\n  x  float32[?,2]\n"),
                    HasSubstr("Likely outputs:\n  y  float32[?,2]\n"), ContainsRegex("Relu +1"),
                    HasSubstr("Unsupported ops: none"), HasSubstr("weir:unary")));
}

TEST_F(CliTest, InspectNamesUnsupportedOps) {
  std::ofstream("odd.pbtxt")
      << "node { name: 'a' op: 'Svd' } node { name: 'b' op: 'Svd' input: 'a' }";
  EXPECT_EQ(Weir({"inspect", "odd.pbtxt"}), 0) << err_;
  EXPECT_THAT(out_, HasSubstr("Unsupported ops:\n  Svd  2 nodes, such as 'a'\n"));
}

TEST_F(CliTest, ControlCharactersInAModelAreShownAsEscapes) {
  std::ofstream("loud.pbtxt") << R"(node { name: 'a' op: 'F\033[2J\302\233é' })";
  EXPECT_EQ(Weir({"inspect", "loud.pbtxt"}), 0) << err_;
  EXPECT_THAT(out_, AllOf(HasSubstr("F\\x1b[2J"), HasSubstr("\\x9bé"), Not(HasSubstr("\033"))));
  EXPECT_EQ(Weir({"run", "loud.pbtxt", "--fetch", "a"}), 1);
  EXPECT_THAT(err_, AllOf(HasSubstr("F\\x1b[2J"), Not(HasSubstr("\033"))));
}

TEST_F(CliTest, InspectLooksIntoFunctions) {
  std::ofstream("inner.pbtxt") << R"(
      node { name: 'p' op: 'Placeholder' attr { key: 'dtype' value { type: DT_INT32 } } }
      node { name: 'case' op: 'Case' input: 'p'
             attr { key: 'branches' value { list { func { name: 'f' } } } } }
      library { function { signature { name: 'f' } node_def { name: 'a' op: 'Svd' } } })";
  EXPECT_EQ(Weir({"inspect", "inner.pbtxt"}), 0) << err_;
  EXPECT_THAT(out_, HasSubstr("Unsupported ops:\n  Svd  1 node: 'a'\n"));
}

TEST_F(CliTest, InspectDrawsTheGraphThePlanAndItsTimes) {
  ASSERT_EQ(Weir({"inspect", "model.pb", "--dot"}), 0) << err_;
  EXPECT_THAT(out_, AllOf(StartsWith("digraph {"), HasSubstr("<b>Sub</b>"), EndsWith("}\n")));
  ASSERT_EQ(Weir({"inspect", "model.pb", "--dot", "--plan"}), 0) << err_;
  EXPECT_THAT(out_, AllOf(StartsWith("digraph {"), HasSubstr("cpu weir:"), Not(HasSubstr("%"))));
  ASSERT_EQ(Weir({"inspect", "model.pb", "--dot", "--profile"}), 0) << err_;
  EXPECT_THAT(out_, AllOf(HasSubstr("The reddest takes"), HasSubstr("%")));
}

TEST_F(CliTest, EachCommandsHelpHasAnExampleAndItsOwnOptions) {
  const std::pair<std::string, const char*> commands[] = {
      {"run", "--tuning"}, {"bench", "--trace"}, {"inspect", "--depth"}, {"tune", "--minutes"}};
  for (const auto& [command, option] : commands) {
    ASSERT_EQ(Weir({command, "--help"}), 0);
    const std::string help = out_;
    EXPECT_THAT(help, AllOf(HasSubstr("Examples:\n  weir " + command), HasSubstr(option)));
    ASSERT_EQ(Weir({"help", command}), 0);
    EXPECT_EQ(out_, help);
    ASSERT_EQ(Weir({"--help"}), 0);
    EXPECT_THAT(out_, AllOf(HasSubstr("\n  " + command), HasSubstr("Example:")));
  }
}

TEST_F(CliTest, VersionNamesTheLibrariesTheInstructionSetAndTheDevices) {
  ASSERT_EQ(Weir({"--version"}), 0) << err_;
  EXPECT_THAT(out_, MatchesRegex("weir [0-9.]+\n"
                                 "Libraries: oneDNN [0-9.]+, Highway .*\n"
                                 "Instruction set: (sse2|avx2|avx512)\n"
                                 "CPU: .* threads?\n"
                                 "GPU: .+\n"));
}

TEST_F(CliTest, BenchProfilesAndTraces) {
  ASSERT_EQ(Weir({"bench", "model.pb", "--runs=2", "--profile", "--trace", "t.json"}), 0) << err_;
  EXPECT_THAT(out_, AllOf(ContainsRegex("limits on [0-9]+ threads?: [0-9.]+ GFLOPS"),
                          HasSubstr("[weir:unary]")));
  EXPECT_GT(std::filesystem::file_size("t.json"), 100);
}

TEST_F(CliTest, AProfileInJsonHasEveryStep) {
  const Graph graph;
  Output x = Placeholder(graph, "x", kFloat32, {kAny, 2});
  for (int i = 0; i < 25; ++i) x = Softmax(x);
  ASSERT_TRUE(Save(graph, "long.pb").ok());
  ASSERT_EQ(Weir({"bench", "long.pb", "--runs=2", "--profile"}), 0) << err_;
  EXPECT_THAT(out_, ContainsRegex("Softmax .*, 25 steps.*slowest 20 of 25"));
  ASSERT_EQ(Weir({"bench", "long.pb", "--runs=2", "--profile", "--json", "--shape=x=50x2"}), 0);
  EXPECT_THAT(out_, MatchesRegex(R"(\{"median_ms".*, "steps": \[)"
                                 R"((.\{"ops": "Softmax", [^{}]*"bytes": 800\},?){25}.\]\}.)"));
}

// A decoder with a cache, whose mask has one more position than the cache.
void WriteDecoder() {
  std::ofstream("decoder.onnx") << Serialized(
      In("ids", kFloat32, "batch sequence") + In("past.0/key", kFloat32, "batch past") +
          In("mask", kFloat32, "batch past+1") + Weight("scale", Tensor::Of({2.F}, {1})) +
          Op("all", "Concat", "past.0/key ids", Attr("axis", 1)) +
          Op("normal", "LayerNormalization", "mask scale") + Op("ones", "NonZero", "scale") +
          Op("y", "Relu", "normal") + Op("present", "Relu", "all") + Out("present y"),
      18,
      "ir_version: 8 producer_name: 'pytorch' producer_version: '2.5' doc_string: 'Two\\nlines' "
      "opset_import { domain: 'com.microsoft' version: 1 } "
      "metadata_props { key: 'words' value: '" +
          std::string(500, 'w') + "' }");
}

TEST_F(CliTest, InspectShowsAnOnnxModelAsItWasWritten) {
  WriteDecoder();
  ASSERT_EQ(Weir({"inspect", "decoder.onnx"}), 0) << err_;
  EXPECT_THAT(out_, HasSubstr("Ops (5 nodes):\n"
                              "  Concat              1\n"
                              "  LayerNormalization  1\n"
                              "  NonZero             1\n"
                              "  Relu                2\n"));
  for (const char* line :
       {"ids +float32.batch,sequence.\n", "present +float32.batch,sequence . past.\n",
        "batch +in ids, past.0/key, mask\n", "producer +pytorch 2.5\n", "doc string +Two lines\n",
        "opsets .*ai.onnx 18", "opsets .*com.microsoft 1", "words +w{200}... .500 bytes.\n"}) {
    EXPECT_THAT(out_, ContainsRegex(line));
  }
}

TEST_F(CliTest, InspectCountsTheOpsInAnOnnxModelsBranches) {
  const auto branch = [](const char* name) {
    return GraphAttr(name, Op(name, "Sqrt", "x") + Out(name));
  };
  std::ofstream("if.onnx") << Serialized(
      In("c", kBool, "") + In("x", kFloat32, "2") +
      Op("y", "If", "c", branch("then_branch") + branch("else_branch")) + Out("y"));
  ASSERT_EQ(Weir({"inspect", "if.onnx"}), 0) << err_;
  EXPECT_THAT(out_, HasSubstr("Ops (3 nodes):\n  If    1\n  Sqrt  2\n"));
}

TEST_F(CliTest, SizesAndShapesReachEveryInputAndTheOutputs) {
  WriteDecoder();
  const auto inspect = [&](std::vector<std::string_view> words) {
    words.insert(words.begin(), {"inspect", "decoder.onnx"});
    EXPECT_EQ(Weir(words), 0) << err_;
    return out_;
  };
  const auto is = [](const std::string& name, const std::string& sizes) {
    return ContainsRegex("  " + name + "  [^\n]* = \\[" + sizes + "\\]\n");
  };
  EXPECT_THAT(inspect({"--size", "batch=2", "--size=past=10"}),
              AllOf(is("ids", "2,1"), is("mask", "2,11"), is("present", "2,11")));
  EXPECT_THAT(inspect({"--size", "past=0", "--size", "past+1=7"}),
              AllOf(is("past.0/key", "1,0"), is("y", "1,7")));
  EXPECT_THAT(inspect({"--shape", "ids=3x128"}), AllOf(is("mask", "3,2"), is("present", "3,129")));
  EXPECT_THAT(inspect({"--feed", "past.0/key=x.npy", "--size", "sequence=5"}),
              AllOf(is("mask", "1,3"), is("present", "1,7")));
  ASSERT_EQ(Weir({"bench", "decoder.onnx", "--runs=1", "--size=sequence=9", "--fetch=all=a.npy"}),
            0);
  EXPECT_EQ(LoadNpy("a.npy")->shape(), Shape({1, 10}));
}

TEST_F(CliTest, AShapeThatDependsOnValuesIsThatOfOneRun) {
  std::ofstream("some.onnx") << Serialized(In("x", kFloat32, "n") + Op("y", "NonZero", "x") +
                                           Out("y"));
  ASSERT_EQ(Weir({"inspect", "some.onnx", "--size", "n=6"}), 0) << err_;
  EXPECT_THAT(out_, HasSubstr("= [1,6] in one run\n"));
}

TEST_F(CliTest, AShapeServesAnInputOfUnknownRank) {
  const Graph graph;
  Identity(Placeholder(graph, "x", kFloat32), "y");
  ASSERT_TRUE(Save(graph, "any.pb").ok());
  ASSERT_EQ(Weir({"inspect", "any.pb", "--shape", "x:0=4x5"}), 0) << err_;
  EXPECT_THAT(out_, HasSubstr("y  float32[...] = [4,5]\n"));
  ASSERT_EQ(Weir({"inspect", "any.pb", "--shape", "x="}), 0) << err_;
  EXPECT_THAT(out_, HasSubstr("y  float32[...] = []\n"));
}

TEST_F(CliTest, ASignatureSuppliesTheOutputShapesThatCannotBeInferred) {
  fs::create_directory("saved");
  std::ofstream("saved/saved_model.pbtxt") << R"(meta_graphs {
      graph_def {
        node { name: 'p' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } }
        node { name: 'relu' op: 'Relu' input: 'p' }
        node { name: 'odd' op: 'Svd' input: 'p' } }
      signature_def { key: 'serving_default' value {
        inputs { key: 'x' value { name: 'p:0' dtype: DT_FLOAT } }
        outputs { key: 'a' value { name: 'relu:0' dtype: DT_FLOAT
                                   tensor_shape { dim { size: -1 } dim { size: 7 } } } }
        outputs { key: 'b' value { name: 'odd:0' dtype: DT_INT32
                                   tensor_shape { dim { size: 3 } } } } } } })";
  ASSERT_EQ(Weir({"inspect", "saved"}), 0) << err_;
  EXPECT_THAT(out_, HasSubstr("Likely outputs:\n  a  float32[?,7]\n  b  int32[3]\n"));
  ASSERT_EQ(Weir({"inspect", (Formats() / "data/version_2/saved_model.pb").native()}), 0) << err_;
  EXPECT_THAT(out_, HasSubstr("best  float32[1]\n"));
}

class FeedsTest : public CliTest {
 protected:
  FeedsTest() {
    // Its inputs are the arrays of tests/formats/archives.
    std::ofstream("many.onnx") << Serialized(
        In("past.0.key", kFloat32, "n 3") + In("/scope/ids:0", kInt64, "2") +
        "input { name: 'größe' type { tensor_type { elem_type: 8 } } } " +
        In("empty", kFloat32, "m 4") + Op("ids", "Cast", "/scope/ids:0", Attr("to", 1)) +
        Op("a", "ReduceSum", "past.0.key", Attr("keepdims", 0)) +
        Op("b", "ReduceSum", "ids", Attr("keepdims", 0)) + Op("y", "Add", "a b") + Out("y"));
    fs::remove_all("in");
    fs::create_directories("in/scope");
    EXPECT_TRUE(SaveNpy(Tensor::Of({1.F, 2.F, 3.F}, {1, 3}), "in/past.0.key.npy").ok());
    EXPECT_TRUE(SaveNpy(Tensor::Of<int64_t>({10, 20}, {2}), "in/scope/ids:0.npy").ok());
  }

  const std::string archive_ = Formats() / "archives/compressed.npz";
};

TEST_F(FeedsTest, AFolderHasAFileForEachInput) {
  for (const char* other : {"in/notes.txt", "in/._empty.npy", "in/y.npy"})
    std::ofstream(other) << 1;
  for (const char* folder : {"in", "./in/"}) {
    ASSERT_EQ(Weir({"run", "many.onnx", "--feeds", folder}), 0) << err_;
    EXPECT_THAT(out_, EndsWith("36\n"));
  }
}

TEST_F(FeedsTest, AnArchiveHasAnArrayForEachAndOneFeedMayReplaceOne) {
  ASSERT_EQ(Weir({"run", "many.onnx", "--feeds", archive_}), 0) << err_;
  EXPECT_THAT(out_, EndsWith("30\n"));
  ASSERT_EQ(
      Weir({"run", "many.onnx", "--feed=/scope/ids:0=in/scope/ids:0.npy", "--feeds", archive_}), 0)
      << err_;
  EXPECT_THAT(out_, EndsWith("45\n"));
  ASSERT_EQ(Weir({"inspect", "many.onnx", "--feeds", archive_}), 0) << err_;
  EXPECT_THAT(out_, HasSubstr("float32[n,3] = [2,3]\n"));
}

TEST_F(FeedsTest, AWrongNameIsToldTheRightOnes) {
  fs::rename("in/past.0.key.npy", "in/past.npy");
  EXPECT_EQ(Weir({"bench", "many.onnx", "--feeds", "in"}), 1);
  EXPECT_THAT(err_, HasSubstr("in/past.npy: the model has no input 'past'. Its inputs are: "
                              "past.0.key, /scope/ids:0, größe, empty\n"));
  EXPECT_EQ(Weir({"run", "model.pb", "--feeds", (Formats() / "archives/long.npz").native()}), 1);
  EXPECT_THAT(err_, HasSubstr("no input 'arr_0'. Its inputs are: x\n"));
}

TEST_F(CliTest, AnOptionTakesOneWordAndItsLastValueCounts) {
  ASSERT_EQ(Weir({"bench", "--feed", "x=x.npy", "model.pb", "--runs=9", "--json", "--runs", "2"}),
            0)
      << err_;
  EXPECT_THAT(out_, HasSubstr("\"runs\": 2,"));
}

using Failure = std::pair<std::vector<std::string_view>, std::string>;

TEST_F(CliTest, ABadModelOrInputExitsWithOne) {
  WriteDecoder();
  fs::create_directory("nothing");
  const Failure cases[] = {
      {{"run", "absent.pb"}, "absent.pb: cannot open it"},
      {{"run", "model.pb", "--feed", "x=model.pb"}, "not an .npy file"},
      {{"run", "model.pb", "--feed", "z=x.npy"}, "No tensor 'z'"},
      {{"run", "model.pb", "--feed", "a=b=x.npy"}, "No tensor 'a=b'"},
      {{"run", "model.pb", "--fetch", "Const=absent/c.npy"}, "cannot write it"},
      {{"run", "model.pb", "--limit", "nodes=2"}, "over the limit of 2 (Limits::nodes)"},
      {{"run", "model.pb", "--feed=x=x.npy", "--limit=tensor_bytes=7"}, "Limits::tensor_bytes"},
      {{"run", "model.pb", "--timeout", "1e-9"}, "deadline has passed"},
      {{"run", "model.pb", "--signature", "serve"}, "no signature 'serve'"},
      {{"run", "model.pb", "--feeds", "absent"}, "absent: cannot open it"},
      {{"run", "model.pb", "--feeds", "nothing"}, "nothing: it has no .npy files"},
      {{"run", "model.pb", "--feeds", "x.npy"}, "x.npy: it is not an .npz archive"},
      {{"bench", "model.pb", "--shape", "y=1x2"}, "no input 'y'. Its inputs are: x"},
      {{"bench", "model.pb", "--shape", "x=1x3"}, "'x' is [?,2], so it cannot be [1,3]"},
      {{"bench", "model.pb", "--shape", "x=1x2", "--feed", "x=x.npy"}, "'x' is fed"},
      {{"bench", "model.pb", "--size", "batch=2"}, "no symbolic sizes, so use --shape"},
      {{"inspect", "decoder.onnx", "--size", "seq=2"}, "They have: batch, past, past+1, sequence"},
  };
  for (const auto& [words, message] : cases) {
    EXPECT_EQ(Weir(words), 1) << message;
    EXPECT_THAT(err_, HasSubstr(message));
  }
}

TEST_F(CliTest, BadUsageExitsWithTwo) {
  const Failure cases[] = {
      {{}, "no command"},
      {{"walk", "model.pb"}, "no command 'walk'"},
      {{"run"}, "no model"},
      {{"run", "a.pb", "b.pb"}, "not expected: b.pb"},
      {{"run", "model.pb", "--json"}, "not expected: --json"},
      {{"run", "model.pb", "--feed"}, "NAME=FILE.npy missing"},
      {{"run", "model.pb", "--feed", "x"}, "not 'x'"},
      {{"run", "model.pb", "--threads", "0"}, "above 0"},
      {{"run", "model.pb", "--limit", "edges=5"}, "not 'edges=5'"},
      {{"run", "model.pb", "--device", "tpu"}, "cpu or gpu"},
      {{"bench", "model.pb", "--json=no"}, "json"},
      {{"bench", "model.pb", "--shape", "x=1x-2"}, "as in ids=1x128, not 'x=1x-2'"},
      {{"bench", "model.pb", "--size", "batch"}, "as in batch=8, not 'batch'"},
      {{"run", "model.pb", "--size", "batch=1"}, "not expected"},
      {{"inspect", "model.pb", "--profile"}, "--profile requires --dot"},
      {{"inspect", "model.pb", "--depth=2"}, "--depth requires --dot"},
  };
  for (const auto& [words, message] : cases) {
    EXPECT_EQ(Weir(words), 2) << message;
    EXPECT_THAT(err_, AllOf(HasSubstr(message), HasSubstr("Usage:")));
  }
  EXPECT_EQ(Weir({"run", "--help"}), 0);
  EXPECT_THAT(out_, HasSubstr("Usage:"));
}

}  // namespace
}  // namespace weir::cli
