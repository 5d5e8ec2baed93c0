#include "weir/mpi/job.h"

#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <iostream>
#include <mutex>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "weir/core/cancel.h"
#include "weir/core/errors.h"

namespace weir::mpi {
namespace {

using Kind = Collective::Kind;

constexpr std::chrono::milliseconds kCancelInterval(10);

// How long a rank that exits with a failure tries to tell the others, before it ends them.
constexpr std::chrono::seconds kFarewell(2);

constexpr char kEnd[] = "the end of the program";

Status NotJoined() {
  return Error(StatusCode::kFailedPrecondition, "mpi::Init has not been called");
}

Status HasLeft() { return Error(StatusCode::kFailedPrecondition, "mpi::Finalize has been called"); }

std::future<Result<Delivery>> Ready(Result<Delivery> delivery) {
  std::promise<Result<Delivery>> promise;
  promise.set_value(std::move(delivery));
  return promise.get_future();
}

// It is never destroyed, so neither is any memory that MPI may still point at.
class Job {
 public:
  Job(std::unique_ptr<Transport> transport, const InitOptions& options)
      : transport_(std::move(transport)),
        place_(transport_ ? transport_->place() : Place()),
        exchange_(transport_.get(), options.timeout) {
    if (place_.size > 1) std::thread(&Job::Serve, this).detach();
  }

  const Place& place() const { return place_; }
  Traffic traffic() const { return {collectives_, bytes_}; }

  void AddWaiters(int count) { exchange_.AddWaiters(count); }

  bool has_left() const {
    const std::scoped_lock lock(mutex_);
    return has_left_;
  }

  std::future<Result<Delivery>> Submit(Collective collective, bool is_last = false) {
    const std::scoped_lock lock(mutex_);
    if (has_left_) return Ready(HasLeft());
    has_left_ = is_last;
    if (place_.size == 1) return Ready(Perform(std::move(collective)));
    queued_.notify_one();
    return queue_.emplace_back(std::move(collective)).promise.get_future();
  }

  // Ranks that still have work to do are told that this one has none. It waits for as long as they
  // take, as one may have much to do by itself.
  Status Leave() {
    if (has_left()) return HasLeft();
    return Close(Farewell(kEnd).get().status());
  }

  // No rank is left waiting for this one, and a job whose collectives failed does not end well.
  // Once one rank has closed and failed, the launcher may kill the rest, so all output comes first.
  void Exit(int status) {
    if (getpid() != process_) return;  // The child of a fork is not a rank.
    std::cout.flush();
    std::fflush(nullptr);
    if (!has_left() && status == 0) {
      const Status outcome = Farewell(kEnd).get().status();
      if (!outcome.ok()) Complain(outcome);
      const Status left = Close(outcome);
      if (outcome.ok() && !left.ok()) Complain(left);
      if (!left.ok()) End(EXIT_FAILURE);
    } else if (!has_left()) {
      std::future<Result<Delivery>> told = Farewell("an exit with a failure");
      if (told.wait_for(kFarewell) == std::future_status::ready) (void)Close(told.get().status());
    }
    if (!closed_) End(status == 0 ? EXIT_FAILURE : status);
  }

 private:
  struct Task {
    Collective collective;
    std::promise<Result<Delivery>> promise;
  };

  std::future<Result<Delivery>> Farewell(std::string label) {
    return Submit({.kind = Kind::kMeeting, .label = std::move(label), .times_out = false},
                  /*is_last=*/true);
  }

  // For when the last collective has ended with `outcome`.
  Status Close(const Status& outcome) {
    if (exchange_.stranded()) return outcome;
    const Status closing = transport_ ? transport_->Close() : Status();
    closed_ = true;
    return outcome.ok() ? closing : outcome;
  }

  void Complain(const Status& error) const {
    std::cerr << absl::StrCat("rank ", place_.rank, ": ", error.message(), "\n");
  }

  [[noreturn]] void End(int status) const {
    if (!closed_) transport_->Abort(status);
    std::_Exit(status);
  }

  Result<Delivery> Perform(Collective collective) {
    const bool is_traffic = collective.kind != Kind::kMeeting;
    Result<Delivery> delivery = exchange_.Perform(std::move(collective));
    if (!delivery.ok()) return delivery;
    if (is_traffic) bytes_ += static_cast<int64_t>(delivery->data.num_bytes());
    ++collectives_;
    return delivery;
  }

  void Serve() {
    while (true) {
      std::unique_lock lock(mutex_);
      queued_.wait(lock, [&] { return has_left_ || !queue_.empty(); });
      if (queue_.empty()) return;
      Task task = std::move(queue_.front());
      queue_.pop_front();
      lock.unlock();
      task.promise.set_value(Perform(std::move(task.collective)));
    }
  }

  const std::unique_ptr<Transport> transport_;
  const Place place_;
  const pid_t process_ = getpid();
  Exchange exchange_;
  std::atomic<int64_t> collectives_ = 0;
  std::atomic<int64_t> bytes_ = 0;
  std::atomic<bool> closed_ = false;

  mutable std::mutex mutex_;
  std::condition_variable queued_;
  std::deque<Task> queue_;
  bool has_left_ = false;
};

constinit std::atomic<Job*> the_job = nullptr;

Place ThePlace() {
  const Job* job = the_job;
  return job ? job->place() : Place();
}

}  // namespace

Status Join(Result<std::unique_ptr<Transport>> (*open)(), const InitOptions& options) {
  static constinit std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (the_job != nullptr) {
    return Error(StatusCode::kFailedPrecondition, "mpi::Init has already been called");
  }
  if (!(options.timeout.count() > 0)) {
    return InvalidArgument("the timeout, ", options.timeout.count(), " s, must be above 0");
  }
  WEIR_ASSIGN_OR_RETURN(std::unique_ptr<Transport> transport, open());
  the_job = new Job(std::move(transport), options);
  // Unlike atexit, this gives the exit status.
  on_exit([](int status, void* job) { static_cast<Job*>(job)->Exit(status); }, the_job);
  return {};
}

Status Finalize() {
  Job* job = the_job;
  return job ? job->Leave() : NotJoined();
}

int Rank() { return ThePlace().rank; }
int Size() { return ThePlace().size; }
int LocalRank() { return ThePlace().local_rank; }

Traffic ReadTraffic() {
  const Job* job = the_job;
  return job ? job->traffic() : Traffic();
}

Status CheckJoined() {
  const Job* job = the_job;
  return !job ? NotJoined() : job->has_left() ? HasLeft() : Status();
}

Pending Start(Collective collective) {
  Job* job = the_job;
  Status refusal = job ? Status() : NotJoined();
  if (refusal.ok() && collective.kind != Kind::kMeeting) refusal = collective.data.status();
  std::string label = collective.label;
  return {std::move(label), refusal.ok() ? job->Submit(std::move(collective)) : Ready(refusal)};
}

Result<Delivery> Finish(Pending pending) {
  Job* job = the_job;
  if (job == nullptr) return NotJoined();
  job->AddWaiters(1);
  const absl::Cleanup done = [job] { job->AddWaiters(-1); };
  while (CancelScope::Active() &&
         pending.delivery.wait_for(kCancelInterval) != std::future_status::ready) {
    if (const Status cancelled = CancelScope::Check(); !cancelled.ok()) {
      // The others get a result that this rank never uses, so they must not go on as if it had.
      Start({Kind::kMeeting, absl::StrCat("the cancelling of ", pending.label)});
      return cancelled;
    }
  }
  return pending.delivery.get();
}

}  // namespace weir::mpi
