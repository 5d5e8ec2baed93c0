#include "weir/session/store.h"

#include <mutex>

#include "weir/core/errors.h"
#include "weir/core/memory.h"
#include "weir/session/store_state.h"

namespace weir {

void FairMutex::lock() {
  const uint32_t ticket = next_ticket_.fetch_add(1, std::memory_order_relaxed);
  for (uint32_t now = serving_.load(); now != ticket; now = serving_.load()) serving_.wait(now);
}

void FairMutex::unlock() {
  ++serving_;
  serving_.notify_all();
}

Tensor* StoreState::CellOf(std::string_view variable) {
  const std::scoped_lock lock(mutex);
  return &cells[std::string(variable)];
}

StoreState::Counter StoreState::CounterOf(std::string_view node) {
  const std::scoped_lock lock(mutex);
  return LockedCounterOf(node);
}

const StoreState::Counter& StoreState::LockedCounterOf(std::string_view node) {
  Counter& counter = counters[std::string(node)];
  if (counter == nullptr) counter = std::make_shared<std::atomic<uint64_t>>();
  return counter;
}

VariableStore::VariableStore() : state_(std::make_shared<StoreState>()) {}

std::vector<std::string> VariableStore::names() const {
  const std::scoped_lock lock(state_->mutex);
  std::vector<std::string> names;
  for (const auto& [name, value] : state_->cells) {
    if (value.ok()) names.push_back(name);
  }
  return names;
}

Result<Tensor> VariableStore::Get(std::string_view name) const {
  const std::scoped_lock lock(state_->mutex);
  const auto cell = state_->cells.find(name);
  if (cell == state_->cells.end() || !cell->second.ok()) {
    return NotFound("the store has no value for '", name, "'");
  }
  return TensorAccess::ReadOnly(cell->second);
}

Status VariableStore::Set(std::string_view name, Tensor value) const {
  Tensor next = TensorAccess::Exclusive(value) ? std::move(value) : value.CopyToHost();
  WEIR_RETURN_IF_ERROR(next.status());
  Turn turn;
  WEIR_RETURN_IF_ERROR(turn.Take(state_->writers));
  Tensor& cell = *state_->CellOf(name);
  const std::scoped_lock lock(state_->mutex);
  if (cell.ok() && (cell.dtype() != next.dtype() || cell.shape() != next.shape())) {
    return InvalidArgument("the variable '", name, "' is ", cell.dtype(), cell.shape(), ", not ",
                           next.dtype(), next.shape());
  }
  cell = std::move(next);
  return {};
}

}  // namespace weir
