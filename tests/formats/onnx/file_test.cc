// Tensors in a model's file and beside it, and files that are damaged or hostile.

#include <filesystem>
#include <fstream>

#include "weir/tests/formats/onnx/onnx_testing.h"
#include "weir/tests/testing.h"

namespace weir::onnx_text {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;

class OnnxFile : public testing::Test {
 protected:
  OnnxFile() { fs::create_directories(folder / "inner"); }
  ~OnnxFile() override { fs::remove_all(root); }

  static fs::path Write(const fs::path& path, std::string_view bytes) {
    std::ofstream(path, std::ios::binary) << bytes;
    return path;
  }

  Result<Graph> LoadFile(std::string_view bytes) const {
    return Load(Write(folder / "m.onnx", bytes));
  }

  static std::string External(const std::string& location, const std::string& offset = "0") {
    return Serialized(
        "initializer { name: 'w' data_type: 1 dims: 10000 data_location: EXTERNAL "
        "external_data { key: 'location' value: '" +
        location +
        "' } "
        "external_data { key: 'offset' value: '" +
        offset + "' } } " + Out("w"));
  }

  static Result<std::vector<Tensor>> Outputs(const Graph& graph) {
    return Session(graph).Run({}, graph.outputs());
  }

  const fs::path root = fs::path(testing::TempDir()) / "onnx";
  const fs::path folder = root / "model";
  const Tensor weights = RandomFloats({10'000});
  const std::string data{static_cast<const char*>(weights.data()), weights.num_bytes()};
};

TEST_F(OnnxFile, OnlyLazyWeightsStayInTheFile) {
  const Graph graph =
      Must(LoadFile(Serialized(Weight("w", weights) + Op("y", "Identity", "w") + Out("y"))));
  const int64_t before = ReadCounters().bytes_allocated;
  const Graph lazy = Must(Load(folder / "m.onnx", {.lazy_weights = true}));
  EXPECT_LT(ReadCounters().bytes_allocated - before, weights.num_bytes());
  EXPECT_TRUE(Elements(Must(Outputs(lazy))[0]) == Elements(weights));

  std::fstream(folder / "m.onnx", std::ios::in | std::ios::out).seekp(5000) << "changed";
  EXPECT_THAT(Outputs(lazy), FailsWith("has changed since it was loaded"));
  EXPECT_TRUE(Elements(Must(Outputs(graph))[0]) == Elements(weights));
}

TEST_F(OnnxFile, AFileForEachTensorNeedsFewDescriptors) {
  constexpr int kCount = 100;
  std::string text, names;
  for (int i = 0; i < kCount; ++i) {
    const std::string name = "w" + std::to_string(i);
    const std::vector<float> values(5000, i);
    Write(folder / name, {reinterpret_cast<const char*>(values.data()), 5000 * sizeof(float)});
    text += "initializer { data_type: 1 dims: 5000 data_location: EXTERNAL name: '" + name;
    text += "' external_data { key: 'location' value: '" + name + "' } } ";
    names += (i == 0 ? "" : " ") + name;
  }
  Write(folder / "m.onnx", Serialized(text + Op("y", "Sum", names) + Out("y")));
  const auto descriptors = [] {
    return std::distance(fs::directory_iterator("/proc/self/fd"), {});
  };
  const auto before = descriptors();
  for (const bool lazy : {false, true}) {
    const Graph graph = Must(Load(folder / "m.onnx", {.lazy_weights = lazy}));
    EXPECT_THAT(Elements(Must(Outputs(graph))[0]), testing::Each(kCount * (kCount - 1) / 2));
    EXPECT_LE(descriptors() - before, lazy ? 16 : 1);
  }
}

TEST_F(OnnxFile, EveryFormOfTensorIsRead) {
  std::string floats = "7";
  for (int i = 1; i < 5000; ++i) floats += ",7";
  const Graph graph = Must(LoadFile(Serialized(
      "initializer { name: 'half' data_type: 10 dims: 1 int32_data: 0xc000 } "
      "initializer { name: 'flags' data_type: 9 dims: 2 raw_data: '\\0\\7' } "
      "initializer { name: 'text' data_type: 8 string_data: 'hi' } "
      "initializer { name: 'nibbles' data_type: 22 dims: 2 raw_data: 'x' } "
      "initializer { name: 'tiny' data_type: 23 dims: 2 raw_data: 'x' } "
      "sparse_initializer { dims: [2, 2] values { name: 'sparse' data_type: 1 dims: 1 float_data: "
      "5 } "
      "  indices { data_type: 7 dims: [1, 2] int64_data: [1, 0] } } " +
      Op("listed", "Constant", "",
         "attribute { name: 'value' type: TENSOR t { data_type: 1 dims: 5000 float_data: [" +
             floats + "] } }") +
      Out("half flags text sparse listed"))));
  const std::vector<Tensor> values = Must(Outputs(graph));
  EXPECT_EQ(float{Elements<Float16>(values[0])[0]}, -2);
  EXPECT_THAT(Elements<bool>(values[1]), ElementsAre(false, true));
  EXPECT_THAT(Elements<std::string>(values[2]), ElementsAre("hi"));
  EXPECT_THAT(Elements(values[3]), ElementsAre(0, 0, 5, 0));
  EXPECT_EQ(Elements(values[4]), std::vector<float>(5000, 7));
  EXPECT_THAT(Elements<int8_t>(Must(Session(graph).Run({}, {"nibbles"}))[0]), ElementsAre(-8, 7));
  EXPECT_THAT(Session(graph).Run({}, {"tiny"}),
              FailsWith("unsupported op: Constant of float4e2m1"));
}

TEST_F(OnnxFile, ExternalDataIsReadFromTheFolder) {
  Write(folder / "inner/data", "abc" + data);
  EXPECT_TRUE(Elements(Must(Outputs(Must(LoadFile(External("inner/data", "3")))))[0]) ==
              Elements(weights));
}

TEST_F(OnnxFile, AModelAndItsDataMayBothBeLinksIntoACache) {
  fs::create_directory(root / "blobs");
  fs::create_symlink(Write(root / "blobs/1", External("data")), folder / "m.onnx");
  fs::create_symlink(Write(root / "blobs/2", data), folder / "data");
  EXPECT_TRUE(Elements(Must(Outputs(Must(Load(folder / "m.onnx"))))[0]) == Elements(weights));
}

TEST_F(OnnxFile, ExternalDataCannotLeaveTheFolder) {
  const fs::path outside = Write(root / "model2", data);
  fs::create_symlink(outside, folder / "link");
  fs::create_directory_symlink(root, folder / "up");
  for (const std::string location :
       {"../model2", "inner/../../model2", outside.c_str(), "link", "up/model2"}) {
    EXPECT_THAT(LoadFile(External(location)), FailsWith("outside the model's folder")) << location;
  }
  EXPECT_THAT(LoadFromBytes(External("data"), GraphFormat::kOnnx), FailsWith("from its file"));
}

TEST_F(OnnxFile, BadExternalDataIsNamed) {
  EXPECT_THAT(
      LoadFile(External("data")),
      AllOf(FailsWith("m.onnx: the tensor 'w': its data file 'data'"), FailsWith("No such file")));
  EXPECT_THAT(LoadFile(External("inner")), FailsWith("not a regular file"));
  Write(folder / "data", data);
  EXPECT_THAT(LoadFile(External("data", "4")), FailsWith("truncated"));
  EXPECT_THAT(LoadFile(External("data", "18446744073709551615")), FailsWith("truncated"));
  EXPECT_THAT(LoadFile(External("data", "-4")), FailsWith("not a number of bytes"));
  const std::string pointer = "version https://git-lfs.github.com/spec/v1\n";
  Write(folder / "data", pointer);
  EXPECT_THAT(LoadFile(External("data")), FailsWith("Git LFS pointer"));
  EXPECT_THAT(LoadFile(pointer), FailsWith("Git LFS pointer"));
}

TEST_F(OnnxFile, HostileSizesAllocateNothing) {
  const auto load = [&](const std::string& fields) {
    return LoadFile(Serialized("initializer { name: 'w' data_type: 1 " + fields + " }"));
  };
  EXPECT_THAT(load("dims: [1000000, 1000000] float_data: 1"), FailsWith("but has 1 element"));
  EXPECT_THAT(load("dims: [1000000, 1000000] raw_data: 'abcd'"), FailsWith("its content has 4"));
  EXPECT_THAT(load("dims: [4294967296, 4294967296, 4]"), FailsWith("the tensor 'w'"));
  EXPECT_THAT(LoadFile(Serialized(In("x", kFloat32, "4294967296 4294967296") + Out("x"))),
              FailsWith("'x'"));
  EXPECT_THAT(load("dims: -1"), FailsWith("negative"));
  EXPECT_THAT(
      LoadFile(Serialized(
          "sparse_initializer { dims: 2 values { name: 's' data_type: 1 dims: 1 float_data: 5 } "
          "indices { data_type: 7 dims: 1 int64_data: 2 } }")),
      FailsWith("no place 2"));
  EXPECT_THAT(LoadFile("\x3a\xff\xff\xff\xff\xff\xff\xff\x7f"), FailsWith("truncated"));
}

TEST_F(OnnxFile, ATruncatedFileIsRefused) {
  const std::string bytes = Serialized(Weight("w", weights) + Op("y", "Neg", "w") + Out("y"));
  for (size_t size = 0; size < bytes.size();
       size += size < 64 || size + 64 > bytes.size() ? 1 : (bytes.size() - size) / 2) {
    const std::string start = bytes.substr(0, size);
    EXPECT_THAT(LoadFile(start), FailsWith("m.onnx: it ")) << size;
    EXPECT_THAT(LoadFromBytes(start, GraphFormat::kOnnx), FailsWith("ONNX model")) << size;
  }
}

// Each case, with a few of its bytes changed. Loading and compiling give a result or a message.
TEST_F(OnnxFile, DamageIsAnErrorAtWorst) {
  std::mt19937 random(1);
  const std::vector<Case> cases = ReadCases();
  ASSERT_FALSE(cases.empty());
  for (const Case& c : cases) {
    const std::string intact = c.Model(Case::Feeds::kFirstWithSymbolicSizes);
    for (int i = 0; i < 20; ++i) {
      std::string bytes = intact;
      bytes[random() % bytes.size()] = static_cast<char>(random() % 8);
      const Result<Graph> graph = LoadFromBytes(bytes, GraphFormat::kOnnx);
      const Status status =
          graph.ok() ? Session(*graph).Compile({graph->inputs(), graph->outputs()}).status()
                     : graph.status();
      EXPECT_NE(status.code(), StatusCode::kInternal) << c.op << ": " << status;
    }
  }
}

}  // namespace
}  // namespace weir::onnx_text
