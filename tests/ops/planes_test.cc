#include <gtest/gtest.h>
// It needs gtest.h first.
#include <rapidcheck/gtest.h>

#include <limits>
#include <map>

#include "tests/ops/any_window.h"
#include "weir/tests/testing.h"

namespace weir::kernel_testing {
namespace {

using Planes = OpTest;

image::WindowOptions OptionsOf(const Scene& scene) {
  return {{scene.y.taps, scene.x.taps},
          {scene.y.stride, scene.x.stride},
          scene.padding,
          {scene.y.dilation, scene.x.dilation}};
}

// Whole numbers, so that sums are exact and maxima tie.
Tensor Whole(DType dtype, const Shape& shape) {
  const Tensor random = Random(kFloat64, shape, -4, 4, static_cast<int>(Between(0, 1000)));
  return Generate(dtype, shape, [&](const Index& at) { return std::floor(At(random, at)); });
}

double Dot(const Tensor& a, const Tensor& b) {
  double sum = 0;
  ForEachIndex(a.shape(), [&](const Index& at) { sum += At(a, at) * At(b, at); });
  return sum;
}

// Wide enough for whole vectors of taps and of cells.
Scene WideScene(bool same, bool pooling) {
  return {same, pooling, /*widest_image=*/40, /*widest_window=*/19};
}

RC_GTEST_FIXTURE_PROP(Planes, Im2ColHasARowForEachWindow, (bool same)) {
  const Scene scene = WideScene(same, false);
  const DType dtype = *rc::gen::element(kFloat32, kFloat64, kInt8, kFloat16);
  const Tensor x = Whole(dtype, {Between(1, 2), Between(1, 2), scene.y.image, scene.x.image});
  const int64_t taps = scene.y.taps * scene.x.taps;
  const Shape shape{x.shape()[0], scene.y.outputs() * scene.x.outputs(), x.shape()[1] * taps};
  const Tensor expected = Generate(dtype, shape, [&](const Index& at) {
    const int64_t row = scene.y.cell(at[1] / scene.x.outputs(), at[2] % taps / scene.x.taps);
    const int64_t column = scene.x.cell(at[1] % scene.x.outputs(), at[2] % scene.x.taps);
    return scene.y.has(row) && scene.x.has(column) ? At(x, {at[0], at[2] / taps, row, column}) : 0;
  });
  Require(Near(Must(image::Im2Col(x, OptionsOf(scene))), expected));
  Require(Computes(image::Im2Col(In(x), OptionsOf(scene)), {expected}));
}

RC_GTEST_FIXTURE_PROP(Planes, Col2ImIsTheAdjointOfIm2Col, (bool same)) {
  const Scene scene = WideScene(same, false);
  const DType dtype = *rc::gen::element(kFloat32, kFloat64);
  const int64_t rank = Between(2, 4);
  const Shape plane =
      rank == 2 ? Shape{scene.y.image, scene.x.image} : Shape{2, scene.y.image, scene.x.image};
  const Tensor x = Whole(dtype, rank == 4 ? Shape{2, 2, plane[1], plane[2]} : plane);
  const Tensor columns = Must(image::Im2Col(x, OptionsOf(scene)));
  const Tensor y = Whole(dtype, columns.shape());
  const Tensor back = Must(image::Col2Im(y, plane, OptionsOf(scene)));
  RC_ASSERT(back.shape() == x.shape());
  RC_ASSERT(Dot(columns, y) == Dot(x, back));
  Require(Computes(image::Col2Im(In(y), plane, OptionsOf(scene)), {back}));
}

RC_GTEST_FIXTURE_PROP(Planes, ConvolutionIsIm2ColAndAProduct, (bool same)) {
  const Scene scene(same, false);
  const image::WindowOptions options = OptionsOf(scene);
  const Output x = In(Whole(kFloat32, {1, 3, scene.y.image, scene.x.image}));
  const Output filter = In(Whole(kFloat32, {3, scene.y.taps, scene.x.taps, 4}));
  const Output product = BatchMatMul(image::Im2Col(x, options), Reshape(filter, {-1, 4}));
  const Output conv = Conv2D(Transpose(x, {0, 2, 3, 1}), Transpose(filter, {1, 2, 0, 3}),
                             {options.strides, options.padding, options.dilations});
  const auto fetched = Must(Session(graph_).Run({}, {product, Reshape(conv, {1, -1, 4})}));
  Require(Near(fetched[0], fetched[1]));
}

RC_GTEST_FIXTURE_PROP(Planes, PoolingAndItsGradientFindTheFirstMaximum, (bool same)) {
  const Scene scene = WideScene(same, true);
  const DType dtype = *rc::gen::element(kFloat32, kFloat64);
  const image::PoolOptions options{
      {scene.y.taps, scene.x.taps}, Extent2{scene.y.stride, scene.x.stride}, scene.padding};
  const Tensor x = Whole(dtype, {2, scene.y.image, scene.x.image});
  const Tensor dy = Whole(dtype, {2, scene.y.outputs(), scene.x.outputs()});
  std::map<Index, double> gradients;
  const Tensor maxima = Generate(dtype, dy.shape(), [&](const Index& at) {
    Index best;
    scene.ForEachTap(at, [&](int64_t, int64_t, int64_t row, int64_t column) {
      if (best.empty() || At(x, {at[0], row, column}) > At(x, best)) best = {at[0], row, column};
    });
    gradients[best] += At(dy, at);
    return At(x, best);
  });
  const Tensor dx = Must(image::MaxPoolBackward(x, dy, options));
  Require(Near(Must(image::MaxPool(x, options)), maxima));
  Require(Near(dx, Generate(dtype, x.shape(), [&](const Index& at) { return gradients[at]; })));
  const auto sum = [&](const Tensor& t) {
    return Dot(t, Generate(dtype, t.shape(), [](const Index&) { return 1; }));
  };
  RC_ASSERT(sum(dx) == sum(dy));
  Require(Computes(image::MaxPool(In(x), options), {maxima}));
  Require(Computes(image::MaxPoolBackward(In(x), dy, options), {dx}));
}

RC_GTEST_FIXTURE_PROP(Planes, CroppingUndoesPadding, ()) {
  const DType dtype = *rc::gen::element(kFloat32, kInt64, kUInt8, kBFloat16);
  const ExplicitPadding margins{Between(0, 3), Between(0, 3), Between(0, 3), Between(0, 3)};
  const Tensor x = Whole(dtype, {Between(1, 3), Between(1, 9), Between(1, 9)});
  const Tensor padded = Must(image::Pad(x, margins));
  Require(Near(Must(image::Crop(padded, margins)), x));
  Require(Computes(
      Pad(In(x), {{0, 0}, {margins.top, margins.bottom}, {margins.left, margins.right}}, 0),
      {padded}));
  Require(Computes(image::Pad(In(x), margins), {padded}));
  Require(Computes(image::Crop(In(padded), margins), {x}));
}

TEST_F(Planes, NanIsAMaximumAndPaddingLosesToMinusInfinity) {
  constexpr float kLow = -std::numeric_limits<float>::infinity();
  const Tensor x = Tensor::Of({kLow, kLow, NAN, NAN, 7.0F}, {1, 5});
  const image::PoolOptions options{.window = {1, 3}, .padding = ExplicitPadding{.left = 1}};
  EXPECT_TRUE(Near(Must(image::MaxPool(x, options)), Tensor::Of({kLow, NAN}, {1, 2})));
  EXPECT_TRUE(Near(Must(image::MaxPoolBackward(x, Tensor::Of({1.F, 2.F}, {1, 2}), options)),
                   Tensor::Of({1.F, 0.F, 2.F, 0.F, 0.F}, {1, 5})));
}

TEST_F(Planes, AFunctionWritesIntoTheCallersTensorOrSaysWhyNot) {
  const Tensor x = RandomFloats({4, 4});
  const Tensor out = Tensor::Zeros(kFloat32, {2, 2});
  EXPECT_EQ(Must(image::MaxPool(x, {.window = {2, 2}}, out)).data(), out.data());
  EXPECT_THAT(image::Pad(x, {}, x), FailsWith("overlap no input"));
  EXPECT_THAT(image::Pad(x, {}, out), FailsWith("the shape [4,4]"));
  EXPECT_THAT(image::Crop(x, {3, 2}), FailsWith("cannot crop 5 cells from 4"));
  EXPECT_THAT(image::Pad(x, {-1}), FailsWith("margins from 0"));
  EXPECT_THAT(image::Im2Col(RandomFloats({4}), {}),
              FailsWith("[H,W], [C,H,W] or [N,C,H,W], not [4]"));
  EXPECT_THAT(image::Col2Im(x, {3, 3}, {.window = {2, 3}}),
              FailsWith("the shape [2,6], not [4,4]"));
  EXPECT_THAT(image::MaxPoolBackward(x, x, {.window = {2, 2}}),
              FailsWith("the shape [2,2], not [4,4]"));
  EXPECT_THAT(image::MaxPool(Tensor::Zeros(kInt8, {2, 2}), {}), FailsWith("float32 or float64"));
  EXPECT_EQ(image::Im2Col(Unfed({kAny, 3, 8, kAny}), {.window = {2, 2}}).shape(),
            (Shape{kAny, kAny, 12}));
}

}  // namespace
}  // namespace weir::kernel_testing
