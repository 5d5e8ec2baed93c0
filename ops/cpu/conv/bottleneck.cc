// A depthwise convolution, with the 1x1 convolution that expands its input and the one that
// projects its result, if there are any. It goes by bands of rows and slices of channels, so the
// wide images between the three are never in memory. A convolution in small groups goes the same
// way.

#include <algorithm>
#include <array>

#include "weir/core/errors.h"
#include "weir/ops/cpu/conv/bottleneck_stages.h"
#include "weir/ops/cpu/conv/with_means.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/gemm/gemm.h"
#include "weir/ops/cpu/gemm/panels.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/simd/cut.h"
#include "weir/ops/cpu/simd/depthwise_loops.h"

namespace weir::cpu {
namespace {

// Each band expands once more the rows that it shares with the next, so it should not be low. Its
// depthwise results should stay in L2 until they are projected.
constexpr int64_t kBandRows = 14;
constexpr int64_t kLowestBand = 7;
constexpr int64_t kBandFloats = 32 << 10;

// The expanded rows of one slice stay in L1. Small images take several panels as a slice.
constexpr int64_t kRingFloats = 4096;
constexpr int64_t kMostPanels = 4;

constexpr int64_t kProjectedPixels = 48;

class BottleneckKernel final : public Kernel {
 public:
  BottleneckKernel(const BottleneckStages& stages, ThreadPool& pool)
      : stages_(stages),
        height_(stages.depthwise.geometry.height),
        width_(stages.depthwise.geometry.width),
        channels_(stages.depthwise.geometry.in_channels),
        pool_(pool),
        group_(channels_ / stages.depthwise.geometry.groups),
        convolve_(FindDepthwiseLoop(width_, channels_, group_)),
        slice_(SliceWidth()),
        slices_((channels_ - loops_.panel_width / 2) / slice_ + 1),
        widest_slice_(std::max(slice_, SliceAt(slices_ - 1).size())),
        ring_rows_(std::max(kRingFloats / (width_.input * slice_), height_.size + 1)) {
    const int64_t batch = stages.depthwise.geometry.batch;
    const int64_t lowest = LowestBand(stages);
    const int64_t fitting = stages.project ? kBandFloats / (width_.output * channels_) : kBandRows;
    bands_ = Cut::AtMost(stages.expand ? kBandRows : std::clamp<int64_t>(fitting, 1, kBandRows),
                         height_.output, 1);
    // A band that is projected is one task, so each thread should get as many.
    while (stages.project && batch * bands_.parts % pool.threads() != 0 &&
           height_.output / (bands_.parts + 1) >= lowest) {
      ++bands_.parts;
    }
    const int64_t band_pixels = bands_.longest() * width_.output;
    int64_t depth = height_.size * width_.size * group_;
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

    ring_floats_ = stages.expand ? ring_rows_ * width_.input * widest_slice_ : 0;
    part_floats_ =
        ring_floats_ + (stages.project ? band_pixels * channels_ : width_.output * widest_slice_);
    part_floats_ = RoundedUp(part_floats_, kCacheLine / sizeof(float));
    sums_ = {stages.with_means ? batch : 0, bands_.parts, channels_,
             height_.output * width_.output};
    needs_.scratch_bytes = (split_.parts() * part_floats_ + sums_.floats()) * sizeof(float);
    if (stages.project)
      needs_.overwritten_input = stages.project->ending.Overwritten(/*residual_too=*/true);
  }

  // The bands must be enough to keep all the threads busy. Each few pixels read all the weights, so
  // large ones are better left to Gemm, unless that would take an expanded image out of the cache.
  static bool ShouldProject(const BottleneckStages& stages, int threads) {
    const WindowGeometry& geometry = stages.project->geometry;
    const int64_t bands = std::max<int64_t>(geometry.height.output / kLowestBand, 1);
    return geometry.batch * bands >= threads &&
           (stages.expand || geometry.in_channels * geometry.out_channels <= 2 * kBandFloats);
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
    Pieces::ForEach(pool_, split_.parts(), split_.size(), [&](int part, int64_t task) {
      float* ring = static_cast<float*>(args.scratch) + part * part_floats_;
      if (stages_.project) {
        ProjectBand(args, BandAt(task), ring);
      } else {
        WriteBand(args, task / slices_, SliceAt(task % slices_), ring);
      }
    });
    if (stages_.with_means) sums_.ToMeans(SumsIn(args), args.output<float>(1));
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

  static int64_t LowestBand(const BottleneckStages& stages) {
    return stages.expand ? kLowestBand : 1;
  }

  // The last takes what would be less than a vector too.
  Stretch SliceAt(int64_t number) const {
    return {number * slice_, number + 1 == slices_ ? channels_ : (number + 1) * slice_};
  }

  float* SumsIn(const KernelArgs& args) const {
    return static_cast<float*>(args.scratch) + split_.parts() * part_floats_;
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
    const int64_t end = loops_.PackedSize(depth, first + columns);
    panels.next = data + (end < packed.num_elements() ? end : 0);
    return panels;
  }

  // Puts the rows [begin, end) of one slice of the expanded image into the ring, whose first row
  // was row `origin`.
  void Expand(const KernelArgs& args, int64_t image, int64_t begin, int64_t end, int64_t origin,
              Stretch slice, float* ring) const {
    const Layer& layer = *stages_.expand;
    const int64_t depth = layer.geometry.in_channels, count = slice.size();
    for (int64_t rows = 0; begin < end; begin += rows) {
      const int64_t slot = (begin - origin) % ring_rows_;
      rows = std::min(end - begin, ring_rows_ - slot);
      const float* from =
          args.input<float>(0) + (image * height_.input + begin) * width_.input * depth;
      const Sink sink =
          layer.ending.Into(args, {ring + slot * width_.input * count, count}, 0, slice.begin);
      loops_.multiply({from, std::span(expand_rows_).first(rows * width_.input),
                       std::span(in_order_).first(depth), true},
                      PanelsOf(*expand_, depth, slice.begin, count), sink.epilogue, sink.c);
      sink.Activate(rows * width_.input, count);
    }
  }

  // Convolves one slice. Row y goes to where place(y) says, and then done(y) is called to activate
  // it.
  void Convolve(const KernelArgs& args, const Band& band, Stretch slice, float* ring,
                const auto& place, const auto& done) const {
    const int64_t channel = slice.begin, count = slice.size();
    const auto clamped = [&](int64_t row) { return std::clamp<int64_t>(row, 0, height_.input); };
    const int64_t origin = clamped(height_.cell(band.begin, 0));
    const int64_t limit = clamped(height_.cell(band.end - 1, height_.size));
    // The taps come from memory, and the loop would wait for each in turn.
    const Strided<const float> taps{args.input<float>(stages_.depthwise.filter) + channel,
                                    channels_};
    for (int64_t i = 0; i < height_.size * width_.size * group_; ++i) {
      for (int64_t j = 0; j < count; j += kCacheLine / sizeof(float))
        __builtin_prefetch(taps.From(i, j).data);
    }
    std::array<const float*, BottleneckStages::kMostFilterRows> rows;
    DepthwiseRow row{.row_stride = stages_.expand ? count : channels_,
                     .channels = slice,
                     .group = group_,
                     .epilogue = stages_.depthwise.ending.Into(args, {}, 0, channel).epilogue};
    for (int64_t y = band.begin, expanded = origin; y < band.end; ++y) {
      const int64_t top = clamped(height_.cell(y, 0)),
                    bottom = clamped(height_.cell(y, height_.size));
      if (stages_.expand && expanded < bottom) {
        const int64_t end = std::min(top + ring_rows_, limit);
        Expand(args, band.image, std::exchange(expanded, end), end, origin, slice, ring);
      }
      for (int64_t i = top; i < bottom; ++i) {
        rows[i - top] = stages_.expand
                            ? ring + (i - origin) % ring_rows_ * width_.input * count
                            : args.input<float>(0) + channel +
                                  (band.image * height_.input + i) * width_.input * channels_;
      }
      const int64_t first_tap = top < bottom ? (top - height_.cell(y, 0)) * width_.size : 0;
      row.rows = std::span(rows).first(bottom - top);
      row.taps = taps.From(first_tap * group_, 0);
      row.results = place(y);
      convolve_(row, width_);
      done(y);
    }
  }

  void WriteBand(const KernelArgs& args, int64_t number, Stretch slice, float* ring) const {
    const Band band = BandAt(number);
    const int64_t count = slice.size();
    const auto in_output = [&](int64_t y) {
      const int64_t pixel = FirstPixel(band) + (y - band.begin) * width_.output;
      return Strided<float>{args.output<float>(0), channels_}.From(pixel, slice.begin);
    };
    // An activation's loop is fastest on values that follow one another.
    const Sink row = stages_.depthwise.ending.Into(args, {ring + ring_floats_, count}, 0, 0);
    const auto place = [&](int64_t y) { return row.activation != nullptr ? row.c : in_output(y); };
    float* sums = stages_.with_means ? SumsIn(args) + number * channels_ + slice.begin : nullptr;
    if (sums != nullptr) std::fill_n(sums, count, 0.0F);
    Convolve(args, band, slice, ring, place, [&](int64_t y) {
      if (row.activation != nullptr) {
        row.Activate(width_.output, count);
        const Loop pixels{width_.output, {count, channels_}}, lanes{count, {1, 1}};
        FindCopyLoop(kFloat32, pixels, lanes)(row.c.data, in_output(y).data, pixels, lanes);
      }
      if (sums != nullptr)
        loops_.add_up({place(y).data, place(y).row_stride}, width_.output, count, sums);
    });
  }

  void ProjectBand(const KernelArgs& args, const Band& band, float* ring) const {
    const Sink wide = stages_.depthwise.ending.Into(args, {ring + ring_floats_, channels_}, 0, 0);
    for (int64_t i = 0; i < slices_; ++i) {
      const Stretch slice = SliceAt(i);
      const auto in_wide = [&](int64_t y) {
        return wide.c.From((y - band.begin) * width_.output, slice.begin);
      };
      Convolve(args, band, slice, ring, in_wide, [](int64_t) {});
    }

    const Layer& layer = *stages_.project;
    const int64_t outputs = layer.geometry.out_channels;
    const Sink results = layer.ending.In(args).From(FirstPixel(band), 0);
    const int64_t inputs = stages_.depthwise.geometry.batch * height_.input * width_.input;
    const int64_t unread =
        (band.image * height_.input + height_.cell(band.end - 1, height_.size)) * width_.input;
    const Cut blocks =
        Cut::AtMost(kProjectedPixels, (band.end - band.begin) * width_.output, kTileRows);
    for (int64_t block = 0; block < blocks.parts; ++block) {
      const Stretch pixels = blocks[block];
      const Sink from = wide.From(pixels.begin, 0), to = results.From(pixels.begin, 0);
      from.Activate(pixels.size(), channels_);
      Panels weights = PanelsOf(*project_, channels_, 0, outputs);
      // These stay in cache, so the tiles fetch the image that the next band will read.
      const int64_t ahead = unread + pixels.begin * height_.stride * width_.stride;
      if (!stages_.expand && 0 <= ahead && ahead < inputs)
        weights.next = args.input<float>(0) + ahead * channels_;
      loops_.multiply({from.c.data, std::span(project_rows_).first(pixels.size()),
                       std::span(in_order_).first(channels_), true},
                      weights, to.epilogue, to.c);
      to.Activate(pixels.size(), outputs);
    }
  }

  const BottleneckStages stages_;
  const Sweep height_;
  const Sweep width_;
  const int64_t channels_;
  ThreadPool& pool_;
  const TileLoops loops_ = FindTileLoops();
  const int64_t group_;
  const DepthwiseLoop convolve_;
  const int64_t slice_;  // The channels that go through the first two stages together.
  const int64_t slices_;
  const int64_t widest_slice_;
  const int64_t ring_rows_;
  Cut bands_;  // Of the rows of each image.
  WorkSplit split_;

  // Each thread's scratch is a ring of expanded rows, and then depthwise results.
  int64_t ring_floats_;
  int64_t part_floats_;
  BandSums sums_;  // They follow the threads' scratch.

  std::shared_ptr<const Tensor> expand_;
  std::shared_ptr<const Tensor> project_;
  std::vector<int32_t> expand_rows_;
  std::vector<int32_t> project_rows_;
  std::vector<int32_t> in_order_;
};

void OfferBottleneck(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  const std::optional<BottleneckStages> stages = BottleneckStages::Of(problem);
  if (!stages || (stages->project && !BottleneckKernel::ShouldProject(*stages, pool.threads())))
    return;
  candidates.push_back({"weir:bottleneck", [&, stages]() -> Result<std::unique_ptr<Kernel>> {
                          auto kernel = std::make_unique<BottleneckKernel>(*stages, pool);
                          WEIR_RETURN_IF_ERROR(kernel->Pack(problem));
                          return kernel;
                        }});
}

constexpr CpuKernels kBottleneckRows[] = {
    {"Conv2D", OfferBottleneck, true},
    {"DepthwiseConv2dNative", OfferBottleneck, true},
    {"_WithMeans", OfferWithMeans},
};

}  // namespace

std::span<const CpuKernels> BottleneckKernels() { return kBottleneckRows; }

}  // namespace weir::cpu
