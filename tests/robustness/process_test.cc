// What the program around the library may do to its process: fork, limit it, or enable traps.

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cfenv>
#include <filesystem>
#include <fstream>
#include <thread>

#include "weir/tests/testing.h"

namespace weir {
namespace {

// The wait status of a child that does `work`, which is 0 if that gives true.
int InChild(const std::function<bool()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);  // Only so that a hang fails the test, and leaves no process behind.
    _exit(work() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

int64_t CountThreads() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

class Process : public testing::Test {
 protected:
  bool Multiplies(const Session& session, int64_t rows) const {
    const auto fetched = session.Run({{x_, Tensor::Borrow(ones_.data(), {rows, 256})}}, {product_});
    return fetched.ok() && Elements(fetched->front()).back() == 256;
  }

  const std::vector<float> ones_ = std::vector<float>(512 * 256, 1);
  const Graph graph_;
  const Output x_ = Placeholder(graph_, "x", kFloat32, {kAny, 256});
  const Output product_ = MatMul(x_, Tensor::Borrow(ones_.data(), {256, 256}));
};

TEST_F(Process, AChildHasThreadsOfItsOwnForOldAndNewSessions) {
  auto inherited = std::make_unique<Session>(graph_, SessionOptions{.threads = 2});
  auto unused = std::make_unique<Session>(graph_, SessionOptions{.threads = 4});
  ASSERT_TRUE(Multiplies(*inherited, 256));
  EXPECT_EQ(InChild([&] {
              const bool shares_the_pool = Multiplies(Session(graph_, {.threads = 2}), 512);
              const bool works = Multiplies(*inherited, 256) && CountThreads() == 2;
              inherited.reset();
              unused.reset();
              return shares_the_pool && works;
            }),
            0);
  EXPECT_TRUE(Multiplies(*inherited, 256));
}

TEST_F(Process, AChildFindsWholeVariablesWhateverOtherThreadsWereDoing) {
  const Output a = Variable(graph_, "a", Tensor::Zeros(kFloat32, {100'000}));
  const Output b = Variable(graph_, "b", Tensor::Zeros(kFloat32, {100'000}));
  const Output step = Group(graph_, {AssignAdd(a, OnesLike(a)), AssignAdd(b, OnesLike(b))});
  const Output spread = Max(a, 0) - Min(b, 0);
  const Session session(graph_, {.threads = 2});
  const std::jthread writer([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) Must(session.Run({}, {}, {step}));
  });
  const std::jthread binder([&](const std::stop_token& stop) {
    for (int i = 0; !stop.stop_requested(); ++i) {
      EXPECT_TRUE(Multiplies(i % 2 == 0 ? session : Session(graph_), 1 + i % 512));
    }
  });
  for (int i = 0; i < 30; ++i) {
    ASSERT_EQ(InChild([&] {
                return session.Run({}, {}, {step}).ok() && Multiplies(session, 300 + i) &&
                       Elements(Must(session.Run({}, {spread}))[0])[0] == 0;
              }),
              0);
  }
}

TEST_F(Process, UnderALimitOnItsAddressSpaceARunFailsAndTheNextWorks) {
  const Output size = Placeholder(graph_, "size", kInt32, {1});
  const Output filled = Fill(size, 1.F);
  EXPECT_EQ(InChild([&] {
              rlim_t pages = 0;
              std::ifstream("/proc/self/statm") >> pages;
              const rlim_t bytes = pages * getpagesize() + (100 << 20);
              const rlimit limit{bytes, bytes};
              setrlimit(RLIMIT_AS, &limit);
              const Session session(graph_, {.threads = 1});
              std::vector<Tensor> kept;
              Status status;
              while (status.ok()) {
                const auto fetched = session.Run({{size, Tensor::Of({1 << 16}, {1})}}, {filled});
                if (fetched.ok()) kept.push_back(fetched->front());
                status = fetched.status();
              }
              const bool left_room = !std::vector<char>(16 << 20).empty();
              kept.clear();
              return status.code() == StatusCode::kResourceExhausted && left_room &&
                     Multiplies(session, 512);
            }),
            0);
}

TEST_F(Process, KernelsIgnoreItsTrapsAndItsRounding) {
  constexpr int kTraps = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW | FE_UNDERFLOW;
  std::vector<float> values(64 * 256);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % 601) - 300.5F;
  const Tensor input = Tensor::Of(values, {64, 256});
  const auto compute = [&] {
    const std::vector<Output> fetches = {
        LogSoftmax(x_), Softmax(x_), Sigmoid(x_),  Tanh(x_),
        Erf(x_),        Round(x_),   Softplus(x_), Exp(Const(graph_, -200.F))};
    return Must(Session(graph_, {.threads = 3}).Run({{x_, input}}, fetches));
  };
  const std::vector<Tensor> expected = compute();
  EXPECT_EQ(InChild([&] {
              std::fesetround(FE_UPWARD);
              feenableexcept(kTraps);
              const std::vector<Tensor> got = compute();
              const bool restored = fegetexcept() == kTraps && std::fegetround() == FE_UPWARD;
              fedisableexcept(kTraps);
              return restored && std::ranges::equal(got, expected, {}, Elements<>, Elements<>);
            }),
            0);
}

}  // namespace
}  // namespace weir
