// The weights of a product of integers, in the order in which its microkernels read them.

#ifndef WEIR_OPS_CPU_QUANTIZED_INTEGER_WEIGHTS_H_
#define WEIR_OPS_CPU_QUANTIZED_INTEGER_WEIGHTS_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "weir/core/os/thread_pool.h"
#include "weir/core/problem.h"
#include "weir/ops/cpu/simd/integer_loops.h"
#include "weir/ops/geometry/window.h"

namespace weir::cpu {

// A filter of bytes, as [taps..., channels of a group, columns], less the zero of each column.
class CentredWeights {
 public:
  CentredWeights(const Tensor& values, const Tensor& zeros)
      : bytes_(static_cast<const uint8_t*>(values.data())),
        sign_(values.dtype() == kInt8 ? 128 : 0),
        zeros_(static_cast<const int32_t*>(zeros.data())),
        columns_(zeros.num_elements()) {}

  int operator()(int64_t row, int64_t column) const {
    return (bytes_[row * columns_ + column] ^ sign_) - sign_ - zeros_[column];
  }

 private:
  const uint8_t* bytes_;
  int sign_;
  const int32_t* zeros_;
  int64_t columns_;
};

using Quad = std::array<int, 4>;

// What the weights in the two 16-bit sums of a column may still come to, of each sign.
class Room {
 public:
  // Moves as much of `quad` to the four bytes at `to` as can be multiplied exactly. Returns whether
  // any is left.
  bool Take(Quad& quad, bool saturates, int8_t* to) {
    for (int i = 0; i < 4; ++i) {
      int &least = least_[i / 2], &most = most_[i / 2];
      const int taken = std::clamp(quad[i], least, std::min(most, 127));
      to[i] = static_cast<int8_t>(taken);
      quad[i] -= taken;
      if (!saturates) continue;
      least -= std::min(taken, 0);
      most -= std::max(taken, 0);
    }
    return (quad[0] | quad[1] | quad[2] | quad[3]) != 0;
  }

 private:
  std::array<int, 2> least_ = {-128, -128};
  std::array<int, 2> most_ = {128, 128};
};

// How a convolution's windows are read as runs of neighbouring bytes, and its columns cut into
// panels. Groups too narrow for a vector are merged, with zeros between them.
struct PanelLayout {
  PanelLayout(const WindowGeometry& geometry, const IntegerLoops& loops);

  int64_t panels() const { return groups * panels_in_group; }
  int64_t steps() const { return runs * quads; }
  Stretch ColumnsOf(int64_t panel) const;
  int64_t FirstChannelOf(int64_t panel) const { return panel / panels_in_group * channels; }

  int64_t merged = 1;  // The filter's groups in each of these.
  int64_t groups;
  int64_t channels;  // Of a group.
  int64_t columns;
  int64_t cells;  // In a run.
  int64_t runs;
  int64_t quads;
  int64_t panel_width;
  int64_t panels_in_group;
};

class IntegerWeights {
 public:
  // All who ask for the same layout share the packed form.
  static Result<IntegerWeights> Pack(const Problem& problem, const PanelLayout& layout,
                                     const IntegerLoops& loops, ThreadPool& pool);

  // With the next panel as that to fetch ahead, by so many tiles.
  BytePanel PanelFor(int64_t panel, int64_t tiles) const;

 private:
  IntegerWeights(const PanelLayout& layout, const IntegerLoops& loops);

  int64_t VectorsOf(int64_t panel) const {
    return Ceiling(layout_.ColumnsOf(panel).size(), loops_.lanes);
  }
  int64_t OffsetOf(int64_t panel) const;
  // Returns its BytePanel::batch.
  int64_t PackPanel(const CentredWeights& weights, int64_t panel, int8_t* to,
                    std::span<std::vector<int8_t>> rests) const;

  PanelLayout layout_;
  IntegerLoops loops_;
  // The panels, each one's batch, where each vector's rests begin as if every panel were whole, and
  // the rests.
  std::shared_ptr<const Tensor> packed_;
};

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_QUANTIZED_INTEGER_WEIGHTS_H_
