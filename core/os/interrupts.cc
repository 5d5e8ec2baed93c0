#include "weir/core/os/interrupts.h"

#include <unistd.h>

#include <atomic>
#include <csignal>

namespace weir {
namespace {

constinit std::atomic<int> writers = 0;
constinit std::atomic<int> pending_signal = 0;

// SA_RESETHAND has given the signal its usual effect back.
void EndIfInterrupted() {
  if (const int number = pending_signal; number != 0) kill(getpid(), number);
}

void OnSignal(int number) {
  pending_signal = number;
  if (writers == 0) EndIfInterrupted();
}

}  // namespace

void FinishWritesOnInterrupt() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action = {};
    sigaction(number, nullptr, &action);
    if (action.sa_handler == SIG_IGN) continue;  // As under nohup.
    action.sa_handler = OnSignal;
    action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
    sigaction(number, &action, nullptr);
  }
}

// A handler on another thread may just have found no writer.
Uninterrupted::Uninterrupted() {
  if (writers++ == 0) EndIfInterrupted();
}

Uninterrupted::~Uninterrupted() {
  if (--writers == 0) EndIfInterrupted();
}

}  // namespace weir
