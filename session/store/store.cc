#include "weir/session/store.h"

#include <mutex>

#include "weir/core/errors.h"
#include "weir/core/memory.h"
#include "weir/session/store/store_state.h"

namespace weir {

void FairMutex::lock() {
  const uint32_t ticket = next_ticket_.fetch_add(1, std::memory_order_relaxed);
  for (uint32_t now = serving_.load(); now != ticket; now = serving_.load()) serving_.wait(now);
}

void FairMutex::unlock() {
  ++serving_;
  serving_.notify_all();
}

const std::shared_ptr<Resource>& StoreState::Locked(const ResourceId& id) {
  const Key key(id.kind, id.container, id.name);
  const auto found = resources_.find(key);
  return (found != resources_.end() ? found : resources_.emplace(key, id.make()).first)->second;
}

const Tensor* StoreState::ValueOf(std::string_view variable) const {
  const auto found = resources_.find(Key(VariableCell::kKind, "", variable));
  if (found == resources_.end()) return nullptr;
  const Tensor& value = static_cast<const VariableCell&>(*found->second).value;
  return value.ok() ? &value : nullptr;
}

Result<std::map<std::string, StoredTable::Contents>> StoreState::SnapshotTables() {
  std::unique_lock lock(mutex);
  const std::map<std::string_view, StoredTable*> tables = All<StoredTable>();
  lock.unlock();
  std::map<std::string, StoredTable::Contents> all;
  for (const auto& [name, table] : tables) {
    WEIR_ASSIGN_OR_RETURN(std::optional<StoredTable::Contents> contents, table->Snapshot());
    if (contents) all.emplace(name, *std::move(contents));
  }
  return all;
}

VariableStore::VariableStore() : state_(std::make_shared<StoreState>()) {}

std::vector<std::string> VariableStore::names() const {
  const std::scoped_lock lock(state_->mutex);
  std::vector<std::string> names;
  for (const auto& [name, cell] : state_->All<VariableCell>()) {
    if (cell->value.ok()) names.emplace_back(name);
  }
  return names;
}

Result<Tensor> VariableStore::Get(std::string_view name) const {
  const std::scoped_lock lock(state_->mutex);
  if (const Tensor* value = state_->ValueOf(name)) return TensorAccess::ReadOnly(*value);
  return NotFound("the store has no value for '", name, "'");
}

Status VariableStore::Set(std::string_view name, Tensor value) const {
  Tensor next = TensorAccess::Exclusive(value) ? std::move(value) : value.CopyToHost();
  WEIR_RETURN_IF_ERROR(next.status());
  Turn turn;
  WEIR_RETURN_IF_ERROR(turn.Take(state_->writers));
  const std::scoped_lock lock(state_->mutex);
  Tensor& cell = state_->Locked<VariableCell>(name).value;
  if (cell.ok() && (cell.dtype() != next.dtype() || cell.shape() != next.shape())) {
    return InvalidArgument("the variable '", name, "' is ", cell.dtype(), cell.shape(), ", not ",
                           next.dtype(), next.shape());
  }
  cell = std::move(next);
  return {};
}

}  // namespace weir
