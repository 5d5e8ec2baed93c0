#ifndef WEIR_OPS_CPU_CONV_CONVOLVER_H_
#define WEIR_OPS_CPU_CONV_CONVOLVER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "weir/ops/cpu/conv/windows.h"
#include "weir/ops/cpu/gemm/gemm.h"

namespace weir::cpu {

// One thread's share of a convolution, as a product of the windows and the packed filter.
class Convolver {
 public:
  // Whether the windows are better read as IndexedWindows than as WindowRuns.
  static bool PrefersTables(const WindowGeometry& geometry);

  // All the results. A share of them starts at multiples of its units.
  static Grid ResultsOf(const WindowGeometry& geometry, bool tables);

  static bool CanPair(const WindowGeometry& geometry, const Constant& filter);

  // With `tables` only the rows are taken in blocks. Paired products take neither.
  Convolver(const WindowGeometry& geometry, const Blocking& blocking, bool tables);

  Status Pack(const Constant& filter, bool paired, ThreadPool& pool);

  int64_t depth() const { return depth_; }

  const Grid& results() const { return results_; }

  size_t scratch_bytes() const { return scratch_bytes_; }  // Whole cache lines, once it is packed.

  // The pieces of a division of the results.
  PiecedGrid PiecesOf(const Grid& grid) const;

  using Scratch = PairedWeights::Scratch;

  // `sink` starts at the first of `pixels`, and at channel 0.
  void Run(const float* images, Stretch pixels, Stretch channels, const Sink& sink,
           Scratch& scratch) const;

 private:
  // Of the sums: some elements of some runs.
  struct Part {
    Stretch runs;
    Stretch elements;
  };

  Panels PanelsOf(Stretch channels, const Part& part) const;
  void Multiply(const Runs& windows, Stretch channels, const Sink& sink) const;

  void RunPaired(const float* images, Stretch pixels, Stretch channels, const Sink& sink,
                 Scratch& scratch) const;

  const Blocking blocking_;
  const TileLoops loops_ = FindTileLoops();
  const WindowRuns runs_;
  std::optional<IndexedWindows> indexed_;  // In their place.
  const int64_t depth_;                    // Of a group.
  const int64_t columns_;                  // Likewise, or of all the groups if a tile spans them.
  const bool spans_groups_;
  const Grid results_;
  size_t scratch_bytes_;
  std::vector<Part> parts_;
  std::shared_ptr<const Tensor> filter_;
  std::optional<PairedWeights> paired_;
};

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_CONV_CONVOLVER_H_
