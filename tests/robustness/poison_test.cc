// That AddressSanitizer sees into the memory that Weir divides up itself.

#include "weir/core/os/poison.h"

#include "weir/tests/testing.h"

namespace weir {
namespace {

// Writes `count` floats, where its output has room for 16, which is just one line of the arena.
Status Write(int count, bool to_a_fetch) {
  const std::string name = "Write" + std::to_string(count) + (to_a_fetch ? "Out" : "");
  const auto like_input = [](auto inputs, const UserAttrs&) { return std::vector{inputs[0]}; };
  const auto write = [count](auto /*inputs*/, auto outputs, const UserAttrs&) {
    std::fill_n(static_cast<float*>(outputs[0].mutable_data()), count, 1);
    return Status();
  };
  EXPECT_THAT(RegisterOp({name, like_input, write}), IsOk());
  const Graph graph;
  const Output x = Placeholder(graph, "x", kFloat32, {16}), y = ApplyOp(name, {Tanh(x)})[0];
  const Session session(graph, {.threads = 1});
  return session.Run({{x, RandomFloats({16})}}, {to_a_fetch ? y : Sum(y, 0)}).status();
}

TEST(Poison, AKernelMayFillItsOutput) {
  for (const bool to_a_fetch : {false, true}) EXPECT_THAT(Write(16, to_a_fetch), IsOk());
}

TEST(PoisonDeathTest, AKernelMayNotWriteBeyondIt) {
  if (!kPoisons) GTEST_SKIP() << "it needs --config=asan";
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  for (const bool to_a_fetch : {false, true}) {
    EXPECT_DEATH(std::ignore = Write(17, to_a_fetch), "use-after-poison");
  }
}

}  // namespace
}  // namespace weir
