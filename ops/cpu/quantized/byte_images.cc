// Pooling of images of bytes, and the change of a colour image to NHWC.

#include <algorithm>
#include <memory>
#include <vector>

#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/simd/byte_loops.h"
#include "weir/ops/geometry/window.h"

namespace weir::cpu {
namespace {

std::unique_ptr<Kernel> ByteMaxima(const Problem& problem, ThreadPool& pool) {
  const WindowGeometry geometry = GeometryOf(problem);
  const Sweep height = geometry.height, width = geometry.width;
  const int64_t channels = geometry.in_channels, line_bytes = width.input * channels;
  const WorkSplit split =
      SplitByBytes(pool, geometry.batch * height.output, geometry.taps() * width.output * channels);
  return KernelOf([=, &pool, loops = FindByteLoops()](const KernelArgs& args) {
    split.Run(pool, [&](int, int64_t begin, int64_t end) {
      uint8_t* maxima = args.output<uint8_t>(0) + begin * width.output * channels;
      for (int64_t line = begin; line < end; ++line) {
        const int64_t y = line % height.output, lines = height.end_tap(y) - height.first_tap(y);
        const int64_t top =
            line / height.output * height.input + height.cell(y, height.first_tap(y));
        for (int64_t x = 0; x < width.output; ++x, maxima += channels) {
          const int64_t left = std::max<int64_t>(width.cell(x, 0), 0);
          const int64_t right = std::min(width.cell(x, width.size), width.input);
          loops.maxima({args.input<uint8_t>(0) + top * line_bytes + left * channels, lines,
                        line_bytes, right - left, channels},
                       maxima);
        }
      }
    });
    return Status();
  });
}

// Each thread adds up some pixels of each image, which are then most likely in its own cache.
std::unique_ptr<Kernel> ByteMeans(const Problem& problem, ThreadPool& pool) {
  const Shape& shape = problem.input(0).shape;
  const int64_t batch = shape[0], pixels = shape[1] * shape[2], channels = shape[3];
  const WorkSplit split = SplitByBytes(pool, pixels, 2 * batch * channels);
  const int64_t each = RoundedUp(batch * channels, kCacheLine);
  const auto run = [=, &pool, how = problem.params<Quantization>(),
                    loops = FindByteLoops()](const KernelArgs& args) {
    auto* totals = static_cast<int64_t*>(args.scratch);
    split.Run(pool, [&](int part, int64_t begin, int64_t end) {
      std::fill_n(totals + part * each, each, 0);
      for (int64_t image = 0; image < batch; ++image) {
        loops.add_up(args.input<uint8_t>(0) + (image * pixels + begin) * channels, end - begin,
                     channels, totals + part * each + image * channels);
      }
    });
    const double factor = double{how.scale} / static_cast<double>(pixels);
    for (int64_t i = 0; i < batch * channels; ++i) {
      int64_t total = -how.zero * pixels;
      for (int part = 0; part < split.parts(); ++part) total += totals[part * each + i];
      args.output<float>(0)[i] = static_cast<float>(static_cast<double>(total) * factor);
    }
    return Status();
  };
  return KernelOf(run, split.parts() * each * sizeof(int64_t));
}

void OfferByteMaxima(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  if (problem.input(0).shape.num_elements() != 0) OfferMade<ByteMaxima>(problem, pool, candidates);
}

void OfferColoursLast(const Problem& problem, ThreadPool& /*pool*/, Candidates& candidates) {
  const Shape& shape = problem.input(0).shape;
  if (ToIntegers(*problem.input(1).constant->held()) != std::vector<int64_t>{0, 2, 3, 1} ||
      shape[1] != 3 || problem.input(0).dtype != kUInt8)
    return;
  const auto run = [batch = shape[0], pixels = shape[2] * shape[3],
                    loops = FindByteLoops()](const KernelArgs& args) {
    for (int64_t at = 0; at < batch * 3 * pixels; at += 3 * pixels)
      loops.interleave_three(args.input<uint8_t>(0) + at, pixels, pixels,
                             args.output<uint8_t>(0) + at);
    return Status();
  };
  candidates.push_back({.name = "weir:colours_last",
                        .prepare = [=] { return KernelOf(run); },
                        .cost = Cost::kSuited});
}

constexpr CpuKernels kByteImageRows[] = {
    {"Transpose", OfferColoursLast, false, {kUInt8, kInt32, kInt64}},
    {"MaxPool", OfferByteMaxima, false, {kUInt8}},
    {"_MeanOfBytes", OfferMade<ByteMeans>}};

}  // namespace

std::span<const CpuKernels> ByteImageKernels() { return kByteImageRows; }

}  // namespace weir::cpu
