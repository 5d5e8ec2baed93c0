// The kernel of _WithMeans, and the last step of any other that takes those means.

#ifndef WEIR_OPS_CPU_CONV_WITH_MEANS_H_
#define WEIR_OPS_CPU_CONV_WITH_MEANS_H_

#include <cstdint>

#include "weir/core/kernel.h"
#include "weir/core/os/thread_pool.h"
#include "weir/core/problem.h"

namespace weir::cpu {

// The sums of the pixels of each band of each image, in the order image, band, channel.
struct BandSums {
  int64_t floats() const { return images * bands * channels; }
  void ToMeans(const float* sums, float* means) const;

  int64_t images;
  int64_t bands;
  int64_t channels;
  int64_t pixels;  // Of an image.
};

void OfferWithMeans(const Problem& problem, ThreadPool& pool, Candidates& candidates);

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_CONV_WITH_MEANS_H_
