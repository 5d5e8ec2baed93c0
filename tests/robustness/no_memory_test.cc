// Has each `new` of a warm run fail in its turn.

#include <atomic>
#include <cstdlib>
#include <new>

#include "weir/tests/layers.h"
#include "weir/tests/testing.h"

namespace {

std::atomic<int64_t> allocations_left = INT64_MAX;

}  // namespace

void* operator new(size_t bytes) {
  void* data = allocations_left-- == 0 ? nullptr : std::malloc(bytes);
  if (data == nullptr) throw std::bad_alloc();
  return data;
}
[[gnu::noinline]] void operator delete(void* data) noexcept { std::free(data); }
[[gnu::noinline]] void operator delete(void* data, size_t /*bytes*/) noexcept { std::free(data); }

namespace weir {
namespace {

TEST(NoMemory, IsAnErrorThatLeavesTheSessionUsable) {
  const Graph graph;
  const Output image = Placeholder(graph, "image", kFloat32, {kAny, 6, 6, 4});
  Layers layers(graph, kFloat32);
  const Output features = Mean(Relu(layers.Conv(image, {3, 3}, 8)), {1, 2});
  const std::vector<Output> end = While(
      {EmptyTensorList(graph, {}), features},
      [](const auto& state) { return Less(TensorListLength(state[0]), 2); },
      [](const auto& state) {
        return std::vector{TensorListPushBack(state[0], state[1]), Tanh(state[1])};
      });
  const std::vector<Feed> feeds = {{image, RandomFloats({2, 6, 6, 4})}};
  const TensorRefs fetches = {TensorListStack(end[0], {})};
  const Session session(graph);
  const Tensor expected = Must(session.Run(feeds, fetches))[0];

  int failures = 0;
  for (int64_t allowed = 0;; ++allowed) {
    allocations_left = allowed;
    const Result<std::vector<Tensor>> result = session.Run(feeds, fetches);
    const bool enough = allocations_left.exchange(INT64_MAX) >= 0;
    if (result.ok()) {
      ASSERT_TRUE(Close(result->front(), expected)) << allowed;
    } else {
      ASSERT_EQ(result.status().code(), StatusCode::kResourceExhausted) << result.status();
      ++failures;
    }
    ASSERT_TRUE(Close(Must(session.Run(feeds, fetches))[0], expected)) << allowed;
    if (enough) break;
  }
  EXPECT_GT(failures, 5);
}

}  // namespace
}  // namespace weir
