// The kinds of fault that fuzzing finds. Some of them show only under --config=asan.

#include "absl/strings/str_cat.h"
#include "weir/formats/tensorflow/sorted_table.h"
#include "weir/tests/formats/onnx/onnx_testing.h"
#include "weir/tests/fuzz/table.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

using onnx_text::Declared;
using onnx_text::In;
using onnx_text::Loaded;
using onnx_text::Op;
using onnx_text::Out;
using testing::ElementsAre;

Graph FromText(const std::string& text) { return Must(LoadFromBytes(text, GraphFormat::kText)); }

std::string Node(std::string_view name, std::string_view op, std::string_view fields) {
  return absl::StrCat("node { name: '", name, "' op: '", op, "' ", fields, " }");
}

std::string Splat(std::string_view name, int64_t size) {
  return Node(name, "Const",
              absl::StrCat("attr { key: 'value' value { tensor { dtype: DT_FLOAT float_val: 1 ",
                           "tensor_shape { dim { size: ", size, " } } } } }"));
}

// A short name lies within its string, so only a long one is freed when the string changes.
TEST(Hostile, FeedsMayHaveLongNames) {
  const std::string x = "a_name_that_needs_the_heap", p = x + "_too";
  const std::string inputs =
      Node(x, "Placeholder", "attr { key: 'dtype' value { type: DT_FLOAT } }") +
      Node(p, "Placeholder", "attr { key: 'dtype' value { type: DT_BOOL } }");
  const std::string both = absl::StrCat("input: '", x, "' input: '", p, "'");
  const Session session(FromText(inputs + Node("plain", "Neg", "input: '" + x + "'") +
                                 Node("s", "Switch", both) + Node("n", "Neg", "input: 's:1'") +
                                 Node("raised", "Merge", "input: 's' input: 'n'")));
  for (const char* fetch : {"plain", "raised"}) {
    const auto results =
        session.Run({{x, Tensor::Scalar(2.0F)}, {p, Tensor::Scalar(true)}}, {fetch});
    EXPECT_THAT(Elements(Must(results)[0]), ElementsAre(-2));
  }
}

TEST(Hostile, SavingRefusesAHugeConstantBeforeItIsMade) {
  const Graph graph = FromText(Splat("c", int64_t{1} << 40));
  EXPECT_THAT(SaveToBytes(graph), FailsWith("limited to 2 GiB"));
}

TEST(Hostile, AnOnnxOutputMayBeDeclaredWithAnImpossibleShape) {
  const Graph graph =
      Must(Loaded(In("x", kFloat32, "2") + Op("a b", "Unheard", "x") + Out("b") +
                  Declared("a", kFloat32, "2") + Declared("b", kInt64, "4611686018427387904")));
  EXPECT_THAT(Session(graph).Compile({{"x"}, {"b"}}), FailsWith("Unheard"));
}

TEST(Hostile, AnEmptyTensorIsJudgedByItsOtherSizes) {
  const Graph graph;
  const Output sizes = Placeholder(graph, "sizes", kInt64, {2});
  const Output total = Sum(Fill(sizes, 1.0F), {0, 1});
  const Session session(graph, {.limits = {.tensor_bytes = 4000}});
  const auto run = [&](int64_t rows) {
    return session.Run({{sizes, Tensor::Of<int64_t>({rows, 0}, {2})}}, {total});
  };
  EXPECT_THAT(Elements(Must(run(1000))[0]), ElementsAre(0));
  EXPECT_THAT(run(1001), FailsWith("Limits::tensor_bytes"));
  EXPECT_THAT(run(int64_t{1} << 62), FailsWith("too large"));
}

TEST(Hostile, TheKeysOfABundleCannotShareWithoutEnd) {
  const auto table_with = [](int keys) {
    std::string block =
        absl::StrCat(fuzz::Varint(0), fuzz::Varint(1000), fuzz::Varint(0), std::string(1000, 'k'));
    for (int i = 1; i < keys; ++i) {
      absl::StrAppend(&block, fuzz::Varint(999 + i), fuzz::Varint(1), fuzz::Varint(0), "k");
    }
    return ParseSortedTable(fuzz::TableOf(block + std::string(5, '\0')));
  };
  EXPECT_EQ(Must(table_with(16)).size(), 16);
  EXPECT_THAT(table_with(100), FailsWith("damaged"));
}

}  // namespace
}  // namespace weir
