// The greatest value in each window, where more is asked than a pooling gives.

#include <algorithm>
#include <limits>

#include "weir/ops/geometry/window.h"
#include "weir/ops/host/host_rows.h"
#include "weir/ops/host/images/families.h"

namespace weir::host {
namespace {

// Calls visit(cell of the result, tap, pixel of the input), for each tap that is on the input.
Status ForEachTap(const HostCall& call, const Window& window, const Shape& taps,
                  const auto& visit) {
  const Shape& image = call.shape(0);
  WEIR_ASSIGN_OR_RETURN(const Sweep down, window.Slide(0, image[1], taps[0]));
  WEIR_ASSIGN_OR_RETURN(const Sweep across, window.Slide(1, image[2], taps[1]));
  for (int64_t cell = 0; cell < image[0] * down.output * across.output; ++cell) {
    const int64_t x = cell % across.output, y = cell / across.output % down.output,
                  top = cell / across.output / down.output * image[1];
    for (int64_t i = down.first_tap(y); i < down.end_tap(y); ++i) {
      for (int64_t j = across.first_tap(x); j < across.end_tap(x); ++j)
        visit(cell, i * taps[1] + j, (top + down.cell(y, i)) * image[2] + across.cell(x, j));
    }
  }
  return {};
}

Window ParseImageWindow(AttrReader& attrs, const Window::Names& names) {
  Window window = Window::Parse(attrs, names, 2);
  if (window.format != kNHWC) attrs.Fail("data_format", "must be NHWC");
  return window;
}

Params ParseDilation(AttrReader& attrs) {
  return Params::Of(ParseImageWindow(attrs, {"", "strides", "rates"}));
}

Result<Shape> DilatedShape(const Inference& node) {
  WEIR_ASSIGN_OR_RETURN(const Shape images, Expect(node, 0, "the images", Shape::UnknownSizes(4)));
  WEIR_ASSIGN_OR_RETURN(const Shape filter, Expect(node, 1, "the filter", {kAny, kAny, images[3]}));
  return node.params<Window>().OutputShape(images, filter, filter[2]);
}

Status Dilate(const HostCall& call) {
  const int64_t channels = call.shape(0)[3];
  const std::span images = call.in<float>(0), filter = call.in<float>(1);
  const std::span result = call.out<float>(0);
  std::ranges::fill(result, std::numeric_limits<float>::lowest());
  return ForEachTap(call, call.params<Window>(), call.shape(1),
                    [&](int64_t cell, int64_t tap, int64_t pixel) {
                      for (int64_t i = 0; i < channels; ++i)
                        result[cell * channels + i] =
                            std::max(result[cell * channels + i],
                                     images[pixel * channels + i] + filter[tap * channels + i]);
                    });
}

struct IndexedPool {
  Window window;
  DType indices;
  bool counts_images;
};

Params ParseIndexedPool(AttrReader& attrs) {
  return Params::Of(IndexedPool{ParseImageWindow(attrs, Window::kPooling),
                                ParseDType(attrs, "Targmax", kIndices),
                                attrs.Get<bool>("include_batch_in_index")});
}

Status InferIndexedPool(Inference& node) {
  const auto& pool = node.params<IndexedPool>();
  WEIR_ASSIGN_OR_RETURN(const Shape images, Expect(node, 0, "the images", Shape::UnknownSizes(4)));
  WEIR_ASSIGN_OR_RETURN(const Shape shape,
                        pool.window.OutputShape(images, pool.window.sizes(), images[3]));
  node.AddOutput(node.dtype(0), shape);
  node.AddOutput(pool.indices, shape);
  return {};
}

Status PoolWithIndices(const HostCall& call) {
  const auto& pool = call.params<IndexedPool>();
  const int64_t channels = call.shape(0)[3],
                period = AxesFrom(call.shape(0), pool.counts_images ? 0 : 1).num_elements();
  const std::span images = call.in<float>(0);
  const std::span result = call.out<float>(0);
  std::ranges::fill(result, std::numeric_limits<float>::lowest());
  Ints winners(result.size(), -1);
  WEIR_RETURN_IF_ERROR(ForEachTap(call, pool.window, pool.window.sizes(),
                                  [&](int64_t cell, int64_t /*tap*/, int64_t pixel) {
                                    for (int64_t to = cell * channels, from = pixel * channels;
                                         to < (cell + 1) * channels; ++to, ++from) {
                                      if (winners[to] >= 0 && !(images[from] > result[to]))
                                        continue;
                                      result[to] = images[from];
                                      winners[to] = from % period;
                                    }
                                  }));
  return call.GiveIntegers(1, winners);
}

// Those that float32 holds exactly.
constexpr DTypeSet kPixels = {kFloat32, kFloat16, kBFloat16, kInt8, kUInt8, kInt16, kUInt16};

constexpr OpDef kMaximaOps[] = {
    InFloat32(Computed<InferWithShape<DilatedShape>, Dilate>(
        "Dilation2D",
        {"input: T, filter: T -> output: T; strides: [int], rates: [int], padding: string",
         kPixels},
        ParseDilation)),
    InFloat32(Computed<InferIndexedPool, PoolWithIndices>(
        "MaxPoolWithArgmax",
        {"input: T -> output: T, argmax: Targmax; ksize: [int], strides: [int], Targmax: type = "
         "int64, padding: string, include_batch_in_index: bool = false",
         kPixels},
        ParseIndexedPool)),
};

}  // namespace

std::span<const OpDef> MaximaOps() { return kMaximaOps; }

}  // namespace weir::host
