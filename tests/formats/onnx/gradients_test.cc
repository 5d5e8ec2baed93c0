// The gradient of each loaded op, against finite differences.

#include <cmath>
#include <numeric>

#include "weir/tests/formats/onnx/onnx_testing.h"
#include "weir/tests/testing.h"

namespace weir::onnx_text {
namespace {

// A sum of all the results in floats, each element with a weight of its own.
Output WeightedSum(const Graph& graph) {
  std::vector<Input> terms;
  for (const Output& output : graph.outputs()) {
    if (output.dtype() != kFloat32) continue;
    const Output all = Reshape(output, {-1}),
                 weights = Sin(Cast(Range(0, NumElementsOf(all)), kFloat32) + 1);
    terms.emplace_back(Sum(Cast(all * weights, kFloat64), 0));
  }
  return terms.empty() ? Output() : AddN(terms);
}

TEST(OnnxGradients, EachOpHasOneThatIsRight) {
  const std::vector<Case> cases = ReadCases();
  int compared = 0;
  for (size_t line = 1; line <= cases.size(); ++line) {
    const Case& c = cases[line - 1];
    // Those three are read as bits, or jump at the values that they are given.
    if (c.notes == "constant" || c.op == "BitCast" || c.op == "Sign" || c.op == "Unique") continue;
    SCOPED_TRACE("cases.txt:" + std::to_string(line) + ": " + c.op);
    const Graph graph = Must(LoadFromBytes(c.Model(Case::Feeds::kAll), GraphFormat::kOnnx));
    const Output sum = WeightedSum(graph);
    const Session session(graph, {.threads = 1});
    std::vector<Tensor> values;
    std::vector<Output> floats;
    for (const Output& input : graph.inputs()) {
      values.push_back(Must(session.Run({}, {"for_" + input.name()}))[0]);
      if (input.dtype() == kFloat32) floats.push_back(input);
    }
    if (!sum.ok() || floats.empty()) continue;
    const std::vector<Output> inputs = graph.inputs(),
                              gradients = Gradients({sum}, floats, {.zeros_if_unreached = true});
    const Result<Plan> backward = session.Compile({inputs, gradients});
    EXPECT_THAT(backward, IsOk());
    if (!backward.ok()) continue;
    const std::vector<Tensor> slopes = Must(backward->Run(values));
    const Plan forward = Must(session.Compile({inputs, {sum}}));

    for (size_t i = 0, next = 0; i < inputs.size(); ++i) {
      if (inputs[i].dtype() != kFloat32) continue;
      const std::vector<float> slope = Elements(slopes[next++]),
                               direction = Elements(RandomFloats(values[i].shape()));
      const auto at = [&](float distance) {
        std::vector<float> moved = Elements(values[i]);
        for (size_t k = 0; k < moved.size(); ++k) moved[k] += distance * direction[k];
        std::vector<Tensor> changed = values;
        changed[i] = Tensor::Of(moved, values[i].shape());
        const auto result = forward.Run(changed);
        return result.ok() ? Elements<double>(result->front())[0] : NAN;
      };
      constexpr float kStep = 1e-3F;
      const double middle = at(0), left = (middle - at(-kStep)) / kStep,
                   right = (at(kStep) - middle) / kStep, slack = 0.02 * (1 + std::abs(left));
      if (!(std::abs(left - right) < slack) || !std::isfinite(left))
        continue;  // It is at a jump, a kink or an edge.
      EXPECT_NEAR(std::inner_product(slope.begin(), slope.end(), direction.begin(), 0.0),
                  (left + right) / 2, slack)
          << inputs[i].name();
      ++compared;
    }
  }
  EXPECT_GT(compared, 300);
}

}  // namespace
}  // namespace weir::onnx_text
