// What only a run can tell: values that are fed in the place of constants, ranks, and edge values.

#include <limits>

#include "weir/tests/formats/onnx/onnx_testing.h"
#include "weir/tests/testing.h"

namespace weir::onnx_text {
namespace {

using testing::Each;
using testing::ElementsAre;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

Tensor Counting(const Shape& shape) {
  std::vector<float> values(shape.num_elements());
  for (int i = 0; float& value : values) value = i++;
  return Tensor::Of(values, shape);
}

Tensor FloatList(const std::vector<float>& values) {
  return Tensor::Of(values, {std::ssize(values)});
}
Tensor Int64s(const std::vector<int64_t>& values) {
  return Tensor::Of(values, {std::ssize(values)});
}

Tensor Y(const Graph& graph, const std::vector<Feed>& feeds) {
  return Must(Session(graph).Run(feeds, {"y"}))[0];
}

// `nodes` read "x", which is 0 to 3, and the initialiser "p".
Graph WithDefault(const std::string& nodes, const Tensor& value) {
  return Must(Loaded(In("x", kFloat32, "4") + Weight("p", value) + nodes + Out("y")));
}

std::vector<float> Fed(const Graph& graph, const Tensor& p) {
  return Elements(Y(graph, {{"x", Counting({4})}, {"p", p}}));
}

TEST(OnnxFeeds, OverrideAnInitialiserThatAnOpReadsAtLoad) {
  const auto branch = [](const char* op) { return Op(op, op, "x") + Out(op); };
  const std::string choice =
      GraphAttr("then_branch", branch("Neg")) + GraphAttr("else_branch", branch("Abs"));
  EXPECT_THAT(
      Fed(WithDefault(Op("y", "If", "p", choice), Tensor::Scalar(true)), Tensor::Scalar(false)),
      ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(Fed(WithDefault(Op("y i", "TopK", "x p"), Int64s({1})), Int64s({2})),
              ElementsAre(3, 2));
  EXPECT_THAT(Fed(WithDefault(Op("y", "Pow", "x p"), Tensor::Scalar(2.F)), Tensor::Scalar(1.F)),
              ElementsAre(0, 1, 2, 3));
  const std::string clip = Weight("zero", Tensor::Scalar(0.F)) + Op("y", "Clip", "x zero p");
  EXPECT_THAT(Fed(WithDefault(clip, Tensor::Scalar(6.F)), Tensor::Scalar(1.F)),
              ElementsAre(0, 1, 1, 1));
  EXPECT_THAT(Fed(WithDefault(Op("y", "Pad", "x p"), Int64s({0, 0})), Int64s({1, -2})),
              ElementsAre(0, 0, 1));
  EXPECT_THAT(Fed(WithDefault(Op("y", "Resize", "x - p"), FloatList({1})), FloatList({0.5})),
              ElementsAre(0, 2));
  EXPECT_THAT(Fed(WithDefault(Op("y", "Gather", "x p"), Int64s({0})), Int64s({-1})),
              ElementsAre(3));
}

TEST(OnnxFeeds, TurnDropoutOn) {
  const Graph graph = Must(Loaded(In("x", kFloat32, "n") + Weight("p", Tensor::Scalar(false)) +
                                  Op("y", "Dropout", "x - p")));
  const Tensor ones = FloatList(std::vector(1000, 1.F));
  EXPECT_THAT(Elements(Y(graph, {{"x", ones}, {"p", Tensor::Scalar(false)}})), Each(1));
  const std::vector<float> y = Elements(Y(graph, {{"x", ones}, {"p", Tensor::Scalar(true)}}));
  EXPECT_THAT(y, Each(testing::AnyOf(0, 2)));
  EXPECT_NEAR(std::ranges::count(y, 0), 500, 100);
}

TEST(OnnxFeeds, ChangeTheShapesThatFollow) {
  const Graph graph =
      WithDefault(Ints("zero", {0}) + Op("end", "Abs", "p") + Op("part", "Slice", "x zero end") +
                      Op("size", "Shape", "part") + Op("y", "Cast", "size", Attr("to", 1)),
                  Int64s({1}));
  EXPECT_THAT(Fed(graph, Int64s({3})), ElementsAre(3));
  EXPECT_THAT(Elements(Y(graph, {{"x", Counting({4})}, {"end", Int64s({2})}})), ElementsAre(2));
  EXPECT_THAT(Elements(Y(graph, {{"x", Counting({4})}})), ElementsAre(1));
}

TEST(OnnxFeeds, HaveTheShapeThatTheInputDeclares) {
  const Graph graph = WithDefault(In("p", kFloat32, "n") + Op("y", "Add", "x p"), FloatList({1}));
  EXPECT_THAT(Fed(graph, Counting({4})), ElementsAre(0, 2, 4, 6));
}

TEST(OnnxFeeds, ReachAddedNodesAndAreNeverIgnored) {
  const Graph graph = WithDefault(Op("y", "Pow", "x p"), Tensor::Scalar(2.F));
  const std::vector<Feed> feeds = {{"x", Counting({4})}, {"p", Tensor::Scalar(1.F)}};
  const Output more = graph.Find("y") + Variable(graph, "v", 10.F);
  EXPECT_THAT(Elements(Must(Session(graph).Run(feeds, {more}))[0]), ElementsAre(10, 11, 12, 13));
  EXPECT_THAT(Session(graph).Run(feeds, Gradients({more}, {graph.Find("x")})),
              FailsWith("'p' cannot be fed"));
  EXPECT_THAT(Session(Must(LoadFromBytes(Must(SaveToBytes(graph))))).Run(feeds, {"y"}),
              FailsWith("'p' cannot be fed"));
  const Graph frozen = Must(Freeze(Session(graph), {{{"x", "x"}, {"p", "p"}}, {{"y", "y"}}}));
  EXPECT_THAT(Fed(Must(LoadFromBytes(Must(SaveToBytes(frozen)))), Tensor::Scalar(1.F)),
              ElementsAre(0, 1, 2, 3));
}

constexpr const char* kAnyRank = "input { name: 'x' type { tensor_type { elem_type: 1 } } } ";

TEST(OnnxRanks, MayBeLeftToTheRun) {
  const Graph graph =
      Must(Loaded(kAnyRank + Ints("k", {1}) + Op("top i", "TopK", "x k", Attr("axis", 1)) +
                  Op("y", "Softmax", "x", Attr("axis", 1))));
  EXPECT_THAT(graph, IsOk());
  EXPECT_THAT(Elements(Y(graph, {{"x", Tensor::Zeros(kFloat32, {3, 4})}})), Each(0.25));
  EXPECT_THAT(Elements(Y(graph, {{"x", Tensor::Zeros(kFloat32, {3, 2, 5})}})), Each(0.5));
  const Session session(graph);
  EXPECT_THAT(Elements(Must(session.Run({{"x", Counting({1, 3, 2})}}, {"top"}))[0]),
              ElementsAre(4, 5));
  EXPECT_FALSE(session.Run({{"x", Counting({3})}}, {"y"}).ok());
}

TEST(OnnxRanks, AReductionMayTurnOutToHaveNoAxes) {
  const Graph graph =
      Must(Loaded(kAnyRank + In("axes", kInt64, "n") + Op("y", "ReduceSum", "x axes")));
  EXPECT_THAT(Elements(Y(graph, {{"x", Counting({2, 2})}, {"axes", Int64s({1})}})),
              ElementsAre(1, 5));
  EXPECT_THAT(Elements(Y(graph, {{"x", Counting({2, 2})}, {"axes", Int64s({})}})), ElementsAre(6));
}

TEST(OnnxRanks, DecideTheFormOfLinearAttention) {
  const std::string heads =
      Attr("q_num_heads", 2) + Attr("kv_num_heads", 2) + TextAttr("update_rule", "linear");
  const std::string node = Op("y", "LinearAttention", "x x x", heads);
  const std::vector<Feed> feeds = {{"x", Counting({1, 3, 4})}};
  EXPECT_TRUE(Close(Y(Must(Loaded(kAnyRank + node, 27)), feeds),
                    Y(Must(Loaded(In("x", kFloat32, "1 3 4") + node, 27)), feeds)));
}

TEST(OnnxRanks, EitherFactorMayTurnOutToBeAVector) {
  const Graph graph = Must(Loaded(kAnyRank + Op("y", "MatMul", "x x")));
  EXPECT_TRUE(Close(Y(graph, {{"x", Counting({3})}}), Tensor::Scalar(5.F)));
  EXPECT_TRUE(
      Close(Y(graph, {{"x", Counting({1, 2, 2})}}), Tensor::Of({2.F, 3.F, 6.F, 11.F}, {1, 2, 2})));
}

TEST(OnnxEinsum, BroadcastsALetterOfSizeOne) {
  const auto product = [](const char* equation, const Tensor& a, const Tensor& b) {
    const Graph graph = Must(Loaded(In("a", kFloat32, "p q r") + In("b", kFloat32, "s t u") +
                                    Op("y", "Einsum", "a b", TextAttr("equation", equation))));
    return Elements(Y(graph, {{"a", a}, {"b", b}}));
  };
  EXPECT_THAT(product("bij,bjk->bik", Counting({1, 1, 2}), Counting({2, 2, 1})), ElementsAre(1, 3));
  EXPECT_THAT(product("...ij,...ij->...i", Counting({1, 2, 1}), Counting({1, 1, 3})),
              ElementsAre(0, 3));
}

TEST(OnnxLoop, WithNoTripsGivesTheDeclaredShapeOfItsItems) {
  const std::string body = In("i", kInt64, "") + In("go", kBool, "") + Op("item", "Neg", "x") +
                           Out("go") +
                           "output { name: 'item' type { tensor_type { elem_type: 1 shape { dim { "
                           "dim_value: 3 } } } } }";
  const Graph graph = Must(Loaded(In("x", kFloat32, "n") + In("count", kInt64, "") +
                                  Op("y", "Loop", "count -", GraphAttr("body", body))));
  EXPECT_EQ(Y(graph, {{"x", Counting({3})}, {"count", Tensor::Scalar(int64_t{0})}}).shape(),
            (Shape{0, 3}));
}

TEST(OnnxResize, FindsTheNearestCellExactly) {
  const Graph old = Must(Loaded(
      In("x", kFloat32, "4") + Weight("s", FloatList({0.75})) + Op("y", "Resize", "x s"), 10));
  EXPECT_THAT(Elements(Y(old, {{"x", Counting({4})}})), ElementsAre(0, 2, 3));
  const Graph graph = Must(Loaded(In("x", kFloat32, "n") + In("size", kInt64, "1") +
                                  Op("y", "Resize", "x - - size",
                                     TextAttr("coordinate_transformation_mode", "asymmetric") +
                                         TextAttr("nearest_mode", "floor"))));
  const Session session(graph);
  for (const int from : {14, 26, 52}) {
    for (int to = 1; to < 64; ++to) {
      const auto y =
          Elements(Must(session.Run({{"x", Counting({from})}, {"size", Int64s({to})}}, {"y"}))[0]);
      for (int i = 0; i < to; ++i) ASSERT_EQ(y[i], i * from / to) << from << " to " << to;
    }
  }
}

TEST(OnnxResize, AlignsCornersIfTheSizeTurnsOutWhole) {
  const Graph graph = Must(Loaded(In("x", kFloat32, "n") + Weight("s", FloatList({0.5})) +
                                  Op("y", "Resize", "x - s",
                                     TextAttr("coordinate_transformation_mode", "align_corners") +
                                         TextAttr("mode", "linear"))));
  EXPECT_THAT(Elements(Y(graph, {{"x", Counting({6})}})), ElementsAre(0, 2.5, 5));
  EXPECT_THAT(Session(graph).Run({{"x", Counting({7})}}, {"y"}), FailsWith("fractional size"));
}

TEST(OnnxSampling, KeepsInfinities) {
  const Tensor x = Tensor::Of({-kInfinity, 1.F, 1.F}, {1, 1, 1, 3});
  // The first has a kernel of its own.
  for (const float scale : {2.F, 1.7F}) {
    const std::vector<float> y =
        Elements(Y(Must(Loaded(Weight("x", x) + Weight("s", FloatList({1, 1, 1, scale})) +
                               Op("y", "Resize", "x - s", TextAttr("mode", "linear")))),
                   {}));
    EXPECT_THAT(std::vector(y.begin(), y.begin() + 3), Each(-kInfinity));
    EXPECT_THAT(std::vector(y.begin() + 3, y.end()), Each(testing::FloatEq(1)));
  }
  const Graph graph =
      Must(Loaded(Weight("x", x) + Weight("grid", Tensor::Of({-3.F, 0.F, 0.F, 0.F}, {1, 1, 2, 2})) +
                  Op("y", "GridSample", "x grid")));
  EXPECT_THAT(Elements(Y(graph, {})), ElementsAre(0, 1));
}

TEST(OnnxUnpool, PutsMaximaBackInTheShapeThatWasPooled) {
  const std::string window = ListAttr("kernel_shape", {2, 2}) + ListAttr("strides", {2, 2});
  const Graph graph =
      Must(Loaded(In("x", kFloat32, "1 1 h w") + Op("p at", "MaxPool", "x", window) +
                  Op("sizes", "Shape", "x") + Op("y", "MaxUnpool", "p at sizes", window)));
  EXPECT_THAT(Elements(Y(graph, {{"x", Counting({1, 1, 2, 3})}})), ElementsAre(0, 0, 0, 0, 4, 0));
}

TEST(OnnxUnpool, RefusesAnotherShapeForIndicesOfUnknownMeaning) {
  const Graph graph = Must(
      Loaded(In("x", kFloat32, "1 1 1") + In("at", kInt64, "1 1 1") + In("sizes", kInt64, "3") +
             Op("y", "MaxUnpool", "x at sizes", ListAttr("kernel_shape", {2}))));
  const auto run = [&](int64_t size) {
    return Session(graph).Run({{"x", Tensor::Of({7.F}, {1, 1, 1})},
                               {"at", Tensor::Of({int64_t{1}}, {1, 1, 1})},
                               {"sizes", Int64s({1, 1, size})}},
                              {"y"});
  };
  EXPECT_THAT(Elements(Must(run(2))[0]), ElementsAre(0, 7));
  EXPECT_THAT(run(3), FailsWith("not implemented"));
}

}  // namespace
}  // namespace weir::onnx_text
