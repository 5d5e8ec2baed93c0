// If, Loop, Scan, sequences and optionals.

#include "weir/tests/formats/onnx/onnx_testing.h"
#include "weir/tests/testing.h"

namespace weir::onnx_text {
namespace {

using testing::ElementsAre;

Tensor Floats(const std::vector<float>& values) { return Tensor::Of(values, {std::ssize(values)}); }
Tensor Count(int64_t count) { return Tensor::Scalar(count); }

std::string Parameters(const std::vector<std::string>& names) {
  std::string text;
  for (const std::string& name : names) text += "input { name: '" + name + "' } ";
  return text;
}

// The model's outputs, which must be the same once it has been saved as a GraphDef.
std::vector<Tensor> Results(const std::string& text, const std::vector<Feed>& feeds) {
  const Graph graph = Must(Loaded(text)), saved = Must(LoadFromBytes(Must(SaveToBytes(graph))));
  const std::vector<Tensor> results = Must(Session(graph).Run(feeds, graph.outputs()));
  const std::vector<Tensor> again = Must(Session(saved).Run(feeds, saved.outputs()));
  for (size_t i = 0; i < results.size(); ++i) EXPECT_EQ(again[i].ToString(), results[i].ToString());
  return results;
}

std::string Branches(const std::string& then_graph, const std::string& else_graph) {
  return GraphAttr("then_branch", then_graph) + GraphAttr("else_branch", else_graph);
}

TEST(OnnxControl, BranchesReadFromOutsideAndMayDifferInShape) {
  const std::string text =
      In("c", kBool, "1") + In("x", kFloat32, "2") + Out("y") +
      Op("y", "If", "c", Branches(Op("t", "Concat", "x x", Attr("axis", 0)) + Out("t"), Out("x")));
  const auto run = [&](bool c) {
    return Results(text, {{"c", Tensor::Of({c}, {1})}, {"x", Floats({1, 2})}})[0];
  };
  EXPECT_THAT(Elements(run(true)), ElementsAre(1, 2, 1, 2));
  EXPECT_THAT(Elements(run(false)), ElementsAre(1, 2));
}

TEST(OnnxControl, OnlyTheTakenBranchOfAKnownConditionIsRead) {
  const Graph graph = Must(Loaded(
      In("x", kFloat32, "n 1") + Int("one", 1) + Ints("axes", {1}) + Op("shape", "Shape", "x") +
      Op("width", "Gather", "shape one") + Op("c", "Equal", "width one") +
      Op("y", "If", "c",
         Branches(Op("t", "Squeeze", "x axes") + Out("t"), Op("t", "Unheard", "x") + Out("t")))));
  EXPECT_EQ(graph.Find("y").shape(), Shape{kAny});
  EXPECT_THAT(Session(graph).Compile({{"x"}, {"y"}}), IsOk());
}

TEST(OnnxControl, OpsThatSubgraphsLackAreInTheOneMessage) {
  const auto branches = [](const std::string& a, const std::string& b) {
    return Branches(Op("t", a, "c") + Out("t"), Op("u", b, "c") + Out("u"));
  };
  const Graph graph = Must(Loaded(In("c", kBool, "") + Op("d", "If", "c", branches("A", "B")) +
                                  Op("y", "If", "d", branches("C", "D"))));
  EXPECT_THAT(Session(graph).Compile({{"c"}, {"y"}}),
              FailsWith("needs 4 unsupported ops: A (node 't'), B (node 'u'), C"));
}

TEST(OnnxControl, ALoopStopsAtItsCountOrItsConditionAndCollects) {
  const std::string body = Parameters({"i", "go", "sum"}) + Op("next", "Add", "sum i") +
                           Op("more", "Less", "next limit") + Out("more next next");
  const std::string text = In("count", kInt64, "") + In("limit", kInt64, "") + Int("zero", 0) +
                           Weight("yes", Tensor::Scalar(true)) +
                           Op("total sums", "Loop", "count yes zero", GraphAttr("body", body)) +
                           Out("total sums");
  const auto run = [&](int64_t count, int64_t limit) {
    return Results(text, {{"count", Count(count)}, {"limit", Count(limit)}});
  };
  EXPECT_THAT(Elements<int64_t>(run(3, 100)[1]), ElementsAre(0, 1, 3));
  EXPECT_THAT(Elements<int64_t>(run(100, 7)[1]), ElementsAre(0, 1, 3, 6, 10));
  EXPECT_THAT(Elements<int64_t>(run(100, 7)[0]), ElementsAre(10));
  EXPECT_EQ(run(0, 100)[1].shape(), Shape{0});
}

TEST(OnnxControl, ALoopsStateMayGrow) {
  // If the body took the first iteration's size for a constant, it would add 1 each time.
  const std::string body = Parameters({"i", "go", "old"}) + Op("size", "Shape", "old") +
                           Op("new", "Concat", "old size", Attr("axis", 0)) + Out("go new");
  const std::string text = In("count", kInt64, "") + Ints("start", {0}) +
                           Op("y", "Loop", "count - start", GraphAttr("body", body)) + Out("y");
  EXPECT_THAT(Elements<int64_t>(Results(text, {{"count", Count(3)}})[0]), ElementsAre(0, 1, 2, 3));
}

TEST(OnnxControl, ALoopWithNoIterationsCollectsNothingOfAnySize) {
  const std::string body = Parameters({"i", "go"}) + Op("item", "Neg", "x") + Out("go item");
  const std::string text = In("count", kInt64, "") + In("x", kFloat32, "n 1") +
                           Op("y", "Loop", "count -", GraphAttr("body", body)) + Out("y");
  const Tensor x = Floats({1, 2}).Reshaped({2, 1});
  EXPECT_EQ(Results(text, {{"count", Count(0)}, {"x", x}})[0].shape(), Shape({0, 0, 1}));
  EXPECT_THAT(Elements(Results(text, {{"count", Count(1)}, {"x", x}})[0]), ElementsAre(-1, -2));
}

TEST(OnnxControl, ABranchThatCannotWorkFailsOnlyIfItIsTaken) {
  const Session session(Must(
      Loaded(In("c", kBool, "") + In("x", kFloat32, "2") + Weight("w", Floats({1, 2, 3})) +
             Out("y") + Op("y", "If", "c", Branches(Op("t", "Add", "x w") + Out("t"), Out("x"))))));
  const auto run = [&](bool c) {
    return session.Run({{"c", Tensor::Scalar(c)}, {"x", Floats({1, 2})}}, {"y"});
  };
  EXPECT_THAT(Elements(Must(run(false))[0]), ElementsAre(1, 2));
  EXPECT_THAT(run(true), FailsWith("Assert"));
}

TEST(OnnxControl, SizesAndPositionsThatAreFedAreChecked) {
  const Session session(
      Must(Loaded(In("x", kFloat32, "3") + In("sizes", kInt64, "2") + In("place", kInt64, "") +
                  Op("a b", "Split", "x sizes") + Op("both", "SequenceConstruct", "x x") +
                  Op("rest", "SequenceErase", "both place") +
                  Op("y", "ConcatFromSequence", "rest", Attr("axis", 0)))));
  const auto run = [&](const char* fetch, int64_t size) {
    return session.Run({{"x", Floats({1, 2, 3})},
                        {"sizes", Tensor::Of<int64_t>({1, size}, {2})},
                        {"place", Count(size)}},
                       {fetch});
  };
  EXPECT_THAT(Elements(Must(run("b", 2))[0]), ElementsAre(2, 3));
  EXPECT_THAT(run("b", 1), FailsWith("Assert"));
  EXPECT_THAT(Elements(Must(run("y", 1))[0]), ElementsAre(1, 2, 3));
  EXPECT_THAT(run("y", 2), FailsWith("Assert"));
}

TEST(OnnxControl, LoopsNest) {
  const std::string inner = Parameters({"j", "go2", "s"}) + Op("t", "Add", "s i") + Out("go2 t");
  const std::string outer = Parameters({"i", "go", "sum"}) +
                            Op("next", "Loop", "i - sum", GraphAttr("body", inner)) +
                            Out("go next");
  const std::string text = In("count", kInt64, "") + Int("zero", 0) +
                           Op("y", "Loop", "count - zero", GraphAttr("body", outer)) + Out("y");
  EXPECT_THAT(Elements<int64_t>(Results(text, {{"count", Count(4)}})[0]), ElementsAre(1 + 4 + 9));
}

TEST(OnnxControl, AScanHasAxesAndDirections) {
  const std::string body =
      Parameters({"sum", "column"}) + Op("next", "Add", "sum column") + Out("next next");
  const std::string settings = Attr("num_scan_inputs", 1) + ListAttr("scan_input_axes", {-1}) +
                               ListAttr("scan_input_directions", {1}) +
                               ListAttr("scan_output_axes", {1}) +
                               ListAttr("scan_output_directions", {1});
  const std::string text = In("x", kFloat32, "2 n") + Weight("zeros", Floats({0, 0})) +
                           Op("totals y", "Scan", "zeros x", GraphAttr("body", body) + settings) +
                           Out("totals y");
  const std::vector<Tensor> results =
      Results(text, {{"x", Floats({1, 2, 3, 4, 5, 6}).Reshaped({2, 3})}});
  EXPECT_THAT(Elements(results[0]), ElementsAre(6, 15));
  EXPECT_TRUE(Close(results[1], Floats({6, 5, 3, 15, 11, 6}).Reshaped({2, 3})));
}

// With a fixed size the items are known at load, and with a symbolic one they are not.
TEST(OnnxControl, SequencesAreEditedAndJoined) {
  for (const std::string size : {"5", "n"}) {
    const std::string text =
        In("x", kFloat32, "1 " + size) + Int("two", 2) + Int("one", 1) + Int("back", -2) +
        Op("a", "SplitToSequence", "x two", Attr("axis", 1)) + Op("item", "SequenceAt", "a back") +
        Op("minus", "Neg", "item") + Op("b", "SequenceInsert", "a minus one") +
        Op("c", "SequenceErase", "b back") + Op("d", "SequenceInsert", "c item") +
        Op("length", "SequenceLength", "d") + Op("y", "ConcatFromSequence", "d", Attr("axis", -1)) +
        Out("y length");
    const std::vector<Tensor> results =
        Results(text, {{"x", Floats({1, 2, 3, 4, 5}).Reshaped({1, 5})}});
    EXPECT_TRUE(Close(results[0], Floats({1, 2, -3, -4, 5, 3, 4}).Reshaped({1, 7}))) << size;
    EXPECT_THAT(Elements<int64_t>(results[1]), ElementsAre(4));
  }
}

TEST(OnnxControl, ALoopFillsASequenceThatIsThenMapped) {
  const std::string body = Parameters({"i", "go", "old"}) + Op("row", "Add", "pair i") +
                           Op("new", "SequenceInsert", "old row") + Out("go new");
  const std::string each =
      Parameters({"a", "b", "k"}) + Op("ab", "Mul", "a b") + Op("abk", "Add", "ab k") + Out("abk");
  const std::string text =
      In("count", kInt64, "") + Ints("pair", {1, 10}) +
      Op("none", "SequenceEmpty", "", Attr("dtype", 7)) +
      Op("rows", "Loop", "count - none", GraphAttr("body", body)) +
      Op("mapped", "SequenceMap", "rows rows count", GraphAttr("body", each)) +
      Op("y", "ConcatFromSequence", "mapped", Attr("axis", 1) + Attr("new_axis", 1)) + Out("y");
  EXPECT_THAT(Elements<int64_t>(Results(text, {{"count", Count(2)}})[0]),
              ElementsAre(3, 6, 102, 123));
}

TEST(OnnxControl, AnOptionalPassesOutOfABranch) {
  const std::string nothing =
      "attribute { name: 'type' type: TYPE_PROTO tp { tensor_type { elem_type: 1 } } }";
  const std::string text =
      In("c", kBool, "") + Weight("x", Floats({7})) + Weight("default", Floats({0})) +
      Op("maybe", "If", "c",
         Branches(Op("t", "Optional", "x") + Out("t"),
                  Op("t", "Optional", "", nothing) + Out("t"))) +
      Op("has", "OptionalHasElement", "maybe") +
      Op("y", "If", "has",
         Branches(Op("t", "OptionalGetElement", "maybe") + Out("t"), Out("default"))) +
      Out("y");
  EXPECT_THAT(Elements(Results(text, {{"c", Tensor::Scalar(true)}})[0]), ElementsAre(7));
  EXPECT_THAT(Elements(Results(text, {{"c", Tensor::Scalar(false)}})[0]), ElementsAre(0));
}

TEST(OnnxControl, BadUsesAreErrors) {
  const Graph graph = Must(Loaded(
      In("x", kFloat32, "2") + Int("far", 5) + Op("list", "SequenceConstruct", "x x") +
      Op("a", "SequenceAt", "list far") + Op("b", "SequenceAt", "x far") + Op("c", "Neg", "list") +
      Op("d", "Loop", "far - x", GraphAttr("body", Parameters({"i", "go", "s"}) + Out("go i"))) +
      Op("e", "Loop", "far - x", GraphAttr("body", Parameters({"i", "go", "s"}) + Out("go")))));
  const auto compile = [&](const std::string& name) {
    return Session(graph).Compile({{"x"}, {name}});
  };
  EXPECT_THAT(compile("list"), FailsWith("unsupported op: Output of a sequence"));
  EXPECT_THAT(compile("a"), FailsWith("outside a sequence of 2 items"));
  EXPECT_THAT(compile("b"), FailsWith("needs a sequence"));
  EXPECT_THAT(compile("c"), FailsWith("is a sequence"));
  EXPECT_THAT(compile("d"), FailsWith("turns float32 into int64"));
  EXPECT_THAT(compile("e"), FailsWith("at least 2 outputs"));
}

}  // namespace
}  // namespace weir::onnx_text
