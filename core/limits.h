#ifndef WEIR_CORE_LIMITS_H_
#define WEIR_CORE_LIMITS_H_

#include <cstdint>

namespace [[gnu::visibility("default")]] weir {

// The most that a model may ask for. Passing one is an error with the code kResourceExhausted. The
// defaults are above what real models need, so lower them for a model that you do not trust.
struct Limits {
  // Of each file that a model consists of.
  int64_t file_bytes = int64_t{256} << 30;
  // Of a loaded model, with a function's nodes counted at each call.
  int64_t nodes = 2'000'000;
  // Of calls, branches and loops within one another. Each level takes some KiB of the stack.
  int nesting = 200;
  // It cannot be raised.
  int rank = 254;
  int64_t tensor_bytes = int64_t{64} << 30;
  // Of all that a session, or one Load, holds on the host: tensors, lists, plans, kernels and idle
  // buffers. 0 means what the machine, the process's control group and `ulimit` allow.
  int64_t memory_bytes = 0;
  // What evaluating constants may read and write, for one plan or for one set of shapes.
  int64_t folding_bytes = int64_t{256} << 30;
};

}  // namespace weir

#endif  // WEIR_CORE_LIMITS_H_
