// The arguments that the host passes to kernels by value. Kernels index with 32 bits, and NVRTC has
// no standard library, so these are plain ints and arrays.
#ifndef WEIR_OPS_CUDA_KERNELS_PARAMS_H_
#define WEIR_OPS_CUDA_KERNELS_PARAMS_H_

#include "weir/ops/cuda/kernels/divisor.h"

namespace weir::cuda {

// A window that slides along one axis.
struct AxisParams {
  int input = 1;
  Divisor output;
  Divisor taps;
  int stride = 1;
  int dilation = 1;
  int pad = 0;  // Before the first cell.

  constexpr int Start(int position) const { return position * stride - pad; }
  constexpr bool Contains(int cell) const {
    return static_cast<unsigned>(cell) < static_cast<unsigned>(input);
  }
};

struct WindowParams {
  // The cell under a window's first tap, which may lie in the padding.
  struct Corner {
    int image;
    int y;
    int x;
  };

  AxisParams vertical;
  AxisParams horizontal;

  // `pixel` counts the output's pixels through the whole batch.
  constexpr Corner CornerOf(int pixel) const {
    const auto [line, x] = horizontal.output.Divide(pixel);
    const auto [image, y] = vertical.output.Divide(line);
    return {image, vertical.Start(y), horizontal.Start(x)};
  }

  // Unsigned, so that a cell in the padding wraps around and a later offset brings it back.
  constexpr unsigned InputPixel(unsigned image, unsigned y, unsigned x) const {
    return (image * vertical.input + y) * horizontal.input + x;
  }
};

struct ActivationParams {
  enum Kind : int {
    kNone,
    kRelu,
    kRelu6,
    kLeakyRelu,
    kElu,
    kSigmoid,
    kTanh,
    kSwish,
    kGelu,
    kGeluTanh,
    kSaturate,
    kHardSwish
  };
  Kind kind = kNone;
  float alpha = 0;  // The slope of kLeakyRelu.
};

// An array of any float but float64, for a kernel that takes too long to compile for each.
struct AnyFloats {
  enum Type : int { kFloat32, kFloat16, kBFloat16 };

  void* data;
  Type type;
};

// output = activation(sums + bias + residual). The bias and the residual may be null.
struct EpilogueParams {
  AnyFloats bias;
  AnyFloats residual;
  AnyFloats output;
  ActivationParams activation;
};

// For kernels with a thread for each channel, or each few channels, of each output pixel.
struct ChannelwiseParams {
  WindowParams window;
  int count;           // Of the output's elements.
  Divisor channels;    // Of the output.
  Divisor multiplier;  // Output channels, or columns, for each input channel.
};

// Nested loops over two strided arrays, innermost first.
struct LoopParams {
  static constexpr int kMaxDepth = 30;  // Each loop has at least 2 steps, and all have under 2^31.

  struct Offsets {
    int first = 0;
    int second = 0;
  };
  struct Loop {
    Divisor size;
    Offsets strides;
  };

  int count = 0;  // Of all the iterations.
  int depth = 0;
  Loop loops[kMaxDepth];

  constexpr Offsets At(int iteration) const {
    Offsets at;
    for (int i = 0; i < depth; ++i) {
      const auto [rest, step] = loops[i].size.Divide(iteration);
      at.first += step * loops[i].strides.first;
      at.second += step * loops[i].strides.second;
      iteration = rest;
    }
    return at;
  }
};

// A strided copy whose input and output are each dense along an axis of their own.
struct TransposeParams {
  LoopParams outer;
  Divisor input_tiles;  // Along the axis on which the input is dense.
  Divisor output_tiles;
  int input_size;  // Of that axis.
  int output_size;
  int input_stride;  // Along the other's axis.
  int output_stride;
};

struct ReduceParams {
  LoopParams kept;     // Where each result's values begin.
  LoopParams reduced;  // Where they lie from there.
  int chunk;           // Values of one result that one block folds.
  int lanes;           // Threads that share them, a power of two.
};

struct RowParams {
  static constexpr int kMostLanes = 512;

  int rows;
  int length;
  int lanes;  // Threads for each row: a warp, or else the whole block.
};

// The first index that was out of range since the host last waited.
struct BadIndex {
  // A negative id is valid, and names no row. The last two have no place and no value.
  enum Kind : int { kNone, kIndex, kLabel, kId, kWorded, kZeroDivisor, kNegativeExponent };

  Kind kind;
  int position;
  long long value;
  long long limit;
  // For kWorded, the message in the host's memory. $0, $1 and $2 stand for the three numbers.
  const char* words;
};

struct ChainParams {
  static constexpr int kMaxInputs = 16;
  static constexpr int kMaxLoops = 3 * LoopParams::kMaxDepth;  // Enough for any one op.

  struct Loop {
    Divisor size;
    int stride;
  };

  const void* inputs[kMaxInputs];
  BadIndex* bad;
  float number;
  Loop loops[kMaxLoops];  // Those of each input in turn, the innermost first.
};

template <int kCapacity>
struct UpdateParams {
  static constexpr int kPerThread = 4;

  struct Variable {
    int end_block;  // It has the blocks from the last one's end up to this.
    int count;
    bool nesterov;
    const void* in[10];  // The op's inputs and outputs.
    void* out[3];
  };

  int size;
  Variable variables[kCapacity];
};

struct PartitionParams {
  int rows;
  int parts;
  Divisor chunk;  // Rows that one warp ranks.
  int chunks;
  Divisor width;  // Elements in a row.
};

struct StitchParams {
  int rows;   // In this list.
  int first;  // Rows in the lists before it.
  Divisor width;
  int slot_bits;  // The table of owners has 2^slot_bits slots.
};

// Where a DynamicStitch takes one row of its output from. An empty slot is all ones.
struct StitchSlot {
  int row;
  int owner;
};

// What the host must learn before it can make a DynamicStitch's output. It starts as all ones.
struct StitchSummary {
  int last_row;
  unsigned first_negative;
};

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_PARAMS_H_
