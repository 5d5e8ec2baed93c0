#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <filesystem>
#include <fstream>
#include <string>

#include "weir/tests/ops/kernel_testing.h"
#include "weir/weir.h"

namespace weir {
namespace {

using kernel_testing::Near;
using kernel_testing::Random;
using testing::AllOf;
using testing::HasSubstr;
using namespace std::string_literals;

std::string Path(const std::string& name) { return testing::TempDir() + name; }

Graph OrFail(const Result<Graph>& graph) {
  EXPECT_EQ(graph.status().message(), "");
  return graph.ok() ? *graph : Graph();
}

Graph FromText(const std::string& text) { return OrFail(LoadFromBytes(text, GraphFormat::kText)); }

Result<Graph> LoadFile(const std::string& name, const std::string& bytes) {
  std::ofstream(Path(name), std::ios::binary) << bytes;
  return Load(Path(name));
}

testing::AssertionResult Gives(const Graph& graph, const char* fetch, const Tensor& expected,
                               const std::vector<Feed>& feeds = {}) {
  const Result<std::vector<Tensor>> results = Session(graph).Run(feeds, {fetch});
  return results.ok() ? Near((*results)[0], expected)
                      : testing::AssertionFailure() << results.status();
}

std::string ErrorOf(const Graph& graph, const char* fetch) {
  return std::string(Session(graph).Run({}, {fetch}).status().message());
}

// A graph with the one constant "c", a vector.
Graph WithConstant(const std::string& dtype, int64_t size, const std::string& values) {
  return FromText(
      "node { name: 'c' op: 'Const' attr { key: 'value' value { tensor { dtype: " + dtype +
      " tensor_shape { dim { size: " + std::to_string(size) + " } } " + values + " } } } }");
}

// These are the bytes of TensorFlow's GraphDef for tf.constant(7, name="c"), with producer 27.
TEST(GraphDefTest, ReadsTensorFlowsWireFormat) {
  const std::string bytes =
      "\x0a\x2b\x0a\x01\x63\x12\x05\x43onst\x2a\x0b\x0a\x05\x64type\x12\x02\x30\x03"
      "\x2a\x12\x0a\x05value\x12\x09\x42\x07\x08\x03\x12\x00\x3a\x01\x07\x22\x02\x08\x1b"s;
  EXPECT_TRUE(Gives(OrFail(LoadFromBytes(bytes)), "c", Tensor::Scalar(7)));
  EXPECT_TRUE(Gives(OrFail(LoadFile("seven.pb", bytes)), "c", Tensor::Scalar(7)));
}

TEST(GraphDefTest, ABuiltGraphComesBackFromBothFormats) {
  const Graph graph;
  const Output x = Placeholder(graph, "x", kFloat32, {kAny, 2});
  const Output scale = Placeholder(graph, "scale", kFloat32, {});
  {
    const ControlScope after(graph, {scale});
    Identity(DynamicPartition(LeakyRelu(x, {.alpha = 0.5}) * scale, {1, 0}, 2)[1], "y");
  }
  for (const char* name : {"built.pb", "built.pbtxt"}) {
    ASSERT_TRUE(Save(graph, Path(name)).ok());
    const Graph loaded = OrFail(Load(Path(name)));
    EXPECT_EQ(loaded.Find("scale").shape(), Shape());
    EXPECT_TRUE(
        Gives(loaded, "y", Tensor::Of({-3.F, 12.F}, {1, 2}),
              {{"x", Tensor::Of({-2.F, 4.F, 0.F, 0.F}, {2, 2})}, {"scale", Tensor::Scalar(3.F)}}));
    EXPECT_EQ(*SaveToBytes(loaded), *SaveToBytes(graph));
  }
}

TEST(GraphDefTest, ConstantsOfEveryDTypeComeBack) {
  for (const DType dtype : {kFloat16, kBFloat16, kFloat32, kFloat64, kInt8, kInt16, kInt32, kInt64,
                            kUInt8, kUInt16, kUInt32, kUInt64, kBool, kString}) {
    for (const Shape& shape : {Shape{}, {0, 2}, {2, 3}, {20000}}) {
      const Graph graph;
      const Tensor value = Random(dtype, shape, 0, 20);
      Const(graph, value, "c");
      ASSERT_TRUE(Save(graph, Path("constant.pb")).ok());
      EXPECT_TRUE(Gives(OrFail(Load(Path("constant.pb"))), "c", value));
    }
  }
}

TEST(GraphDefTest, AShortListRepeatsItsLastValue) {
  EXPECT_TRUE(Gives(WithConstant("DT_INT8", 3, "int_val: [1, -2]"), "c",
                    Tensor::Of<int8_t>({1, -2, -2}, {3})));
  EXPECT_TRUE(Gives(WithConstant("DT_DOUBLE", 2, ""), "c", Tensor::Zeros(kFloat64, {2})));
  EXPECT_TRUE(Gives(WithConstant("DT_HALF", 2, "half_val: 15360"), "c",
                    Tensor::Of({Float16(1), Float16(1)}, {2})));
  EXPECT_TRUE(Gives(WithConstant("DT_STRING", 2, R"(tensor_content: '\001\002712')"), "c",
                    Tensor::Of<std::string>({"7", "12"}, {2})));
}

TEST(GraphDefTest, AHugeConstantCostsNothingUntilItIsNeeded) {
  const Counters before = ReadCounters();
  const Graph graph = WithConstant("DT_FLOAT", int64_t{1} << 40, "float_val: 1");
  EXPECT_EQ(graph.Find("c").shape(), Shape({int64_t{1} << 40}));
  EXPECT_EQ((ReadCounters() - before).bytes_allocated, 0);
}

TEST(GraphDefTest, AMalformedConstantFailsOnlyTheRunThatNeedsIt) {
  EXPECT_THAT(ErrorOf(WithConstant("DT_FLOAT", 2, "tensor_content: 'abc'"), "c"),
              HasSubstr("has 8 bytes, but its content has 3"));
  EXPECT_THAT(ErrorOf(WithConstant("DT_COMPLEX128", 1, ""), "c"),
              HasSubstr("complex128 is not a dtype"));
  EXPECT_THAT(ErrorOf(WithConstant("DT_FLOAT", -1, ""), "c"), HasSubstr("needs known sizes"));
  EXPECT_THAT(ErrorOf(WithConstant("DT_STRING", 2, R"(tensor_content: '\001\011ab')"), "c"),
              HasSubstr("not the strings"));
  EXPECT_THAT(ErrorOf(WithConstant("DT_STRING", 1 << 30, "string_val: 'abc'"), "c"),
              HasSubstr("2 GiB"));
}

TEST(GraphDefTest, AnEmptyPlaceholderShapeIsUnknownOnlyInOldGraphs) {
  const std::string node = R"(node { name: 'x' op: 'Placeholder'
      attr { key: 'dtype' value { type: DT_FLOAT } } attr { key: 'shape' value { shape {} } } })";
  EXPECT_FALSE(FromText(node).Find("x").shape().has_rank());
  EXPECT_FALSE(FromText(node + "versions { producer: 21 }").Find("x").shape().has_rank());
  EXPECT_EQ(FromText(node + "versions { producer: 22 }").Find("x").shape(), Shape());
}

TEST(GraphDefTest, SavesWhatItCannotUse) {
  const Graph graph = FromText(R"(
      node { name: 'call' op: 'Mystery' input: 'absent:2' device: '/cpu:0'
             attr { key: 'f' value { func { name: 'body' } } }
             attr { key: 'types' value { list { type: [DT_FLOAT, DT_RESOURCE] } } }
             attr { key: 'flags' value { list { b: true } } } }
      library { function { signature { name: 'body' is_stateful: true } } }
      versions { producer: 12 })");
  const std::string text = *SaveToBytes(graph, GraphFormat::kText);
  for (const char* kept : {"Mystery", "absent:2", "/cpu:0", "name: \"body\"", "DT_RESOURCE",
                           "b: true", "is_stateful: true", "producer: 12"}) {
    EXPECT_THAT(text, HasSubstr(kept));
  }
}

class WeightsTest : public testing::Test {
 protected:
  WeightsTest() {
    const Graph graph;
    Const(graph, weights_, "w");
    EXPECT_TRUE(Save(graph, path_).ok());
  }

  const Tensor weights_ = Random(kFloat32, {100, 100});
  const std::string path_ = Path("weights.pb");
};

TEST_F(WeightsTest, OutliveWhateverHappensToTheFile) {
  const Graph graph = OrFail(Load(path_));
  std::fstream(path_).seekp(1000) << "changed";
  EXPECT_TRUE(Gives(graph, "w", weights_));
  std::filesystem::resize_file(path_, 2000);
  EXPECT_TRUE(Gives(graph, "w", weights_));
  std::filesystem::remove(path_);
  EXPECT_TRUE(Gives(graph, "w", weights_));
}

TEST_F(WeightsTest, AreKeptInMemoryIfNoCopyCanBeWritten) {
  rlimit usual = {};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tiny = {100, usual.rlim_max};
  setrlimit(RLIMIT_FSIZE, &tiny);
  const Result<Graph> graph = Load(path_);
  setrlimit(RLIMIT_FSIZE, &usual);
  std::filesystem::resize_file(path_, 0);
  EXPECT_TRUE(Gives(OrFail(graph), "w", weights_));
}

TEST_F(WeightsTest, StayInALazyGraphsFileEvenIfItIsReplaced) {
  const Counters before = ReadCounters();
  const Graph graph = OrFail(Load(path_, {.lazy_weights = true}));
  EXPECT_EQ((ReadCounters() - before).bytes_allocated, 0);
  Const(graph, 1);
  ASSERT_TRUE(Save(graph, path_).ok());
  std::filesystem::remove(path_);
  EXPECT_TRUE(Gives(graph, "w", weights_));
}

TEST_F(WeightsTest, ALazyGraphNoticesThatItsFileWasOverwritten) {
  const Graph graph = OrFail(Load(path_, {.lazy_weights = true}));
  std::fstream(path_).seekp(1000) << "changed";
  EXPECT_THAT(ErrorOf(graph, "w"), HasSubstr("weights.pb: it has changed since it was loaded"));
  std::filesystem::resize_file(path_, 2000);
  EXPECT_THAT(ErrorOf(graph, "w"), HasSubstr("shrunk"));
}

TEST(GraphDefTest, ABadFileIsNamedWithItsFault) {
  const auto error = [](const std::string& name, const std::string& bytes) {
    return std::string(LoadFile(name, bytes).status().message());
  };
  EXPECT_THAT(error("a.pb", ""), HasSubstr("a.pb: it is empty"));
  EXPECT_THAT(error("a.pb", "\x0a\x20node"), HasSubstr("a.pb: it is truncated"));
  EXPECT_THAT(error("a.pb", "no graph"), HasSubstr("not a binary GraphDef"));
  EXPECT_THAT(error("a.pbtxt", "node {\n  nme: 'x' }"),
              AllOf(HasSubstr("line 2"), HasSubstr("nme")));
  EXPECT_THAT(error("A.PBTXT", "node { name: 'x' } node { name: 'x' }"), HasSubstr("two nodes"));
  EXPECT_THAT(error("a.onnx", "x"), HasSubstr("not an ONNX model"));
  std::string deep = "node { experimental_type { ";
  for (int i = 0; i < 100000; ++i) deep += "args { ";
  EXPECT_THAT(error("a.pbtxt", deep), HasSubstr("too deep"));
  EXPECT_EQ(Load(Path("absent.pb")).status().code(), StatusCode::kNotFound);
}

TEST(GraphDefTest, AFileAndItsBytesAgreeOnEveryDamagedByte) {
  const Graph graph;
  Relu(Placeholder(graph, "x", kFloat32, {2}) + 1);
  const std::string whole = *SaveToBytes(graph);
  for (size_t i = 1; i < whole.size(); ++i) {
    std::string flipped = whole;
    flipped[i] ^= 0x15;
    for (const std::string& bytes : {whole.substr(0, i), flipped}) {
      EXPECT_EQ(LoadFile("damaged.pb", bytes).ok(), LoadFromBytes(bytes).ok()) << i;
    }
  }
}

TEST(GraphDefTest, AGraphWithAFailedBuilderIsNotSaved) {
  const Graph graph;
  Reshape(Placeholder(graph, "x", kFloat32, {2}), {3});
  EXPECT_THAT(Save(graph, Path("failed.pb")).message(), HasSubstr("does not fit"));
  EXPECT_FALSE(std::filesystem::exists(Path("failed.pb")));
}

}  // namespace
}  // namespace weir
