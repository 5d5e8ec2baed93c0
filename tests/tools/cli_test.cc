#include "weir/tools/cli.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

#include "weir/weir.h"

namespace weir::cli {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::MatchesRegex;
using testing::Not;
using testing::StartsWith;

class CliTest : public testing::Test {
 protected:
  CliTest() {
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
  EXPECT_THAT(out_, MatchesRegex(R"(\{("[a-z_]+": [-+.e0-9]+(, )?)+\})"
                                 "\n"));
  EXPECT_THAT(out_,
              AllOf(HasSubstr("\"median_ms\""), HasSubstr("\"min_ms\""), HasSubstr("\"runs\": 3,"),
                    HasSubstr("\"first_run_ms\""), HasSubstr("\"peak_rss_mb\"")));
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
      << "node { name: 'a' op: 'FFT' } node { name: 'b' op: 'FFT' input: 'a' }";
  EXPECT_EQ(Weir({"inspect", "odd.pbtxt"}), 0) << err_;
  EXPECT_THAT(out_, HasSubstr("Unsupported ops:\n  FFT  2 nodes, such as 'a'\n"));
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
      library { function { signature { name: 'f' } node_def { name: 'a' op: 'FFT' } } })";
  EXPECT_EQ(Weir({"inspect", "inner.pbtxt"}), 0) << err_;
  EXPECT_THAT(out_, HasSubstr("Unsupported ops:\n  FFT  1 node: 'a'\n"));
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
    EXPECT_THAT(out_, AllOf(HasSubstr("weir " + command), HasSubstr("Example:")));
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

using Case = std::pair<std::vector<std::string_view>, std::string>;

TEST_F(CliTest, ABadModelOrInputExitsWithOne) {
  const Case cases[] = {
      {{"run", "absent.pb"}, "absent.pb: cannot open it"},
      {{"run", "model.pb", "--feed", "x=model.pb"}, "not an .npy file"},
      {{"run", "model.pb", "--feed", "z=x.npy"}, "No tensor 'z'"},
      {{"run", "model.pb", "--feed", "a=b=x.npy"}, "No tensor 'a=b'"},
      {{"run", "model.pb", "--fetch", "Const=absent/c.npy"}, "cannot write it"},
      {{"run", "model.pb", "--limit", "nodes=2"}, "over the limit of 2 (Limits::nodes)"},
      {{"run", "model.pb", "--feed=x=x.npy", "--limit=tensor_bytes=7"}, "Limits::tensor_bytes"},
      {{"run", "model.pb", "--timeout", "1e-9"}, "deadline has passed"},
      {{"run", "model.pb", "--signature", "serve"}, "no signature 'serve'"},
  };
  for (const auto& [words, message] : cases) {
    EXPECT_EQ(Weir(words), 1) << message;
    EXPECT_THAT(err_, HasSubstr(message));
  }
}

TEST_F(CliTest, BadUsageExitsWithTwo) {
  const Case cases[] = {
      {{}, "no command"},
      {{"walk", "model.pb"}, "no command 'walk'"},
      {{"run"}, "no model"},
      {{"run", "a.pb", "b.pb"}, "two models"},
      {{"run", "model.pb", "--json"}, "run has no option --json"},
      {{"run", "model.pb", "--feed"}, "--feed takes NAME=FILE.npy"},
      {{"run", "model.pb", "--feed", "x"}, "not 'x'"},
      {{"run", "model.pb", "--threads", "0"}, "above 0"},
      {{"run", "model.pb", "--limit", "edges=5"}, "not 'edges=5'"},
      {{"run", "model.pb", "--device", "tpu"}, "cpu or gpu"},
      {{"bench", "model.pb", "--json=no"}, "takes no value"},
      {{"bench", "model.pb", "--json", "--profile"}, "do not go together"},
      {{"inspect", "model.pb", "--profile"}, "--profile goes with --dot"},
      {{"inspect", "model.pb", "--depth=2"}, "--depth goes with --dot"},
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
