// The small graphs on which Weir and libtensorflow are both timed.

#ifndef WEIR_BENCH_CASES_H_
#define WEIR_BENCH_CASES_H_

#include <cstddef>
#include <string>
#include <vector>

#include "weir/graph/graph.h"

namespace weir::bench {

struct Case {
  std::string name;
  Graph graph;
  std::vector<Output> feeds;
  std::vector<Tensor> inputs;
  Output fetch;
  Tensor expected;

  // Whether these bytes are exactly the expected result.
  bool IsResult(const void* data, size_t size) const;
};

std::vector<Case> Cases();

// From the environment variable WEIR_BENCH_THREADS, or else 2.
int Threads();

}  // namespace weir::bench

#endif  // WEIR_BENCH_CASES_H_
