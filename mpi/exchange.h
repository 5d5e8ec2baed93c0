// How the ranks carry out one collective.

#ifndef WEIR_MPI_EXCHANGE_H_
#define WEIR_MPI_EXCHANGE_H_

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "weir/mpi/transport.h"

namespace weir::mpi {

struct Collective {
  // A meeting shows that all the ranks have come to it. If it has data, that is a few numbers that
  // they must agree on, and each gets rank 0's.
  enum class Kind : uint8_t { kMeeting, kSum, kMean, kBroadcast, kGather };

  // All that the ranks must agree on, such as "'loss', the mean of float32[3]".
  std::string Describe() const;

  Kind kind;
  std::string label;
  Tensor data;  // On the host. Nobody else holds it, as the result may take its place.
  int root = 0;
  bool times_out = true;
};

struct Delivery {
  Tensor data;
  int64_t first_row = 0;  // Of a gather, where this rank's part begins.
};

// If ranks start different transfers, MPI may hang or mix their bytes. So each collective begins
// with a gather, of a fixed size, in which the ranks show each other what they are about to do.
//
// MPI cannot cancel a collective. One that is given up keeps its memory here, so an Exchange that
// is stranded must never be destroyed.
class Exchange {
 public:
  // `transport` may be null if the job has one rank.
  Exchange(Transport* transport, std::chrono::duration<double> timeout);

  // After a failure, it only repeats that.
  Result<Delivery> Perform(Collective collective);

  // Whether this rank failed by itself, so that the others may be waiting for it.
  bool stranded() const { return stranded_; }

  // Adds to the number of threads that have nothing to do until the transfers end. Others may call
  // this, and only this, while one performs.
  void AddWaiters(int count);

 private:
  struct Card {
    int64_t digest;  // Of the description.
    int64_t description_bytes;
    int64_t rows;
  };

  Result<Delivery> Attempt(Collective& collective);
  Result<std::vector<Card>> ShowCards(const Card& own);
  Result<std::vector<std::string>> GatherDescriptions(std::span<const Card> cards);
  Result<Delivery> GatherRows(const Tensor& own, std::span<const Card> cards);
  Status TransferInPlace(const Collective& collective);

  // The bytes of all the ranks in turn, as a tensor of this dtype and shape.
  Result<Tensor> Gather(const void* own, std::vector<int> sizes, DType dtype, const Shape& shape);

  // Drives the transfer that `started` until it ends.
  Status Complete(const Status& started);

  // Comes between two polls. MPI moves data only while it is polled, but a core that polls is lost
  // to the backward pass. So this naps, unless a run has stopped to wait.
  void Pause(std::chrono::steady_clock::duration age);

  Transport* const transport_;
  const Place place_;
  const std::chrono::duration<double> timeout_;
  Status failure_;
  bool stranded_ = false;

  std::mutex pace_mutex_;
  std::condition_variable hurried_;
  int waiters_ = 0;

  // Of the present collective.
  std::string description_;
  bool times_out_ = true;
  bool all_have_come_ = false;

  // What MPI points at.
  Tensor buffer_;
  std::vector<int> sizes_;
  std::vector<int> offsets_;
};

}  // namespace weir::mpi

#endif  // WEIR_MPI_EXCHANGE_H_
