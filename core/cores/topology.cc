#include "weir/core/cores/topology.h"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <set>
#include <string>

#include "absl/strings/str_cat.h"

namespace weir {
namespace {

// Linux writes a list as "0-3,8".
std::vector<int> ReadNumbers(const std::filesystem::path& file) {
  std::vector<int> numbers;
  std::ifstream text(file);
  for (int first = 0; text >> first; text.ignore()) {
    int last = first;
    if (text.peek() == '-') text.ignore() >> last;
    while (first <= last) numbers.push_back(first++);
  }
  return numbers;
}

}  // namespace

const Topology& Topology::OfThisMachine() {
  static const auto* const topology = new Topology("/sys/devices/system");
  return *topology;
}

Topology::Topology(const std::filesystem::path& system) {
  const auto place_of = [&](int cpu) -> Place& {
    while (std::ssize(places_) <= cpu) places_.push_back({0, static_cast<int>(places_.size())});
    return places_[cpu];
  };
  for (const int cpu : ReadNumbers(system / "cpu/online")) {
    if (place_of(cpu).core != cpu) continue;  // Its sibling has listed it.
    for (const int sibling :
         ReadNumbers(system / absl::StrCat("cpu/cpu", cpu, "/topology/thread_siblings_list")))
      place_of(sibling).core = cpu;
  }
  for (const int node : ReadNumbers(system / "node/online")) {
    for (const int cpu : ReadNumbers(system / absl::StrCat("node/node", node, "/cpulist")))
      place_of(cpu).node = node;
  }
}

int Topology::CoresInOneNode(std::span<const int> cpus) const {
  std::map<int, std::set<int>> cores;
  size_t most = 0;
  for (const int cpu : cpus) {
    const Place place = cpu < std::ssize(places_) ? places_[cpu] : Place{0, cpu};
    cores[place.node].insert(place.core);
    most = std::max(most, cores[place.node].size());
  }
  return static_cast<int>(most);
}

std::optional<int> Topology::AllowedCoresInOneNode() const {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return std::nullopt;
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
  }
  return CoresInOneNode(cpus);
}

}  // namespace weir
