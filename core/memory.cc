#include "weir/core/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>

#include "weir/core/budget.h"
#include "weir/core/counters.h"
#include "weir/core/dtype_table.h"
#include "weir/core/errors.h"
#include "weir/core/os/poison.h"

namespace weir {
namespace {

constinit std::atomic<int64_t> allocations, bytes_allocated, bytes_copied, bytes_transferred;

void Add(std::atomic<int64_t>& counter, size_t amount) {
  counter.fetch_add(static_cast<int64_t>(amount), std::memory_order_relaxed);
}

constexpr size_t kHostAlignment = 64;  // A cache line, and an AVX-512 vector.

class Host final : public Memory {
 public:
  DeviceType type() const override { return kCpu; }
  size_t alignment() const override { return kHostAlignment; }

  void* Allocate(size_t bytes) override {
    // Large weights and arenas are streamed through, and small pages would cost a TLB miss every
    // 4 KiB. The advice covers only whole huge pages, so it adds nothing to the memory in use.
    constexpr size_t kHugePage = size_t{2} << 20;
    const bool huge = bytes >= kHugePage;
    // glibc's own aligned blocks leave holes that it cannot use for the same request again, which
    // doubles the memory of a model whose weights are each unpacked and packed in turn.
    const size_t step = huge ? kHugePage : alignment();
    auto* block = static_cast<std::byte*>(std::malloc(bytes + step));
    if (block == nullptr) return nullptr;
    std::byte* data = block + (step - reinterpret_cast<uintptr_t>(block) % step);
    reinterpret_cast<void**>(data)[-1] = block;
    Poison(data + bytes, block + step - data);
    if (huge) madvise(data, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
    return data;
  }

  void Free(void* data) override { std::free(static_cast<void**>(data)[-1]); }

  Status CopyFromHost(void* to, const void* from, size_t bytes) override {
    std::memcpy(to, from, bytes);
    return {};
  }

  Status CopyToHost(void* to, const void* from, size_t bytes) override {
    return CopyFromHost(to, from, bytes);
  }
};

class AllocatedBuffer final : public Buffer {
 public:
  AllocatedBuffer(std::shared_ptr<Memory> memory, size_t bytes, DType dtype, Charge charge)
      : memory_(std::move(memory)),
        // Even an empty tensor gets an address, so that no kernel has to care about null.
        data_(memory_->Allocate(std::max<size_t>(bytes, 1))),
        strings_(dtype == kString && data_ != nullptr ? bytes / sizeof(std::string) : 0),
        charge_(std::move(charge)) {
    std::uninitialized_default_construct_n(static_cast<std::string*>(data_), strings_);
  }

  ~AllocatedBuffer() override {
    std::destroy_n(static_cast<std::string*>(data_), strings_);
    if (data_ != nullptr) memory_->Free(data_);
  }

  Memory* memory() const override { return memory_.get(); }
  void* data() const { return data_; }  // Null if memory has run out.

 private:
  std::shared_ptr<Memory> memory_;
  void* data_;
  size_t strings_;
  Charge charge_;
};

// The elements of a small host tensor lie in its owner, which halves the time to make and free it.
template <size_t kMostBytes>
class SmallBuffer final : public Buffer {
 public:
  SmallBuffer(size_t bytes, Charge charge) : charge_(std::move(charge)) {
    Poison(data() + bytes, storage_.data() + storage_.size() - data() - bytes);
  }

  Memory* memory() const override { return HostMemory().get(); }
  std::byte* data() {
    return storage_.data() + -reinterpret_cast<uintptr_t>(storage_.data()) % kHostAlignment;
  }

 private:
  Charge charge_;
  std::array<std::byte, kMostBytes + kHostAlignment> storage_;
};

template <size_t kMostBytes>
Tensor AllocateSmall(DType dtype, const Shape& shape, size_t bytes, Charge charge) {
  auto buffer = std::make_shared<SmallBuffer<kMostBytes>>(bytes, std::move(charge));
  void* data = buffer->data();
  CountAllocation(bytes);
  return TensorAccess::Wrap(std::move(buffer), data, kCpu, dtype, shape);
}

}  // namespace

const std::shared_ptr<Memory>& HostMemory() {
  static const auto* const host = new std::shared_ptr<Memory>(std::make_shared<Host>());
  return *host;
}

Result<size_t> ByteSize(DType dtype, const Shape& shape) {
  if (!kAllDTypes.contains(dtype)) return InvalidArgument("a tensor needs a known dtype");
  if (!shape.known()) return InvalidArgument("a tensor needs known sizes, not ", shape);
  // No address space is larger, and sums of such sizes are far from overflowing.
  constexpr int64_t kMaxBytes = int64_t{1} << 48;
  const int64_t count = shape.num_elements();
  if (count < 0 || count > kMaxBytes / static_cast<int64_t>(SizeOf(dtype))) {
    return Error(StatusCode::kResourceExhausted, "a ", dtype, shape, " tensor is too large");
  }
  return static_cast<size_t>(count) * SizeOf(dtype);
}

Result<Tensor> Allocate(const std::shared_ptr<Memory>& memory, DType dtype, const Shape& shape) {
  WEIR_ASSIGN_OR_RETURN(const size_t bytes, ByteSize(dtype, shape));
  WEIR_ASSIGN_OR_RETURN(Charge charge, Charge::ForTensor(bytes, memory->type()));
  if (memory == HostMemory() && dtype != kString && bytes <= 512) {
    return (bytes <= 32    ? AllocateSmall<32>
            : bytes <= 256 ? AllocateSmall<256>
                           : AllocateSmall<512>)(dtype, shape, bytes, std::move(charge));
  }
  auto buffer = std::make_shared<AllocatedBuffer>(memory, bytes, dtype, std::move(charge));
  void* data = buffer->data();
  if (data == nullptr) {
    return Error(StatusCode::kResourceExhausted, "out of ", NameOf(memory->type()),
                 " memory: could not allocate ", bytes, " bytes for ", dtype, shape);
  }
  CountAllocation(bytes);
  return TensorAccess::Wrap(std::move(buffer), data, memory->type(), dtype, shape);
}

Result<Tensor> CopyTo(const std::shared_ptr<Memory>& memory, const Tensor& tensor) {
  WEIR_ASSIGN_OR_RETURN(Tensor copy, Allocate(memory, tensor.dtype(), tensor.shape()));
  if (memory->type() == kCpu) {
    CopyElements(copy.mutable_data(), tensor);
  } else {
    WEIR_RETURN_IF_ERROR(
        memory->CopyFromHost(copy.mutable_data(), tensor.data(), copy.num_bytes()));
    CountTransfer(copy.num_bytes());
  }
  return copy;
}

Result<Tensor> StoredAs(DType dtype, const Tensor& tensor) {
  if (tensor.dtype() == dtype) return tensor;
  WEIR_ASSIGN_OR_RETURN(Tensor stored, Allocate(HostMemory(), dtype, tensor.shape()));
  const auto convert = [&]<typename From, typename To>() {
    const auto* from = static_cast<const From*>(tensor.data());
    std::transform(from, from + tensor.num_elements(), static_cast<To*>(stored.mutable_data()),
                   [](From x) { return static_cast<To>(x); });
  };
  if (dtype == kFloat16) convert.operator()<float, Float16>();
  if (dtype == kBFloat16) convert.operator()<float, BFloat16>();
  if (tensor.dtype() == kFloat16) convert.operator()<Float16, float>();
  if (tensor.dtype() == kBFloat16) convert.operator()<BFloat16, float>();
  return stored;
}

void CopyElements(void* to, const Tensor& from) {
  if (from.num_elements() == 0) return;
  if (from.dtype() == kString) {
    std::copy_n(static_cast<const std::string*>(from.data()), from.num_elements(),
                static_cast<std::string*>(to));
  } else {
    std::memcpy(to, from.data(), from.num_bytes());
  }
  CountCopy(from.num_bytes());
}

void CountAllocation(size_t bytes) {
  Add(allocations, 1);
  Add(bytes_allocated, bytes);
}

void CountCopy(size_t bytes) { Add(bytes_copied, bytes); }

void CountTransfer(size_t bytes) { Add(bytes_transferred, bytes); }

Counters ReadCounters() { return {allocations, bytes_allocated, bytes_copied, bytes_transferred}; }

}  // namespace weir
