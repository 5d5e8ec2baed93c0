// A few bytes of a request can ask for any amount of memory.

#include <zlib.h>

#include "weir/tests/ops/host/cases.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

using namespace std::string_literals;

constexpr Limits kSmall = {.memory_bytes = 64 << 20};

// The session must go on after it.
Status Refusal(std::string_view op, const std::vector<Tensor>& values,
               const AttrValues& attrs = {}) {
  const Graph graph;
  std::vector<Input> inputs;
  std::vector<Feed> feeds;
  for (const Tensor& value : values) {
    const Output input =
        Placeholder(graph, "in" + std::to_string(inputs.size()), value.dtype(), value.shape());
    inputs.emplace_back(input);
    feeds.push_back({input, value});
  }
  const Session session(graph, {.threads = 1, .limits = kSmall});
  Status status = session.Run(feeds, AddOp(graph, op, inputs, attrs)).status();
  EXPECT_THAT(session.Run({}, {Const(graph, 1) + 1}), IsOk());
  return status;
}

std::string FirstFileFor(std::string_view op) {
  const std::vector<HostCase> cases = ReadHostCases();
  const Graph graph =
      Must(LoadFromBytes(std::ranges::find(cases, op, &HostCase::op)->graph, GraphFormat::kText));
  return Elements<std::string>(Must(Must(NodeView::Of(graph.Find("in0"))).value()))[0];
}

TEST(Requests, ThatDeclareAHugeImageMeetTheLimits) {
  std::string jpeg = FirstFileFor("DecodeJpeg"), png = FirstFileFor("DecodePng");
  jpeg.replace(jpeg.find("\xFF\xC0") + 5, 4, "\xF0\0\xF0\0"s);
  png.replace(16, 8, "\0\0\xF0\0\0\0\xF0\0"s);
  const uint32_t checksum =
      __builtin_bswap32(crc32(0, reinterpret_cast<const Bytef*>(&png[12]), 17));
  png.replace(29, 4, reinterpret_cast<const char*>(&checksum), 4);
  for (const std::string& file : {jpeg, png})
    EXPECT_THAT(Refusal("DecodeImage", {Tensor::Scalar(file)}), FailsWith("memory_bytes"));
}

TEST(Requests, ThatMakeMuchTextMeetTheLimits) {
  const Tensor long_one = Tensor::Scalar(std::string(100'000, 'x')),
               many = Tensor::Zeros(kString, {100'000});
  EXPECT_THAT(Refusal("StringJoin", {long_one, many}), FailsWith("memory_bytes"));
  EXPECT_THAT(Refusal("RegexReplace", {long_one, Tensor::Scalar("x"s), long_one}),
              FailsWith("memory_bytes"));
  const Tensor none = Tensor::Zeros(kInt32, {0});
  EXPECT_THAT(Refusal("SparseToDense", {none, Tensor::Of({100'000}, {1}), long_one, long_one}),
              FailsWith("memory_bytes"));
  EXPECT_THAT(Refusal("AsString", {Tensor::Zeros(kInt32, {9})}, {{"width", 2'000'000'000}}),
              FailsWith("memory_bytes"));
}

TEST(Requests, ThatDeclareHugeSparseShapesMeetTheLimits) {
  const Tensor none = Tensor::Zeros(kInt64, {0, 1}), values = Tensor::Zeros(kFloat32, {0}),
               huge = Tensor::Of<int64_t>({1'000'000'000}, {1}), zero = Tensor::Scalar(0.0F);
  EXPECT_THAT(Refusal("SparseToDense", {none, huge, values, zero}), FailsWith("memory_bytes"));
  EXPECT_THAT(Refusal("SparseFillEmptyRows", {none, values, huge, zero}),
              FailsWith("memory_bytes"));
  EXPECT_THAT(
      Refusal("RaggedRange", {Tensor::Scalar(0), Tensor::Scalar(2'000'000'000), Tensor::Scalar(1)}),
      FailsWith("memory_bytes"));
}

}  // namespace
}  // namespace weir
