// Each op against recorded answers, and with as little known at load as it allows.

#include <fstream>
#include <iterator>
#include <numbers>
#include <numeric>
#include <set>

#include "weir/core/dtype_table.h"
#include "weir/formats/onnx/ops/op_table.h"
#include "weir/tests/formats/onnx/onnx_testing.h"
#include "weir/tests/testing.h"

namespace weir::onnx_text {
namespace {

using testing::ElementsAre;

Tensor ValueOf(const Graph& graph, const Output& output) {
  return Must(Session(graph).Run({}, {output}))[0];
}

Tensor AsFloats(const Tensor& tensor) {
  const Graph graph;
  return ValueOf(graph, Cast(Const(graph, tensor), kFloat32));
}

std::string_view BytesOf(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.data()), tensor.num_bytes()};
}

void ExpectRecordedAnswers(const Graph& graph) {
  std::vector<Feed> feeds;
  for (const Output& input : graph.inputs()) {
    feeds.push_back({input, ValueOf(graph, graph.Find("for_" + input.name()))});
  }
  const Result<std::vector<Tensor>> results = Session(graph).Run(feeds, graph.outputs());
  ASSERT_THAT(results, IsOk());
  ASSERT_FALSE(results->empty());
  for (size_t i = 0; i < results->size(); ++i) {
    const Tensor &got = (*results)[i],
                 want = ValueOf(graph, graph.Find("want" + std::to_string(i)));
    ASSERT_EQ(got.dtype(), want.dtype());
    if (got.dtype() == kFloat32) {
      EXPECT_TRUE(Close(got, want)) << "output " << i;
    } else if (got.dtype() == kString) {
      EXPECT_EQ(got.ToString(), want.ToString());
    } else if (kIntegers.contains(got.dtype())) {  // A float would round them.
      ASSERT_EQ(got.shape(), want.shape());
      EXPECT_TRUE(BytesOf(got) == BytesOf(want)) << got << " is not " << want;
    } else {
      EXPECT_TRUE(Close(AsFloats(got), AsFloats(want))) << "output " << i;
      EXPECT_EQ(got.ToString(), want.ToString());
    }
    // Later nodes need the rank, and the sizes that are said to be known must be right.
    EXPECT_TRUE(graph.outputs()[i].shape().has_rank()) << "output " << i;
    EXPECT_TRUE(graph.outputs()[i].shape().CompatibleWith(want.shape())) << "output " << i;
  }
}

void CheckCases(Case::Feeds feeds, bool through_graph_def = false) {
  const std::vector<Case> cases = ReadCases();
  ASSERT_FALSE(cases.empty());
  for (size_t line = 1; line <= cases.size(); ++line) {
    const Case& c = cases[line - 1];
    // With a shape of symbolic length, the result has no rank.
    if (feeds == Case::Feeds::kFirstWithSymbolicSizes && c.op == "ConstantOfShape") continue;
    if (feeds == Case::Feeds::kAll && c.notes == "constant") continue;
    SCOPED_TRACE("cases.txt:" + std::to_string(line) + ": " + c.op);
    Result<Graph> graph = LoadFromBytes(c.Model(feeds), GraphFormat::kOnnx);
    ASSERT_THAT(graph, IsOk());
    EXPECT_THAT(*graph, IsOk());
    if (through_graph_def) graph = LoadFromBytes(Must(SaveToBytes(*graph)));
    ExpectRecordedAnswers(Must(graph));
  }
}

TEST(OnnxOps, OfConstants) { CheckCases(Case::Feeds::kNone); }
TEST(OnnxOps, OfSymbolicSizes) { CheckCases(Case::Feeds::kFirstWithSymbolicSizes); }
TEST(OnnxOps, WithEveryInputFed) { CheckCases(Case::Feeds::kAll); }
TEST(OnnxOps, SavedAsAGraphDefAndLoadedAgain) {
  CheckCases(Case::Feeds::kFirstWithSymbolicSizes, /*through_graph_def=*/true);
}

TEST(OnnxOps, EachHasACase) {
  // These have tests of their own.
  std::set<std::string, std::less<>> tested = {
      "RandomNormal",       "RandomNormalLike", "RandomUniform",    "If", "Loop", "Scan",
      "ConcatFromSequence", "SplitToSequence",  "ai.onnx.ml.ZipMap"};
  for (const Case& c : ReadCases()) tested.insert(c.op);
  for (const std::string_view op : onnx::SupportedOps()) {
    EXPECT_TRUE(tested.contains(op) || op.starts_with("Sequence") || op.starts_with("Optional") ||
                op.starts_with("com.microsoft."))
        << op;
  }
}

TEST(OnnxOps, TheManualListsThem) {
  std::ifstream file("docs/onnx.md");
  std::string word;
  while (file >> word && word != "<!--ops-->") continue;
  std::vector<std::string> listed;
  while (file >> word && word != "<!--end-->")
    listed.push_back(word.substr(1, word.rfind('`') - 1));
  EXPECT_THAT(listed, testing::ElementsAreArray(onnx::SupportedOps()));
}

TEST(OnnxOps, RandomNumbersHaveTheirDistribution) {
  const auto number = [](const std::string& name, const std::string& value) {
    return "attribute { name: '" + name + "' type: FLOAT f: " + value + " } ";
  };
  const std::string seed = number("seed", "0"), shape = ListAttr("shape", {10'000});
  const Graph graph = Must(Loaded(
      Op("u", "RandomUniform", "", shape + seed + number("low", "2") + number("high", "8")) +
      Op("n", "RandomNormal", "", shape + seed) +
      Op("like", "RandomNormalLike", "u", seed + number("mean", "-1") + number("scale", "3"))));
  for (const auto& [name, mean, variance] :
       {std::tuple("u", 5.0, 3.0), {"n", 0.0, 1.0}, {"like", -1.0, 9.0}}) {
    const std::vector<float> x = Elements(ValueOf(graph, graph.Find(name)));
    EXPECT_NEAR(std::accumulate(x.begin(), x.end(), 0.0) / x.size(), mean, 0.15) << name;
    EXPECT_NEAR(std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / x.size(),
                variance + mean * mean, 0.7)
        << name;
    EXPECT_EQ(x, Elements(ValueOf(graph, graph.Find(name)))) << "a seed repeats in a new session";
  }
}

TEST(OnnxOps, AnIntegerProductIsExactWhereAFloatSumWouldRound) {
  const std::vector<uint8_t> largest(1001, 255);
  const Graph graph =
      Must(Loaded(Weight("a", Tensor::Of(largest, {1, 1001})) +
                  Weight("b", Tensor::Of(largest, {1001, 1})) + Op("y", "MatMulInteger", "a b")));
  EXPECT_THAT(Elements<int32_t>(ValueOf(graph, graph.Find("y"))), ElementsAre(1001 * 255 * 255));
}

TEST(OnnxOps, AFrequencyThatCancelsExactlyHasAPhaseOfZero) {
  const Graph graph = Must(
      Loaded(In("x", kFloat32, "1 4 1") + Int("zero", 0) + Int("one", 1) + Op("bins", "DFT", "x") +
             Op("real", "Gather", "bins zero", Attr("axis", 2)) +
             Op("imaginary", "Gather", "bins one", Attr("axis", 2)) +
             Op("ratio", "Div", "imaginary real") + Op("phase", "Atan", "ratio") + Out("phase")));
  const Tensor x =
      Tensor::Of<float>({1, 1, 0, 0}, {1, 4, 1});  // Its transform is 2, 1 - i, 0, 1 + i.
  constexpr float kEighth = std::numbers::pi / 4;
  EXPECT_TRUE(Close(Must(Session(graph).Run({{"x", x}}, {"phase"}))[0],
                    Tensor::Of<float>({0, -kEighth, 0, kEighth}, {1, 4})));
}

TEST(OnnxOps, AMapOfScoresStaysAMatrix) {
  const Graph graph = Must(Loaded(
      Weight("x", Tensor::Of({0.25F, 0.75F}, {1, 2})) +
      Op("y", "ZipMap", "x", "domain: 'ai.onnx.ml' " + ListAttr("classlabels_int64s", {7, 9}))));
  EXPECT_THAT(Elements(ValueOf(graph, graph.Find("y"))), ElementsAre(0.25, 0.75));
}

TEST(OnnxOps, AReflectionMayBeWiderThanItsInput) {
  const Graph graph = Must(Loaded(Ints("x", {1, 2, 3}) + Ints("pads", {5, 1}) +
                                  Op("y", "Pad", "x pads", TextAttr("mode", "reflect"))));
  EXPECT_THAT(Elements<int64_t>(ValueOf(graph, graph.Find("y"))),
              ElementsAre(2, 1, 2, 3, 2, 1, 2, 3, 2));
}

TEST(OnnxOps, AnEvenLrnWindowReachesFurtherForward) {
  // With alpha equal to the size, and beta 1, each is x / (1 + x^2 + next^2).
  const Graph graph =
      Must(Loaded(Weight("x", Tensor::Of({1.F, 2.F, 3.F}, {1, 3, 1})) +
                  Op("y", "LRN", "x",
                     Attr("size", 2) + "attribute { name: 'alpha' type: FLOAT f: 2 } "
                                       "attribute { name: 'beta' type: FLOAT f: 1 }")));
  EXPECT_TRUE(
      Close(ValueOf(graph, graph.Find("y")), Tensor::Of({1.F / 6, 2.F / 14, 3.F / 10}, {1, 3, 1})));
}

}  // namespace
}  // namespace weir::onnx_text
