#include "weir/session/store/turn.h"

#include <chrono>
#include <mutex>
#include <thread>
#include <utility>

#include "weir/core/cancel.h"
#include "weir/core/errors.h"

namespace weir {
namespace {

// How often a thread that may be cancelled looks whether it has been, or has the turn.
constexpr std::chrono::microseconds kPollTime(50);

constinit thread_local const Turn* innermost = nullptr;

}  // namespace

bool Writers::IncludeThisThread() const {
  const Turn* turn = innermost;
  while (turn != nullptr && turn->writers_ != this) turn = turn->outer_;
  return turn != nullptr;
}

Turn::Borrowed::Borrowed(const Turn* turn) : own_(std::exchange(innermost, turn)) {}

Turn::Borrowed::~Borrowed() { innermost = own_; }

const Turn* Turn::Innermost() { return innermost; }

Status Turn::Take(Writers& writers) {
  if (writers.IncludeThisThread()) {
    return Error(StatusCode::kFailedPrecondition,
                 "an op may read the store that its run is writing to, but may not write to it");
  }
  std::unique_lock lock(writers.mutex_);
  // Those who were in line when the process forked are not in the child.
  if (std::exchange(writers.generation_, ProcessGeneration()) != ProcessGeneration()) {
    writers.line_.clear();
  }
  writers.line_.push_back(this);
  writers_ = &writers;
  outer_ = std::exchange(innermost, this);
  while (writers.line_.front() != this) {
    const uint32_t departures = writers.departures_;
    lock.unlock();
    if (CancelScope::Active()) {
      WEIR_RETURN_IF_ERROR(CancelScope::Check());
      std::this_thread::sleep_for(kPollTime);
    } else {
      writers.departures_.wait(departures);
    }
    lock.lock();
  }
  return {};
}

void Turn::Release() {
  innermost = outer_;
  const std::scoped_lock lock(writers_->mutex_);
  std::erase(writers_->line_, this);
  if (writers_->line_.empty()) return;
  ++writers_->departures_;
  writers_->departures_.notify_all();
}

}  // namespace weir
