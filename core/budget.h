// How Limits reach the code that they bind. Memory is asked for in hundreds of places, so each
// entry point of the library puts a budget on its thread, and they find it there.

#ifndef WEIR_CORE_BUDGET_H_
#define WEIR_CORE_BUDGET_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <stdexcept>
#include <string_view>
#include <utility>
#include <vector>

#include "weir/core/device_type.h"
#include "weir/core/dtype.h"
#include "weir/core/limits.h"
#include "weir/core/os/float_mode.h"
#include "weir/core/os/fork_safety.h"
#include "weir/core/shape.h"
#include "weir/core/status.h"

namespace weir {

// Whatever keeps charged memory only to save time later.
class Reclaimable {
 public:
  virtual ~Reclaimable() = default;

  // Frees what is not in use. Any thread may call it whenever it asks for memory, so the locks that
  // it takes must never be held while something is charged.
  virtual void Reclaim() = 0;
};

// The limits of one session or of one Load, and the memory that it holds.
class Budget : public std::enable_shared_from_this<Budget> {
 public:
  explicit Budget(const Limits& limits);

  const Limits& limits() const { return limits_; }  // With no 0 for memory_bytes.
  int64_t bytes_held() const { return bytes_held_.load(std::memory_order_relaxed); }

  // Before it refuses memory, it reclaims from these in the order in which they were added.
  void AddReclaimable(std::weak_ptr<Reclaimable> keeper);

 private:
  friend class Charge;

  Status Take(int64_t bytes);
  Status TakeIfFree(int64_t bytes);

  Limits limits_;
  bool mapping_is_limited_;
  std::atomic<int64_t> bytes_held_ = 0;
  Mutex mutex_;
  std::vector<std::weak_ptr<Reclaimable>> keepers_;
};

// While it lives, the work on this thread is bound by `budget`, and has all of folding_bytes left.
class BudgetScope {
 public:
  explicit BudgetScope(Budget& budget);
  ~BudgetScope();
  BudgetScope(const BudgetScope&) = delete;
  BudgetScope& operator=(const BudgetScope&) = delete;

 private:
  friend class Charge;
  friend const Limits& CurrentLimits();
  friend Status SpendOnFolding(int64_t bytes);

  Budget& budget_;
  BudgetScope* const outer_;
  int64_t bytes_folded_ = 0;
};

// Outside any scope, as when the user makes a tensor, nothing is limited.
const Limits& CurrentLimits();

// "<what> is over the limit of 200 (Limits::nesting)".
Status OverLimit(std::string_view what, int64_t limit, std::string_view field);

// Each of these checks against CurrentLimits().
Status CheckFileBytes(size_t bytes);
Status CheckNodes(int64_t count);
Status CheckNesting(int64_t depth);
Status CheckTensor(DType dtype, const Shape& shape);  // As far as the shape is known.
Status SpendOnFolding(int64_t bytes);

// Host memory that counts against the current budget for as long as this lives.
class Charge {
 public:
  static Result<Charge> For(size_t bytes);

  // For a tensor, which is refused only if it is larger than a shape. The library makes scalars and
  // shapes in many places, and may count on getting them. A GPU's memory is free of charge, as
  // running out of it kills no process.
  static Result<Charge> ForTensor(size_t bytes, DeviceType device);

  Charge() = default;
  Charge(Charge&&) = default;
  Charge& operator=(Charge&& other) noexcept {
    std::swap(budget_, other.budget_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Charge() {
    if (budget_ != nullptr) budget_->bytes_held_.fetch_sub(bytes_, std::memory_order_relaxed);
  }

 private:
  Charge(std::shared_ptr<Budget> budget, int64_t bytes)
      : budget_(std::move(budget)), bytes_(bytes) {}

  std::shared_ptr<Budget> budget_;
  int64_t bytes_ = 0;
};

// The first throws OverBudget, as an allocator has no other way to fail.
void* AllocateCharged(size_t bytes);
void FreeCharged(void* data);

struct OverBudget : std::bad_alloc {
  explicit OverBudget(Status refusal) : status(std::move(refusal)) {}
  Status status;
};

// For a container that a model can make as long as it likes.
template <typename T>
struct ChargedAllocator {
  using value_type = T;

  T* allocate(size_t count) { return static_cast<T*>(AllocateCharged(count * sizeof(T))); }
  void deallocate(T* data, size_t /*count*/) { FreeCharged(data); }
  bool operator==(const ChargedAllocator&) const = default;
};

// Making it needs no memory.
Status OutOfMemory();

// What `work` returns, or an error if a container or a string in it could not get its memory.
template <typename Work>
auto UnlessOutOfMemory(const Work& work) -> decltype(work()) {
  try {
    return work();
  } catch (const OverBudget& refusal) {
    return refusal.status;
  } catch (const std::bad_alloc&) {
    return OutOfMemory();
  } catch (const std::length_error&) {
    return OutOfMemory();
  }
}

// What each entry point does.
template <typename Work>
auto Within(Budget& budget, const Work& work) -> decltype(work()) {
  const BudgetScope scope(budget);
  const StandardFloatMode float_mode;
  return UnlessOutOfMemory(work);
}

}  // namespace weir

#endif  // WEIR_CORE_BUDGET_H_
