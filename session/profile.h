// Where the time of a run goes.

#ifndef WEIR_SESSION_PROFILE_H_
#define WEIR_SESSION_PROFILE_H_

#include <string>
#include <vector>

#include "weir/core/device_type.h"

namespace [[gnu::visibility("default")]] weir {

// What this machine's CPU does at best.
struct MachineLimits {
  int threads = 0;
  double flops_per_second = 0;  // Of float32 multiply-adds, counted as two each.
  double bytes_per_second = 0;  // Read from main memory.
};

// It takes about a third of a second. `threads` is as in SessionOptions.
MachineLimits MeasureLimits(int threads = 0);

// The numbers are for one run, in which a step that is in a loop is called many times.
struct StepProfile {
  std::string ops;   // "Conv2D+BiasAdd+Relu".
  std::string node;  // That of the last op.
  std::string kernel;
  DeviceType device = kCpu;
  int calls = 0;
  double seconds = 0;  // The median of the runs.
  // Those of convolutions and matrix products, done directly. A kernel may need fewer.
  double flops = 0;
  double bytes = 0;  // Those that it reads and writes.
  int branch = 0;    // From 1, if it is in one of several branches that run side by side.
};

struct RunProfile {
  struct Call {
    int step;
    double start;  // In seconds from the start of the run.
    double seconds;
  };

  double seconds = 0;              // The median time of a run.
  std::vector<StepProfile> steps;  // In the order in which they first ran.
  std::vector<Call> calls;         // The first million of the last run.

  // The sums by op, and then the 20 slowest steps, each beside the limit that it is nearer to.
  std::string ToString(const MachineLimits& limits) const;
};

}  // namespace weir

#endif  // WEIR_SESSION_PROFILE_H_
