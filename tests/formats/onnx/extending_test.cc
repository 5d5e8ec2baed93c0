// Registered ops, the names of sizes, and editing a model.

#include "weir/graph/sizes.h"
#include "weir/tests/formats/onnx/onnx_testing.h"
#include "weir/tests/testing.h"

namespace weir::onnx_text {
namespace {

using testing::ElementsAre;

// It adds the attribute "by" to each element.
Status RegisterShift(std::string name) {
  return RegisterOp(
      {.name = std::move(name),
       .shape_rule = [](std::span<const TensorType> inputs,
                        const UserAttrs&) { return std::vector{inputs[0]}; },
       .kernel =
           [](std::span<const Tensor> inputs, std::span<Tensor> outputs, const UserAttrs& attrs) {
             const auto by = static_cast<float>(std::get<int64_t>(attrs.at("by")));
             std::ranges::transform(Elements(inputs[0]),
                                    static_cast<float*>(outputs[0].mutable_data()),
                                    [=](float x) { return x + by; });
             return Status();
           }});
}

Result<std::vector<Tensor>> Apply(std::string_view op, const std::string& fields) {
  const Graph graph = Must(Loaded(In("x", kFloat32, "n") + Op("y", op, "x", fields) + Out("y")));
  return Session(graph).Run({{"x", Tensor::Of({1.F, -2.F}, {2})}}, {"y"});
}

TEST(OnnxRegisteredOps, ServeAnyDomain) {
  const std::string example = Attr("by", 10) + " domain: 'com.example'";
  EXPECT_THAT(Apply("Shift", example), FailsWith("com.example.Shift"));
  ASSERT_THAT(RegisterShift("com.example.Shift"), IsOk());
  EXPECT_THAT(Elements(Must(Apply("Shift", example))[0]), ElementsAre(11, 8));
  EXPECT_THAT(Apply("Shift", example + GraphAttr("body", "")), FailsWith("body"));

  ASSERT_THAT(RegisterShift("NotInOnnx"), IsOk());
  EXPECT_THAT(Elements(Must(Apply("NotInOnnx", Attr("by", 1)))[0]), ElementsAre(2, -1));
}

// The registry lasts as long as the process, so this op must be one that no other test loads.
TEST(OnnxRegisteredOps, ReplaceWeirsOwnOnlyUnderTheStandardDomainsName) {
  ASSERT_THAT(RegisterShift("ThresholdedRelu"), IsOk());
  EXPECT_THAT(Elements(Must(Apply("ThresholdedRelu", ""))[0]), ElementsAre(0, 0));
  ASSERT_THAT(RegisterShift("ai.onnx.ThresholdedRelu"), IsOk());
  EXPECT_THAT(Elements(Must(Apply("ThresholdedRelu", Attr("by", 1)))[0]), ElementsAre(2, -1));
}

TEST(OnnxSizes, KeepTheirNamesThroughASave) {
  const Graph loaded = Must(
      Loaded(In("x", kFloat32, "batch 3") + Op("y", "Concat", "x x", Attr("axis", 0)) + Out("y")));
  for (const Graph& graph : {loaded, Must(LoadFromBytes(Must(SaveToBytes(loaded))))}) {
    EXPECT_EQ(Sizes().Describe(GraphAccess::ValueOf(graph.Find("y"))), "[batch + batch,3]");
  }
}

TEST(OnnxEditing, AWeightCanBeReplacedButNotAValueThatWasBuiltIn) {
  const Graph graph = Must(Loaded(In("x", kFloat32, "2") +
                                  Weight("w", Tensor::Of({3.F, 4.F}, {2})) + Ints("s", {2, 1}) +
                                  Op("p", "Mul", "x w") + Op("y", "Reshape", "p s") + Out("y")));
  const Output w = graph.Find("w"), s = graph.Find("s");
  const Graph edited = Must(ReplaceOutputs(graph, {{w, w + 1}}));
  EXPECT_THAT(Elements(Must(
                  Session(edited).Run({{"x", Tensor::Of({1.F, -2.F}, {2})}}, edited.outputs()))[0]),
              ElementsAre(4, -10));
  EXPECT_THAT(ReplaceOutputs(graph, {{s, Reverse(s, {0})}}), FailsWith("was built into"));
}

}  // namespace
}  // namespace weir::onnx_text
