// Names, shapes, functions, layouts and refusals.

#include "weir/graph/node.h"
#include "weir/tests/formats/onnx/onnx_testing.h"
#include "weir/tests/plans.h"
#include "weir/tests/testing.h"

namespace weir::onnx_text {
namespace {

using testing::AllOf;
using testing::ElementsAre;

std::vector<std::string> Names(const std::vector<Output>& outputs) {
  std::vector<std::string> names(outputs.size());
  std::ranges::transform(outputs, names.begin(), &Output::name);
  return names;
}

Tensor Pair() { return Tensor::Of({1.F, -2.F}, {2}); }
std::string X() { return In("x", kFloat32, "n"); }

Result<std::vector<Tensor>> Fetch(const Graph& graph, const TensorRefs& fetches) {
  return Session(graph).Run({{"x", Pair()}}, fetches);
}

PlanView PlanOf(const Graph& graph, const Shape& shape) {
  return ViewOf(Must(Session(graph).Compile({graph.inputs(), graph.outputs()})), {shape});
}

TEST(OnnxModel, ValuesKeepTheirNamesAndTheirOrder) {
  const std::string text = In("z:0", kFloat32, "2") + In("/a b", kFloat32, "n") +
                           In("w", kFloat32, "2") + Weight("w", Pair()) +
                           Op("t:1", "Mul", "z:0 w") + Op("t", "Neg", "t:1") + Out("t z:0 w t:1");
  const Graph loaded = Must(Loaded(text));
  for (const Graph& graph : {loaded, Must(LoadFromBytes(Must(SaveToBytes(loaded))))}) {
    EXPECT_THAT(Names(graph.inputs()), ElementsAre("z:0", "/a b"));
    EXPECT_THAT(Names(graph.outputs()), ElementsAre("t", "z:0", "w", "t:1"));
    const Session session(graph);
    EXPECT_THAT(Elements(Must(session.Run({{"z:0", Pair()}}, {"t:1"}))[0]), ElementsAre(1, 4));
    EXPECT_THAT(Elements(Must(session.Run({{"t:1", Pair()}}, {"t"}))[0]), ElementsAre(-1, 2));
    const Tensor zeros = Tensor::Zeros(kFloat32, {2});
    EXPECT_THAT(Elements(Must(session.Run({{"z:0", Pair()}, {"w", zeros}}, {"t"}))[0]),
                ElementsAre(0, 0));
  }
}

TEST(OnnxModel, FreezesWithNamesThatTensorFlowAllows) {
  const Graph graph = Must(Loaded(X() + Weight("onnx::w", Pair()) + Op("/a:0", "Mul", "x onnx::w") +
                                  Op("_a_0", "Neg", "/a:0") + Op("$", "Abs", "_a_0")));
  const Graph frozen = Must(Freeze(Session(graph), {{{"x", "x"}}, {{"y", "$"}}}));
  for (const Node* node : GraphAccess::State(frozen)->nodes()) {
    EXPECT_THAT(node->name, testing::MatchesRegex("[A-Za-z0-9.][A-Za-z0-9_./-]*"));
  }
  EXPECT_THAT(Elements(Must(Fetch(Must(LoadFromBytes(Must(SaveToBytes(frozen)))), {"y"}))[0]),
              ElementsAre(1, 4));
}

TEST(OnnxModel, HasGradients) {
  const Graph graph = Must(
      Loaded(X() + Weight("w", Pair()) + Op("p", "Mul", "x w") + Op("y", "ReduceSumSquare", "p")));
  const std::vector<Output> gradients = Gradients({graph.Find("y")}, {graph.Find("w")});
  EXPECT_THAT(Elements(Must(Fetch(graph, gradients))[0]), ElementsAre(2, -16));  // 2 x^2 w
}

TEST(OnnxModel, ShapeArithmeticKeepsWhatIsKnownAndNeedsNoSecondSegment) {
  const Graph graph = Must(Loaded(
      In("x", kFloat32, "batch length 6") + Ints("zero", {0}) + Ints("one", {1}) +
      Ints("two", {2}) + Int("last", -1) + Op("shape", "Shape", "x") +
      Op("front", "Slice", "shape zero two") + Op("width", "Gather", "shape last") +
      Op("widths", "Unsqueeze", "width zero") + Op("half", "Div", "widths two") +
      Op("sizes", "Concat", "front two half", Attr("axis", 0)) + Op("heads", "Reshape", "x sizes") +
      Op("length", "Slice", "shape one two") + Weight("table", RandomFloats({9, 2, 3})) +
      Op("rows", "Slice", "table zero length") + Op("y", "Add", "heads rows") + Out("y")));
  EXPECT_EQ(graph.Find("y").shape(), (Shape{kAny, kAny, 2, 3}));
  EXPECT_EQ(PlanOf(graph, {2, 5, 6}).segments, 1);
}

TEST(OnnxModel, AnImageIsTransposedOnlyOnItsWayIn) {
  const std::string same = ListAttr("pads", {1, 1, 1, 1});
  const std::string text =
      In("x", kFloat32, "n 4 h w") + Weight("w", RandomFloats({4, 4, 3, 3})) +
      Weight("grouped", RandomFloats({4, 2, 3, 3})) + Weight("point", RandomFloats({4, 4, 1, 1})) +
      Weight("dense", RandomFloats({4, 4})) + Weight("v", Tensor::Of({1.F, 2.F, 3.F, 4.F}, {4})) +
      Weight("twice", Tensor::Of({1.F, 1.F, 2.F, 2.F}, {4})) +
      Ints("pads", {0, 0, 1, 1, 0, 0, 1, 1}) + Ints("column", {0, 4, 1, 1}) +
      Op("a", "Conv", "x w v", same) + Op("b", "BatchNormalization", "a v v v v") +
      Op("c", "HardSwish", "b") +
      // Squeeze and excite, by a convolution and by a dense layer.
      Op("d", "GlobalAveragePool", "c") + Op("e", "Conv", "d point") + Op("f", "Mul", "c e") +
      Op("g", "Flatten", "d") + Op("h", "Gemm", "g dense") + Op("i", "Reshape", "h column") +
      Op("j", "Mul", "f i") + Op("k", "Pad", "j pads", TextAttr("mode", "reflect")) +
      Op("l", "Conv", "k grouped", Attr("group", 2)) +
      Op("m1 m2", "Split", "l", Attr("axis", 1) + Attr("num_outputs", 2)) +
      Op("n", "Concat", "m2 m1", Attr("axis", 1)) + Op("o", "Resize", "n - twice") +
      Op("p", "AveragePool", "o", ListAttr("kernel_shape", {3, 3}) + same) +
      Op("q", "InstanceNormalization", "p v v") +
      Op("r", "Resize", "q - twice", TextAttr("mode", "linear")) + Op("s", "ConvTranspose", "r w") +
      Op("t", "GlobalMaxPool", "s") + Op("y", "Flatten", "t") + Out("y");
  EXPECT_THAT(PlanOf(Must(Loaded(text)), {2, 4, 5, 6}), HasSteps(1, {"Transpose"}));
}

TEST(OnnxModel, ASignalIsTransposedOnlyOnItsWayInAndOut) {
  const Graph graph = Must(Loaded(
      In("x", kFloat32, "1 4 time") + Weight("w", RandomFloats({4, 4, 1})) +
      Op("a", "Conv", "x w") + Op("b", "Relu", "a") + Op("c", "Conv", "b w") +
      Op("d", "Add", "b c") + Op("y", "MaxPool", "d", ListAttr("kernel_shape", {2})) + Out("y")));
  EXPECT_THAT(PlanOf(graph, {1, 4, 9}), HasSteps(2, {"Transpose"}));
}

std::string Function(const std::string& name, const std::string& fields) {
  return "functions { domain: 'my' name: '" + name + "' input: 'a' output: 'b' " + fields + " } ";
}

std::string Calling(const std::string& name, std::string_view input, std::string_view output,
                    const std::string& fields = "") {
  return Op(output, name, input, "domain: 'my' " + fields);
}

TEST(OnnxModel, FunctionsTakeAttributesAndHaveDefaults) {
  const auto passing = [](const std::string& from, const std::string& to) {
    return "attribute { name: '" + to + "' type: FLOAT ref_attr_name: '" + from + "' }";
  };
  const std::string functions =
      Function("Leak", "attribute_proto { name: 'slope' type: FLOAT f: 0.5 } " +
                           Op("b", "LeakyRelu", "a", passing("slope", "alpha"))) +
      Function("Outer", Calling("Leak", "a", "b", passing("s", "slope")));
  const Graph graph =
      Must(Loaded(X() + Calling("Outer", "x", "plain") +
                      Calling("Outer", "x", "steep", "attribute { name: 's' type: FLOAT f: 3 }"),
                  18, functions));
  const std::vector<Tensor> results = Must(Fetch(graph, {"plain", "steep"}));
  EXPECT_THAT(Elements(results[0]), ElementsAre(1, -1));
  EXPECT_THAT(Elements(results[1]), ElementsAre(1, -6));
}

TEST(OnnxModel, FunctionsCannotExpandWithoutEnd) {
  EXPECT_THAT(Loaded(X() + Calling("F", "x", "y"), 18, Function("F", Calling("F", "a", "b"))),
              FailsWith("recursive"));
  std::string doubling = Function("F0", Op("b", "Identity", "a"));
  for (int i = 1; i <= 40; ++i) {
    const std::string inner = "F" + std::to_string(i - 1);
    doubling +=
        Function("F" + std::to_string(i), Calling(inner, "a", "t") + Calling(inner, "t", "b"));
  }
  EXPECT_THAT(Loaded(X() + Calling("F40", "x", "y"), 18, doubling), FailsWith("Limits::nodes"));
}

TEST(OnnxModel, OneMessageListsAllThatIsMissing) {
  const Graph graph = Must(
      Loaded(X() + Op("a", "Novel", "x", "name: 'first'") + Op("b", "Relu", "a") +
                 Calling("F", "b", "c") + Calling("F", "c", "d") +
                 Op("e", "Cast", "x", Attr("to", 19)) + Op("f", "Relu", "x", Attr("novel", 1)) +
                 Op("y", "Sum", "d e f") + Op("unneeded", "Unheard", "x") + Op("fine", "Neg", "x"),
             18, Function("F", Op("b", "Gelu", "a", "domain: 'com.example'"))));
  EXPECT_THAT(
      Fetch(graph, {"y"}),
      FailsWith(
          "the model needs 4 unsupported ops: Cast to float8e5m2 (node 'e'), Novel (node 'first'), "
          "Relu with the attribute 'novel' (node 'f'), com.example.Gelu (2 nodes)"));
  EXPECT_EQ(Fetch(graph, {"y"}).status().code(), StatusCode::kUnimplemented);
  EXPECT_THAT(Elements(Must(Fetch(graph, {"fine"}))[0]), ElementsAre(-1, 2));
}

TEST(OnnxModel, TheDeclaredOutputOfAnUnsupportedNodeCanBeFed) {
  const Graph graph = Must(Loaded(Op("x", "Unheard", "", "name: 'source'") +
                                  Declared("x", kFloat32, "n") + Op("y", "Neg", "x")));
  EXPECT_THAT(Elements(Must(Fetch(graph, {"y"}))[0]), ElementsAre(-1, 2));
  EXPECT_THAT(Session(graph).Run({}, {"y"}), FailsWith("Unheard (node 'source')"));
}

TEST(OnnxModel, AnUnsupportedOpIsNotMistakenForWeirsOwnOnceSaved) {
  const Graph graph = Must(Loaded(X() + Op("y", "Pack", "x")));
  EXPECT_THAT(Fetch(Must(LoadFromBytes(Must(SaveToBytes(graph)))), {"y"}),
              FailsWith("ai.onnx.Pack"));
}

TEST(OnnxModel, ErrorsNameTheNodeAndItsOp) {
  const Graph graph =
      Must(Loaded(X() + Ints("far", {5}) + Op("a", "Gather", "x far", "name: 'pick'") +
                  Op("b", "Add", "x far", "name: 'mixed'") + Op("after", "Neg", "b") +
                  Op("c", "Neg", "nobody") + Op("d", "Concat", "x x") + Op("e", "Neg", "x x") +
                  Op("f g", "Neg", "x") + Op("h", "Softmax", "x", TextAttr("axis", "last")) +
                  Op("fine", "Neg", "x")));
  EXPECT_THAT(Fetch(graph, {"a"}),
              AllOf(FailsWith("Gather 'pick' in the model"), FailsWith("is 5, not in")));
  EXPECT_THAT(Fetch(graph, {"after"}), FailsWith("Add 'mixed' (the model): input 1 is int64"));
  EXPECT_THAT(Fetch(graph, {"c"}), FailsWith("no earlier node gives its input 'nobody'"));
  EXPECT_THAT(Fetch(graph, {"d"}), FailsWith("'axis' is missing"));
  EXPECT_THAT(Fetch(graph, {"e"}), FailsWith("at most 1 input"));
  EXPECT_THAT(Fetch(graph, {"g"}), FailsWith("it has no output 1"));
  EXPECT_THAT(Fetch(graph, {"h"}), FailsWith("the attribute 'axis'"));
  EXPECT_THAT(Fetch(graph, {"fine"}), IsOk());
  EXPECT_THAT(Loaded(X() + Op("x", "Neg", "x")), FailsWith("two values are named 'x'"));
  EXPECT_THAT(Loaded(X() + Out("y")), FailsWith("no node gives its output 'y'"));
}

}  // namespace
}  // namespace weir::onnx_text
