#ifndef WEIR_TESTS_ROBUSTNESS_HEAP_BYTES_H_
#define WEIR_TESTS_ROBUSTNESS_HEAP_BYTES_H_

#include <malloc.h>

#include <cstdint>

namespace weir {

// All that the heap has handed out, in small blocks and in mapped ones.
inline int64_t HeapBytes() {
  const auto heap = mallinfo();
  return int64_t{heap.uordblks} + heap.hblkhd;
}

}  // namespace weir

#endif  // WEIR_TESTS_ROBUSTNESS_HEAP_BYTES_H_
