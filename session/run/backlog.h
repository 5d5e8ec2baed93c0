#ifndef WEIR_SESSION_RUN_BACKLOG_H_
#define WEIR_SESSION_RUN_BACKLOG_H_

#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "weir/core/device.h"

namespace weir {

// The runs that have returned while their work is still on a queue. It keeps their tensors, which
// would otherwise be freed, go back to a pool or be updated in place.
class Backlog {
 public:
  bool empty() const { return empty_; }

  // Whether so many runs have brought tensors of their own that the next should wait for them.
  bool full() const;

  // Whether the runs write any of a host tensor.
  bool Writes(const Tensor& tensor) const;

  void Add(std::span<const Tensor> ports, std::span<const Tensor> held,
           std::span<const Tensor> outputs);

  // Waits for the runs. Their first error is kept for TakeError.
  void Finish(Queue& queue);
  Status TakeError() { return std::exchange(error_, {}); }

 private:
  bool empty_ = true;
  int growths_ = 0;
  absl::flat_hash_map<const void*, Tensor> kept_;
  std::vector<Tensor> host_outputs_;
  Status error_;
};

}  // namespace weir

#endif  // WEIR_SESSION_RUN_BACKLOG_H_
