#include <iostream>

#include "weir/weir.h"

int main() {
  const auto graph = weir::Load("examples/model.pbtxt");
  if (!graph.ok()) return 1;
  const auto x = weir::Tensor::Of<float>({0, 3}, {1, 2});
  const auto y = weir::Session(*graph).Run({{"x", x}}, {"y"});
  if (y.ok()) std::cout << y->front() << '\n';  // float32[1,2] [[0, 2]]
}
