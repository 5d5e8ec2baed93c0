#include "weir/ops/cpu/conv/convolver.h"

#include <algorithm>

#include "weir/core/errors.h"
#include "weir/ops/cpu/gemm/panels.h"

namespace weir::cpu {
namespace {

// A tile of one group would be a single vector wide, and would wait for its own sums.
bool SpansGroups(const WindowGeometry& geometry) {
  return geometry.groups > 1 && geometry.in_channels == geometry.out_channels &&
         2 * geometry.out_channels == geometry.groups * FindTileLoops().panel_width;
}

// The output channels that are one product.
int64_t ProductWidth(const WindowGeometry& geometry) {
  return geometry.out_channels / (SpansGroups(geometry) ? 1 : geometry.groups);
}

}  // namespace

bool Convolver::PrefersTables(const WindowGeometry& geometry) {
  // A shorter run spends too much on finding the next.
  constexpr int64_t kShortestRun = 24;
  return WindowRuns::LengthFor(geometry) < kShortestRun && IndexedWindows::Takes(geometry);
}

// The windows are copied, which takes more channels to pay for.
bool Convolver::CanPair(const WindowGeometry& geometry, const Constant& filter) {
  return geometry.groups == 1 && PairedWeights::Suit(filter, geometry.taps() * geometry.in_channels,
                                                     geometry.out_channels / 2);
}

Grid Convolver::ResultsOf(const WindowGeometry& geometry, bool tables) {
  const int64_t width = ProductWidth(geometry);
  return {{geometry.batch * geometry.out_pixels(), tables ? geometry.width.output : 1},
          {geometry.out_channels,
           width == geometry.out_channels ? FindTileLoops().panel_width : width}};
}

Convolver::Convolver(const WindowGeometry& geometry, const Blocking& blocking, bool tables)
    : blocking_(blocking),
      runs_(geometry),
      depth_(runs_.count() * runs_.length()),
      columns_(ProductWidth(geometry)),
      spans_groups_(SpansGroups(geometry)),
      results_(ResultsOf(geometry, tables)),
      scratch_bytes_(tables ? indexed_.emplace(geometry, blocking.rows).copy_size() * sizeof(float)
                            : blocking.rows * runs_.count() * sizeof(float*)) {
  scratch_bytes_ = RoundedUp(scratch_bytes_, kCacheLine);
  const Cut elements = Cut::AtMost(blocking.depth, runs_.length(), 1);
  const Cut runs =
      Cut::AtMost(std::max<int64_t>(blocking.depth / runs_.length(), 1), runs_.count(), 1);
  for (int64_t i = 0; i < runs.parts; ++i) {
    for (int64_t j = 0; j < elements.parts; ++j) parts_.push_back({runs[i], elements[j]});
  }
}

Status Convolver::Pack(const Constant& filter, bool paired, ThreadPool& pool) {
  const ProductGeometry group{0, depth_, columns_, {}, {results_.columns.length, 1}};
  if (!paired) {
    WEIR_ASSIGN_OR_RETURN(filter_, PackPanels(filter, group, pool));
    return {};
  }
  WEIR_ASSIGN_OR_RETURN(paired_, PairedWeights::Pack(filter, group, pool));
  filter_ = paired_->panels();
  if (paired_->pairs()) {
    scratch_bytes_ = paired_->ScratchFloats(results_.rows.length) * sizeof(float);
  } else {
    paired_.reset();
  }
  return {};
}

PiecedGrid Convolver::PiecesOf(const Grid& grid) const {
  if (paired_) return {grid, depth_, paired_->most_rows(), kPairedTileRows, /*strips=*/true};
  return {grid, depth_, blocking_.rows, indexed_ ? results_.rows.unit : kTileRows,
          /*strips=*/false};
}

void Convolver::RunPaired(const float* images, Stretch pixels, Stretch channels, const Sink& sink,
                          Scratch& scratch) const {
  const auto read = [&](Stretch rows, Stretch depth, Strided<float> room) {
    runs_.Copy(images, rows, depth, room);
    return Strided<const float>{room.data, room.row_stride};
  };
  paired_->Multiply(read, pixels, channels, sink.From(0, channels.begin), scratch);
}

void Convolver::Run(const float* images, Stretch pixels, Stretch channels, const Sink& sink,
                    Scratch& scratch) const {
  if (paired_) return RunPaired(images, pixels, channels, sink, scratch);
  const Cut bands = Cut::AtMost(blocking_.rows, pixels.size(), kTileRows);
  for (int64_t i = 0, done = 0, rows = 0; done < pixels.size(); ++i, done += rows) {
    const Sink band = sink.From(done, channels.begin);
    if (indexed_) {
      const Indexed windows =
          indexed_->Read(images, {pixels.begin + done, pixels.end}, scratch.floats);
      rows = std::ssize(windows.rows);
      loops_.multiply(windows, PanelsOf(channels, parts_[0]), band.epilogue, band.c);
    } else {
      const Runs windows = runs_.Read(images, bands[i] + pixels.begin,
                                      reinterpret_cast<const float**>(scratch.floats));
      rows = windows.rows;
      for (int64_t left = channels.begin, end = 0; left < channels.end; left = end) {
        end = std::min({left + blocking_.columns, (left / columns_ + 1) * columns_, channels.end});
        Multiply(windows, {left, end}, sink.From(done, left));
      }
    }
    band.Activate(rows, channels.size());
  }
}

// `channels` are within one product.
Panels Convolver::PanelsOf(Stretch channels, const Part& part) const {
  const int64_t row = part.runs.begin * runs_.length() + part.elements.begin;
  auto* group = const_cast<float*>(static_cast<const float*>(filter_->data())) +
                channels.begin / columns_ * filter_->shape()[1];
  return loops_.PanelsAt(group + channels.begin % columns_ * depth_ + row * loops_.panel_width,
                         depth_, channels.size());
}

void Convolver::Multiply(const Runs& windows, Stretch channels, const Sink& sink) const {
  const int64_t first_input =
      spans_groups_ ? channels.begin : channels.begin / columns_ * runs_.length();
  const int64_t following = channels.end % results_.columns.length;
  for (size_t k = 0; k < parts_.size(); ++k) {
    const bool last = k + 1 == parts_.size();
    const auto& [runs, elements] = parts_[k];
    Panels b = PanelsOf(channels, parts_[k]);
    b.next = last ? PanelsOf({following, following}, parts_[0]).data
                  : PanelsOf(channels, parts_[k + 1]).data;
    const Runs a = {windows.starts + runs.begin * windows.rows, windows.rows, runs.size(),
                    elements + first_input, windows.zeros};
    if (spans_groups_) {
      loops_.multiply_groups({a}, b, sink.EpilogueOfPart(k == 0, last), sink.c);
    } else {
      loops_.multiply_runs(a, b, sink.EpilogueOfPart(k == 0, last), sink.c);
    }
  }
}

}  // namespace weir::cpu
