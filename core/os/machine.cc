#include "weir/core/os/machine.h"

#include <malloc.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "weir/core/os/control_groups.h"

namespace weir {
namespace {

bool CanMap(size_t bytes) {
  void* const trial = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return trial != MAP_FAILED && munmap(trial, bytes) == 0;
}

bool HeapHasFree(size_t bytes) {
  constexpr size_t kLargestAlignment = size_t{2} << 20;
  const struct mallinfo before = mallinfo();
  void* const volatile trial = std::malloc(bytes + kLargestAlignment);
  const struct mallinfo after = mallinfo();
  const bool found =
      trial != nullptr && after.arena == before.arena && after.hblkhd == before.hblkhd;
  std::free(trial);
  if (!found) malloc_trim(0);  // Or the next trial would find what this one made the heap take.
  return found;
}

}  // namespace

int UsableCores() {
  cpu_set_t allowed;
  const int64_t cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                            ? CPU_COUNT(&allowed)
                            : std::thread::hardware_concurrency();
  return static_cast<int>(std::clamp<int64_t>(cores, 1, ControlGroups().Cores()));
}

int64_t UsableMemory() {
  static const int64_t granted = [] {
    struct sysinfo machine = {};
    sysinfo(&machine);
    return std::min(static_cast<int64_t>((machine.totalram + machine.totalswap) * machine.mem_unit),
                    ControlGroups().MemoryBytes());
  }();
  return std::min(granted, MappingLimit().value_or(granted));
}

std::optional<int64_t> MappingLimit() {
  rlim_t least = RLIM_INFINITY;
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    rlimit limit = {};
    if (getrlimit(resource, &limit) == 0) least = std::min(least, limit.rlim_cur);
  }
  return least > INT64_MAX ? std::nullopt : std::optional<int64_t>(least);
}

// What the heap has freed often stays mapped, and taking that leaves the reserve as it is.
bool HasRoomFor(size_t bytes, size_t reserve) {
  return CanMap(bytes + reserve) || (CanMap(reserve / 2) && HeapHasFree(bytes));
}

}  // namespace weir
