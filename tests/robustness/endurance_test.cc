// What a server does to a session. WEIR_TEST_SCALE divides the counts.

#include <atomic>
#include <cstdlib>
#include <ctime>
#include <thread>

#include "weir/tests/layers.h"
#include "weir/tests/robustness/heap_bytes.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

using namespace std::chrono_literals;

int Scaled(int count) {
  const char* scale = std::getenv("WEIR_TEST_SCALE");
  return scale == nullptr ? count : count / std::stoi(scale);
}

// Looks words up, runs a loop of products over them, and keeps the rows that come out positive.
struct Service {
  static constexpr int kWords = 50;

  Service() {
    Layers layers(graph, kFloat32);
    const Output weights = layers.Weights({32, 32}, 32);
    const Output state = While(
        {Const(graph, 0), Gather(layers.Weights({kWords, 32}), words)},
        [&](const auto& values) { return Less(values[0], rounds); },
        [&](const auto& values) {
          return std::vector{values[0] + 1, Tanh(MatMul(values[1], weights))};
        })[1];
    const Output scores = Sum(state, 1);
    best = GatherNd(scores, Where(Greater(scores, 0)));
  }

  static Tensor Sentence(int length) {
    std::vector<int32_t> sentence(length);
    for (int i = 0; i < length; ++i) sentence[i] = (7 * i + length) % kWords;
    return Tensor::Of(sentence, {length});
  }

  Result<std::vector<Tensor>> Ask(const Session& session, Tensor sentence,
                                  int32_t count = 2) const {
    return session.Run({{words, std::move(sentence)}, {rounds, Tensor::Scalar(count)}}, {best});
  }

  const Graph graph;
  const Output words = Placeholder(graph, "words", kInt32, {kAny});
  const Output rounds = Placeholder(graph, "rounds", kInt32, {});
  Output best;
};

TEST(Endurance, ManyThreadsGetRightAnswersAmongBadFeedsAndCancellations) {
  constexpr int kThreads = 16, kLengths = 300;  // More lengths than any cache holds.
  const Service service;
  std::vector<std::vector<float>> expected;
  for (const Session alone(service.graph, {.threads = 3}); std::ssize(expected) < kLengths;) {
    const Tensor sentence = Service::Sentence(static_cast<int>(expected.size()));
    expected.push_back(Elements(Must(service.Ask(alone, sentence))[0]));
  }

  const Session session(service.graph, {.threads = 3});
  const auto code_of = [&](const Tensor& sentence, int32_t rounds = 2) {
    return service.Ask(session, sentence, rounds).status().code();
  };
  const auto serve = [&](int seed) {
    std::mt19937 random(seed);
    for (int run = 0; run < Scaled(100'000) / kThreads; ++run) {
      const int length = static_cast<int>(random() % kLengths);
      const Tensor sentence = Service::Sentence(length);
      switch (random() % 32) {
        case 0:
          ASSERT_EQ(code_of(Tensor::Of({1, Service::kWords}, {2})), StatusCode::kInvalidArgument);
          break;
        case 1:
          ASSERT_EQ(code_of(Tensor::Scalar(1.5F)), StatusCode::kInvalidArgument);
          break;
        case 2: {
          const CancelScope scope(std::chrono::microseconds(random() % 300));
          ASSERT_EQ(code_of(sentence, INT32_MAX), StatusCode::kDeadlineExceeded);
          break;
        }
        default:
          ASSERT_EQ(Elements(Must(service.Ask(session, sentence))[0]), expected[length]);
      }
    }
  };
  std::vector<std::jthread> threads(kThreads);
  for (int i = 0; i < kThreads; ++i) threads[i] = std::jthread(serve, i);
}

TEST(Endurance, MemoryIsFlatOverManyShapes) {
  const Graph graph;
  const Output image = Placeholder(graph, "image", kFloat32, {1, kAny, kAny, 4});
  Layers layers(graph, kFloat32);
  const Output scores = layers.Dense(Mean(Relu(layers.Conv(image, {3, 3}, 16)), {1, 2}), 3);
  const Session session(graph);
  std::vector<float> pixels(size_t{100} * 100 * 4);
  const auto heap_after = [&](int first, int end) {
    for (int i = first; i < end; ++i) {
      const int mixed = i * 7919 % 10'000;  // Each once, and the largest first.
      const Shape shape = {1, 100 - mixed / 100, 100 - mixed % 100, 4};
      EXPECT_THAT(session.Run({{image, Tensor::Borrow(pixels.data(), shape)}}, {scores}), IsOk());
    }
    return HeapBytes();
  };
  const int64_t early = heap_after(0, Scaled(2000));
  EXPECT_LE(heap_after(Scaled(2000), Scaled(10'000)), early + (1 << 20));
}

TEST(Endurance, MemoryIsFlatOverManySessions) {
  const auto heap_after = [](int sessions) {
    for (int i = 0; i < sessions; ++i) {
      const Service service;
      EXPECT_THAT(service.Ask(Session(service.graph, {.threads = 2}), Service::Sentence(600)),
                  IsOk());
    }
    return HeapBytes();
  };
  const int64_t early = heap_after(Scaled(100));
  EXPECT_LE(heap_after(Scaled(1000)), early + (16 << 10));
}

// A busy machine can only lower the figure.
TEST(Endurance, AnIdleSessionUsesNoCpu) {
  const Service service;
  const Session session(service.graph, {.threads = 4});
  ASSERT_THAT(service.Ask(session, Service::Sentence(5000)), IsOk());
  std::this_thread::sleep_for(20ms);
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(300ms);
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 40);
}

}  // namespace
}  // namespace weir
