#ifndef WEIR_SESSION_RUN_TRANSACTION_H_
#define WEIR_SESSION_RUN_TRANSACTION_H_

#include <mutex>
#include <span>
#include <string_view>

#include "weir/session/compile/program.h"

namespace weir {

// Whether the value has the dtype and the shape that the variable declares. `whose` describes it.
Status CheckFits(const Node& variable, const Tensor& value, std::string_view whose);

// Carries variables between the store and the ports of one run. The store changes only from
// AllowUpdatesInPlace on, or in Commit, and until then others can read it.
class Transaction {
 public:
  Transaction(const Program& program, std::span<Tensor> ports) : program_(program), ports_(ports) {}

  // Waits for the store's turn if the program writes, and sets the ports to read-only snapshots. A
  // value that the GPU reads moves there, and stays. If a folded variable has changed, it fails and
  // sets `outdated`.
  Status Begin(bool& outdated);

  // Readies new values for the store: those that the last segment makes, or else the others.
  Status Settle(bool made_last);

  // Locks the store, and makes the port of each written variable writable if nobody else has it.
  void AllowUpdatesInPlace();

  void Commit();

 private:
  StoreState& store() const { return StoreState::Of(program_.runtime->store()); }
  Tensor& PortOf(int value) const { return ports_[program_.values[value].port]; }

  const Program& program_;
  const std::span<Tensor> ports_;
  Turn turn_;
  std::unique_lock<StoreState::Lock> lock_;
};

}  // namespace weir

#endif  // WEIR_SESSION_RUN_TRANSACTION_H_
