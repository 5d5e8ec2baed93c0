#ifndef WEIR_CORE_CORES_TOPOLOGY_H_
#define WEIR_CORE_CORES_TOPOLOGY_H_

#include <filesystem>
#include <optional>
#include <span>
#include <vector>

namespace weir {

// Which of Linux's logical CPUs are hyperthreads of one core, and which cores share their memory.
class Topology {
 public:
  static const Topology& OfThisMachine();

  // `system` is where /sys/devices/system is.
  explicit Topology(const std::filesystem::path& system);

  // The most cores that `cpus` reach within one NUMA node. A CPU of which Linux tells nothing is a
  // core of its own.
  int CoresInOneNode(std::span<const int> cpus) const;

  // Likewise for those that this thread may run on, unless there are too many to ask for.
  std::optional<int> AllowedCoresInOneNode() const;

 private:
  struct Place {
    int node = 0;
    int core = 0;  // Its first CPU.
  };

  std::vector<Place> places_;  // By CPU.
};

}  // namespace weir

#endif  // WEIR_CORE_CORES_TOPOLOGY_H_
