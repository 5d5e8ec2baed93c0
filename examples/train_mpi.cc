#include <iostream>

#include "weir/mpi/mpi.h"
#include "weir/weir.h"

int main() {
  using namespace weir;

  if (const Status joined = mpi::Init(); !joined.ok()) {
    std::cerr << joined << '\n';
    return 1;
  }
  const Graph graph;
  const Output x = Placeholder(graph, "x", kFloat32, {kAny, 2});
  const Output labels = Placeholder(graph, "labels", kInt32, {kAny});
  const Output logits = nn::Dense("output", 2)(Relu(nn::Dense("hidden", 32)(x)));
  const Session session(graph, {.threads = 1});
  const Output step =
      mpi::Minimize(session, nn::SoftmaxCrossEntropy(logits, labels), nn::Adam{.rate = 0.02});

  // Learn exclusive or. In each step every rank takes one of the four points.
  Status status;
  for (int i = 0; i < 300 && status.ok(); ++i) {
    const int point = i * mpi::Size() + mpi::Rank(), a = point / 2 % 2, b = point % 2;
    const Tensor own = Tensor::Of({static_cast<float>(a), static_cast<float>(b)}, {1, 2});
    status = session.Run({{x, own}, {labels, Tensor::Of({a ^ b}, {1})}}, {}, {step}).status();
  }

  const Tensor points = Tensor::Of<float>({0, 0, 0, 1, 1, 0, 1, 1}, {4, 2});
  const auto guesses = session.Run({{x, points}}, {ArgMax(logits, 1)});
  if (!status.ok() || !guesses.ok()) {
    std::cerr << (status.ok() ? guesses.status() : status) << '\n';
    return 1;
  }
  if (mpi::Rank() == 0) std::cout << guesses->front() << '\n';  // int64[4] [0, 1, 1, 0]
}
