// Resizing images. The gradient of the nearest neighbour is lowered to a sum of segments.

#include <string>

#include "absl/strings/substitute.h"
#include "weir/core/errors.h"
#include "weir/ops/cuda/families.h"
#include "weir/ops/cuda/indices.h"
#include "weir/ops/cuda/kernels/resize_params.h"
#include "weir/ops/image.h"

namespace weir::cuda {
namespace {

ResizedAxis ResizedAxisOf(int64_t original, int64_t resized, ResizeAlignment alignment) {
  const bool corners = alignment == ResizeAlignment::kCorners;
  const int64_t inset = corners && resized > 1 ? 1 : 0;
  return {.original = static_cast<int>(original),
          .resized = static_cast<int>(resized),
          .scale = static_cast<float>(original - inset) / static_cast<float>(resized - inset),
          .centre = alignment == ResizeAlignment::kHalfPixel ? 0.5F : 0,
          .corners = corners};
}

Result<std::unique_ptr<Kernel>> PrepareResize(const Problem& problem, Gpu& gpu) {
  const Operand &x = problem.input(0), &y = problem.output(0);
  const bool backward = problem.op() == "ResizeBilinearGrad";
  const Shape& original = (backward ? y : x).shape;
  const Shape& resized = (backward ? x : y).shape;
  const ResizeAlignment alignment = problem.params<ResizeOptions>().alignment;
  const auto size = [&](int axis) { return Divisor(static_cast<int>(y.shape[axis])); };
  const ResizingParams params = {.vertical = ResizedAxisOf(original[1], resized[1], alignment),
                                 .horizontal = ResizedAxisOf(original[2], resized[2], alignment),
                                 .count = CountOf(y.shape),
                                 .height = size(1),
                                 .width = size(2),
                                 .channels = size(3)};
  const std::string entry =
      problem.op() == "ResizeNearestNeighbor"
          ? absl::Substitute("ResizeNearest<$0>", MovedTypes({x.dtype, y.dtype}))
          : absl::Substitute("$0<$1, $2>", problem.op(), TypeOf(x.dtype), TypeOf(y.dtype));
  WEIR_ASSIGN_OR_RETURN(const Function* function, gpu.FunctionFor({"resize.cuh", entry}));
  return MakeKernel({.unread_inputs = {1}}, [=](Stream& stream, const KernelArgs& args) {
    return stream.Launch(*function, GridOf(params.count), params, args.inputs[0], args.outputs[0]);
  });
}

constexpr char kResizeName[] = "weir:resize";

constexpr GpuKernels ResizeRow(std::string_view op) {
  return {.op = op,
          .supports = GivesNoStrings,
          .offer = OfferOne<PrepareResize, kResizeName>,
          .narrowing = {Narrowing::kPasses}};
}

constexpr GpuKernels kResizeRows[] = {
    ResizeRow("ResizeBilinear"),
    ResizeRow("ResizeBilinearGrad"),
    ResizeRow("ResizeNearestNeighbor"),
};

}  // namespace

std::span<const GpuKernels> ResizeKernels() { return kResizeRows; }

}  // namespace weir::cuda
