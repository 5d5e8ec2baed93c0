#ifndef WEIR_MPI_PACE_H_
#define WEIR_MPI_PACE_H_

#include <chrono>
#include <condition_variable>
#include <mutex>

namespace weir::mpi {

// How often a transfer is polled. MPI moves data only while it is polled, but a core that polls is
// lost to the backward pass. So there are naps between polls, unless a run has stopped to wait.
class Pace {
 public:
  using Clock = std::chrono::steady_clock;

  // Says, while it lives, that a thread has nothing to do until the transfers end.
  class Hurry {
   public:
    explicit Hurry(Pace& pace);
    ~Hurry();
    Hurry(const Hurry&) = delete;
    Hurry& operator=(const Hurry&) = delete;

   private:
    Pace& pace_;
  };

  // Comes between two polls of a transfer that has been under way for `age`. Unless all the ranks
  // are known to have come to it, it may last for minutes.
  void Pause(Clock::duration age, bool all_have_come);

 private:
  std::mutex mutex_;
  std::condition_variable hurried_;
  int hurries_ = 0;
};

}  // namespace weir::mpi

#endif  // WEIR_MPI_PACE_H_
