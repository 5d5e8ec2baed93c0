// How much memory this process uses.

#ifndef WEIR_TOOLS_MEMORY_USE_H_
#define WEIR_TOOLS_MEMORY_USE_H_

namespace weir::cli {

// The most that has been resident at once.
double PeakMemoryMiB();

// What malloc has handed out and not got back. Its counters have 32 bits, so they end at 4 GiB.
double HeapMiB();

}  // namespace weir::cli

#endif  // WEIR_TOOLS_MEMORY_USE_H_
