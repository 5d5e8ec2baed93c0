#include "weir/core/fork_safety.h"

#include <pthread.h>

#include <array>
#include <atomic>
#include <chrono>
#include <thread>

namespace weir {
namespace {

enum class Phase : uint8_t { kNoFork, kWaiting, kForking };

constexpr std::chrono::microseconds kPause(100);

// A fork that is waiting holds new sections back, or a busy process might never be free of them.
// But a section may need one on another thread before it can end, so they are held only this long.
constexpr std::chrono::seconds kLongestDelay(1);

// Threads count their sections on several cache lines, so that they do not slow each other.
struct alignas(64) Tally {
  std::atomic<int> sections = 0;
};

constinit std::array<Tally, 16> tallies;
alignas(64) constinit std::atomic<Phase> phase = Phase::kNoFork;
constinit std::atomic<uint32_t> generation = 0;

struct ThisThread {
  Tally* tally = nullptr;
  int depth = 0;  // Only the outermost section is counted.
};

constinit thread_local ThisThread self;

int OtherSections() {
  int sections = self.depth > 0 ? -1 : 0;
  for (const Tally& tally : tallies) sections += tally.sections;
  return sections;
}

void BeforeFork() {
  for (Phase free = Phase::kNoFork; !phase.compare_exchange_strong(free, Phase::kForking);) {
    free = Phase::kNoFork;
    std::this_thread::sleep_for(kPause);
  }
  while (OtherSections() != 0) {
    phase = Phase::kWaiting;
    std::this_thread::sleep_for(kPause);
    phase = Phase::kForking;
  }
}

void InParent() { phase = Phase::kNoFork; }

void InChild() {
  // A thread may have counted itself, and not yet seen that it has to wait.
  for (Tally& tally : tallies) tally.sections = self.depth > 0 && &tally == self.tally ? 1 : 0;
  ++generation;
  phase = Phase::kNoFork;
}

Tally& NextTally() {
  [[maybe_unused]] static const int registered = pthread_atfork(BeforeFork, InParent, InChild);
  static constinit std::atomic<size_t> next = 0;
  return tallies[next++ % tallies.size()];
}

void GiveWay(Tally& tally) {
  const auto deadline = std::chrono::steady_clock::now() + kLongestDelay;
  const auto must_wait = [&] {
    const Phase now = phase;
    return now == Phase::kForking ||
           (now == Phase::kWaiting && std::chrono::steady_clock::now() < deadline);
  };
  while (must_wait()) {
    --tally.sections;
    while (must_wait()) std::this_thread::sleep_for(kPause);
    ++tally.sections;
  }
}

}  // namespace

void NoFork::Enter() {
  ThisThread& thread = self;
  if (thread.depth++ > 0) return;
  if (thread.tally == nullptr) thread.tally = &NextTally();
  ++thread.tally->sections;
  if (phase != Phase::kNoFork) GiveWay(*thread.tally);
}

void NoFork::Leave() {
  ThisThread& thread = self;
  if (--thread.depth == 0) --thread.tally->sections;
}

uint32_t ProcessGeneration() { return generation.load(std::memory_order_relaxed); }

}  // namespace weir
