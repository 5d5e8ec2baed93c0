#include <iostream>

#include "weir/weir.h"

int main() {
  const auto graph = weir::Load("examples/model.pbtxt");
  if (!graph.ok()) return 1;
  const auto x = weir::Tensor::Of<float>({0, 3}, {1, 2});
  const auto y = weir::Session(*graph).Run({{"x", x}}, {"y"});
  if (!y.ok()) return 1;
  std::cout << y->front().Reshaped({2}) << '\n';  // float32[2] [0, 2]
}
