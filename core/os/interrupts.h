// Lets a signal end a program at once, yet never in the middle of writing a file.

#ifndef WEIR_CORE_OS_INTERRUPTS_H_
#define WEIR_CORE_OS_INTERRUPTS_H_

namespace weir {

// For a program's main, as a library must leave signals alone. From then on SIGINT, SIGTERM and
// SIGHUP end the process as ever, but wait until no Uninterrupted is alive. A second does not wait.
void FinishWritesOnInterrupt();

class Uninterrupted {
 public:
  Uninterrupted();
  ~Uninterrupted();
  Uninterrupted(const Uninterrupted&) = delete;
  Uninterrupted& operator=(const Uninterrupted&) = delete;
};

}  // namespace weir

#endif  // WEIR_CORE_OS_INTERRUPTS_H_
