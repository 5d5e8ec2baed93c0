// Each host op against TensorFlow's recorded answers, with more and less known as it is compiled.

#include <cstring>
#include <numbers>
#include <set>

#include "absl/strings/str_cat.h"
#include "weir/built_in.h"
#include "weir/core/dtype_table.h"
#include "weir/graph/op_def.h"
#include "weir/tests/ops/host/cases.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

Tensor AsFloats(const Tensor& tensor) {
  const Graph graph;
  const Output x = Const(graph, tensor);
  return Must(Session(graph).Run(
      {}, {tensor.dtype() == kComplex64 ? Bitcast(x, kFloat32) : Cast(x, kFloat32)}))[0];
}

void ExpectSame(const Tensor& got, const Tensor& want) {
  ASSERT_EQ(got.dtype(), want.dtype());
  ASSERT_EQ(got.shape(), want.shape());
  if (got.dtype() == kString) {
    EXPECT_EQ(Elements<std::string>(got), Elements<std::string>(want));
  } else if (kIntegers.contains(got.dtype())) {
    EXPECT_EQ(std::memcmp(got.data(), want.data(), got.num_bytes()), 0)
        << got << " is not " << want;
  } else {
    EXPECT_TRUE(Close(AsFloats(got), AsFloats(want)));
  }
}

enum class Known : uint8_t { kValues, kShapes, kRanks, kDTypes };

// The recorded node's inputs, from whichever constants they come.
std::vector<Tensor> InputsOf(const Graph& recorded) {
  std::vector<Tensor> inputs;
  for (Output input; (input = recorded.Find(absl::StrCat("in", inputs.size()))).ok();)
    inputs.push_back(Must(Must(NodeView::Of(input)).value()));
  return inputs;
}

void Check(const HostCase& c, Known known) {
  const Graph recorded = Must(LoadFromBytes(c.graph, GraphFormat::kText)), graph;
  std::vector<Input> inputs;
  std::vector<Feed> feeds;
  for (const Tensor& value : InputsOf(recorded)) {
    const Shape shape =
        known == Known::kShapes
            ? value.shape()
            : Shape::UnknownSizes(known == Known::kRanks ? value.shape().rank() : -1);
    const Output input =
        known == Known::kValues
            ? Const(graph, value)
            : Placeholder(graph, absl::StrCat("in", inputs.size()), value.dtype(), shape);
    inputs.emplace_back(input);
    if (known != Known::kValues) feeds.push_back({input, value});
  }
  const std::vector<Output> outputs =
      AddOp(graph, c.op, inputs, Must(NodeView::Of(recorded.Find("op"))).attrs());
  const Result<std::vector<Tensor>> results = Session(graph, {.threads = 1}).Run(feeds, outputs);
  if (!c.error.empty()) {
    EXPECT_THAT(results, FailsWith(c.error));
    return;
  }
  ASSERT_THAT(results, IsOk());
  EXPECT_FALSE(recorded.Find(absl::StrCat("want", outputs.size())).ok());
  for (size_t i = 0; i < outputs.size(); ++i) {
    SCOPED_TRACE(absl::StrCat("output ", i));
    const Tensor want = Must(Must(NodeView::Of(recorded.Find(absl::StrCat("want", i)))).value());
    ExpectSame((*results)[i], want);
    EXPECT_TRUE(outputs[i].shape().CompatibleWith(want.shape())) << outputs[i].shape();
  }
}

void CheckAll(Known known) {
  const std::vector<HostCase> cases = ReadHostCases();
  ASSERT_FALSE(cases.empty());
  for (int line = 1; const HostCase& c : cases) {
    SCOPED_TRACE(absl::StrCat("cases.txt:", line++, ": ", c.op));
    Check(c, known);
  }
}

TEST(HostOps, OfConstants) { CheckAll(Known::kValues); }
TEST(HostOps, OfKnownShapes) { CheckAll(Known::kShapes); }
TEST(HostOps, OfKnownRanks) { CheckAll(Known::kRanks); }
TEST(HostOps, OfAnyShapes) { CheckAll(Known::kDTypes); }

TEST(HostOps, EachFunctionHasACase) {
  std::set<std::string, std::less<>> tested;
  for (const HostCase& c : ReadHostCases()) tested.insert(c.op);
  for (const OpDef* op : BuiltInOps().All())
    EXPECT_TRUE(op->compute == nullptr || tested.contains(op->name)) << op->name;
}

TEST(Fourier, OfALargePrimeLengthFindsOneFrequency) {
  constexpr int kLength = 100'003, kFrequency = 12'345;  // A matrix for it would take 80 GB.
  std::vector<Complex64> wave(kLength);
  for (int64_t i = 0; i < kLength; ++i)
    wave[i] = std::polar(
        1.0, 2 * std::numbers::pi * static_cast<double>(i * kFrequency % kLength) / kLength);
  const Graph graph;
  const Output x = Placeholder(graph, "x", kComplex64, {kLength});
  const Tensor spectrum =
      Must(Session(graph).Run({{x, Tensor::Of(wave, {kLength})}}, AddOp(graph, "FFT", {x})))[0];
  int64_t strong = 0;
  for (const Complex64 bin : Elements<Complex64>(spectrum)) strong += std::abs(bin) > 1;
  EXPECT_EQ(strong, 1);
  EXPECT_NEAR(Elements<Complex64>(spectrum)[kFrequency].real(), kLength, 1);
}

TEST(Complex, NumbersHaveNoGradient) {
  const Graph graph;
  const Output x = Placeholder(graph, "x", kFloat32, {4});
  const Output y =
      AddOp(graph, "ComplexAbs", {AddOp(graph, "RFFT", {x, Tensor::Of({4}, {1})})[0]})[0];
  EXPECT_THAT(Gradients({y}, {x})[0], FailsWith("it has no gradient"));
}

}  // namespace
}  // namespace weir
