// Convolution with a constant filter of any size, strides and groups, as a product of the windows,
// which are read in place, and the packed filter. A network's first layer takes its pooling along.

#include "weir/ops/cpu/packed_convolution.h"

#include <algorithm>
#include <array>
#include <vector>

#include "weir/core/errors.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/gemm.h"
#include "weir/ops/cpu/max_pool_loops.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/window_runs.h"
#include "weir/ops/group.h"

namespace weir::cpu {
namespace {

constexpr int64_t kCacheLine = 64;

// One thread's share of a convolution.
class Convolver {
 public:
  Convolver(const WindowGeometry& geometry, const Blocking& blocking)
      : blocking_(blocking),
        windows_(geometry),
        groups_(geometry.groups),
        depth_(windows_.count() * windows_.length()),
        columns_(geometry.out_channels / groups_) {
    const Cut elements = Cut::AtMost(blocking.depth, windows_.length(), 1);
    const Cut runs =
        Cut::AtMost(std::max<int64_t>(blocking.depth / windows_.length(), 1), windows_.count(), 1);
    for (int64_t i = 0; i < runs.parts; ++i) {
      for (int64_t j = 0; j < elements.parts; ++j) parts_.push_back({runs[i], elements[j]});
    }
  }

  Status Pack(const Constant& filter, ThreadPool& pool) {
    const ProductGeometry group{0, depth_, columns_, {}, {groups_ * columns_, 1}};
    WEIR_ASSIGN_OR_RETURN(filter_, PackPanels(filter, group, pool));
    return {};
  }

  int64_t depth() const { return depth_; }

  // A share of the output channels is a multiple of this.
  int64_t column_unit() const { return groups_ == 1 ? loops_.panel_width : columns_; }

  size_t scratch_bytes() const {
    return Ceiling(windows_.ScratchBytes(blocking_.rows), kCacheLine) * kCacheLine;
  }

  // `sink` starts at the first of `pixels`, and at channel 0.
  void Run(const float* images, Stretch pixels, Stretch channels, const Sink& sink,
           void* scratch) const {
    const Cut bands = Cut::AtMost(blocking_.rows, pixels.size(), kTileRows);
    for (int64_t i = 0; i < bands.parts; ++i) {
      const Stretch band = bands[i];
      const Runs windows = windows_.Read(images, band + pixels.begin, scratch);
      for (int64_t left = channels.begin, end = 0; left < channels.end; left = end) {
        end = std::min({left + blocking_.columns, (left / columns_ + 1) * columns_, channels.end});
        Multiply(windows, {left, end}, sink.From(band.begin, left));
      }
      sink.From(band.begin, channels.begin).Activate(band.size(), channels.size());
    }
  }

 private:
  // Of the sums: some elements of some runs.
  struct Part {
    Stretch runs;
    Stretch elements;
  };

  const float* Weights(int64_t channel, const Part& part) const {
    const int64_t row = part.runs.begin * windows_.length() + part.elements.begin;
    return static_cast<const float*>(filter_->data()) + channel / columns_ * filter_->shape()[1] +
           channel % columns_ * depth_ + row * loops_.panel_width;
  }

  // `channels` are within one group.
  void Multiply(const Runs& windows, Stretch channels, const Sink& sink) const {
    const int64_t first_input = channels.begin / columns_ * windows_.length();
    for (size_t k = 0; k < parts_.size(); ++k) {
      const bool last = k + 1 == parts_.size();
      const auto& [runs, elements] = parts_[k];
      Panels b = loops_.PanelsAt(const_cast<float*>(Weights(channels.begin, parts_[k])), depth_,
                                 channels.size());
      b.next = last ? Weights(channels.end % (groups_ * columns_), parts_[0])
                    : Weights(channels.begin, parts_[k + 1]);
      loops_.multiply_runs({windows.starts + runs.begin * windows.rows, windows.rows, runs.size(),
                            elements + first_input, windows.zeros},
                           b, sink.EpilogueOfPart(k == 0, last), sink.c);
    }
  }

  const Blocking blocking_;
  const TileLoops loops_ = FindTileLoops();
  const WindowRuns windows_;
  const int64_t groups_;
  const int64_t depth_;    // Of a group.
  const int64_t columns_;  // Likewise.
  std::vector<Part> parts_;
  std::shared_ptr<const Tensor> filter_;
};

class LayerKernel : public Kernel {
 public:
  Status Pack(const Problem& problem) {
    needs_.unread_inputs = {layer_.filter};
    return convolver_.Pack(*problem.input(layer_.filter).constant, pool_);
  }

 protected:
  LayerKernel(const Layer& layer, ThreadPool& pool)
      : layer_(layer), pool_(pool), convolver_(layer.geometry, Blocking()) {}

  const Layer layer_;
  ThreadPool& pool_;
  Convolver convolver_;
};

class DirectLayer final : public LayerKernel {
 public:
  DirectLayer(const Layer& layer, ThreadPool& pool) : LayerKernel(layer, pool) {
    const WindowGeometry& geometry = layer.geometry;
    const Grid whole{{geometry.batch * geometry.out_pixels(), 1},
                     {geometry.out_channels, convolver_.column_unit()}};
    grid_ = whole.SharedAmong(ThreadsFor(whole, convolver_.depth(), pool));
    needs_.scratch_bytes = grid_.tasks() * convolver_.scratch_bytes();
    needs_.overwritten_input = layer.ending.Overwritten(/*residual_too=*/true);
  }

  Status Run(const KernelArgs& args) const override {
    const Sink sink = layer_.ending.In(args);
    pool_.ParallelFor(static_cast<int>(grid_.tasks()), [&](int task) {
      const Stretch pixels = grid_.RowsOf(task);
      convolver_.Run(args.input<float>(0), pixels, grid_.ColumnsOf(task),
                     sink.From(pixels.begin, 0),
                     At(args.scratch, task, convolver_.scratch_bytes()));
    });
    return {};
  }

 private:
  Grid grid_;
};

// Each thread takes some lines of the pooled images, and keeps the lines of the convolution that
// one of them needs in a ring.
class PooledLayer final : public LayerKernel {
 public:
  static constexpr int64_t kMostTaps = 16;

  PooledLayer(const Layer& layer, const WindowGeometry& pooling, ThreadPool& pool)
      : LayerKernel(layer, pool),
        height_(pooling.height),
        width_(pooling.width),
        channels_(pooling.in_channels),
        line_size_(width_.input * channels_),
        ring_bytes_(Ceiling(height_.size * line_size_ * sizeof(float), kCacheLine) * kCacheLine),
        split_(pool, pooling.batch * height_.output,
               Ceiling(kGrainWork, line_size_ * convolver_.depth())) {
    for (int64_t x = 0; x < width_.output; ++x) {
      const Stretch taps{width_.first_tap(x), width_.end_tap(x)};
      if (x == 0 || taps != alike_.back().taps) alike_.push_back({{x, x}, taps});
      ++alike_.back().positions.end;
    }
    needs_.scratch_bytes = split_.parts() * (ring_bytes_ + convolver_.scratch_bytes());
  }

  Status Run(const KernelArgs& args) const override {
    split_.Run(pool_, [&](int part, int64_t begin, int64_t end) {
      void* own = At(args.scratch, part, ring_bytes_ + convolver_.scratch_bytes());
      auto* ring = static_cast<float*>(own);
      for (int64_t line = begin, made = 0; line < end; ++line) {
        const Stretch lines = LinesUnder(line);
        for (made = std::max(made, lines.begin); made < lines.end; ++made) {
          const Stretch pixels{made * width_.input, (made + 1) * width_.input};
          const Sink sink =
              layer_.ending.Into(args, {ring + Slot(made), channels_}, pixels.begin, 0);
          convolver_.Run(args.input<float>(0), pixels, {0, channels_}, sink,
                         At(own, 1, ring_bytes_));
        }
        Pool(ring, lines, args.output<float>(0) + line * width_.output * channels_);
      }
    });
    return {};
  }

 private:
  // Neighbouring windows that padding has clipped alike.
  struct Alike {
    Stretch positions;
    Stretch taps;
  };

  // Lines are counted through the batch.
  Stretch LinesUnder(int64_t line) const {
    const int64_t y = line % height_.output;
    return Stretch{height_.first_tap(y), height_.end_tap(y)} +
           (line / height_.output * height_.input + height_.cell(y, 0));
  }

  int64_t Slot(int64_t line) const { return line % height_.size * line_size_; }

  void Pool(const float* ring, Stretch lines, float* maxima) const {
    for (const auto& [positions, across] : alike_) {
      std::array<int64_t, kMostTaps> taps;
      size_t count = 0;
      for (int64_t line = lines.begin; line < lines.end; ++line) {
        for (int64_t tap = across.begin; tap < across.end; ++tap) {
          taps[count++] = Slot(line) + width_.cell(positions.begin, tap) * channels_;
        }
      }
      loops_.pool(
          {ring, positions.size(), width_.stride * channels_, {taps.data(), count}, channels_},
          maxima + positions.begin * channels_);
    }
  }

  const Sweep height_;  // Of the pooling.
  const Sweep width_;
  const int64_t channels_;
  const int64_t line_size_;
  const size_t ring_bytes_;
  const WorkSplit split_;
  const MaxPoolLoops loops_ = FindMaxPoolLoops();
  std::vector<Alike> alike_;
};

template <typename K>
Result<std::unique_ptr<Kernel>> Packed(const Problem& problem, std::unique_ptr<K> kernel) {
  WEIR_RETURN_IF_ERROR(kernel->Pack(problem));
  return kernel;
}

void OfferPooled(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  const std::span<const Operation> operations = problem.operations;
  if (operations.back().op != "MaxPool") return;
  const std::optional<Layer> layer = Layer::Of(problem, operations.first(operations.size() - 1));
  if (!layer || layer->ending.places()) return;
  const WindowGeometry pooling = GeometryOf(Alone(problem, operations.back()));
  // Where two threads' lines meet, both convolve what their windows share.
  const int64_t shared = std::max<int64_t>(pooling.height.size - pooling.height.stride, 0);
  if (pooling.taps() > PooledLayer::kMostTaps ||
      8 * shared * (pool.threads() - 1) > pooling.batch * pooling.height.input) {
    return;
  }
  candidates.push_back({"weir:direct_pooled", [&, layer = *layer, pooling] {
                          return Packed(problem,
                                        std::make_unique<PooledLayer>(layer, pooling, pool));
                        }});
}

void OfferDirect(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  const std::optional<Layer> layer = Layer::Of(problem, problem.operations);
  // A group's output channels lie along the vectors.
  constexpr int64_t kFewestInGroup = 4;
  if (!layer || layer->geometry.out_channels < kFewestInGroup * layer->geometry.groups) return;
  candidates.push_back(
      {"weir:direct", [&, layer = *layer] { return PrepareDirectLayer(problem, layer, pool); }});
}

constexpr CpuKernels kRows[] = {{"Conv2D", OfferPooled, true}, {"Conv2D", OfferDirect, true}};

}  // namespace

Result<std::unique_ptr<Kernel>> PrepareDirectLayer(const Problem& problem, const Layer& layer,
                                                   ThreadPool& pool) {
  return Packed(problem, std::make_unique<DirectLayer>(layer, pool));
}

}  // namespace weir::cpu

namespace weir {

std::span<const CpuKernels> PackedConvolutionKernels() { return cpu::kRows; }

}  // namespace weir
