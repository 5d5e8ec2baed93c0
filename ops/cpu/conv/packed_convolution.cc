// Convolution with a constant filter of any size, strides and groups. A network's first layer takes
// its pooling along.

#include "weir/ops/cpu/conv/packed_convolution.h"

#include <algorithm>
#include <array>
#include <vector>

#include "weir/core/errors.h"
#include "weir/core/memory.h"
#include "weir/ops/cpu/conv/convolver.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/simd/window_run_loops.h"
#include "weir/ops/geometry/group.h"

namespace weir::cpu {
namespace {

struct DirectSchedule {
  static DirectSchedule ByRule(const WindowGeometry& geometry) {
    return {{}, Convolver::PrefersTables(geometry), Split::kGrid};
  }
  static DirectSchedule Of(const Setting& setting) {
    return {{setting[0], setting[1], setting[2]}, setting[3] == 1, static_cast<Split>(setting[4])};
  }

  Blocking blocking;
  bool tables;
  Split split;
  bool paired = false;
};

class LayerKernel : public Kernel {
 public:
  Status Pack(const Problem& problem) {
    needs_.unread_inputs = {layer_.filter};
    WEIR_RETURN_IF_ERROR(convolver_.Pack(*problem.input(layer_.filter).constant, paired_, pool_));
    Arrange();
    return {};
  }

 protected:
  LayerKernel(const Layer& layer, ThreadPool& pool, const DirectSchedule& schedule)
      : layer_(layer),
        pool_(pool),
        paired_(schedule.paired),
        convolver_(layer.geometry, schedule.blocking, schedule.tables) {}

  // Fixes the scratch, and whatever else follows from the packed filter.
  virtual void Arrange() = 0;

  const Layer layer_;
  ThreadPool& pool_;
  const bool paired_;
  Convolver convolver_;
};

class DirectKernel final : public LayerKernel {
 public:
  DirectKernel(const Layer& layer, ThreadPool& pool, const DirectSchedule& schedule)
      : LayerKernel(layer, pool, schedule) {
    const Grid& whole = convolver_.results();
    grid_ = Shared(whole, ThreadsFor(whole, convolver_.depth(), pool), schedule.split);
    needs_.overwritten_input = layer.ending.Overwritten(/*residual_too=*/true);
  }

  Status Run(const KernelArgs& args) const override {
    const Sink sink = layer_.ending.In(args);
    Pieces::Share(pool_, static_cast<int>(grid_.tasks()), pieces_.count(),
                  [&](int part, Pieces& pieces) {
                    Convolver::Scratch scratch = {
                        static_cast<float*>(At(args.scratch, part, convolver_.scratch_bytes()))};
                    while (const std::optional<int64_t> number = pieces.Next()) {
                      const PiecedGrid::Piece piece = pieces_[*number];
                      if (!piece.empty())
                        convolver_.Run(args.input<float>(0), piece.rows, piece.columns,
                                       sink.From(piece.rows.begin, 0), scratch);
                    }
                  });
    return {};
  }

 private:
  void Arrange() override {
    pieces_ = convolver_.PiecesOf(grid_);
    needs_.scratch_bytes = grid_.tasks() * convolver_.scratch_bytes();
  }

  Grid grid_;
  PiecedGrid pieces_;
};

// Each thread takes some lines of the pooled images, and keeps the lines of the convolution that
// one of them needs in a ring.
class DirectPooledKernel final : public LayerKernel {
 public:
  static constexpr int64_t kMostTaps = 16;

  DirectPooledKernel(const Layer& layer, const WindowGeometry& pooling, ThreadPool& pool)
      : LayerKernel(layer, pool, DirectSchedule::ByRule(layer.geometry)),
        height_(pooling.height),
        width_(pooling.width),
        channels_(pooling.in_channels),
        line_size_(width_.input * channels_),
        ring_bytes_(RoundedUp(height_.size * line_size_ * sizeof(float), kCacheLine)),
        split_(pool, pooling.batch * height_.output,
               Ceiling(kGrainWork, line_size_ * convolver_.depth())) {
    for (int64_t x = 0; x < width_.output; ++x) {
      const Stretch taps{width_.first_tap(x), width_.end_tap(x)};
      if (x == 0 || taps != alike_.back().taps) alike_.push_back({{x, x}, taps});
      ++alike_.back().positions.end;
    }
  }

  Status Run(const KernelArgs& args) const override {
    Pieces::Share(pool_, split_.parts(), split_.size(), [&](int part, Pieces& pieces) {
      void* own = At(args.scratch, part, ring_bytes_ + convolver_.scratch_bytes());
      auto* ring = static_cast<float*>(own);
      Convolver::Scratch scratch = {static_cast<float*>(At(own, 1, ring_bytes_))};
      for (int64_t made = 0, before = -1; const std::optional<int64_t> number = pieces.Next();) {
        const int64_t line = *number;
        if (std::exchange(before, line) > line) made = 0;
        const Stretch lines = LinesUnder(line);
        for (made = std::max(made, lines.begin); made < lines.end; ++made) {
          const Stretch pixels{made * width_.input, (made + 1) * width_.input};
          const Sink sink =
              layer_.ending.Into(args, {ring + Slot(made), channels_}, pixels.begin, 0);
          convolver_.Run(args.input<float>(0), pixels, {0, channels_}, sink, scratch);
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

  void Arrange() override {
    needs_.scratch_bytes = split_.parts() * (ring_bytes_ + convolver_.scratch_bytes());
  }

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

Result<std::unique_ptr<Kernel>> PrepareByRule(const Problem& problem, const PooledLayer& layer,
                                              ThreadPool& pool) {
  if (layer.pooling)
    return Packed(problem, std::make_unique<DirectPooledKernel>(layer, *layer.pooling, pool));
  return Packed(
      problem, std::make_unique<DirectKernel>(layer, pool, DirectSchedule::ByRule(layer.geometry)));
}

void OfferPooled(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  // With more channels, the layer's own kernels save more than the pooling would.
  constexpr int64_t kFewChannels = 16;
  const std::optional<PooledLayer> layer = PooledLayer::Of(problem);
  if (!layer || !layer->pooling ||
      layer->geometry.in_channels >= kFewChannels * layer->geometry.groups)
    return;
  const WindowGeometry& pooling = *layer->pooling;
  // Where two threads' lines meet, both convolve what their windows share.
  const int64_t shared = std::max<int64_t>(pooling.height.size - pooling.height.stride, 0);
  if (pooling.taps() > DirectPooledKernel::kMostTaps ||
      8 * shared * (pool.threads() - 1) > pooling.batch * pooling.height.input) {
    return;
  }
  candidates.push_back(
      {"weir:direct_pooled", [&, layer = *layer] { return PrepareByRule(problem, layer, pool); }});
}

constexpr std::string_view kWindows[] = {"runs", "tables"};
constexpr TuningParameter kParameters[] = {{"rows", kBlockRows},
                                           {"depth", kBlockDepths},
                                           {"columns", kBlockColumns},
                                           OneOf("windows", kWindows),
                                           SplitsUpTo(Split::kColumns)};
constexpr SearchSpace kSpace = {"weir:direct", 1, kParameters};

class DirectValidator {
 public:
  DirectValidator(const WindowGeometry& geometry, const ThreadPool& pool)
      : geometry_(geometry), depth_(geometry.taps() * geometry.in_channels / geometry.groups) {
    if (IsPointwise(geometry)) return;  // Gemm has all these schedules, and more.
    // Tables take the whole depth at once.
    const bool tables = IndexedWindows::Takes(geometry) && depth_ <= Blocking().depth;
    for (int i = 0; i <= static_cast<int>(tables); ++i) {
      const Grid whole = Convolver::ResultsOf(geometry, i == 1);
      tasks_[i] = TaskSizesOf(whole, ThreadsFor(whole, depth_, pool));
    }
  }

  bool operator()(const Setting& setting) const {
    const auto& [rows, depth, columns, tables, split, unused] = setting;
    const std::optional<TaskSize>& task = tasks_[tables][split];
    if (!task || !IsDistinct(kBlockRows, rows, task->rows)) return false;
    if (tables == 1) {
      // A band is whole lines, and at least one.
      return depth == kBlockDepths[0] && columns == kBlockColumns[0] &&
             (rows == kBlockRows[0] || rows >= 2 * geometry_.width.output);
    }
    const int64_t group = geometry_.out_channels / geometry_.groups;
    return IsDistinct(kBlockDepths, depth, depth_) &&
           IsDistinct(kBlockColumns, columns, std::min(task->columns, group));
  }

 private:
  WindowGeometry geometry_;
  int64_t depth_;
  std::array<TaskSizes, 2> tasks_;  // With runs, and with tables.
};

void OfferDirect(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  const std::optional<Layer> layer = Layer::Of(problem, problem.operations);
  // A group's output channels lie along the vectors.
  constexpr int64_t kFewestInGroup = 4;
  if (!layer || layer->geometry.out_channels < kFewestInGroup * layer->geometry.groups) return;
  const auto prepare = [&, layer = *layer](const DirectSchedule& schedule) {
    return Packed(problem, std::make_unique<DirectKernel>(layer, pool, schedule));
  };
  candidates.push_back(Tunable(kSpace, DirectValidator(layer->geometry, pool), prepare,
                               DirectSchedule::ByRule(layer->geometry), DirectSchedule::Of));
  candidates.back().cost = Cost::kGeneral;
  if (Convolver::CanPair(layer->geometry, *problem.input(layer->filter).constant) &&
      !IsPointwise(layer->geometry))
    AddPairedTwin(candidates, [=] { return prepare({.paired = true}); });
}

constexpr CpuKernels kPackedConvolutionRows[] = {{"Conv2D", OfferPooled, true},
                                                 {"Conv2D", OfferDirect, true}};

}  // namespace

std::optional<PooledLayer> PooledLayer::Of(const Problem& problem) {
  const std::span<const Operation> operations = problem.operations;
  const bool pools = operations.back().op == "MaxPool";
  const std::optional<Layer> layer =
      Layer::Of(problem, operations.first(operations.size() - (pools ? 1 : 0)));
  if (!layer || (pools && layer->ending.places())) return std::nullopt;
  return PooledLayer{
      *layer, pools ? std::optional(GeometryOf(Alone(problem, operations.back()))) : std::nullopt};
}

Status RunDirectly(const Problem& problem, const PooledLayer& layer, ThreadPool& pool,
                   const KernelArgs& args) {
  WEIR_ASSIGN_OR_RETURN(const std::unique_ptr<Kernel> direct, PrepareByRule(problem, layer, pool));
  const Shape bytes{static_cast<int64_t>(direct->needs().scratch_bytes)};
  WEIR_ASSIGN_OR_RETURN(Tensor scratch, Allocate(HostMemory(), kUInt8, bytes));
  return direct->Run({args.inputs, args.outputs, scratch.mutable_data()});
}

std::span<const CpuKernels> PackedConvolutionKernels() { return kPackedConvolutionRows; }

}  // namespace weir::cpu
