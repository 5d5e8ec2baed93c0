#include <iostream>
#include <numeric>
#include <vector>

#include "weir/weir.h"

int main() {
  using weir::Output;
  using weir::Tensor;

  // Blur a batch of images, and halve their size.
  const weir::Graph graph;
  const Output image = weir::Placeholder(graph, "image", weir::kFloat32, {weir::kAny, 4, 4, 1});
  const Tensor box = Tensor::Of(std::vector<float>(4, 0.25F), {2, 2, 1, 1});
  const Output blurred = weir::Conv2D(image, box, {.padding = weir::kSame});
  const Output pooled = weir::Reshape(weir::MaxPool(blurred, {.window = {2, 2}}), {-1});

  // Send each value down one of two paths, and put the results back in order.
  const Output path = weir::Const(graph, {0, 1, 1, 0});
  const std::vector<Output> parts = weir::DynamicPartition(pooled, path, 2);
  const std::vector<Output> places = weir::DynamicPartition({0, 1, 2, 3}, path, 2);
  const Output result = weir::DynamicStitch(places, {parts[0] * 10, -parts[1]});

  std::vector<float> pixels(16);
  std::iota(pixels.begin(), pixels.end(), 0.0F);

  const weir::Session session(graph);
  const auto fetched =
      session.Run({{image, Tensor::Borrow(pixels.data(), {1, 4, 4, 1})}}, {result});
  if (!fetched.ok()) {
    std::cerr << fetched.status() << '\n';
    return 1;
  }
  std::cout << fetched->front() << '\n';  // float32[4] [75, -8.5, -11.5, 125]
}
