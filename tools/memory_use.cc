#include "weir/tools/memory_use.h"

#include <malloc.h>

#include <fstream>
#include <string>

namespace weir::cli {

// Not from getrusage, whose peak survives exec and so may be that of the parent process.
double PeakMemoryMiB() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status && word != "VmHWM:") status >> word;
  double kib = 0;
  status >> kib;
  return kib / 1024;
}

double HeapMiB() {
  const struct mallinfo heap = mallinfo();
  const auto bytes = [](int counter) {
    return static_cast<double>(static_cast<unsigned>(counter));
  };
  return (bytes(heap.uordblks) + bytes(heap.hblkhd)) / (1 << 20);
}

}  // namespace weir::cli
