#include "weir/tests/ops/gradient_cases.h"
#include "weir/tests/ops/kernel_testing.h"

namespace weir::gradient_testing {
namespace {

using Cases = std::vector<Case>;

Tensor Floats(const Shape& shape, int seed = 0) {
  return kernel_testing::Random(kFloat32, shape, -1, 1, seed);
}

void AddBlocks(Cases& cases) {
  cases.insert(
      cases.end(),
      {
          {"SpaceToDepth", {Reals({1, 2, 4, 2})}, WEIR_FUNCTION(SpaceToDepth(x[0], 2))},
          {"DepthToSpace", {Reals({1, 8, 1, 2})}, WEIR_FUNCTION(DepthToSpace(x[0], 2, kNCHW))},
          Applying("SpaceToBatchND", {Reals({2, 3, 2}), Ints({2}), Ints({1, 2}, {1, 2})}),
          Applying("BatchToSpaceND", {Reals({4, 3, 1}), Ints({2}), Ints({1, 2}, {1, 2})}),
      });
}

void AddResizes(Cases& cases) {
  for (const Attrs& attrs :
       {Attrs(), Attrs{{"align_corners", true}}, Attrs{{"half_pixel_centers", true}}}) {
    for (const Tensor& size : {Ints({5, 2}), Ints({1, 7})}) {
      cases.push_back(Applying("ResizeBilinear", {Reals({2, 3, 4, 2}), size}, attrs, kInFloat32));
      cases.push_back(Applying("ResizeNearestNeighbor", {Reals({2, 3, 4, 2}), size}, attrs));
    }
  }
  cases.push_back(
      Applying("ResizeBilinearGrad", {Floats({1, 3, 2, 2}), Floats({1, 2, 3, 2})}, {}, kInFloat32));
  cases.push_back(Applying("ResizeNearestNeighborGrad", {Reals({1, 3, 2, 2}), Ints({2, 3})}));
}

void AddWindows(Cases& cases) {
  const Shape cells = {2, 1, 1, 5};
  const Attrs norm = {
      {"depth_radius", int64_t{1}}, {"bias", 2.F}, {"alpha", 0.6F}, {"beta", 0.75F}};
  cases.insert(cases.end(),
               {
                   Applying("LRN", {Floats(cells)}, norm, kInFloat32),
                   Applying("LRN", {Floats(cells)}, {{"depth_radius", int64_t{9}}}, kInFloat32),
                   Applying("LRNGrad", {Floats(cells, 1), Floats(cells, 2), Floats(cells, 3)}, norm,
                            kInFloat32),
                   {"ExtractImagePatches",
                    {Reals({2, 4, 3, 2})},
                    WEIR_FUNCTION(ExtractImagePatches(x[0], {{2, 2}, {2, 1}, kSame, {1, 2}}))},
               });
}

void AddPlanes(Cases& cases) {
  const image::WindowOptions window = {{2, 2}, {1, 2}, ExplicitPadding{1, 0, 0, 1}, {2, 1}};
  const image::PoolOptions pool = {{3, 2}, Extent2{2, 1}, kSame};
  for (const Shape& shape : {Shape{3, 3}, Shape{2, 3, 3}, Shape{2, 2, 3, 3}}) {
    cases.insert(
        cases.end(),
        {
            {"WeirIm2Col", {Reals(shape)}, WEIR_FUNCTION(image::Im2Col(x[0], window))},
            // The cells are below the zeros that padding would have.
            {"WeirMaxPool", {Reals(shape, -2, -1)}, WEIR_FUNCTION(image::MaxPool(x[0], pool))},
            {"WeirPad", {Reals(shape)}, WEIR_FUNCTION(image::Pad(x[0], {1, 0, 2, 1}))},
            {"WeirCrop", {Reals(shape)}, WEIR_FUNCTION(image::Crop(x[0], {1, 0, 1, 1}))},
        });
  }
  cases.insert(
      cases.end(),
      {
          {"WeirCol2Im", {Reals({4, 8})}, WEIR_FUNCTION(image::Col2Im(x[0], {2, 3, 3}, window))},
          {"WeirCol2Im", {Reals({2, 4, 4})}, WEIR_FUNCTION(image::Col2Im(x[0], {3, 3}, window))},
          {"WeirMaxPoolBackward",
           {Reals({3, 3}), Reals({2, 3})},
           WEIR_FUNCTION(image::MaxPoolBackward(x[0], x[1], pool))},
      });
}

}  // namespace

std::vector<Case> ImageCases() {
  Cases cases;
  for (const auto add : {AddBlocks, AddResizes, AddWindows, AddPlanes}) add(cases);
  return cases;
}

}  // namespace weir::gradient_testing
