// Ops that sample an image at any points.

#include <algorithm>
#include <cmath>

#include "weir/ops/host/host_rows.h"
#include "weir/ops/host/images/families.h"

namespace weir::host {
namespace {

// One image of a batch. What lies beyond it has the value `outside`.
struct Sampler {
  Sampler(const HostCall& call, int64_t image, bool nearest, float outside)
      : height(call.shape(0)[1]),
        width(call.shape(0)[2]),
        channels(call.shape(0)[3]),
        cells(&call.in<float>(0)[image * height * width * channels]),
        nearest(nearest),
        outside(outside) {}

  // Null beyond the image.
  const float* At(float y, float x) const {
    const bool inside =
        y >= 0 && x >= 0 && y < static_cast<float>(height) && x < static_cast<float>(width);
    return inside ? cells + (std::min(static_cast<int64_t>(y), height - 1) * width +
                             std::min(static_cast<int64_t>(x), width - 1)) *
                                channels
                  : nullptr;
  }

  void Sample(float y, float x, float* to) const {
    const float top = nearest ? std::round(y) : std::floor(y),
                left = nearest ? std::round(x) : std::floor(x);
    const float down = nearest || !std::isfinite(y) ? 0 : y - top,
                right = nearest || !std::isfinite(x) ? 0 : x - left;
    const float bottom = down == 0 ? top : top + 1, far = right == 0 ? left : left + 1;
    const float* corners[] = {At(top, left), At(top, far), At(bottom, left), At(bottom, far)};
    for (int64_t i = 0; i < channels; ++i) {
      const auto value = [&](int corner) {
        return corners[corner] != nullptr ? corners[corner][i] : outside;
      };
      const auto between = [](float a, float b, float share) {
        return share == 0 ? a : a + (b - a) * share;
      };
      to[i] = between(between(value(0), value(1), right), between(value(2), value(3), right), down);
    }
  }

  int64_t height;
  int64_t width;
  int64_t channels;
  const float* cells;
  bool nearest;
  float outside;
};

struct Cropping {
  bool nearest;
  float outside;
};

Params ParseCropping(AttrReader& attrs) {
  return Params::Of(Cropping{ParseChoice(attrs, "method", {"bilinear", "nearest"}) == 1,
                             attrs.Get<float>("extrapolation_value")});
}

Status InferCrops(Inference& node) {
  WEIR_ASSIGN_OR_RETURN(const Shape boxes, Expect(node, 1, "the boxes", {kAny, 4}));
  WEIR_ASSIGN_OR_RETURN(const Shape count, Expect(node, 2, "the boxes' images", {boxes[0]}));
  WEIR_RETURN_IF_ERROR(InferResampled(node, 3));
  node.AddOutput(kFloat32, Joined(count, AxesFrom(node.TakeOutputs()[0].shape, 1)));
  return {};
}

// Where cell `i` of `count` lies, if they reach from `first` to `last` as fractions of the image.
float PlaceInBox(int64_t i, int64_t count, float first, float last, int64_t size) {
  const auto extent = static_cast<float>(size - 1);
  return count > 1 ? first * extent + static_cast<float>(i) *
                                          ((last - first) * extent / static_cast<float>(count - 1))
                   : 0.5F * (first + last) * extent;
}

Status CropBoxes(const HostCall& call) {
  const auto [nearest, outside] = call.params<Cropping>();
  const Shape& shape = call.output(0).shape();
  float* to = call.out<float>(0).data();
  for (int64_t box = 0; box < shape[0]; ++box) {
    const int32_t index = call.in<int32_t>(2)[box];
    if (index < 0 || index >= call.shape(0)[0])
      return InvalidArgument("box ", box, " is in image ", index, ", not in [0, ", call.shape(0)[0],
                             ")");
    const Sampler image(call, index, nearest, outside);
    const float* edges = &call.in<float>(1)[4 * box];
    for (int64_t cell = 0; cell < shape[1] * shape[2]; ++cell, to += shape[3]) {
      const float y = PlaceInBox(cell / shape[2], shape[1], edges[0], edges[2], image.height),
                  x = PlaceInBox(cell % shape[2], shape[2], edges[1], edges[3], image.width);
      if (y >= 0 && x >= 0 && y <= static_cast<float>(image.height - 1) &&
          x <= static_cast<float>(image.width - 1)) {
        image.Sample(y, x, to);
      } else {
        std::fill_n(to, shape[3], outside);
      }
    }
  }
  return {};
}

struct Warp {
  enum Edge : uint8_t { kConstant, kMirror, kWrap, kNearest };

  bool nearest;
  Edge edge;

  float Within(float place, int64_t cells) const {
    const auto size = static_cast<float>(cells);
    if (edge == kConstant || (place >= 0 && place <= size - 1)) return place;
    if (edge == kMirror) {
      place -= 2 * size * std::floor(place / (2 * size));
      if (place >= size) place = 2 * size - place - 1;
    } else if (edge == kWrap && cells > 1) {
      place -= size * (std::trunc(place / (size - 1)) - (place < 0 ? 1 : 0));
    }
    return std::clamp(place, 0.0F, size - 1);
  }
};

Params ParseWarp(AttrReader& attrs) {
  return Params::Of(Warp{ParseChoice(attrs, "interpolation", {"BILINEAR", "NEAREST"}) == 1,
                         static_cast<Warp::Edge>(ParseChoice(
                             attrs, "fill_mode", {"CONSTANT", "REFLECT", "WRAP", "NEAREST"}))});
}

Status InferWarped(Inference& node) {
  WEIR_RETURN_IF_ERROR(InferResampled(node, 2, node.dtype(0)));
  WEIR_RETURN_IF_ERROR(Expect(node, 1, "the transforms",
                              {node.shape(1).rank() == 2 && node.shape(1)[0] == 1 ? 1
                               : node.shape(1)[0] == kAny ? kAny
                                                          : node.shape(0)[0],
                               8})
                           .status());
  return node.num_inputs() == 4 ? ExpectScalars(node, {3}) : Status();
}

Status WarpImages(const HostCall& call) {
  const auto& warp = call.params<Warp>();
  const Shape& shape = call.output(0).shape();
  float* to = call.out<float>(0).data();
  for (int64_t index = 0; index < shape[0]; ++index) {
    const Sampler image(call, index, warp.nearest,
                        call.num_inputs() == 4 ? call.in<float>(3)[0] : 0);
    const float* matrix = &call.in<float>(1)[call.shape(1)[0] == 1 ? 0 : 8 * index];
    for (int64_t cell = 0; cell < shape[1] * shape[2]; ++cell, to += shape[3]) {
      const int64_t row = cell / shape[2];
      const auto y = static_cast<float>(row), x = static_cast<float>(cell % shape[2]);
      if (const float depth = matrix[6] * x + matrix[7] * y + 1; depth != 0) {
        image.Sample(warp.Within((matrix[3] * x + matrix[4] * y + matrix[5]) / depth, image.height),
                     warp.Within((matrix[0] * x + matrix[1] * y + matrix[2]) / depth, image.width),
                     to);
      } else {
        std::fill_n(to, shape[3], image.outside);
      }
    }
  }
  return {};
}

constexpr OpDef kWarpingOps[] = {
    InFloat32(Computed<InferCrops, CropBoxes>(
        "CropAndResize",
        {"image: T, boxes: float32, box_ind: int32, crop_size: int32 -> crops: float32; method: "
         "string = 'bilinear', extrapolation_value: float = 0",
         kNumbers},
        ParseCropping, {3, 3})),
    InFloat32(Computed<InferWarped, WarpImages>(
        "ImageProjectiveTransformV2",
        {"images: dtype, transforms: float32, output_shape: int32 -> transformed_images: dtype; "
         "interpolation: string, fill_mode: string = 'CONSTANT'",
         kNumbers},
        ParseWarp, {2, 2})),
    InFloat32(Computed<InferWarped, WarpImages>(
        "ImageProjectiveTransformV3",
        {"images: dtype, transforms: float32, output_shape: int32, fill_value: float32 -> "
         "transformed_images: dtype; interpolation: string, fill_mode: string = 'CONSTANT'",
         kNumbers},
        ParseWarp, {2, 2})),
};

}  // namespace

std::span<const OpDef> WarpingOps() { return kWarpingOps; }

}  // namespace weir::host
