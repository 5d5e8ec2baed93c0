// Schemas, views of nodes, AddOp, ReplaceOutputs and sizes.

#include "weir/built_in.h"
#include "weir/graph/hints.h"
#include "weir/graph/sizes.h"
#include "weir/ops/fused/transformer.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Not;

template <typename Things>
std::vector<std::string> Names(const Things& things) {
  std::vector<std::string> names;
  names.reserve(things.size());
  for (const auto& thing : things) names.emplace_back(thing.name());
  return names;
}

std::vector<std::string> OpsIn(const Graph& graph) {
  std::vector<std::string> ops;
  for (const NodeView& node : NodeView::AllOf(graph)) ops.emplace_back(node.op());
  return ops;
}

class Editing : public testing::Test {
 protected:
  static std::vector<float> Fetch(const Graph& from, const TensorRef& y) {
    return Elements(Must(Session(from).Run({{"x", Tensor::Of({1.F, -2.F}, {1, 2})}}, {y}))[0]);
  }

  Graph graph;
  Output x = Placeholder(graph, "x", kFloat32, {kAny, 2});
  Output w = Const(graph, Tensor::Of({1.F, 2.F, 3.F, 4.F}, {2, 2}), "w");
};

TEST(Schemas, GroupTheInputsThatShareADType) {
  constexpr Schema schema("indices: int32*N, data: T*N, axis: Tidx -> out: T; k: [int] = [1 2]",
                          kFloats);
  EXPECT_EQ(schema.arity().least, 3);
  EXPECT_EQ(schema.arity().most, Arity::kUnlimited);
  std::vector<std::string> types(5);
  for (int i = 0; i < 5; ++i) types[i] = schema.TypesOf(i, 5)->allowed.ToString();
  EXPECT_THAT(types, ElementsAre("int32", "int32", kFloats.ToString(), kFloats.ToString(),
                                 "int32 or int64"));
  std::vector<std::string> attrs;
  for (const AttrSchema& attr : schema.Attributes())
    attrs.push_back(std::string(attr.name) + " " + std::string(attr.kind));
  EXPECT_THAT(attrs, ElementsAre("k [int]", "N int", "T type", "Tidx type"));
  EXPECT_THAT(std::get<std::vector<int64_t>>(*schema.Attributes()[0].Default()), ElementsAre(1, 2));
}

TEST(Schemas, EachDefaultIsOfItsAttributesKind) {
  const std::map<std::string_view, Attr> samples = {{"int", int64_t{}}, {"float", 0.F},
                                                    {"bool", false},    {"string", std::string()},
                                                    {"type", kBool},    {"shape", Shape()}};
  int defaults = 0;
  for (const OpDef* op : BuiltInOps().All()) {
    for (const AttrSchema& attr : op->schema.Attributes()) {
      if (attr.default_text.empty()) continue;
      const Attr sample =
          attr.kind.starts_with('[') ? std::vector<int64_t>() : samples.at(attr.kind);
      EXPECT_EQ(attr.Default().value().index(), sample.index()) << op->name << " " << attr.name;
      ++defaults;
    }
  }
  EXPECT_GT(defaults, 200);
}

TEST(Schemas, DeclareEachAttributeThatAnOpRequires) {
  int parsed = 0;
  for (const OpDef* op : BuiltInOps().All()) {
    if (op->parse == nullptr || op->name.starts_with('_')) continue;
    // Only the first fault is reported, so each attribute that has no default needs a valid value.
    const std::map<std::string_view, Attr> samples = {
        {"int", int64_t{2}},
        {"float", 1.F},
        {"type", kFloat32},
        {"shape", Shape()},
        {"string", std::string("SAME")},
        {"[int]", std::vector<int64_t>(op->name.find("3D") == std::string_view::npos ? 4 : 5, 1)}};
    Attrs attrs;
    bool complete = true;
    for (const AttrSchema& attr : op->schema.Attributes()) {
      if (!attr.default_text.empty()) continue;
      complete &= samples.contains(attr.kind);
      if (complete) attrs.emplace(attr.name, samples.at(attr.kind));
    }
    if (!complete) continue;
    AttrReader reader(attrs, op);
    op->parse(reader);
    EXPECT_THAT(reader.status(), Not(FailsWith("is missing"))) << op->name;
    parsed += reader.status().ok();
  }
  EXPECT_GT(parsed, 100);
}

TEST_F(Editing, AViewShowsANodeWithItsDefaults) {
  const ControlScope after(graph, {w});
  const NodeView product =
      Must(NodeView::Of(AddOp(graph, "MatMul", {x, w}, {{"transpose_b", true}}, {"y"})[0]));
  EXPECT_EQ(product.op(), "MatMul");
  EXPECT_THAT(Names(product.inputs()), ElementsAre("x", "w"));
  EXPECT_THAT(Names(product.controls()), ElementsAre("w"));
  EXPECT_THAT(Names(product.outputs()), ElementsAre("y"));
  EXPECT_TRUE(std::get<bool>(product.attrs().at("transpose_b")));
  EXPECT_FALSE(std::get<bool>(product.attrs().at("transpose_a")));
  EXPECT_EQ(std::get<DType>(product.attrs().at("T")), kFloat32);
  EXPECT_THAT(product.value(), FailsWith("not a constant"));
  EXPECT_THAT(Fetch(graph, "y"), ElementsAre(-3, -5));
  EXPECT_THAT(Names(NodeView::AllOf(graph)), ElementsAre("x", "w", "y"));
  EXPECT_THAT(NodeView::Of(graph.Find("z")), FailsWith("'z'"));
}

TEST_F(Editing, AViewCannotChangeAConstant) {
  const Tensor value = Must(Must(NodeView::Of(w)).value());
  EXPECT_THAT(Elements(value), ElementsAre(1, 2, 3, 4));
  EXPECT_FALSE(value.writable());
}

TEST_F(Editing, AddOpSetsWhatFollowsFromTheInputs) {
  const NodeView joined = Must(NodeView::Of(AddOp(graph, "ConcatV2", {x, x, x, 0})[0]));
  EXPECT_EQ(std::get<int64_t>(joined.attrs().at("N")), 3);
  const std::vector<Output> both = AddOp(graph, "IdentityN", {x, 7});
  ASSERT_EQ(both.size(), 2);
  EXPECT_THAT(std::get<std::vector<DType>>(Must(NodeView::Of(both[1])).attrs().at("T")),
              ElementsAre(kFloat32, kInt32));
  const Output two =
      AddOp(graph, "Const", {}, {{"value", Tensor::Scalar(2.F)}, {"dtype", kFloat32}})[0];
  EXPECT_THAT(Fetch(graph, AddOp(graph, "Unpack", {x * two}, {{"num", 2}, {"axis", 1}})[1]),
              ElementsAre(-4));
}

TEST_F(Editing, AddOpSaysWhatIsWrong) {
  EXPECT_THAT(AddOp(graph, "Matmul", {x, w})[0], FailsWith("no op named 'Matmul'"));
  EXPECT_THAT(AddOp(graph, "_Swish", {x})[0], FailsWith("no op named"));
  EXPECT_THAT(AddOp(graph, "MatMul", {x})[0], FailsWith("takes 2 inputs"));
  EXPECT_THAT(AddOp(graph, "MatMul", {x, w}, {{"transpose", true}})[0],
              FailsWith("no attribute 'transpose', only: transpose_a"));
  EXPECT_THAT(AddOp(graph, "MatMul", {x, w}, {{"transpose_a", 1}})[0], FailsWith("'transpose_a'"));
  EXPECT_THAT(AddOp(graph, "Cast", {x})[0], FailsWith("'DstT' is missing"));
}

TEST_F(Editing, AReplacementMayBeComputedFromWhatItReplaces) {
  Identity(MatMul(x, w), "y");
  const Graph doubled = Must(ReplaceOutputs(graph, {{w, w + w}}));
  EXPECT_THAT(Fetch(doubled, "y"), ElementsAre(-10, -12));
  EXPECT_THAT(Fetch(Must(LoadFromBytes(Must(SaveToBytes(doubled)))), "y"), ElementsAre(-10, -12));
  EXPECT_THAT(Fetch(graph, "y"), ElementsAre(-5, -6));
}

TEST_F(Editing, AConstantReplacedByAVariableTrainsAndIsLeftOut) {
  Identity(MatMul(x, w), "y");
  const Output variable = Variable(graph, "v", Must(Must(NodeView::Of(w)).value()));
  const Graph trainable = Must(ReplaceOutputs(graph, {{w, variable}}));
  EXPECT_THAT(Names(NodeView::AllOf(trainable)), Not(Contains("w")));
  EXPECT_THAT(Fetch(trainable, "y"), ElementsAre(-5, -6));
  EXPECT_THAT(Fetch(trainable, Gradients({trainable.Find("y")}, {trainable.Find("v")})[0]),
              ElementsAre(1, 1, -2, -2));
}

TEST_F(Editing, AVariableKeepsItsWritersAndTakesANewInitialValue) {
  const Output variable = Variable(graph, "v", w);
  Identity(MatMul(x, variable), "y");
  Identity(AssignAdd(variable, w), "step");
  EXPECT_THAT(Fetch(Must(ReplaceOutputs(graph, {{w, w * 100}})), "y"), ElementsAre(-500, -600));

  const Session session(Must(ReplaceOutputs(graph, {{variable, -variable}})));
  EXPECT_THAT(Elements(Must(session.Run({}, {"step"}))[0]), ElementsAre(2, 4, 6, 8));
  EXPECT_THAT(Elements(Must(session.Run({{"x", Tensor::Of({1.F, -2.F}, {1, 2})}}, {"y"}))[0]),
              ElementsAre(10, 12));
}

TEST_F(Editing, GradientsHoldWhenAReplacementHasAnotherSize) {
  const Output hidden = Tanh(x);
  Identity(Gradients({StopGradient(hidden) + x}, {x})[0], "slope");
  const Graph edited = Must(ReplaceOutputs(graph, {{hidden, Concat({x, x, x}, 0)}}));
  EXPECT_THAT(Fetch(edited, "slope"), ElementsAre(3, 3));
}

TEST_F(Editing, AddOpCountsTheOutputsAfterAnUnsupportedNode) {
  const Graph loaded = Must(LoadFromBytes("node { name: 'a' op: 'Unheard' }", GraphFormat::kText));
  EXPECT_EQ(AddOp(loaded, "Split", {0, loaded.Find("a")}, {{"num_split", 3}}).size(), 3);
}

TEST_F(Editing, SavedPiecesOfHalvesAreComputedInFloat32) {
  Identity(Cast(AddOp(graph, "WeirLayerNorm", {Cast(x * 300, kFloat16)}, {{"epsilon", 1e-12F}})[0],
                kFloat32),
           "y");
  EXPECT_THAT(Fetch(Must(LoadFromBytes(Must(SaveToBytes(graph)))), "y"), ElementsAre(1, -1));
}

TEST_F(Editing, SavedPiecesInABranchKeepTheirOutputsApart) {
  const Output sequence = Const(graph, Tensor::Of<float>({1, -2, 3, 0.5, 2, 1}, {1, 3, 2}));
  const auto slope = [&] {
    const Output doubled = sequence * 2;
    const AttentionParams params = {.scale = 0.125,
                                    .factors = {{{{0, 1, 2}}, {{0, 2, 1}}, {{0, 1, 2}}}},
                                    .steps = {{ScoreStep::kSoftmax}},
                                    .output_axes = {0, 1, 2},
                                    .broadcasts = false};
    return Gradients({Attention({doubled, doubled, doubled}, params)}, {doubled});
  };
  Identity(If(Greater(Sum(x, {0, 1}), -5), slope, [&] { return std::vector{sequence}; })[0], "y");
  EXPECT_THAT(Fetch(Must(LoadFromBytes(Must(SaveToBytes(graph)))), "y"),
              testing::Pointwise(testing::FloatNear(1e-5F), Fetch(graph, "y")));
}

TEST_F(Editing, ABranchReadsTheReplacement) {
  const Output positive = Greater(Sum(x, {0, 1}), -5);
  Identity(
      If(
          positive, [&] { return std::vector{MatMul(x, w)}; }, [&] { return std::vector{x}; })[0],
      "y");
  EXPECT_THAT(Fetch(Must(ReplaceOutputs(graph, {{w, -w}})), "y"), ElementsAre(5, 6));
}

TEST_F(Editing, ReplacingSaysWhatIsWrong) {
  const Output a = Relu(x), b = Tanh(x);
  Identity(a + b, "y");
  EXPECT_THAT(ReplaceOutputs(graph, {{w, Cast(w, kInt32)}}), FailsWith("is float32[2,2] but"));
  EXPECT_THAT(ReplaceOutputs(graph, {{w, x}}), FailsWith("'x' is float32[?,2]"));
  EXPECT_THAT(ReplaceOutputs(graph, {{a, b}, {a, x}}), FailsWith("replaced twice"));
  EXPECT_THAT(ReplaceOutputs(graph, {{a, Neg(b)}, {b, Neg(a)}}), FailsWith("would need itself"));
  EXPECT_THAT(ReplaceOutputs(graph, {{w, Const(Graph(), 1)}}), FailsWith("another graph"));
  EXPECT_THAT(ReplaceOutputs(graph, {{graph.Find("z"), w}}), FailsWith("'z'"));
}

TEST_F(Editing, AnOpWithADecompositionIsSavedInPieces) {
  const auto branch = [&] { return std::vector{Gelu(x, {.approximate = true})}; };
  const Output y = Identity(Gelu(x) + If(Greater(Sum(x, {0, 1}), -5), branch, branch)[0], "y");
  const std::string text = Must(SaveToBytes(graph, GraphFormat::kText));
  EXPECT_EQ(Occurrences(text, "op: \"Weir"), 0) << text;
  const Graph loaded = Must(LoadFromBytes(text, GraphFormat::kText));
  EXPECT_THAT(OpsIn(loaded), Contains("Erf"));
  EXPECT_THAT(Fetch(loaded, "y"),
              testing::Pointwise(testing::FloatNear(1e-5F), {1.682537F, -0.090903F}));
}

TEST(SizeAnalysis, NamesFollowTheOpsThatPassSizesOn) {
  const Graph graph;
  const auto named = [&](std::string_view name, const Shape& shape,
                         std::vector<std::string> names) {
    const Output input = Placeholder(graph, name, kFloat32, shape);
    GraphAccess::State(graph)
        ->node(GraphAccess::ValueOf(input).node->id)
        .attrs.emplace(kSizeNamesHint, std::move(names));
    return input;
  };
  const Output past = named("past", {kAny, kAny, 4}, {"batch", "past", ""});
  const Output token = named("token", {kAny, 1, 4}, {"batch", "", ""});
  const Output present = Concat({Relu(past), token}, 1);
  const Output scores = BatchMatMul(present, present, {.transpose_b = true});
  Sizes sizes(BuiltInBackend().make_cpu(ThreadPool::Shared(1)));
  const auto shape = [&](const Output& y) { return sizes.Describe(GraphAccess::ValueOf(y)); };
  EXPECT_EQ(shape(present), "[batch,past + 1,4]");
  EXPECT_EQ(shape(Transpose(Softmax(scores), {1, 0, 2})), "[past + 1,batch,past + 1]");
  EXPECT_EQ(shape(Fill(Gather(ShapeOf(present), {1, 0}), 0.F)), "[past + 1,batch]");
  EXPECT_EQ(shape(Sum(present, 1, {.keep_dims = true})), "[batch,1,4]");
  // Either of the two batches may be 1, whatever they are called.
  EXPECT_EQ(shape(past + token), "[?,past,4]");
}

TEST(SizeAnalysis, ALongChainNeedsNoDeepStack) {
  const Graph graph;
  const Output x = Placeholder(graph, "x", kFloat32, {kAny});
  Output y = x;
  for (int i = 0; i < 20'000; ++i) y = Fill(ShapeOf(y), 0.F);
  Sizes sizes;
  EXPECT_EQ(sizes.Of({GraphAccess::ValueOf(y), 0}), sizes.Of({GraphAccess::ValueOf(x), 0}));
}

}  // namespace
}  // namespace weir
