// A depthwise convolution, with the 1x1 convolution that expands its input and the one that
// projects its result, if there are any. It goes by bands of rows and slices of channels, so the
// wide images between the three are never in memory.

#include <algorithm>
#include <array>
#include <limits>

#include "weir/core/errors.h"
#include "weir/ops/cpu/activation_steps.h"
#include "weir/ops/cpu/cut.h"
#include "weir/ops/cpu/depthwise_loops.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/gemm.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/epilogue.h"

namespace weir::cpu {
namespace {

// Each band expands once more the rows that it shares with the next, so it should not be low. Its
// depthwise results should stay in L2 until they are projected.
constexpr int64_t kBandRows = 14;
constexpr int64_t kLowestBand = 7;

// The expanded rows of one slice stay in L1. Small images take several panels as a slice.
constexpr int64_t kRingFloats = 4096;
constexpr int64_t kMostPanels = 4;

constexpr int64_t kMostFilterRows = 7;
constexpr int64_t kProjectedPixels = 48;

// One convolution of the three, with its epilogue.
struct Stage {
  TileEpilogue EpilogueFrom(const KernelArgs& args, int64_t channel) const {
    TileEpilogue tile{.low = activation.low, .high = activation.high};
    if (epilogue.bias) tile.bias = args.input<float>(*epilogue.bias) + channel;
    return tile;
  }

  void Activate(float* values, int64_t count) const {
    if (activation.loop != nullptr) activation.loop(values, values, count, activation.alpha);
  }

  WindowGeometry geometry;
  Epilogue epilogue;
  ActivationSteps activation;
  int filter;  // Among the problem's inputs.
};

struct Stages {
  std::optional<Stage> expand;
  Stage depthwise;
  std::optional<Stage> project;
};

std::optional<Stage> StageOf(const Problem& problem, std::span<const Operation> operations) {
  const Operation& convolution = operations.front();
  Problem part = problem;
  part.operations.assign(operations.begin(), operations.end());
  const std::optional<Epilogue> epilogue = EpilogueOf(part);
  const Problem alone = Problem::Of(
      convolution.op, convolution.params,
      {problem.operands[convolution.inputs[0]], problem.operands[convolution.inputs[1]]},
      {problem.operands[convolution.outputs[0]]});
  if (!epilogue || alone.input(1).constant == nullptr) return std::nullopt;
  return Stage{GeometryOf(alone), *epilogue, ActivationSteps::Of(part, *epilogue),
               convolution.inputs[1]};
}

std::optional<Stages> StagesOf(const Problem& problem) {
  const auto fits = [](const Operand& operand) {
    const int64_t count = operand.shape.num_elements();
    return operand.dtype == kFloat32 && 0 < count && count <= std::numeric_limits<int32_t>::max();
  };
  if (!std::ranges::all_of(problem.operands, fits)) return std::nullopt;
  const auto convolves = [](const Operation& operation) {
    return operation.op == "Conv2D" || operation.op == "DepthwiseConv2dNative";
  };
  std::array<std::optional<Stage>, 3> stages;
  for (auto first = problem.operations.begin(), end = first; end != problem.operations.end();
       first = end) {
    end = std::find_if(first + 1, problem.operations.end(), convolves);
    const int place = first->op != "Conv2D" ? 1 : stages[1] ? 2 : 0;
    if (stages[place]) return std::nullopt;
    stages[place] = StageOf(problem, {first, end});
    if (!stages[place]) return std::nullopt;
    const Stage& stage = *stages[place];
    if ((place != 1 && !IsPointwise(stage.geometry)) || (place != 2 && stage.epilogue.residual)) {
      return std::nullopt;
    }
  }
  if (!stages[1]) return std::nullopt;
  const WindowGeometry& geometry = stages[1]->geometry;
  if (geometry.out_channels != geometry.in_channels || geometry.height.dilation != 1 ||
      geometry.height.size > kMostFilterRows || geometry.height.stride > geometry.height.size ||
      FindDepthwiseLoop(geometry.width, geometry.in_channels) == nullptr) {
    return std::nullopt;
  }
  return Stages{stages[0], *stages[1], stages[2]};
}

class BottleneckKernel final : public Kernel {
 public:
  BottleneckKernel(const Stages& stages, ThreadPool& pool)
      : stages_(stages),
        height_(stages.depthwise.geometry.height),
        width_(stages.depthwise.geometry.width),
        channels_(stages.depthwise.geometry.in_channels),
        pool_(pool),
        convolve_(FindDepthwiseLoop(width_, channels_)),
        slice_(SliceWidth()),
        slices_(Ceiling(channels_, slice_)),
        ring_rows_(std::max(kRingFloats / (width_.input * slice_), height_.size + 1)) {
    const int64_t batch = stages.depthwise.geometry.batch;
    bands_ = Cut::AtMost(kBandRows, height_.output, 1);
    // A band that is projected is one task, so each thread should get as many.
    while (stages.project && batch * bands_.parts % pool.threads() != 0 &&
           height_.output / (bands_.parts + 1) >= kLowestBand) {
      ++bands_.parts;
    }
    const int64_t band_pixels = bands_.longest() * width_.output;
    int64_t depth = height_.size * width_.size;
    if (stages.expand) {
      const int64_t inputs = stages.expand->geometry.in_channels;
      expand_rows_ = OffsetsOf({{ring_rows_ * width_.input, inputs}});
      depth += inputs;
    }
    if (stages.project) project_rows_ = OffsetsOf({{kProjectedPixels, channels_}});
    in_order_ = OffsetsOf({{std::max(channels_, depth), 1}});
    const int64_t tasks = batch * bands_.parts * (stages.project ? 1 : slices_);
    const int64_t work = band_pixels * depth * (stages.project ? channels_ : slice_);
    split_ = WorkSplit(pool, tasks, Ceiling(kGrainWork, work));

    ring_floats_ = stages.expand ? ring_rows_ * width_.input * slice_ : 0;
    part_floats_ =
        ring_floats_ + (stages.project ? band_pixels * channels_ : width_.output * slice_);
    needs_.scratch_bytes = split_.parts() * part_floats_ * sizeof(float);
  }

  // Whether the bands are enough to keep all the threads busy.
  static bool CanProject(const WindowGeometry& geometry, int threads) {
    return geometry.batch * std::max<int64_t>(geometry.height.output / kLowestBand, 1) >= threads;
  }

  Status Pack(const Problem& problem) {
    for (const auto& [stage, packed] :
         {std::pair(&stages_.expand, &expand_), std::pair(&stages_.project, &project_)}) {
      if (!*stage) continue;
      const WindowGeometry& geometry = (*stage)->geometry;
      WEIR_ASSIGN_OR_RETURN(*packed, PackPanels(*problem.input((*stage)->filter).constant,
                                                PointwiseProduct(geometry), pool_));
      needs_.unread_inputs.push_back((*stage)->filter);
    }
    return {};
  }

  Status Run(const KernelArgs& args) const override {
    split_.Run(pool_, [&](int part, int64_t begin, int64_t end) {
      float* ring = static_cast<float*>(args.scratch) + part * part_floats_;
      for (int64_t task = begin; task < end; ++task) {
        if (stages_.project) {
          ProjectBand(args, BandAt(task), ring);
        } else {
          WriteBand(args, BandAt(task / slices_), task % slices_ * slice_, ring);
        }
      }
    });
    return {};
  }

 private:
  // Some rows of the results of one image.
  struct Band {
    int64_t image;
    int64_t begin;
    int64_t end;
  };

  int64_t SliceWidth() const {
    const int64_t pixels = std::min(height_.input, kLowestBand + 1) * width_.input;
    const int64_t panels =
        stages_.expand ? kRingFloats / (pixels * loops_.panel_width) : kMostPanels;
    return std::clamp<int64_t>(panels, 1, kMostPanels) * loops_.panel_width;
  }

  Band BandAt(int64_t number) const {
    const Stretch rows = bands_[number % bands_.parts];
    return {number / bands_.parts, rows.begin, rows.end};
  }

  int64_t FirstPixel(const Band& band) const {
    return (band.image * height_.output + band.begin) * width_.output;
  }

  Panels PanelsOf(const Tensor& packed, int64_t depth, int64_t first, int64_t columns) const {
    auto* data = const_cast<float*>(static_cast<const float*>(packed.data()));
    Panels panels = loops_.PanelsAt(data + first * depth, depth, columns);
    panels.more_follow =
        (first + columns) * depth + loops_.PackedSize(depth, 1) <= packed.num_elements();
    return panels;
  }

  // Puts the rows [begin, end) of one slice of the expanded image into the ring, whose first row
  // was row `origin`.
  void Expand(const KernelArgs& args, int64_t image, int64_t begin, int64_t end, int64_t origin,
              int64_t channel, int64_t count, float* ring) const {
    const Stage& stage = *stages_.expand;
    const int64_t depth = stage.geometry.in_channels;
    for (int64_t rows = 0; begin < end; begin += rows) {
      const int64_t slot = (begin - origin) % ring_rows_;
      rows = std::min(end - begin, ring_rows_ - slot);
      const float* from =
          args.input<float>(0) + (image * height_.input + begin) * width_.input * depth;
      float* to = ring + slot * width_.input * count;
      loops_.multiply({from, std::span(expand_rows_).first(rows * width_.input),
                       std::span(in_order_).first(depth), true},
                      PanelsOf(*expand_, depth, channel, count), stage.EpilogueFrom(args, channel),
                      {to, count});
      stage.Activate(to, rows * width_.input * count);
    }
  }

  // Convolves one slice. Row y goes to where place(y) says, and then done(y) is called.
  void Convolve(const KernelArgs& args, const Band& band, int64_t channel, float* ring,
                const auto& place, const auto& done) const {
    const Stage& stage = stages_.depthwise;
    const int64_t count = std::min(slice_, channels_ - channel);
    const auto clamped = [&](int64_t row) { return std::clamp<int64_t>(row, 0, height_.input); };
    const int64_t origin = clamped(height_.cell(band.begin, 0));
    const int64_t limit = clamped(height_.cell(band.end - 1, height_.size));
    std::array<const float*, kMostFilterRows> rows;
    DepthwiseRow row{.row_stride = stages_.expand ? count : channels_,
                     .channels = count,
                     .epilogue = stage.EpilogueFrom(args, channel)};
    for (int64_t y = band.begin, expanded = origin; y < band.end; ++y) {
      const int64_t top = clamped(height_.cell(y, 0)),
                    bottom = clamped(height_.cell(y, height_.size));
      if (stages_.expand && expanded < bottom) {
        const int64_t end = std::min(top + ring_rows_, limit);
        Expand(args, band.image, std::exchange(expanded, end), end, origin, channel, count, ring);
      }
      for (int64_t i = top; i < bottom; ++i) {
        rows[i - top] = stages_.expand
                            ? ring + (i - origin) % ring_rows_ * width_.input * count
                            : args.input<float>(0) + channel +
                                  (band.image * height_.input + i) * width_.input * channels_;
      }
      const int64_t first_tap = top < bottom ? (top - height_.cell(y, 0)) * width_.size : 0;
      row.rows = std::span(rows).first(bottom - top);
      row.taps = {args.input<float>(stage.filter) + first_tap * channels_ + channel, channels_};
      row.results = place(y, count);
      convolve_(row, width_);
      done(y, count);
    }
  }

  void WriteBand(const KernelArgs& args, const Band& band, int64_t channel, float* ring) const {
    const auto in_output = [&](int64_t y, int64_t /*count*/) {
      const int64_t pixel = FirstPixel(band) + (y - band.begin) * width_.output;
      return Strided<float>{args.output<float>(0) + pixel * channels_ + channel, channels_};
    };
    if (stages_.depthwise.activation.loop == nullptr) {
      return Convolve(args, band, channel, ring, in_output, [](int64_t, int64_t) {});
    }
    // An activation's loop takes values that follow one another.
    float* row = ring + ring_floats_;
    Convolve(
        args, band, channel, ring,
        [&](int64_t, int64_t count) { return Strided<float>{row, count}; },
        [&](int64_t y, int64_t count) {
          stages_.depthwise.Activate(row, width_.output * count);
          const Loop pixels{width_.output, {count, channels_}}, lanes{count, {1, 1}};
          FindCopyLoop(kFloat32, pixels, lanes)(row, in_output(y, count).data, pixels, lanes);
        });
  }

  void ProjectBand(const KernelArgs& args, const Band& band, float* ring) const {
    float* wide = ring + ring_floats_;
    for (int64_t channel = 0; channel < channels_; channel += slice_) {
      const auto in_wide = [&](int64_t y, int64_t /*count*/) {
        return Strided<float>{wide + (y - band.begin) * width_.output * channels_ + channel,
                              channels_};
      };
      Convolve(args, band, channel, ring, in_wide, [](int64_t, int64_t) {});
    }

    const Stage& stage = *stages_.project;
    const int64_t outputs = stage.geometry.out_channels;
    const Cut blocks = Cut::AtMost(kProjectedPixels, (band.end - band.begin) * width_.output, 1);
    for (int64_t block = 0; block < blocks.parts; ++block) {
      const Stretch pixels = blocks[block];
      const int64_t first = pixels.begin, count = pixels.size();
      const int64_t offset = (FirstPixel(band) + first) * outputs;
      float* from = wide + first * channels_;
      stages_.depthwise.Activate(from, count * channels_);
      TileEpilogue epilogue = stage.EpilogueFrom(args, 0);
      if (stage.epilogue.residual) {
        epilogue.term = {args.input<float>(*stage.epilogue.residual) + offset, outputs};
      }
      float* to = args.output<float>(0) + offset;
      loops_.multiply({from, std::span(project_rows_).first(count),
                       std::span(in_order_).first(channels_), true},
                      PanelsOf(*project_, channels_, 0, outputs), epilogue, {to, outputs});
      stage.Activate(to, count * outputs);
    }
  }

  const Stages stages_;
  const Sweep height_;
  const Sweep width_;
  const int64_t channels_;
  ThreadPool& pool_;
  const TileLoops loops_ = FindTileLoops();
  const DepthwiseLoop convolve_;
  const int64_t slice_;  // The channels that go through the first two stages together.
  const int64_t slices_;
  const int64_t ring_rows_;
  Cut bands_;  // Of the rows of each image.
  WorkSplit split_;

  // Each thread's scratch is a ring of expanded rows, and then depthwise results.
  int64_t ring_floats_;
  int64_t part_floats_;

  std::shared_ptr<const Tensor> expand_;
  std::shared_ptr<const Tensor> project_;
  std::vector<int32_t> expand_rows_;
  std::vector<int32_t> project_rows_;
  std::vector<int32_t> in_order_;
};

void OfferBottleneck(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  const std::optional<Stages> stages = StagesOf(problem);
  if (!stages) return;
  if (stages->project && !BottleneckKernel::CanProject(stages->depthwise.geometry, pool.threads()))
    return;
  candidates.push_back({"weir:bottleneck", [&, stages]() -> Result<std::unique_ptr<Kernel>> {
                          auto kernel = std::make_unique<BottleneckKernel>(*stages, pool);
                          WEIR_RETURN_IF_ERROR(kernel->Pack(problem));
                          return kernel;
                        }});
}

constexpr CpuKernels kRows[] = {
    {"Conv2D", OfferBottleneck, true},
    {"DepthwiseConv2dNative", OfferBottleneck, true},
};

}  // namespace
}  // namespace weir::cpu

namespace weir {

std::span<const CpuKernels> BottleneckKernels() { return cpu::kRows; }

}  // namespace weir
