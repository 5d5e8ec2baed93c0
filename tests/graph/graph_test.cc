#include "weir/built_in.h"
#include "weir/graph/import.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

using testing::ElementsAre;

NodeRecord RecordOf(const Output& output, const Graph& graph) {
  const GraphRecord record = Must(Export(graph));
  return *std::ranges::find(record.nodes, output.name(), &NodeRecord::name);
}

std::string HereIs(int line) { return "(graph_test.cc:" + std::to_string(line) + ")"; }

TEST(Graph, InfersShapesAsItIsBuilt) {
  const Graph graph;
  const Output image = Placeholder(graph, "image", kFloat32, {kAny, 28, 28, 1});
  const Output edges = Conv2D(image, RandomFloats({5, 5, 1, 10}), {.padding = kSame});
  EXPECT_EQ(edges.shape(), (Shape{kAny, 28, 28, 10}));
  EXPECT_EQ(MaxPool(edges + RandomFloats({10}), {.window = {2, 2}}).shape(),
            (Shape{kAny, 14, 14, 10}));
  const Output anything = Placeholder(graph, "anything", kFloat32);
  EXPECT_EQ(Conv2D(anything, RandomFloats({5, 5, 1, 10})).shape(), (Shape{kAny, kAny, kAny, 10}));
  EXPECT_EQ(MatMul(anything, anything).shape(), (Shape{kAny, kAny}));
}

TEST(Graph, AnErrorNamesTheNodeTheCallersLineAndTheShapes) {
  const Graph graph;
  const Output image = Placeholder(graph, "image", kFloat32, {kAny, 28, 28, 3});
  const NameScope scope(graph, "block1");
  const auto [conv, line] = std::pair(Conv2D(image, RandomFloats({5, 5, 1, 10})), __LINE__);
  EXPECT_THAT(conv,
              FailsWith("Conv2D 'block1/Conv2D' " + HereIs(line) + ": the input has 3 channels"));
  EXPECT_THAT(conv, FailsWith("[?,28,28,3], [5,5,1,10]"));
  EXPECT_THAT(image + RandomFloats({7}), FailsWith(HereIs(__LINE__)));
}

TEST(Graph, TheFirstErrorTravelsToRun) {
  const Graph graph;
  const Output x = Placeholder(graph, "x", kFloat32, {2, 3});
  const Output y = Identity(Relu(MatMul(x, x)) * 2, "y");
  EXPECT_THAT(Session(graph).Run({}, {y}), FailsWith("3 columns but the second has 2 rows"));
  EXPECT_THAT(Session(graph).Run({}, {"y"}), FailsWith("3 columns but the second has 2 rows"));
  EXPECT_THAT(graph.status(), FailsWith("MatMul"));
}

TEST(Graph, NumbersTakeTheDTypeOfTheirNeighbours) {
  const Graph graph;
  const Output bytes = Placeholder(graph, "bytes", kUInt8);
  EXPECT_EQ((2 * bytes).dtype(), kUInt8);
  EXPECT_EQ((Placeholder(graph, "halves", kFloat16) / 3).dtype(), kFloat16);
  EXPECT_EQ(Const(graph, 1.5).dtype(), kFloat32);
  EXPECT_EQ(Const(graph, {1, 2}).dtype(), kInt32);
  EXPECT_EQ(Const(graph, int64_t{1} << 40).dtype(), kInt64);
  EXPECT_THAT(bytes + 256, FailsWith("uint8 cannot hold 256"));
  EXPECT_THAT(bytes * 0.5, FailsWith("uint8 cannot hold 0.5"));
  EXPECT_THAT(bytes + Tensor::Scalar(1.0F), FailsWith("input 1 is float32 but input 0 is uint8"));
}

TEST(Graph, AConstantIsNotChangedByLaterWritesToItsTensor) {
  const Graph graph;
  Tensor owned = Tensor::Scalar(1.0F);
  float borrowed = 2;
  const Output sum = Const(graph, owned) + Tensor::Borrow(&borrowed, {});
  Must(owned.mutable_view<float>())[0] = borrowed = 100;
  EXPECT_THAT(Elements(Must(Session(graph).Run({}, {sum}))[0]), ElementsAre(3));
}

TEST(Graph, TakesATensorThatIsMovedIn) {
  const Graph graph;
  Tensor weights = RandomFloats({100});
  const void* data = weights.data();
  const Output constant = Const(graph, std::move(weights));
  EXPECT_EQ(Must(Session(graph).Run({}, {constant}))[0].data(), data);
}

TEST(Graph, NamesAreScopedAndUnique) {
  const Graph graph;
  const Output x = Placeholder(graph, "x", kFloat32);
  {
    const NameScope outer(graph, "a");
    const NameScope inner(graph, "b");
    EXPECT_EQ(Relu(x).name(), "a/b/Relu");
    EXPECT_EQ(Relu(x).name(), "a/b/Relu_1");
  }
  EXPECT_EQ(Relu(x).name(), "Relu");
  EXPECT_THAT(Identity(x, "x"), FailsWith("the name is taken by Placeholder 'x'"));
  EXPECT_THAT(Identity(x, "a b"), FailsWith("a name starts with"));
}

TEST(Graph, ScopesSetDevicesAndControls) {
  const Graph graph;
  const Output x = Placeholder(graph, "x", kFloat32);
  const Output first = Neg(x);
  {
    const DeviceScope device(graph, kGpu);
    const ControlScope controls(graph, {first});
    const NodeRecord inside = RecordOf(Relu(x), graph);
    EXPECT_EQ(inside.device, "/device:GPU:0");
    EXPECT_THAT(inside.inputs, ElementsAre("x", "^Neg"));
  }
  const NodeRecord outside = RecordOf(Relu(x), graph);
  EXPECT_EQ(outside.device, "");
  EXPECT_THAT(outside.inputs, ElementsAre("x"));
}

TEST(Graph, RefusesToMixGraphs) {
  const Graph one;
  const Graph other;
  const Output x = Placeholder(one, "x", kFloat32);
  EXPECT_THAT(x + Placeholder(other, "y", kFloat32), FailsWith("'y', is in another graph"));
  EXPECT_THAT(Group(other, {x}), FailsWith("'x' belongs to another graph"));
  EXPECT_THAT(Session(other).Run({}, {x}), FailsWith("'x' belongs to another graph"));
  EXPECT_THAT(Relu(RandomFloats({1})), FailsWith("no input is in a graph"));
  EXPECT_THAT(Relu(Output()), FailsWith("never given a value"));
}

TEST(Graph, FindSuggestsANearName) {
  const Graph graph;
  Identity(Placeholder(graph, "x", kFloat32), "logits");
  EXPECT_EQ(graph.Find("logits:0").name(), "logits");
  EXPECT_THAT(graph.Find("logit"), FailsWith("No tensor 'logit'. Did you mean 'logits'?"));
  EXPECT_THAT(graph.Find("other"), FailsWith("outputs are: logits"));
  EXPECT_THAT(graph.Find("logits:1"), FailsWith("has 1 output"));
}

// A graph with one placeholder, x, after these nodes.
Result<Graph> ImportWithX(std::vector<NodeRecord> nodes) {
  nodes.push_back({.name = "x", .op = "Placeholder", .attrs = {{"dtype", kFloat32}}});
  return Import({std::move(nodes)}, BuiltInOps(), "model.pb");
}

TEST(Import, ABrokenNodeIsAnErrorOnlyForARunThatNeedsIt) {
  const Session session(Must(ImportWithX({
      {"good", "Neg", {"x"}},
      {"dangling", "Neg", {"absent"}},
      {"loop_a", "Neg", {"loop_b"}},
      {"loop_b", "Neg", {"loop_a"}},
      {"mistyped", "Neg", {"x"}, "", {{"T", kInt32}}},
      {"crowded", "Neg", {"x", "x"}},
      {"second", "Neg", {"good:1"}},
      {"bare", "MaxPool", {"x"}},
      {"svd", "Svd", {"x"}},
      {"svd_1", "Svd", {"svd"}},
      {"decode", "DecodeGif", {"svd_1"}},
  })));
  const auto run = [&](const char* fetch) {
    return session.Run({{"x", Tensor::Scalar(1.0F)}}, {fetch});
  };
  EXPECT_THAT(run("dangling"),
              FailsWith("Neg 'dangling' (model.pb): its input 'absent' is not in"));
  EXPECT_THAT(run("loop_a"), FailsWith("cycle: 'loop_a' needs 'loop_b' needs 'loop_a'"));
  EXPECT_THAT(run("mistyped"), FailsWith("'T' is int32 but input 0, 'x', is float32"));
  EXPECT_THAT(run("crowded"), FailsWith("it takes 1 input but has 2"));
  EXPECT_THAT(run("second"), FailsWith("it reads 'good:1', but that node has 1 output"));
  EXPECT_THAT(run("bare"), FailsWith("the attribute 'ksize' is missing"));
  EXPECT_THAT(
      run("decode"),
      FailsWith("model.pb needs 2 unsupported ops: DecodeGif (node 'decode'), Svd (2 nodes)"));
  EXPECT_THAT(Elements(Must(run("good"))[0]), ElementsAre(-1));
}

TEST(Import, TheOutputOfAnUnsupportedOpCanBeFed) {
  const Session session(Must(ImportWithX({
      {"decode", "DecodeGif", {"x"}},
      {"cast", "Cast", {"decode"}, "", {{"SrcT", kUInt8}, {"DstT", kFloat32}}},
  })));
  const auto fetched = Must(session.Run({{"decode", Tensor::Scalar<uint8_t>(7)}}, {"cast"}));
  EXPECT_THAT(Elements(fetched[0]), ElementsAre(7));
}

TEST(Import, RefusesARepeatedName) {
  EXPECT_THAT(ImportWithX({{"x", "NoOp"}}), FailsWith("two nodes are named 'x'"));
}

}  // namespace
}  // namespace weir
