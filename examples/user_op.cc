// Defines an op outside the library, and uses it like any other.

#include <cmath>
#include <iostream>

#include "weir/weir.h"

namespace {

using weir::Tensor;
using weir::TensorType;

weir::Result<std::vector<TensorType>> ShapeRule(std::span<const TensorType> inputs,
                                                const weir::UserAttrs& attrs) {
  const auto levels = attrs.find("levels");
  if (inputs.size() != 1 || inputs[0].dtype != weir::kFloat32 || levels == attrs.end() ||
      !std::holds_alternative<int64_t>(levels->second)) {
    return weir::Status(weir::StatusCode::kInvalidArgument,
                        "it takes one float32 input and the integer 'levels'");
  }
  return std::vector{inputs[0]};
}

// Rounds each element to the nearest multiple of 1 / levels.
weir::Status Kernel(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                    const weir::UserAttrs& attrs) {
  const auto levels = static_cast<float>(std::get<int64_t>(attrs.at("levels")));
  const weir::TensorView<const float> x = *inputs[0].view<float>();
  const weir::TensorView<float> y = *outputs[0].mutable_view<float>();
  for (size_t i = 0; i < x.size(); ++i) y[i] = std::round(x[i] * levels) / levels;
  return {};
}

weir::Output Posterize(const weir::Input& x, int64_t levels) {
  return weir::ApplyOp("Posterize", {x}, {{"levels", levels}})[0];
}

}  // namespace

int main() {
  if (const weir::Status status = weir::RegisterOp({"Posterize", ShapeRule, Kernel});
      !status.ok()) {
    std::cerr << status << '\n';
    return 1;
  }
  const weir::Graph graph;
  const weir::Output x = weir::Placeholder(graph, "x", weir::kFloat32);
  const weir::Output y = Posterize(x / 10, 4) * 100;

  const auto fetched = weir::Session(graph).Run({{x, Tensor::Of({1.F, 3.F, 6.F, 9.F}, {4})}}, {y});
  if (!fetched.ok()) {
    std::cerr << fetched.status() << '\n';
    return 1;
  }
  std::cout << fetched->front() << '\n';  // float32[4] [0, 25, 50, 100]
}
