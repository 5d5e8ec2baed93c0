#include "weir/core/os/fork_safety.h"

#include <pthread.h>

#include <array>
#include <atomic>
#include <chrono>
#include <thread>

namespace weir {
namespace {

enum class Phase : uint8_t { kNoFork, kYielding, kHolding };

constexpr std::chrono::microseconds kPause(100);

// A fork holds new sections back, or a busy process might never be free of them. But a section may
// be long, or may need one on another thread. So it lets them in again after this long, and later
// tries anew.
constexpr std::chrono::milliseconds kLongestDelay(20);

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
  for (Phase free = Phase::kNoFork; !phase.compare_exchange_strong(free, Phase::kHolding);) {
    free = Phase::kNoFork;
    std::this_thread::sleep_for(kPause);
  }
  const auto start = std::chrono::steady_clock::now();
  while (OtherSections() != 0) {
    const auto spell = (std::chrono::steady_clock::now() - start) / kLongestDelay;
    phase = spell % 2 == 0 ? Phase::kHolding : Phase::kYielding;
    std::this_thread::sleep_for(kPause);
    phase = Phase::kHolding;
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

bool MustWait() { return phase == Phase::kHolding; }

}  // namespace

void NoFork::Enter() {
  ThisThread& thread = self;
  if (thread.depth++ > 0) return;
  if (thread.tally == nullptr) thread.tally = &NextTally();
  ++thread.tally->sections;
  while (MustWait()) {
    --thread.tally->sections;
    while (MustWait()) std::this_thread::sleep_for(kPause);
    ++thread.tally->sections;
  }
}

void NoFork::Leave() {
  ThisThread& thread = self;
  if (--thread.depth == 0) --thread.tally->sections;
}

bool HoldsALock() { return self.depth > 0; }

uint32_t ProcessGeneration() { return generation.load(std::memory_order_relaxed); }

}  // namespace weir
