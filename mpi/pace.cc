#include "weir/mpi/pace.h"

#include <algorithm>
#include <thread>

namespace weir::mpi {
namespace {

using namespace std::chrono_literals;

// Most messages between ranks that are both there take less than the shortest nap.
constexpr Pace::Clock::duration kSpin = 50us;

// A nap makes a transfer late by a part of its age, up to a limit.
constexpr int kNapsPerAge = 4;
constexpr Pace::Clock::duration kLongestNap = 1ms;

// A rank that is later than this has other work, and the core that waits for it should be idle.
constexpr Pace::Clock::duration kLongestHurry = 10ms;

}  // namespace

Pace::Hurry::Hurry(Pace& pace) : pace_(pace) {
  const std::scoped_lock lock(pace_.mutex_);
  ++pace_.hurries_;
  pace_.hurried_.notify_one();
}

Pace::Hurry::~Hurry() {
  const std::scoped_lock lock(pace_.mutex_);
  --pace_.hurries_;
}

void Pace::Pause(Clock::duration age, bool all_have_come) {
  if (age < kSpin) return;
  std::unique_lock lock(mutex_);
  const auto in_hurry = [&] { return hurries_ > 0 && (all_have_come || age < kLongestHurry); };
  if (!hurried_.wait_for(lock, std::min(age / kNapsPerAge, kLongestNap), in_hurry)) return;
  lock.unlock();
  std::this_thread::yield();  // With more ranks than cores, the one that is late needs this core.
}

}  // namespace weir::mpi
