// Graphs that are written as ONNX, and read again.

#include <filesystem>

#include "weir/built_in.h"
#include "weir/formats/onnx/write/save.h"
#include "weir/tests/formats/onnx/onnx_testing.h"
#include "weir/tests/testing.h"

namespace weir::onnx_text {
namespace {

Tensor InFloats(const Tensor& tensor) {
  const Graph graph;
  return Must(Session(graph).Run({}, {Cast(Const(graph, tensor), kFloat32)}))[0];
}

void ExpectSameResults(const Graph& graph, const Graph& again, const std::vector<Feed>& feeds) {
  std::vector<std::string> names;
  for (const Output& output : graph.outputs()) names.push_back(output.name());
  const std::vector<Tensor> want = Must(Session(graph).Run(feeds, names));
  const Result<std::vector<Tensor>> got = Session(again).Run(feeds, names);
  ASSERT_THAT(got, IsOk());
  for (size_t i = 0; i < want.size(); ++i) {
    ASSERT_EQ((*got)[i].dtype(), want[i].dtype()) << names[i];
    if (want[i].dtype() != kString) {
      EXPECT_TRUE(Close(InFloats((*got)[i]), InFloats(want[i]))) << names[i];
    }
  }
}

class OnnxWriting : public testing::Test {
 protected:
  // Its first size is left open.
  Output Floats(Shape shape) {
    const std::string name = "x" + std::to_string(feeds.size());
    feeds.push_back({name, RandomFloats(shape)});
    shape.set(0, kAny);
    return Placeholder(graph, name, kFloat32, shape);
  }

  // Returns the file's bytes.
  std::string ExpectRoundTrip() {
    std::string bytes = Must(SaveToBytes(graph, GraphFormat::kOnnx));
    ExpectSameResults(graph, Must(LoadFromBytes(bytes)), feeds);
    return bytes;
  }

  // How many nodes of this op a file has. Each has its op as field 4.
  static int Count(const std::string& bytes, const std::string& op) {
    return Occurrences(bytes, "\x22" + std::string(1, static_cast<char>(op.size())) + op);
  }

  Graph graph;
  std::vector<Feed> feeds;
};

// Their trees, tables and host ops have no row in the writer.
bool IsForServing(std::string_view op) {
  return op.starts_with("ai.onnx.ml.") || op.starts_with("String") || op == "RegexFullMatch" ||
         op == "TfIdfVectorizer" || op == "Det" || op == "ImageDecoder";
}

TEST_F(OnnxWriting, WhatWasLoadedIsWrittenRightlyOrRefused) {
  const std::vector<Case> cases = ReadCases();
  int refused = 0;
  for (size_t line = 1; line <= cases.size(); ++line) {
    const Case& c = cases[line - 1];
    if (c.op == "ConstantOfShape") continue;
    SCOPED_TRACE("cases.txt:" + std::to_string(line) + ": " + c.op);
    const Graph loaded =
        Must(LoadFromBytes(c.Model(Case::Feeds::kFirstWithSymbolicSizes), GraphFormat::kOnnx));
    std::vector<Feed> given;
    for (const Output& input : loaded.inputs())
      given.push_back({input.name(), Must(Session(loaded).Run({}, {"for_" + input.name()}))[0]});
    const Result<std::string> bytes = SaveToBytes(loaded, GraphFormat::kOnnx);
    if (bytes.ok()) {
      ExpectSameResults(loaded, Must(LoadFromBytes(*bytes)), given);
    } else {
      EXPECT_THAT(bytes, FailsWith("cannot be written in ONNX"));
      refused += !IsForServing(c.op);
    }
  }
  EXPECT_LE(refused, 8);
}

TEST_F(OnnxWriting, ANetworkInNhwcHasOneTranspose) {
  Output x = Relu6(BiasAdd(Conv2D(Floats({2, 9, 8, 3}), RandomFloats({3, 3, 3, 4}),
                                  {.strides = {2, 2}, .padding = kSame}),
                           RandomFloats({4})));
  x = x + DepthwiseConv2D(Pad(x, {{0, 0}, {2, 0}, {1, 1}, {0, 0}}), RandomFloats({3, 3, 4, 1}));
  x = Concat({MaxPool(x, {.window = {2, 2}}),
              AvgPool(x * Sigmoid(Mean(x, {1, 2}, {.keep_dims = true})), {.window = {2, 2}})},
             3);
  x = BatchNorm(x, RandomFloats({8}), RandomFloats({8}), RandomFloats({8}),
                Abs(Const(graph, RandomFloats({8}))));
  Softmax(
      MatMul(Mean(ResizeBilinear(x, {3, 5}), {1, 2}), RandomFloats({5, 8}), {.transpose_b = true}));
  const std::string bytes = ExpectRoundTrip();
  EXPECT_EQ(Count(bytes, "Transpose"), 1);
  EXPECT_EQ(Count(bytes, "Add"), 1) << "the bias is the Conv's";
}

TEST_F(OnnxWriting, TensorFlowsOwnWaysOfIndexing) {
  const Output x = Floats({4, 5, 6});
  StridedSlice(x, {-1, 0, 0, 4}, {0, 0, 0, 0}, {1, 1, 1, -2},
               {.end_mask = 8, .ellipsis_mask = 2, .new_axis_mask = 4, .shrink_axis_mask = 1});
  StridedSlice(Transpose(x, {2, 0, 1}), {1, 1}, {5, 0}, {2, 1}, {.end_mask = 2});
  Reverse(Roll(x, {2}, {-1}), {0, 1});
  SplitBySizes(x, {1, -1}, 1)[1] * 2;
  OneHot(ArgMax(x, 1), 5, 2.0, -1.0);
  Atan2(x, FloorMod(x * 7, -2) + Expm1(x)) + Log1p(Abs(x));
  BatchToSpace(SpaceToBatch(x, {2}, {{0, 1}}) * 2, {2}, {{1, 0}});
  const Output odd = Cast(Greater(Sum(x, {1, 2}), 0), kInt32);
  const std::vector<Output> parts = DynamicPartition(x, odd, 2);
  DynamicStitch(DynamicPartition(Range(0, NumElementsOf(odd)), odd, 2), {parts[0], -parts[1]});
  ExpectRoundTrip();
}

TEST_F(OnnxWriting, QuantisedWeightsAreThoseThatRuntimesKnow) {
  std::vector<int8_t> bytes(size_t{40} * 30);
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<int8_t>(i * 7);
  const Output wide = Cast(Const(graph, Tensor::Of(bytes, {40, 30})), kFloat32),
               x = Floats({2, 40});
  const auto scales = [&](const Shape& shape) { return Exp(Const(graph, RandomFloats(shape))); };
  for (const Output& weights : {wide * scales({30}), (wide - 3) * scales({40, 1}), wide * 0.25,
                                (wide - 0.5) * scales({30}), wide * scales({40, 30})})
    MatMul(x, weights);
  EXPECT_EQ(Count(ExpectRoundTrip(), "DequantizeLinear"), 3);
}

TEST_F(OnnxWriting, BranchesLoopsAndLists) {
  const Output x = Floats({3, 4}), rows = TensorListFromTensor(x), count = TensorListLength(rows);
  const ItemType row = {kFloat32, {4}};
  const auto body = [&](const std::vector<Output>& now) -> std::vector<Output> {
    const Output item = TensorListGetItem(rows, now[0], row);
    const Output next = weir::Case(
        now[0], {[&] { return std::vector{item}; }, [&] { return std::vector{now[2] * item}; },
                 [&] { return std::vector{now[2] + 1}; }})[0];
    return {now[0] + 1, TensorListSetItem(now[1], now[0], next), next};
  };
  const std::vector<Output> last = While(
      {Const(graph, 0), TensorListReserve(count, row), Sum(x, 0)},
      [&](const auto& now) { return Less(now[0], count); }, body);
  graph = Must(Freeze(Session(graph),
                      {{{"x0", x}}, {{"all", TensorListStack(last[1], row)}, {"last", last[2]}}}));
  ExpectRoundTrip();
}

TEST_F(OnnxWriting, OneErrorListsAllThatCannotBeWritten) {
  const Output x = Floats({3});
  Cumprod(Cumprod(x, 0), 0) + Bitcast(Cast(x, kInt32), kFloat32);
  const std::filesystem::path path = testing::TempDir() + "/refused.onnx";
  EXPECT_THAT(
      Save(graph, path),
      FailsWith("2 ops cannot be written in ONNX: Bitcast (node 'Bitcast'), Cumprod (2 nodes)"));
  EXPECT_FALSE(std::filesystem::exists(path));
  nn::Dense("layer", 2)(Floats({1, 2}));
  EXPECT_THAT(Save(graph, path), FailsWith("Freeze the graph first"));
}

TEST_F(OnnxWriting, LargeWeightsGoToAFileBesideIt) {
  MatMul(MatMul(Floats({2, 70}), RandomFloats({70, 71})), RandomFloats({71, 72})) +
      RandomFloats({72});
  const std::filesystem::path path = testing::TempDir() + "/large.onnx";
  ASSERT_THAT(onnx::write::SaveFile(graph, path, BuiltInBackend(), /*most_inline_bytes=*/1000),
              IsOk());
  EXPECT_LT(std::filesystem::file_size(path), 2000);
  EXPECT_GT(std::filesystem::file_size(path.native() + ".data"), 40'000);
  ExpectSameResults(graph, Must(Load(path)), feeds);
}

}  // namespace
}  // namespace weir::onnx_text
