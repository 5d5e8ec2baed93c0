#include <iostream>

#include "weir/weir.h"

int main() {
  using namespace weir;

  const Graph graph;
  const Output x = Placeholder(graph, "x", kFloat32, {kAny, 2});
  const Output labels = Placeholder(graph, "labels", kInt32, {kAny});
  const Output hidden = nn::Dropout("dropout", 0.1)(Relu(nn::Dense("hidden", 32)(x)));
  const Output logits = nn::Dense("output", 2)(hidden);
  const Output step = nn::Minimize(nn::SoftmaxCrossEntropy(logits, labels), nn::Adam{.rate = 0.02});

  // Learn exclusive or.
  const Tensor points = Tensor::Of<float>({0, 0, 0, 1, 1, 0, 1, 1}, {4, 2});
  const Tensor answers = Tensor::Of({0, 1, 1, 0}, {4});
  const Session session(graph);
  Status status;
  for (int i = 0; i < 300 && status.ok(); ++i) {
    status = session.Run({{x, points}, {labels, answers}}, {}, {step}).status();
  }

  const auto guesses = session.Run({{x, points}}, {ArgMax(logits, 1)});
  if (!status.ok() || !guesses.ok()) {
    std::cerr << (status.ok() ? guesses.status() : status) << '\n';
    return 1;
  }
  std::cout << guesses->front() << '\n';  // int64[4] [0, 1, 1, 0]
}
