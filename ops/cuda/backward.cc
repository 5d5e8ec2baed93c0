#include "weir/ops/cuda/backward.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "weir/ops/cuda/chain.h"
#include "weir/ops/cuda/copy.h"
#include "weir/ops/cuda/gemm.h"

namespace weir::cuda {
namespace {

// The cells of an image that are a stride apart all meet the same taps. So their gradient is a
// convolution of the result's with those taps in reverse, which multiplies no zeros.
struct Phase {
  int first_cell;
  int last_tap;
  int tap_step;
  AxisParams axis;  // Of that convolution.
};

// Those that meet any tap.
std::vector<Phase> PhasesOf(const AxisParams& axis) {
  const int common = std::gcd(axis.stride, axis.dilation), step = axis.stride / common;
  std::vector<Phase> phases;
  for (int tap = 0; tap < std::min(axis.taps.value(), step); ++tap) {
    const int cell = ((tap * axis.dilation - axis.pad) % axis.stride + axis.stride) % axis.stride;
    if (cell >= axis.input) continue;
    const int taps = CeilDiv(axis.taps.value() - tap, step), last = tap + (taps - 1) * step;
    phases.push_back({cell,
                      last,
                      step,
                      {.input = axis.output.value(),
                       .output = Divisor(CeilDiv(axis.input - cell, axis.stride)),
                       .taps = Divisor(taps),
                       .dilation = axis.dilation / common,
                       .pad = (last * axis.dilation - axis.pad - cell) / axis.stride}});
  }
  return phases;
}

Convolution ConvolutionOf(const Convolution& conv, const Phase& v, const Phase& h) {
  return {.math = conv.math,
          .batch = conv.batch,
          .window = {v.axis, h.axis},
          .groups = conv.groups,
          .input_channels = conv.output_channels,
          .output_channels = conv.input_channels};
}

// From [taps, inputs, groups, outputs] to [the phase's taps in reverse, outputs, groups, inputs].
Array FilterOf(Sequence& sequence, const Convolution& conv, const Phase& v, const Phase& h) {
  const int64_t tap = int64_t{conv.input_channels} * conv.outputs();
  const int64_t line = conv.window.horizontal.taps.value() * tap;
  const Shape shape{v.axis.taps.value(), h.axis.taps.value(), conv.output_channels, conv.groups,
                    conv.input_channels};
  const std::vector<int64_t> strides = {-v.tap_step * line, -h.tap_step * tap, 1,
                                        conv.output_channels, conv.outputs()};
  const StridedCopy copy = {.start = {v.last_tap * line + h.last_tap * tap, 0},
                            .loops = {shape, strides, StridesOf(shape)}};
  return sequence.Derive(
      conv.filter, absl::StrCat("phase ", shape, copy.start[0], " ", strides[0], " ", strides[1]),
      FactorsOf(conv.math), shape.num_elements(),
      [&](Sequence& steps, const Array& from, const Array& to) { AddCopy(steps, copy, from, to); });
}

void AddImageGradient(Sequence& sequence, const Convolution& conv, const GemmSettings& settings) {
  const auto& [vertical, horizontal] = conv.window;
  const std::vector<Phase> rows = PhasesOf(vertical), columns = PhasesOf(horizontal);
  const auto covers = [](const std::vector<Phase>& phases, const AxisParams& axis) {
    return std::ssize(phases) == std::min(axis.stride, axis.input);
  };
  if (!covers(rows, vertical) || !covers(columns, horizontal)) sequence.Clear(conv.image);

  const int64_t channels = int64_t{conv.groups} * conv.input_channels;
  const auto shape_of = [&](int height, int width) {
    return Shape{conv.batch, height, width, channels};
  };
  const Shape whole = shape_of(vertical.input, horizontal.input);
  const Shape largest = shape_of(CeilDiv(vertical.input, vertical.stride),
                                 CeilDiv(horizontal.input, horizontal.stride));
  const Array cells =
      largest == whole ? conv.image : sequence.Scratch(conv.image.dtype, largest.num_elements());
  const Array dy = Converted(sequence, conv.result, FactorsOf(conv.math));
  for (const Phase& v : rows) {
    for (const Phase& h : columns) {
      Convolution part = ConvolutionOf(conv, v, h);
      part.image = dy;
      part.filter = FilterOf(sequence, conv, v, h);
      part.result = cells;
      AddGemm(sequence, part.Forward(), settings);
      if (largest == whole) continue;
      const Shape shape = shape_of(v.axis.output.value(), h.axis.output.value());
      std::vector<int64_t> strides = StridesOf(whole);
      const int64_t start = v.first_cell * strides[1] + h.first_cell * strides[2];
      strides[1] *= vertical.stride;
      strides[2] *= horizontal.stride;
      AddCopy(sequence, {.start = {0, start}, .loops = {shape, StridesOf(shape), strides}}, cells,
              conv.image);
    }
  }
}

// The filter's gradient is the image under the result's, where the batch and the input channels
// change places.
Convolution ForFilter(const Convolution& conv) {
  const auto turned = [](const AxisParams& axis) -> AxisParams {
    return {axis.input, axis.taps, axis.output, axis.dilation, axis.stride, axis.pad};
  };
  return {.math = conv.math,
          .batch = conv.input_channels,
          .window = {turned(conv.window.vertical), turned(conv.window.horizontal)},
          .groups = conv.groups,
          .input_channels = conv.batch,
          .output_channels = conv.output_channels};
}

void AddFilterGradient(Sequence& sequence, const Convolution& conv, const GemmSettings& settings) {
  Convolution turned = ForFilter(conv);
  turned.image = sequence.Scratch(FactorsOf(conv.math), conv.image.count);
  turned.filter = sequence.Scratch(FactorsOf(conv.math), conv.result.count);
  turned.result = sequence.Scratch(conv.filter.dtype, conv.filter.count);
  const auto between = [](const Array& array, int64_t first, int64_t last) {
    return Shape{first, array.count / first / last, last};
  };
  AddTranspose(sequence, between(conv.image, conv.batch, conv.input_channels), {2, 1, 0},
               conv.image, turned.image);
  AddTranspose(sequence, between(conv.result, conv.batch, conv.outputs()), {1, 0, 2}, conv.result,
               turned.filter);
  AddGemm(sequence, turned.Forward(), settings);
  AddTranspose(sequence, between(conv.filter, conv.input_channels, conv.outputs()), {1, 0, 2},
               turned.result, conv.filter);
}

}  // namespace

Candidates BackwardCandidates(const Problem& problem, Gpu& gpu, const Convolution& conv) {
  if (conv.computes == Convolution::kFilter) {
    return GemmCandidates(problem, gpu, ForFilter(conv).Forward(),
                          [conv](Sequence& sequence, const GemmSettings& settings) {
                            AddFilterGradient(sequence, conv, settings);
                          });
  }
  const std::vector<Phase> rows = PhasesOf(conv.window.vertical),
                           columns = PhasesOf(conv.window.horizontal);
  if (rows.empty() || columns.empty()) {
    return {CandidateOf("weir:zeros", problem, gpu,
                        [conv](Sequence& sequence) { sequence.Clear(conv.image); })};
  }
  // The phase with the most cells has the most tiles, which bound the splits.
  const auto widest = [](const std::vector<Phase>& phases) {
    return std::ranges::min(phases, {}, &Phase::first_cell);
  };
  return GemmCandidates(problem, gpu, ConvolutionOf(conv, widest(rows), widest(columns)).Forward(),
                        [conv](Sequence& sequence, const GemmSettings& settings) {
                          AddImageGradient(sequence, conv, settings);
                        });
}

}  // namespace weir::cuda
