#include <csignal>
#include <iostream>
#include <thread>

#include "weir/core/cancel_poll.h"
#include "weir/core/os/fork_safety.h"
#include "weir/core/os/interrupts.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

MATCHER_P(HasCode, code, "") {
  *result_listener << StatusOf(arg);
  return StatusOf(arg).code() == code;
}

class Cancelling : public testing::Test {
 protected:
  // Counts up to `end_`, which for a negative one is never.
  Output Count() const {
    return While(
        {Const(graph_, 0.0F)}, [&](const auto& state) { return NotEqual(state[0], end_); },
        [&](const auto& state) { return std::vector{state[0] + 1}; })[0];
  }

  // Passes `x` on, and requests a stop as it does.
  Output Tripwire(const Output& x) {
    static int made = 0;
    const std::string name = "Tripwire" + std::to_string(made++);
    const auto pass_on = [this](auto inputs, auto outputs, const UserAttrs&) {
      ++trips_;
      stop_.request_stop();
      *static_cast<float*>(outputs[0].mutable_data()) = Elements(inputs[0])[0];
      return Status();
    };
    const auto like_input = [](auto inputs, const UserAttrs&) { return std::vector{inputs[0]}; };
    EXPECT_THAT(RegisterOp({name, like_input, pass_on}), IsOk());
    return ApplyOp(name, {x})[0];
  }

  Result<std::vector<Tensor>> Run(const TensorRefs& fetches, float end) const {
    return session_.Run({{end_, Tensor::Scalar(end)}}, fetches);
  }

  const Graph graph_;
  const Output end_ = Placeholder(graph_, "end", kFloat32, {});
  const Session session_{graph_};
  std::stop_source stop_;
  int trips_ = 0;
};

TEST_F(Cancelling, ADeadlineEndsAnEndlessLoop) {
  const Output count = Count();
  {
    const CancelScope scope(20ms);
    EXPECT_THAT(Run({count}, -1), HasCode(StatusCode::kDeadlineExceeded));
  }
  EXPECT_THAT(Elements(Must(Run({count}, 3))[0]), ElementsAre(3));
}

TEST_F(Cancelling, ALoopWithNoStepsEndsToo) {
  Output state = While(
      {Greater(end_, 0)}, [](const auto& values) { return values[0]; },
      [](const auto& values) { return values; })[0];
  const Output count = While(
      {end_}, [&](const auto&) { return state; },
      [](const auto& values) { return std::vector{-values[0]}; })[0];
  const CancelScope scope(20ms);
  EXPECT_THAT(Run({count}, 1), HasCode(StatusCode::kDeadlineExceeded));
}

TEST_F(Cancelling, AnotherThreadCanStopARun) {
  const Output count = Count();
  Status status;
  {
    const std::jthread runner([&](const std::stop_token& token) {
      const CancelScope scope(token);
      status = Run({count}, -1).status();
    });
    std::this_thread::sleep_for(10ms);
    EXPECT_THAT(Elements(Must(Run({count}, 3))[0]), ElementsAre(3));
  }
  EXPECT_THAT(status, HasCode(StatusCode::kCancelled));
}

TEST_F(Cancelling, NoStepFollowsTheStopAndNoVariableChanges) {
  const Output total = Variable(graph_, "total", 1.0F);
  const Output update = AssignAdd(total, Tripwire(Tripwire(end_)));
  {
    const CancelScope scope(stop_.get_token());
    EXPECT_THAT(Run({update}, 5), HasCode(StatusCode::kCancelled));
  }
  EXPECT_EQ(trips_, 1);
  EXPECT_THAT(Elements(Must(Run({update}, 2))[0]), ElementsAre(3));
}

TEST_F(Cancelling, AStopBetweenTwoUpdatesChangesNeither) {
  const Output first = AssignAdd(Variable(graph_, "first", 1.0F), end_);
  const Output second = AssignAdd(Variable(graph_, "second", 1.0F), Tripwire(first));
  // Only a value that the store owns alone could be changed in place.
  ASSERT_THAT(session_.SetVariable("first", Tensor::Scalar(1.0F)), IsOk());
  {
    const CancelScope scope(stop_.get_token());
    EXPECT_THAT(Run({second}, 2), HasCode(StatusCode::kCancelled));
  }
  EXPECT_THAT(Elements(Must(Run({second}, 2))[0]), ElementsAre(4));
}

TEST_F(Cancelling, AStoppedCompileLeavesNoTrace) {
  const Output y = If(
      Greater(end_, 0), [&] { return std::vector{Tripwire(Const(graph_, 7.0F)) + end_}; },
      [&] { return std::vector{end_}; })[0];
  {
    const CancelScope scope(stop_.get_token());
    EXPECT_THAT(Run({y}, 1), HasCode(StatusCode::kCancelled));
  }
  EXPECT_THAT(Elements(Must(Run({y}, 1))[0]), ElementsAre(8));
}

TEST_F(Cancelling, LoadsAndRunnersStopToo) {
  Runner runner = Must(Must(session_.Compile({{end_}, {-end_}})).Bind({{}}));
  const std::string bytes = Must(SaveToBytes(graph_));
  const Tensor input = Tensor::Scalar(1.0F);
  Tensor output;
  const CancelScope scope(0s);
  EXPECT_THAT(LoadFromBytes(bytes), HasCode(StatusCode::kDeadlineExceeded));
  EXPECT_THAT(runner.Run({&input, 1}, {&output, 1}), HasCode(StatusCode::kDeadlineExceeded));
}

TEST(CancelScope, AnInnerOneCannotOutlastAnOuter) {
  const CancelScope endless(std::chrono::hours::max());
  EXPECT_THAT(CancelScope::Check(), IsOk());
  {
    const CancelScope over(CancelScope::Clock::now());
    const CancelScope inner(1h);
    EXPECT_THAT(CancelScope::Check(), HasCode(StatusCode::kDeadlineExceeded));
  }
  EXPECT_THAT(CancelScope::Check(), IsOk());
}

TEST(CancelPoll, IsAskedOnlyWhenItIsDueAndNoLockIsHeld) {
  int asked = 0;
  const auto stop_at_second = [&] { return ++asked == 2; };
  {
    const CancelPoll patient(stop_at_second, std::chrono::hours(1));
    EXPECT_THAT(CancelScope::Check(), IsOk());
  }
  const CancelPoll eager(stop_at_second, {});
  {
    Mutex mutex;
    const std::scoped_lock lock(mutex);
    EXPECT_THAT(CancelScope::Check(), IsOk());
  }
  EXPECT_EQ(asked, 0);
  EXPECT_THAT(CancelScope::Check(), IsOk());
  for (int i = 0; i < 2; ++i) EXPECT_EQ(CancelScope::Check().code(), StatusCode::kCancelled);
  EXPECT_EQ(asked, 2);
}

TEST(InterruptDeathTest, EndsTheProcessOnceNoFileIsBeingWritten) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto interrupt = [](bool writing) {
    std::signal(SIGINT, SIG_DFL);
    FinishWritesOnInterrupt();
    {
      std::optional<Uninterrupted> write;
      if (writing) write.emplace();
      std::cerr << "begun";
      std::raise(SIGINT);
      std::cerr << ", whole";
    }
    std::cerr << ", too late";
  };
  EXPECT_EXIT(interrupt(false), testing::KilledBySignal(SIGINT), "begun$");
  EXPECT_EXIT(interrupt(true), testing::KilledBySignal(SIGINT), "begun, whole$");
}

}  // namespace
}  // namespace weir
