#ifndef WEIR_SESSION_TRANSACTION_H_
#define WEIR_SESSION_TRANSACTION_H_

#include <mutex>
#include <span>
#include <string_view>

#include "weir/session/program.h"

namespace weir {

// Whether the value has the dtype and the shape that the variable declares. `whose` describes it.
Status CheckFits(const Node& variable, const Tensor& value, std::string_view whose);

// Carries variables between the store and the ports of one run. If the program writes any, the
// store stays locked from Begin until this is destroyed.
class Transaction {
 public:
  explicit Transaction(const Program& program) : program_(program) {}

  // A value comes out writable only if the run may update it in place. One that the GPU reads moves
  // there, and stays. If a folded variable has changed, it fails and sets `outdated`.
  Status Begin(std::span<Tensor> ports, bool& outdated);

  Status Commit(std::span<Tensor> ports);

 private:
  const Program& program_;
  std::unique_lock<FairMutex> lock_;
};

}  // namespace weir

#endif  // WEIR_SESSION_TRANSACTION_H_
