#include "weir/core/budget.h"

#include <algorithm>
#include <limits>

#include "weir/core/errors.h"
#include "weir/core/memory.h"
#include "weir/core/os/machine.h"

namespace weir {
namespace {

constinit thread_local BudgetScope* innermost = nullptr;

constexpr int kAnyInt = std::numeric_limits<int>::max();
constexpr int64_t kAnySize = std::numeric_limits<int64_t>::max();
constexpr Limits kNoLimits{kAnySize, kAnySize, kAnyInt, kAnyInt, kAnySize, kAnySize, kAnySize};

// What the heap and a tensor's owner take beside its elements, which is most of a scalar's cost.
constexpr int64_t kOverheadBytes = 192;

// The rest of the process shares a limit on mappings, so the budget's own count cannot tell what is
// left. This much must be, as neither oneDNN nor Abseil's tables survive a failed allocation.
constexpr int64_t kMappingReserve = int64_t{32} << 20;

// No address space is larger.
constexpr int64_t kLargestTensor = int64_t{1} << 48;

// The room that AllocateCharged leaves for its charge, before what it gives.
constexpr size_t kHeaderBytes = 2 * alignof(std::max_align_t);
static_assert(sizeof(Charge) <= kHeaderBytes);

}  // namespace

Budget::Budget(const Limits& limits)
    : limits_(limits), mapping_is_limited_(MappingLimit().has_value()) {
  const NoFork no_fork;  // It may be the first to set some statics.
  if (limits_.memory_bytes == 0) limits_.memory_bytes = UsableMemory();
  limits_.rank = std::min(limits_.rank, Limits().rank);
  std::ignore = OutOfMemory();  // While there is memory for it.
}

void Budget::AddReclaimable(std::weak_ptr<Reclaimable> keeper) {
  const std::scoped_lock lock(mutex_);
  if (keepers_.size() == keepers_.capacity()) {
    std::erase_if(keepers_, [](const auto& known) { return known.expired(); });
  }
  keepers_.push_back(std::move(keeper));
}

Status Budget::Take(int64_t bytes) {
  Status taken = TakeIfFree(bytes);
  if (taken.ok() || bytes > limits_.memory_bytes) return taken;
  std::unique_lock lock(mutex_);
  const std::vector<std::weak_ptr<Reclaimable>> keepers = keepers_;
  lock.unlock();
  // Twice, as what a later keeper lets go of may pass to an earlier one.
  for (size_t i = 0; i < 2 * keepers.size() && !taken.ok(); ++i) {
    if (const auto keeper = keepers[i % keepers.size()].lock()) keeper->Reclaim();
    taken = TakeIfFree(bytes);
  }
  return taken;
}

Status Budget::TakeIfFree(int64_t bytes) {
  int64_t held = bytes_held();
  const auto what = [&] {
    return absl::StrCat("out of memory: taking ", bytes - kOverheadBytes, " bytes beside ", held);
  };
  do {
    if (bytes > limits_.memory_bytes - held) {
      return OverLimit(what(), limits_.memory_bytes, "memory_bytes");
    }
    if (mapping_is_limited_ && !HasRoomFor(bytes, kMappingReserve)) {
      return Error(StatusCode::kResourceExhausted, what(),
                   " would leave the process too little under its `ulimit -v` or `ulimit -d`");
    }
  } while (!bytes_held_.compare_exchange_weak(held, held + bytes, std::memory_order_relaxed));
  return {};
}

BudgetScope::BudgetScope(Budget& budget)
    : budget_(budget), outer_(std::exchange(innermost, this)) {}

BudgetScope::~BudgetScope() { innermost = outer_; }

const Limits& CurrentLimits() { return innermost ? innermost->budget_.limits() : kNoLimits; }

Status OverLimit(std::string_view what, int64_t limit, std::string_view field) {
  return Error(StatusCode::kResourceExhausted, what, " is over the limit of ", limit,
               " (Limits::", field, ")");
}

Status CheckFileBytes(size_t bytes) {
  const int64_t limit = CurrentLimits().file_bytes;
  if (std::cmp_less_equal(bytes, limit)) return {};
  return OverLimit(absl::StrCat("its size, ", bytes, " bytes,"), limit, "file_bytes");
}

Status CheckNodes(int64_t count) {
  const int64_t limit = CurrentLimits().nodes;
  return count <= limit ? Status() : OverLimit("the number of its nodes", limit, "nodes");
}

Status CheckNesting(int64_t depth) {
  const int limit = CurrentLimits().nesting;
  if (depth <= limit) return {};
  return OverLimit("the depth of its calls, branches and loops", limit, "nesting");
}

Status CheckTensor(DType dtype, const Shape& shape) {
  const Limits& limits = CurrentLimits();
  if (shape.rank() > limits.rank) {
    return OverLimit(absl::StrCat("a rank of ", shape.rank()), limits.rank, "rank");
  }
  // A size that is 0 or unknown counts as 1. So the other sizes of an empty tensor can neither make
  // a loop endless, nor overflow the sums and products of a shape rule.
  int64_t bytes = dtype == kVariant ? 1 : std::max<int64_t>(SizeOf(dtype), 1);
  for (const int64_t size : shape) {
    if (size < kAny) return InvalidArgument("a tensor cannot be ", shape);
    if (size > 1 && bytes > kLargestTensor / size) {
      return Error(StatusCode::kResourceExhausted, "a ", dtype, shape, " tensor is too large");
    }
    bytes *= std::max<int64_t>(size, 1);
  }
  if (dtype == kVariant || bytes <= limits.tensor_bytes) return {};
  const char* const condition = shape.num_elements() > 0 ? "" : " if no size is under 1";
  return OverLimit(
      absl::StrCat("a ", dtype, shape, " tensor, of ", bytes, " bytes", condition, ","),
      limits.tensor_bytes, "tensor_bytes");
}

Status SpendOnFolding(int64_t bytes) {
  if (innermost == nullptr) return {};
  const int64_t limit = innermost->budget_.limits().folding_bytes;
  if (bytes > limit - innermost->bytes_folded_) {
    return OverLimit("the memory traffic of evaluating constants", limit, "folding_bytes");
  }
  innermost->bytes_folded_ += bytes;
  return {};
}

Result<Charge> Charge::ForTensor(size_t bytes, DeviceType device) {
  if (innermost == nullptr || device != kCpu) return Charge();
  if (bytes > Limits().rank * sizeof(int64_t)) return For(bytes);
  const int64_t cost = static_cast<int64_t>(bytes) + kOverheadBytes;
  innermost->budget_.bytes_held_.fetch_add(cost, std::memory_order_relaxed);
  return Charge(innermost->budget_.shared_from_this(), cost);
}

Result<Charge> Charge::For(size_t bytes) {
  if (innermost == nullptr) return Charge();
  Budget& budget = innermost->budget_;
  const int64_t cost = static_cast<int64_t>(std::min<size_t>(bytes, kAnySize / 2)) + kOverheadBytes;
  WEIR_RETURN_IF_ERROR(budget.Take(cost));
  return Charge(budget.shared_from_this(), cost);
}

void* AllocateCharged(size_t bytes) {
  Result<Charge> charge = Charge::For(bytes);
  if (!charge.ok()) throw OverBudget(charge.status());
  void* header = ::operator new(kHeaderBytes + bytes);
  new (header) Charge(std::move(*charge));
  return static_cast<std::byte*>(header) + kHeaderBytes;
}

void FreeCharged(void* data) {
  void* header = static_cast<std::byte*>(data) - kHeaderBytes;
  std::destroy_at(std::launder(static_cast<Charge*>(header)));
  ::operator delete(header);
}

Status OutOfMemory() {
  static const auto* const status = new Status(StatusCode::kResourceExhausted, "out of memory");
  return *status;
}

}  // namespace weir
