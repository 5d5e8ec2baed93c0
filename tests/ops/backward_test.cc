// The kernels of the backward pass of convolution, pooling and batch norm, against their
// definitions. Gradient rules are checked against finite differences elsewhere.

#include <gtest/gtest.h>
// It needs gtest.h first.
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "tests/ops/any_window.h"
#include "weir/built_in.h"
#include "weir/graph/builder.h"
#include "weir/graph/node.h"
#include "weir/tests/plans.h"
#include "weir/tests/testing.h"

namespace weir::kernel_testing {
namespace {

constexpr double kRounding = 1e-5;  // Relative. Inputs are positive, so that no sum cancels.

class BackwardPass : public OpTest {
 protected:
  // A node with the attributes of `forward`.
  static Output Like(const Output& forward, const std::string& op,
                     const std::vector<Input>& inputs) {
    return AddNode(*BuiltInOps().Find(op), inputs, GraphAccess::ValueOf(forward).node->attrs);
  }

  Output SizesOf(const Tensor& tensor) const {
    return In(std::vector<int64_t>(tensor.shape().begin(), tensor.shape().end()));
  }

  // Checks the convolution and both its gradients.
  testing::AssertionResult Convolves(const Scene& scene, DType dtype, int64_t batch, int64_t groups,
                                     int64_t ins, int64_t outs, bool depthwise = false) const;
};

// A sum for each element of a tensor. They start at zero.
class Sums {
 public:
  explicit Sums(const Tensor& like)
      : dtype_(like.dtype()), shape_(like.shape()), sums_(like.num_elements()) {}

  double& operator[](const Index& at) {
    int64_t position = 0;
    for (int axis = 0; axis < shape_.rank(); ++axis) position = position * shape_[axis] + at[axis];
    return sums_[position];
  }
  Tensor ToTensor() const { return Vector(dtype_, sums_).Reshaped(shape_); }

 private:
  DType dtype_;
  Shape shape_;
  std::vector<double> sums_;
};

testing::AssertionResult BackwardPass::Convolves(const Scene& scene, DType dtype, int64_t batch,
                                                 int64_t groups, int64_t ins, int64_t outs,
                                                 bool depthwise) const {
  const Tensor x = Random(dtype, {batch, scene.y.image, scene.x.image, groups * ins});
  const Tensor weights = Random(dtype, {scene.y.taps, scene.x.taps, ins, groups * outs});
  const Tensor dy = Random(dtype, {batch, scene.y.outputs(), scene.x.outputs(), groups * outs});
  const double rounding = ins < 16 ? kRounding : 10 * kRounding;  // Winograd's sums do cancel.
  Sums y(dy), dx(x), d_weights(weights);
  ForEachIndex(dy.shape(), [&](const Index& at) {
    scene.ForEachTap(at, [&](int64_t i, int64_t j, int64_t row, int64_t column) {
      for (int64_t c = 0; c < ins; ++c) {
        const Index cell = {at[0], row, column, at[3] / outs * ins + c}, weight = {i, j, c, at[3]};
        y[at] += At(x, cell) * At(weights, weight);
        dx[cell] += At(dy, at) * At(weights, weight);
        d_weights[weight] += At(dy, at) * At(x, cell);
      }
    });
  });

  const Shape shape = depthwise ? Shape{scene.y.taps, scene.x.taps, groups, outs} : weights.shape();
  const Tensor filter = weights.Reshaped(shape);
  const Output forward = (depthwise ? DepthwiseConv2D : Conv2D)(
      In(x), filter,
      {{scene.y.stride, scene.x.stride}, scene.padding, {scene.y.dilation, scene.x.dilation}});
  const std::string op = depthwise ? "DepthwiseConv2dNativeBackprop" : "Conv2DBackprop";
  for (const auto& [output, expected] :
       {std::pair(forward, y.ToTensor()),
        {Like(forward, op + "Input", {SizesOf(x), filter, dy}), dx.ToTensor()},
        {Like(forward, op + "Filter", {x, SizesOf(filter), dy}),
         d_weights.ToTensor().Reshaped(shape)}}) {
    if (testing::AssertionResult result = Computes(output, {expected}, rounding); !result)
      return result;
  }
  return testing::AssertionSuccess();
}

RC_GTEST_FIXTURE_PROP(BackwardPass, EachProductOfAConvolutionGoesBackToBothItsFactors,
                      (bool same)) {
  const int kind = *rc::gen::element(0, 0, 1, 2);
  const bool depthwise = kind == 2;
  Require(Convolves(Scene(same, false), *rc::gen::element(kFloat32, kFloat32, kFloat64),
                    Between(1, 3), depthwise ? Between(1, 10) : 1 + kind,
                    depthwise ? 1 : Between(1, 4), Between(1, kind == 0 ? 19 : 2), depthwise));
}

// These are large enough to be cut into bands, panels and the parts of several threads.
TEST_F(BackwardPass, LargeConvolutionsAreSplitWithoutGapsOrOverlaps) {
  EXPECT_TRUE(Convolves(Scene({21, 3, 1, 1, 1, 1}, {19, 2, 1, 1, 0, 1}), kFloat32, 3, 1, 2, 35));
  EXPECT_TRUE(Convolves(Scene({7, 3, 2, 1, 0, 0}, {6, 3, 1, 1, 0, 0}), kFloat32, 29, 1, 12, 10));
}

TEST_F(BackwardPass, AStridedFilterWithOneTapAndFewChannelsHasTheRightGradient) {
  for (const int64_t groups : {1, 2}) {
    EXPECT_TRUE(
        Convolves(Scene({8, 1, 2, 1, 0, 0}, {8, 1, 2, 1, 0, 0}), kFloat32, 2, groups, 4, 8));
  }
}

// Winograd's kernels take these. The tiles overhang, and a block has rows of several images.
TEST_F(BackwardPass, SmallFiltersWithManyChannelsFollowTheSameDefinition) {
  EXPECT_TRUE(Convolves(Scene({5, 3, 1, 1, 1, 1}, {6, 3, 1, 1, 1, 1}), kFloat32, 2, 1, 16, 48));
  EXPECT_TRUE(Convolves(Scene({4, 3, 1, 1, 0, 0}, {3, 3, 1, 1, 2, 0}), kFloat32, 29, 1, 32, 16));
}

// The tiles overhang, and the channels make a whole group and a part of one.
TEST_F(BackwardPass, AConstantFilterTakesItsEpilogueAndNeitherHidesNorSpreadsNan) {
  const Output x = Unfed({kAny, kAny, kAny, 80});
  const Output filter = In(Random(kFloat32, {3, 3, 80, 80}, -0.1, 0.1));
  const Output bias = In(RandomFloats({80}));
  for (const auto activation : {Relu6, Tanh, StopGradient}) {
    const Output conv = Conv2D(x, filter, {.padding = kSame}), y = activation(conv + bias + x);
    // Fetching the convolution keeps the epilogue out of it.
    const Plan direct =
        Must(Session(graph_, {.direct_convolution = true}).Compile({{x}, {y, conv}}));
    for (const auto& [shape, threads] : {std::pair(Shape{1, 8, 8, 80}, 1),
                                         {{1, 8, 8, 80}, 16},
                                         {{3, 18, 15, 80}, 1},
                                         {{3, 15, 18, 80}, 3},
                                         {{1, 30, 31, 80}, 64}}) {
      const Plan plan =
          Must(Session(graph_, {.threads = threads, .tuning = Tuning::kOff}).Compile({{x}, {y}}));
      EXPECT_THAT(ViewOf(plan, {shape}), HasStep({.kernel = testing::HasSubstr("winograd")}));
      EXPECT_THAT(ViewOf(direct, {shape}), HasNoStep({.kernel = testing::HasSubstr("winograd")}));
      for (const float odd : {0.5F, NAN, -INFINITY}) {
        Tensor images = RandomFloats(shape);
        Must(images.mutable_view<float>())(0, 4, 2, 3) = odd;
        EXPECT_TRUE(Close(Must(plan.Run({images}))[0], Must(direct.Run({images}))[0]))
            << shape << " with " << odd;
      }
    }
  }
}

// The filter is fed, as it changes in training. float64 has only the reference kernels.
TEST_F(BackwardPass, OwnConvolutionsTakeTheirEpilogueAndNeitherHideNorSpreadNan) {
  for (const auto& [channels, kernel] : {std::pair(10, "weir:tiles"), {16, "weir:winograd"}}) {
    const Output x = Unfed({3, 18, 15, channels}), filter = Unfed({3, 3, channels, channels});
    const Tensor bias = RandomFloats({channels});
    const auto passes = [&](DType dtype) {
      const auto cast = [&](const Output& y) { return y.dtype() == dtype ? y : Cast(y, dtype); };
      const Output images = cast(x), weights = cast(filter);
      const Output conv = Conv2D(images, weights, {.padding = kSame});
      std::vector<Output> all = Gradients({conv}, {images, weights}, {.seeds = {images}});
      all.push_back(Relu(conv + cast(In(bias)) + images));
      return all;
    };
    std::vector<Output> exact = passes(kFloat64);
    for (Output& output : exact) output = Cast(output, kFloat32);
    const Session reference = ReferenceSession(graph_);

    for (const int threads : {1, 3}) {
      const Session session(graph_, {.threads = threads});
      const Plan plan = Must(session.Compile({{x, filter}, passes(kFloat32)}));
      const PlanView steps = ViewOf(plan, {x.shape(), filter.shape()});
      EXPECT_THAT(steps, HasSteps(3));
      EXPECT_THAT(steps, HasSteps(3, {.kernel = kernel}));
      for (const float odd : {0.5F, NAN}) {
        Tensor images = Random(kFloat32, x.shape(), -0.2, 0.2);
        Must(images.mutable_view<float>())(2, 9, 5, 3) = odd;
        const Tensor weights = RandomFloats(filter.shape());
        const auto actual = Must(plan.Run({images, weights}));
        const auto expected = Must(reference.Run({{x, images}, {filter, weights}}, exact));
        for (int i = 0; i < 3; ++i) EXPECT_TRUE(Close(actual[i], expected[i])) << kernel << odd;
      }
    }
  }
}

TEST_F(BackwardPass, ANetworksGradientsAreOneSegmentAndRepeatWithAnyNumberOfThreads) {
  const Output x = Unfed({kAny, 12, 12, 3});
  const std::vector<Output> weights = {Unfed({3, 3, 3, 16}), Unfed({16}), Unfed({16}),
                                       Unfed({3, 3, 16, 16}), Unfed({1, 1, 16, 8})};
  Output y = BatchNormTraining(Conv2D(x, weights[0]), weights[1], weights[2]).normalized;
  y = MaxPool(Conv2D(Tanh(y), weights[3], {.padding = kSame}), {{3, 3}, Extent2{2, 2}});
  y = AvgPool(Conv2D(y, weights[4], {.strides = {2, 2}}), {{2, 2}});
  PlanSpec spec{weights, Gradients({Mean(y, {0, 1, 2, 3})}, weights)};
  spec.feeds.push_back(x);
  std::vector<Shape> shapes(weights.size());
  std::ranges::transform(weights, shapes.begin(), &Output::shape);
  shapes.push_back({70, 12, 12, 3});
  std::vector<Tensor> inputs(shapes.size());
  std::ranges::transform(shapes, inputs.begin(), RandomFloats);

  const Plan alone = Must(Session(graph_, {.threads = 1}).Compile(spec));
  EXPECT_EQ(ViewOf(alone, shapes).segments, 1);
  const std::vector<Tensor> expected = Must(alone.Run(inputs));
  for (const int threads : {2, 3, 16, 64}) {
    const auto run = [&] {
      return Must(Must(Session(graph_, {.threads = threads}).Compile(spec)).Run(inputs));
    };
    const std::vector<Tensor> first = run(), second = run();
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(Close(first[i], expected[i])) << threads << " threads";
      EXPECT_EQ(Elements(first[i]), Elements(second[i])) << threads << " threads";
    }
  }
}

// The images have few values, so that maxima tie, and among them are NaN and -infinity.
RC_GTEST_FIXTURE_PROP(BackwardPass, MaxPoolingRoutesThroughTheFirstMaximum, (bool same)) {
  const Scene scene(same, true);
  const DType dtype = *rc::gen::element(kFloat32, kFloat32, kFloat64);
  const Shape shape{Between(1, 3), scene.y.image, scene.x.image, Between(1, 20)};
  const Tensor dice = Random(kInt32, shape, 0, 20);
  const Tensor x = Generate(dtype, shape, [&](const Index& at) {
    const double die = At(dice, at);
    return die == 0   ? NAN
           : die < 10 ? -std::numeric_limits<double>::infinity()
                      : std::floor(die / 4);
  });
  const Output forward = MaxPool(
      In(x),
      {{scene.y.taps, scene.x.taps}, Extent2{scene.y.stride, scene.x.stride}, scene.padding});
  const Tensor dy = Random(dtype, forward.shape()), ddx = Random(dtype, shape);

  Sums y(dy), dx(x), ddy(dy);
  ForEachIndex(dy.shape(), [&](const Index& at) {
    Index best;
    scene.ForEachTap(at, [&](int64_t, int64_t, int64_t row, int64_t column) {
      const Index cell = {at[0], row, column, at[3]};
      if (best.empty() || At(x, cell) > At(x, best) ||
          std::isnan(At(x, cell)) > std::isnan(At(x, best))) {
        best = cell;
      }
    });
    y[at] = At(x, best);
    dx[best] += At(dy, at);
    ddy[at] = At(ddx, best);
  });
  const Tensor maxima = y.ToTensor();
  Require(Computes(forward, {maxima}));
  Require(Computes(Like(forward, "MaxPoolGrad", {In(x), maxima, dy}), {dx.ToTensor()}, kRounding));
  Require(Computes(Like(forward, "MaxPoolGradGrad", {In(x), maxima, ddx}), {ddy.ToTensor()}));
}

RC_GTEST_FIXTURE_PROP(BackwardPass, AveragePoolingSharesOutAmongTheCellsOnTheImage, ()) {
  const Scene scene(true, true);
  const DType dtype = *rc::gen::element(kFloat32, kFloat64);
  const Tensor x = Random(dtype, {Between(1, 2), scene.y.image, scene.x.image, Between(1, 20)});
  const Output forward = AvgPool(
      In(x), {{scene.y.taps, scene.x.taps}, Extent2{scene.y.stride, scene.x.stride}, kSame});
  const Tensor dy = Random(dtype, forward.shape());
  Sums dx(x);
  ForEachIndex(dy.shape(), [&](const Index& at) {
    std::vector<Index> cells;
    scene.ForEachTap(at, [&](int64_t, int64_t, int64_t row, int64_t column) {
      cells.push_back({at[0], row, column, at[3]});
    });
    for (const Index& cell : cells) dx[cell] += At(dy, at) / static_cast<double>(cells.size());
  });
  Require(Computes(Like(forward, "AvgPoolGrad", {SizesOf(x), dy}), {dx.ToTensor()}, kRounding));
}

// float64 has only the reference kernels, which finite differences check.
TEST_F(BackwardPass, VolumesHaveTheSameGradientsInBothPrecisions) {
  const auto gradients = [&](DType dtype) {
    const Output x = In(Random(dtype, {2, 5, 4, 6, 3})),
                 filter = In(Random(dtype, {2, 3, 2, 3, 5}));
    const Output conv = Conv3D(x, filter, {{2, 1, 2}, kSame, {1, 2, 1}});
    const Pool3DOptions options{{2, 3, 2}, Extent3{1, 2, 2}, kSame};
    const std::vector<Output> ys = {conv, AvgPool3D(x, options), MaxPool3D(x, options)};
    return Must(Session(graph_).Run({}, Gradients(ys, {x, filter})));
  };
  const std::vector<Tensor> narrow = gradients(kFloat32), wide = gradients(kFloat64);
  for (const int i : {0, 1}) {
    const auto element = [&](const Index& at) { return At(wide[i], at); };
    EXPECT_TRUE(Near(narrow[i], Generate(kFloat32, wide[i].shape(), element), kRounding));
  }
}

// The mean over the pixels of value(pixel), for each channel.
Tensor PerChannel(const Tensor& images, const std::function<double(const Index&)>& value) {
  const Shape& shape = images.shape();
  return Generate(images.dtype(), {shape[3]}, [&](const Index& channel) {
    double sum = 0;
    ForEachIndex({shape[0], shape[1], shape[2]},
                 [&](const Index& at) { sum += value({at[0], at[1], at[2], channel[0]}); });
    return sum / static_cast<double>(shape[0] * shape[1] * shape[2]);
  });
}

// From a few channels, which share a vector, to more than a line holds.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization): that would only fail the test.
const Shape kNormShapes[] = {{2, 3, 1, 1}, {5, 40, 30, 10}, {3, 7, 5, 37}, {2, 2, 3, 600}};

TEST_F(BackwardPass, BatchStatisticsAreAccurateFarFromZero) {
  for (const Shape& shape : kNormShapes) {
    const Tensor x = Random(kFloat32, shape, 1000, 1010);
    const double count = static_cast<double>(shape[0] * shape[1] * shape[2]);
    const Tensor mean = PerChannel(x, [&](const Index& at) { return At(x, at); });
    const auto centred = [&](const Index& at) { return At(x, at) - At(mean, {at[3]}); };
    const Tensor variance = PerChannel(
        x, [&](const Index& at) { return std::pow(centred(at), 2) * count / (count - 1); });
    const Tensor scale = Random(kFloat32, {shape[3]}, 1, 2),
                 offset = Random(kFloat32, {shape[3]}, 9, 10);
    const Tensor y = Generate(kFloat32, shape, [&](const Index& at) {
      const double deviation = std::sqrt(At(variance, {at[3]}) * (count - 1) / count + 0.5);
      return centred(at) / deviation * At(scale, {at[3]}) + At(offset, {at[3]});
    });

    const Output fed = Unfed(shape);
    const BatchStatistics batch = BatchNormTraining(fed, scale, offset, {.epsilon = 0.5});
    for (const int threads : {1, 3}) {
      const auto fetched =
          Must(Session(graph_, {.threads = threads})
                   .Run({{fed, x}}, {batch.normalized, batch.mean, batch.variance}));
      EXPECT_TRUE(Near(fetched[0], y, 1e-4));
      EXPECT_TRUE(Near(fetched[1], mean, kRounding));
      EXPECT_TRUE(Near(fetched[2], variance, kRounding));
    }
  }
}

TEST_F(BackwardPass, TheGradientOfBatchNormFollowsItsFormula) {
  for (const Shape& shape : kNormShapes) {
    for (const bool training : {false, true}) {
      // With these ranges no difference cancels.
      const Tensor dy = Random(kFloat32, shape, 1, 2), x = Random(kFloat32, shape, 5, 6, 1);
      const Tensor scale = Random(kFloat32, {shape[3]}), mean = Random(kFloat32, {shape[3]}, 0, 1);
      const Tensor variance = Random(kFloat32, {shape[3]}, 2, 3);
      const auto inverse = [&](const Index& at) {
        return 1 / std::sqrt(At(variance, {at[3]}) + 0.5);
      };
      const auto unit = [&](const Index& at) {
        return (At(x, at) - At(mean, {at[3]})) * inverse(at);
      };
      const double count = static_cast<double>(shape[0] * shape[1] * shape[2]);
      const Tensor d_offset = PerChannel(x, [&](const Index& at) { return count * At(dy, at); });
      const Tensor d_scale =
          PerChannel(x, [&](const Index& at) { return count * At(dy, at) * unit(at); });
      const Tensor dx = Generate(kFloat32, shape, [&](const Index& at) {
        const double through_statistics = At(d_offset, {at[3]}) + unit(at) * At(d_scale, {at[3]});
        return (At(dy, at) - training * through_statistics / count) * At(scale, {at[3]}) *
               inverse(at);
      });
      const Output gradient =
          AddNode(*BuiltInOps().Find("FusedBatchNormGrad"), {In(dy), x, scale, mean, variance},
                  {{"epsilon", 0.5F}, {"is_training", training}});
      const Tensor none = Tensor::Zeros(kFloat32, {0});
      EXPECT_TRUE(Computes(gradient, {dx, d_scale, d_offset, none, none}, kRounding));
    }
  }
}

TEST_F(BackwardPass, AnEmptyBatchGivesTheWeightsZeros) {
  const Output x = Unfed({kAny, 4, 4, 2}), filter = In(RandomFloats({3, 3, 2, 2}));
  const Output scale = In(RandomFloats({2})), offset = In(RandomFloats({2}));
  const Output y =
      MaxPool(BatchNormTraining(Conv2D(x, filter), scale, offset).normalized, {{2, 2}});
  const auto gradients = Must(Session(graph_).Run({{x, Tensor::Zeros(kFloat32, {0, 4, 4, 2})}},
                                                  Gradients({y}, {filter, scale, offset})));
  for (int i = 0; const Output& weight : {filter, scale, offset}) {
    EXPECT_TRUE(Near(gradients[i++], Tensor::Zeros(kFloat32, weight.shape())));
  }
}

TEST_F(BackwardPass, AGradientOfTheWrongShapeIsNamed) {
  const Output x = Unfed({1, 4, 4, 2}), dy = Unfed({1, 3, 3, 2});
  const Output conv = Conv2D(x, Unfed({3, 3, 2, 2})), pool = MaxPool(x, {{2, 2}});
  EXPECT_TRUE(Fails(Like(conv, "Conv2DBackpropFilter", {x, In({3, 3, 2, 2}), dy}),
                    "convolving [1,4,4,2] would give [1,2,2,2], not [1,3,3,2]"));
  EXPECT_TRUE(Fails(Like(conv, "Conv2DBackpropFilter", {x, In({3, 3}), dy}), "must have 4 axes"));
  EXPECT_TRUE(Fails(Like(pool, "MaxPoolGrad", {x, dy, dy}), "pooling [1,4,4,2] would give"));
  EXPECT_TRUE(Fails(Like(pool, "AvgPoolGrad", {In({4, 4}), dy}), "a list of 4 sizes"));
  EXPECT_TRUE(Fails(BatchNormTraining(Unfed({1, 1, 1, 2}, kFloat64), Unfed({2}), Unfed({2})).mean,
                    "the scale must be float64"));
}

}  // namespace
}  // namespace weir::kernel_testing
