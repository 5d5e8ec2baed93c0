#include "weir/bench/cases.h"

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <random>

#include "weir/ops/control.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/logic.h"
#include "weir/ops/partition.h"

namespace weir::bench {
namespace {

constexpr int64_t kMebi = 1 << 20;

// Element i is value(i).
template <typename Value>
Tensor Tabulate(const Shape& shape, Value value) {
  std::vector<decltype(value(0))> values(shape.num_elements());
  for (int i = 0; i < std::ssize(values); ++i) values[i] = value(i);
  return Tensor::Of(values, shape);
}

Tensor Ramp(const Shape& shape, int first = 1) {
  return Tabulate(shape, [first](int i) { return static_cast<float>(first + i); });
}

Output Feed(Case& c, std::string_view name, const Tensor& value) {
  c.inputs.push_back(value);
  return c.feeds.emplace_back(Placeholder(c.graph, name, value.dtype(), value.shape()));
}

Case FeedAndFetch(const std::string& size, int64_t bytes) {
  Case c = {.name = "feed_fetch/" + size, .expected = Ramp({bytes / 4})};
  c.fetch = Identity(Feed(c, "x", c.expected));
  return c;
}

// Neither engine's optimiser shortens a chain of subtractions from a feed, as it might one of sums.
Case Chain() {
  Case c = {.name = "chain/1000", .expected = Ramp({})};
  const Output x = Feed(c, "x", c.expected);
  c.fetch = x;
  for (int i = 0; i < 1000; ++i) c.fetch = x - c.fetch;
  return c;
}

// The same steps, in a loop that has `steps` of them in its body.
Case Loop(int steps) {
  Case c = {.name = "loop/" + std::to_string(1000 / steps) + "x" + std::to_string(steps),
            .expected = Ramp({})};
  const Output x = Feed(c, "x", c.expected);
  const Output count = Feed(c, "count", Tensor::Scalar(1000 / steps));
  const auto unfinished = [](const std::vector<Output>& state) { return Greater(state[0], 0); };
  const std::vector<Output> last = While({count, x}, unfinished, [&](std::vector<Output> state) {
    for (int i = 0; i < steps; ++i) state[1] = x - state[1];
    return std::vector{state[0] - 1, state[1]};
  });
  c.fetch = Identity(last[1]);
  return c;
}

Case AddOne() {
  Case c = {.name = "add_one/4MiB", .expected = Ramp({kMebi}, 2)};
  c.fetch = Feed(c, "x", Ramp({kMebi})) + 1;
  return c;
}

// The rows and their numbers go to random parts, and the numbers stitch the rows back.
Case PartitionAndStitch(const std::string& size, const Shape& shape) {
  constexpr int kParts = 8;
  std::mt19937 random;
  Case c = {.name = "partition_stitch/" + size, .expected = Ramp(shape)};
  const Output data = Feed(c, "data", c.expected);
  const Output numbers = Feed(c, "numbers", Tabulate({shape[0]}, [](int i) { return i; }));
  const Output partitions =
      Feed(c, "partitions",
           Tabulate({shape[0]}, [&](int) { return static_cast<int>(random() % kParts); }));
  c.fetch = DynamicStitch(DynamicPartition(numbers, partitions, kParts),
                          DynamicPartition(data, partitions, kParts));
  return c;
}

}  // namespace

bool Case::IsResult(const void* data, size_t size) const {
  return size == expected.num_bytes() && std::memcmp(data, expected.data(), size) == 0;
}

std::vector<Case> Cases() {
  return {FeedAndFetch("4B", 4),
          FeedAndFetch("4KiB", 4096),
          FeedAndFetch("4MiB", 4 * kMebi),
          Chain(),
          Loop(1),
          Loop(100),
          AddOne(),
          PartitionAndStitch("1M", {kMebi}),
          PartitionAndStitch("16384x256", {16384, 256})};
}

int Threads() {
  const char* given = std::getenv("WEIR_BENCH_THREADS");
  return given != nullptr ? std::stoi(given) : 2;
}

}  // namespace weir::bench
