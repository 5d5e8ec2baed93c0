// Run this in the folder that has examples/.

#include <iostream>

#include "weir/weir.h"

namespace {

weir::Status Predict() {
  // The path may also be a .pb or an .onnx file, or a SavedModel's folder.
  const weir::Result<weir::Graph> graph = weir::Load("examples/model.pbtxt");
  if (!graph.ok()) return graph.status();

  // Compile once.
  const weir::Session session(*graph);
  const weir::Result<weir::Plan> plan = session.Compile({.feeds = {"x"}, .fetches = {"y"}});
  if (!plan.ok()) return plan.status();

  // Run as often as you like, from your own memory and into it.
  const float x[] = {0, 3};
  float y[2];
  const weir::Tensor inputs[] = {weir::Tensor::Borrow(x, {1, 2})};
  weir::Tensor outputs[] = {weir::Tensor::Borrow(y, {1, 2})};
  weir::Status status = plan->Run(inputs, outputs);
  if (status.ok()) std::cout << y[0] << ' ' << y[1] << '\n';  // 0 2
  return status;
}

}  // namespace

int main() {
  const weir::Status status = Predict();
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
