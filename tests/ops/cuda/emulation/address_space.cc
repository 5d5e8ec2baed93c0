#include "weir/tests/ops/cuda/emulation/address_space.h"

#include <sys/mman.h>

#include <cstring>

#include "weir/ops/cuda/kernels/divisor.h"

namespace weir::cuda {
namespace {

constexpr size_t kPageBytes = 4096;

size_t RoundUp(size_t bytes, size_t unit) { return CeilDiv(bytes, unit) * unit; }

}  // namespace

AddressSpace& AddressSpace::Get() {
  static auto* const space = new AddressSpace;
  return *space;
}

void* AddressSpace::Allocate(std::optional<int> gpu, size_t bytes) {
  const size_t size = RoundUp(bytes, kPageBytes);
  void* pages =
      mmap(nullptr, size + kPageBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
  std::memset(pages, 0xff, size);
  char* const end = static_cast<char*>(pages) + size;
  mprotect(end, kPageBytes, PROT_NONE);
  if (gpu) mprotect(pages, size, PROT_NONE);
  char* const data = end - RoundUp(bytes, gpu ? kAlignment : HostMemory()->alignment());
  allocations_[data] = {gpu, bytes, pages, size};
  return data;
}

void AddressSpace::Free(void* data) {
  const Allocation allocation = allocations_.extract(static_cast<char*>(data)).mapped();
  munmap(allocation.pages, allocation.page_bytes + kPageBytes);
}

Whereabouts AddressSpace::Locate(const void* address, size_t bytes) const {
  const auto* first = static_cast<const char*>(address);
  auto found = allocations_.upper_bound(first);
  if (found == allocations_.begin()) return {};
  const auto& [start, allocation] = *--found;
  if (first + bytes > start + allocation.bytes) return {};
  return {.gpu = allocation.gpu, .pinned = !allocation.gpu};
}

void AddressSpace::Open(int gpu) const { Protect(gpu, PROT_READ | PROT_WRITE); }
void AddressSpace::Close(int gpu) const { Protect(gpu, PROT_NONE); }

void AddressSpace::Protect(int gpu, int access) const {
  for (const auto& [_, allocation] : allocations_) {
    if (allocation.gpu == gpu) mprotect(allocation.pages, allocation.page_bytes, access);
  }
}

}  // namespace weir::cuda
