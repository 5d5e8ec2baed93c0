// Convolution, pooling, matrix products and batch norm, against their definitions.

#include <gtest/gtest.h>
// It needs gtest.h first.
#include <rapidcheck/gtest.h>

#include <limits>

#include "tests/ops/any_window.h"
#include "weir/tests/plans.h"
#include "weir/tests/testing.h"

namespace weir::kernel_testing {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kLayerRounding = 1e-5;  // Relative. Inputs are positive, so that no sum cancels.

using Layers = OpTest;

RC_GTEST_FIXTURE_PROP(Layers, ConvolutionIsASumOverTapsAndChannels, (bool same, bool depthwise)) {
  const Scene scene(same, false);
  const DType dtype = *rc::gen::element(kFloat32, kFloat32, kFloat64);
  const int64_t groups = depthwise ? Between(1, 18) : Between(1, 2);
  const int64_t ins = depthwise ? 1 : Between(1, 4);
  const int64_t outs = Between(1, depthwise ? 2 : 9);
  const Tensor image = Random(dtype, {Between(1, 2), scene.y.image, scene.x.image, groups * ins});
  const Tensor filter = Random(dtype, {scene.y.taps, scene.x.taps, ins, groups * outs});

  const Shape shape{image.shape()[0], scene.y.outputs(), scene.x.outputs(), groups * outs};
  const Tensor expected = Generate(dtype, shape, [&](const Index& at) {
    double sum = 0;
    scene.ForEachTap(at, [&](int64_t i, int64_t j, int64_t row, int64_t column) {
      for (int64_t c = 0; c < ins; ++c) {
        sum +=
            At(image, {at[0], row, column, at[3] / outs * ins + c}) * At(filter, {i, j, c, at[3]});
      }
    });
    return sum;
  });
  const ConvOptions options{
      {scene.y.stride, scene.x.stride}, scene.padding, {scene.y.dilation, scene.x.dilation}};
  const Output conv =
      depthwise
          ? DepthwiseConv2D(In(image), filter.Reshaped({scene.y.taps, scene.x.taps, groups, outs}),
                            options)
          : Conv2D(In(image), filter, options);
  Require(Computes(conv, {expected}, kLayerRounding));
}

RC_GTEST_FIXTURE_PROP(Layers, PoolingLeavesPaddingOut, (bool average, bool same)) {
  const Scene scene(same || average, true);
  const DType dtype = *rc::gen::element(kFloat32, kFloat32, average ? kFloat64 : kInt8);
  const int64_t channels = *rc::gen::element(0, 0, 60) + Between(1, 20);
  const Tensor image =
      Random(dtype, {Between(1, 2), scene.y.image, scene.x.image, channels}, -100, -1);
  const Shape shape{image.shape()[0], scene.y.outputs(), scene.x.outputs(), image.shape()[3]};
  const Tensor expected = Generate(dtype, shape, [&](const Index& at) {
    double sum = 0, count = 0, most = -kInfinity;
    scene.ForEachTap(at, [&](int64_t, int64_t, int64_t row, int64_t column) {
      const double cell = At(image, {at[0], row, column, at[3]});
      std::tie(sum, count, most) = std::tuple(sum + cell, count + 1, std::max(most, cell));
    });
    return average ? sum / count : most;
  });
  const PoolOptions options{
      {scene.y.taps, scene.x.taps}, Extent2{scene.y.stride, scene.x.stride}, scene.padding};
  const Output pool = (average ? AvgPool : MaxPool)(In(image), options);
  Require(Computes(pool, {expected}, kLayerRounding));
}

RC_GTEST_FIXTURE_PROP(Layers, AProductIsASumOverTheInnerAxis, (bool flip_a, bool flip_b)) {
  const DType dtype = *rc::gen::element(kFloat32, kFloat32, kFloat64, kInt32, kInt64);
  const int64_t rows = Between(1, 9), depth = Between(0, 20), columns = Between(1, 35);
  const Tensor a = Random(dtype, flip_a ? Shape{depth, rows} : Shape{rows, depth});
  const Tensor b = Random(dtype, flip_b ? Shape{columns, depth} : Shape{depth, columns});
  const Tensor expected = Generate(dtype, {rows, columns}, [&](const Index& at) {
    double sum = 0;
    for (int64_t k = 0; k < depth; ++k) {
      sum += At(a, flip_a ? Index{k, at[0]} : Index{at[0], k}) *
             At(b, flip_b ? Index{at[1], k} : Index{k, at[1]});
    }
    return sum;
  });
  Require(Computes(MatMul(In(a), b, {flip_a, flip_b}), {expected}, kLayerRounding));
}

RC_GTEST_FIXTURE_PROP(Layers, TransposedConvolutionIsTheAdjoint, (bool same, bool nchw)) {
  const Scene scene(same, false);
  const DType dtype = *rc::gen::element(kFloat32, kFloat64);
  const int64_t groups = Between(1, 2), ins = Between(1, 4);
  const Shape shape{Between(1, 2), scene.y.image, scene.x.image, groups * ins};
  const Tensor filter = Random(dtype, {scene.y.taps, scene.x.taps, ins, groups * Between(1, 5)});
  const ConvOptions options{{scene.y.stride, scene.x.stride},
                            scene.padding,
                            {scene.y.dilation, scene.x.dilation},
                            nchw ? kNCHW : kNHWC};
  const Output x =
      nchw ? Transpose(In(Random(dtype, shape)), {0, 3, 1, 2}) : In(Random(dtype, shape));
  const Output conv = Conv2D(x, filter, options);
  const Output y = In(Random(dtype, conv.shape()));
  const Output back = ConvTranspose2D(y, filter, ShapeOf(x), options);
  const auto dots =
      Must(Session(graph_).Run({}, {Sum(conv * y, {0, 1, 2, 3}), Sum(x * back, {0, 1, 2, 3})}));
  Require(Near(dots[0], dots[1], 1e-4));
}

TEST_F(Layers, AVolumeIsConvolvedAndPooledAlongItsDepthToo) {
  const Tensor volume = Random(kFloat32, {2, 5, 3, 4, 3});
  const Tensor filter = Random(kFloat32, {2, 3, 1, 3, 8});
  const auto windows = [&](int64_t channels, const auto& add) {
    return Generate(kFloat32, {2, 2, 1, 4, channels}, [&](const Index& at) {
      double result = 0;
      ForEachIndex({2, 3}, [&](const Index& tap) {
        result = add(result, Index{at[0], 2 * at[1] + tap[0], tap[1], at[3], at[4]}, tap);
      });
      return result;
    });
  };
  const Tensor sums = windows(8, [&](double sum, Index cell, const Index& tap) {
    const int64_t out = cell[4];
    for (cell[4] = 0; cell[4] < 3; ++cell[4])
      sum += At(volume, cell) * At(filter, {tap[0], tap[1], 0, cell[4], out});
    return sum;
  });
  EXPECT_TRUE(Computes(Conv3D(In(volume), filter, {.strides = {2, 1, 1}}), {sums}, kLayerRounding));
  const Tensor maxima = windows(3, [&](double most, const Index& cell, const Index&) {
    return std::max(most, At(volume, cell));
  });
  EXPECT_TRUE(Computes(MaxPool3D(In(volume), {.window = {2, 3, 1}}), {maxima}));
  const Tensor means = windows(
      3, [&](double mean, const Index& cell, const Index&) { return mean + At(volume, cell) / 6; });
  EXPECT_TRUE(Computes(AvgPool3D(In(volume), {.window = {2, 3, 1}}), {means}, kLayerRounding));
}

TEST_F(Layers, ABatchOfProductsBroadcasts) {
  const Tensor a = Random(kFloat32, {2, 1, 4, 3});
  const Tensor b = Random(kFloat32, {5, 4, 6});
  const Tensor expected = Generate(kFloat32, {2, 5, 3, 6}, [&](const Index& at) {
    double sum = 0;
    for (int64_t k = 0; k < 4; ++k) sum += At(a, {at[0], 0, k, at[2]}) * At(b, {at[1], k, at[3]});
    return sum;
  });
  EXPECT_TRUE(Computes(BatchMatMul(In(a), b, {.transpose_a = true}), {expected}, kLayerRounding));
  EXPECT_TRUE(Fails(BatchMatMul(Unfed({2, 3, 3}), Unfed({4, 3, 3})), "[2,3,3], [4,3,3]"));
}

TEST_F(Layers, EinsumSumsOverTheLettersThatTheResultLacks) {
  const auto shape_of = [](std::string_view letters) {
    Shape shape;
    for (const char letter : letters) shape.push_back(letter - 'a' + 2);
    return shape;
  };
  const auto check = [&](const std::string& equation, std::string_view a, std::string_view b,
                         std::string_view out) {
    const Tensor x = Random(kFloat32, shape_of(a));
    const Tensor y = b == "-" ? Tensor::Scalar(1.0F) : Random(kFloat32, shape_of(b));
    std::string letters(out);
    for (const char letter : std::string(a) + std::string(b)) {
      if (letter != '-' && letters.find(letter) == std::string::npos) letters += letter;
    }
    const Tensor expected = Generate(kFloat32, shape_of(out), [&](const Index& kept) {
      double sum = 0;
      ForEachIndex(shape_of(letters.substr(out.size())), [&](Index all) {
        all.insert(all.begin(), kept.begin(), kept.end());
        const auto pick = [&](std::string_view wanted) {
          Index index;
          for (const char letter : wanted == "-" ? "" : wanted)
            index.push_back(all[letters.find(letter)]);
          return index;
        };
        sum += At(x, pick(a)) * At(y, pick(b));
      });
      return sum;
    });
    const Output fed = Unfed(Shape::UnknownRank());
    const Output result = b == "-" ? Einsum(equation, {fed}) : Einsum(equation, {fed, y});
    return Near(Must(Session(graph_).Run({{fed, x}}, {result}))[0], expected, kLayerRounding);
  };
  EXPECT_TRUE(check("ab,cb->ca", "ab", "cb", "ca"));
  EXPECT_TRUE(check("abcd,aecd->acbe", "abcd", "aecd", "acbe"));
  EXPECT_TRUE(check("...c,cd->...d", "abc", "cd", "abd"));
  EXPECT_TRUE(check("...cd,d...->c...", "abcd", "db", "cab"));
  EXPECT_TRUE(check("aab,cd->ad", "aab", "cd", "ad"));
  EXPECT_TRUE(check("aba->", "aba", "-", ""));
  EXPECT_TRUE(check("a...c->c...", "abc", "-", "cb"));

  EXPECT_TRUE(Fails(Einsum("ab,bc", {Unfed({2, 3}), Unfed({3, 4})}), "must be like"));
  const Output x = Unfed(Shape::UnknownRank());
  EXPECT_THAT(Session(graph_).Run({{x, RandomFloats({2, 3})}},
                                  {Einsum("ab,ab->", {x, RandomFloats({3, 2})})}),
              FailsWith("'a' has both size 2 and size 3"));
}

TEST_F(Layers, MaxPoolKeepsInfinityAndNan) {
  constexpr float kLow = -std::numeric_limits<float>::infinity();
  const auto pool = [&](std::initializer_list<float> cells) {
    return MaxPool(In(Tensor::Of(cells, {1, 1, 4, 1})), {.window = {1, 2}});
  };
  EXPECT_TRUE(Computes(pool({kLow, kLow, kLow, 1}), {Tensor::Of({kLow, 1.0F}, {1, 1, 2, 1})}));
  EXPECT_TRUE(Computes(pool({NAN, 1, 2, NAN}), {Tensor::Of({NAN, NAN}, {1, 1, 2, 1})}));
}

TEST_F(Layers, MaxPoolFindsNanAtEveryTapOfEveryChannel) {
  for (const int64_t taps : {4, 5}) {
    // Each window has NaN in two channels of three, at a tap that varies.
    const Tensor image = Generate(kFloat32, {1, taps, taps, 83}, [&](const Index& at) {
      return at[3] % 3 != 0 && (at[1] + at[3]) % taps == at[2] ? NAN : static_cast<double>(at[2]);
    });
    const Tensor expected = Generate(kFloat32, {1, taps, 1, 83}, [&](const Index& at) {
      return at[3] % 3 != 0 ? NAN : static_cast<double>(taps - 1);
    });
    EXPECT_TRUE(Computes(MaxPool(In(image), {.window = {1, taps}}), {expected}));
  }
}

TEST_F(Layers, AFusedEpilogueGivesWhatItsOpsDoEvenForNanAndInfinity) {
  const Output x = Unfed({2, 12, 12, 16});
  const Output fed_filter = Unfed({3, 3, 16, 16});
  const Output residual = Neg(x);
  const auto swish = [](const Input& y) { return y * Sigmoid(y); };
  const auto leaky = [](const Input& y) { return LeakyRelu(y, {0.3F}); };
  const std::vector<Output (*)(const Input&)> activations = {Relu,    Relu6, leaky, Elu,
                                                             Sigmoid, Tanh,  swish};
  const Output dense = MatMul(Reshape(x, {-1, 16}), RandomFloats({16, 16}));
  const std::vector<Output> sums = {
      Conv2D(x, RandomFloats({1, 1, 16, 16})) + RandomFloats({16}) + residual,
      Conv2D(x, fed_filter, {.padding = kSame}) + x,
      DepthwiseConv2D(x, RandomFloats({3, 3, 16, 1})) + RandomFloats({16}),
      Reshape(residual, {-1, 16}) + dense,
  };
  const Session reference = ReferenceSession(graph_);
  for (const int threads : {1, 3}) {
    const Session session(graph_, {.threads = threads});
    for (const Output& sum : sums) {
      for (const auto activation : activations) {
        const Output y = Neg(activation(sum));
        for (const double odd : {0.5, double{NAN}, kInfinity}) {
          Tensor image = RandomFloats(x.shape());
          Must(image.mutable_view<float>())(1, 10, 5, 3) = static_cast<float>(odd);
          const std::vector<Feed> feeds = {{x, image},
                                           {fed_filter, RandomFloats(fed_filter.shape())}};
          ASSERT_TRUE(Close(Must(session.Run(feeds, {y}))[0], Must(reference.Run(feeds, {y}))[0]))
              << y.name() << " with " << odd;
        }
      }
    }
  }
}

TEST_F(Layers, NchwIsNhwcTransposed) {
  const Output image = In(RandomFloats({2, 4, 5, 6}));
  const Output filter = In(RandomFloats({2, 3, 2, 4}));
  const auto layers = [&](const Output& x, DataFormat format) {
    const ExplicitPadding padding{1, 0, 2, 1};
    return AvgPool(Conv2D(x, filter, {{2, 1}, padding, {1, 2}, format}),
                   {{1, 2}, {}, kSame, format});
  };
  const auto fetched =
      Must(Session(graph_).Run({}, {Transpose(layers(image, kNCHW), {0, 2, 3, 1}),
                                    layers(Transpose(image, {0, 2, 3, 1}), kNHWC)}));
  EXPECT_EQ(fetched[0].shape(), (Shape{2, 3, 3, 4}));
  EXPECT_TRUE(Close(fetched[0], fetched[1]));
}

TEST_F(Layers, BatchNormScalesAndShiftsEachChannel) {
  const Output x = Unfed(Shape::UnknownRank());
  const Output y = BatchNorm(x, {2.0, 3.0}, {10.0, 20.0}, {1.0, -1.0}, {3.0, 8.0},
                             {.epsilon = 1, .format = kNCHW});
  const Session session(graph_);
  const auto fetched =
      Must(session.Run({{x, Tensor::Of({1.F, 5.F, 2.F, -1.F}, {1, 2, 1, 2})}}, {y}));
  EXPECT_TRUE(Close(fetched[0], Tensor::Of({10.F, 14.F, 23.F, 20.F}, {1, 2, 1, 2})));
  EXPECT_THAT(session.Run({{x, RandomFloats({1, 1, 2, 2})}}, {y}), FailsWith("has 1 channel but"));
}

TEST_F(Layers, BadWindowsAndShapesAreNamed) {
  const Output image = Unfed({1, 4, 4, 6});
  EXPECT_TRUE(Fails(Conv2D(image, Unfed({1, 1, 4, 4})), "has 6 channels but the filter expects 4"));
  EXPECT_TRUE(Fails(Conv2D(image, Unfed({1, 1, 2, 4})), "4 outputs do not divide into 3 groups"));
  EXPECT_TRUE(Fails(DepthwiseConv2D(image, Unfed({1, 1, 3, 2})), "the filter expects 3"));
  EXPECT_TRUE(
      Fails(Conv2D(image, Unfed({7, 1, 6, 1})), "spans 7 cells but the image's height is 4"));
  EXPECT_TRUE(Fails(Conv2D(image, Unfed({1, 0, 6, 1})), "the window's width is 0"));
  EXPECT_TRUE(
      Fails(Conv2D(image, Unfed({1, 1, 6, 1}), {.strides = {0, 1}}), "'strides' is [1,0,1,1]"));
  EXPECT_TRUE(Fails(MaxPool(Unfed({4, 4, 6}), {}), "must have 4 axes"));
  EXPECT_TRUE(Fails(MaxPool(image, {.window = {2, 2}, .padding = ExplicitPadding{2}}), "narrower"));
  EXPECT_TRUE(
      Fails(AvgPool(image, {.window = {2, 2}, .padding = ExplicitPadding{1}}), "SAME or VALID"));
  EXPECT_TRUE(Fails(MatMul(Unfed({3}), Unfed({3, 1})), "must be matrices"));
}

}  // namespace
}  // namespace weir::kernel_testing
