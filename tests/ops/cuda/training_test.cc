// What training needs of the GPU, against the CPU.

#include "tests/ops/cuda/gpu_session.h"
#include "weir/tests/plans.h"

namespace weir {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

class GpuTraining : public GpuSession {
 protected:
  // The gradients of `y`, from a random one of its own.
  std::vector<Output> Back(const Output& y, const std::vector<Output>& xs) {
    return Gradients({y}, xs, {.seeds = {Floats(y.shape())}});
  }

  // Takes three steps on each device, and returns the GPU's plan.
  PlanView ExpectSameTraining(const Output& step) {
    const Session cpu(graph), gpu(graph, {.device = kGpu});
    for (int i = 0; i < 3; ++i) {
      for (const Session& session : {cpu, gpu}) {
        const Status status = session.Run(feeds, {}, {step}).status();
        EXPECT_TRUE(status.ok()) << status;
      }
    }
    EXPECT_FALSE(cpu.store().names().empty());
    EXPECT_EQ(gpu.store().names(), cpu.store().names());
    for (const std::string& name : cpu.store().names()) {
      SCOPED_TRACE(name);
      const Tensor value = *gpu.store().Get(name);
      EXPECT_EQ(value.device(), kGpu);
      ExpectClose(value, *cpu.store().Get(name), 1e-4F);
    }
    return ViewFor(gpu, feeds, {.targets = {step}});
  }
};

// Those are products, convolutions, poolings, their gradients and the optimiser's updates.
testing::Matcher<const PlanView&> KeepsHeavyStepsOffTheHost() {
  const auto heavy = ContainsRegex("MatMul|Conv|Pool|Apply|Scatter|Grad");
  return testing::AllOf(HasStep({.op = heavy, .device = kGpu}),
                        HasNoStep({.op = heavy, .device = kCpu}));
}

TEST_F(GpuTraining, ConvolutionsHaveBothGradients) {
  const Output x = Floats({2, 6, 7, 4}), filter = Floats({3, 2, 2, 6}), each = Floats({2, 3, 4, 2});
  ExpectLikeCpu(Back(Conv2D(x, filter, {.strides = {2, 3}, .padding = kSame}), {x, filter}));
  ExpectLikeCpu(Back(DepthwiseConv2D(x, each, {.dilations = {2, 1}}), {x, each}));
  const Output none = Floats({0, 6, 7, 4});
  ExpectLikeCpu(Back(Conv2D(none, filter), {filter}));
}

TEST_F(GpuTraining, APoolingsGradientGoesToTheFirstMaximum) {
  const Output x = Cast(Fed(Random<int>({2, 5, 7, 3}, 0, 3)), kFloat32);
  ExpectLikeCpu(Back(MaxPool(x, {{3, 2}, Extent2{2, 1}, kSame}), {x}));
  ExpectLikeCpu(Back(AvgPool(x, {{3, 3}, Extent2{2, 4}, kSame}), {x}));
  const Output nans = Fed(Tensor::Of<float>({1, NAN, NAN, 2, -INFINITY, -INFINITY}, {1, 1, 6, 1}));
  ExpectLikeCpu(Back(MaxPool(nans, {{1, 2}, Extent2{}}), {nans}));
}

TEST_F(GpuTraining, ImagePrimitives) {
  const image::WindowOptions window{{3, 2}, {2, 1}, ExplicitPadding{1, 2, 0, 1}, {1, 2}};
  const Output x = Floats({2, 3, 6, 5}), bytes = Fed(Random<uint8_t>({4, 5}, 0, 256));
  const Output columns = image::Im2Col(x, window);
  const Output pooled = image::MaxPool(x, {{3, 3}, Extent2{2, 2}, kSame});
  ExpectLikeCpu({columns, Back(columns, {x})[0], pooled, Back(pooled, {x})[0],
                 image::Pad(x, {1, 0, 2, 3}), image::Crop(x, {1, 2, 0, 3}),
                 image::Crop(bytes, {0, 1, 2, 0}), image::Pad(Floats({0, 2}), {1, 1, 1, 1})});
}

TEST_F(GpuTraining, BatchNormHasItsStatisticsAndGradients) {
  const Output x = Fed(Random({3, 4, 5, 6}, 9, 11)), scale = Floats({6}), offset = Floats({6});
  const auto [y, mean, variance] = BatchNormTraining(x, scale, offset);
  ExpectLikeCpu({y, mean, variance}, 1e-4F);
  ExpectLikeCpu(Back(y, {x, scale, offset}), 1e-4F);
  const Output frozen = BatchNorm(x, scale, offset, Floats({6}), Fed(Random({6}, 1, 2)));
  ExpectLikeCpu(Back(frozen, {x, scale, offset}), 1e-4F);
}

TEST_F(GpuTraining, MasksLogarithmsAndSplits) {
  const Output x = Floats({3, 8});
  const Output y = Fed(Tensor::Of<float>({NAN, -1, 0, 1, 0.5, -0.5, 2, 0}, {8}));
  const auto [loss, backprop] = SparseSoftmaxCrossEntropyWithLogits(x * 50, Indices({3}, 8));
  ExpectLikeCpu({Select(GreaterEqual(x, y), x * 2, 0), Less(x, y), Equal(y, 0), Log(Abs(y)),
                 LogSoftmax(x), loss, backprop, Split(x, 2, 1)[1], SplitBySizes(x, {0, 3}, 0)[1],
                 Unstack(x, 3)[2]});
}

TEST_F(GpuTraining, GathersAlongAnyAxis) {
  const Output x = Floats({2, 3, 5, 2});
  ExpectLikeCpu({Gather(x, Indices({4, 2}, 2)), Gather(x, Indices({}, 5), {.axis = 2}),
                 Gather(x, Indices({2, 7}, 5), {.axis = 2, .batch_axes = 1}),
                 Gather(Fed(Random<int16_t>({9}, 0, 999)), Fed(Random<int64_t>({3}, 0, 9)))},
                /*tolerance=*/0);
}

TEST_F(GpuTraining, LongSumsHaveTheCpusBits) {
  const Output flat = Fed(Tensor::Of(std::vector<float>(30'000, 917.3F), {10'000, 3}));
  ExpectLikeCpu(
      {Mean(flat, 0), Mean(flat, 1), UnsortedSegmentSum(Floats({390, 2}), Indices({390}, 3), 3)},
      0);
}

TEST_F(GpuTraining, ScattersAddInTheCpusOrder) {
  // Enough ids that the sort crosses blocks. The negative ones are dropped.
  ExpectLikeCpu({UnsortedSegmentSum(Floats({1100, 2}), Fed(Random<int32_t>({1100}, -2, 40)), 50),
                 UnsortedSegmentSum(Floats({0, 2}), Indices({0}, 1), 3)},
                /*tolerance=*/0);
  const Output table = Variable(graph, "table", Random({6, 3}));
  const Output ids = Indices({2, 4}, 5);
  ExpectSameTraining(ScatterSub(ScatterAdd(ScatterUpdate(table, ids, Floats({2, 4, 3})), ids, 1),
                                ids, Floats({2, 4, 3})));
}

TEST_F(GpuTraining, ABadLabelIsNamedAndChangesNoVariable) {
  const Output labels = Indices({4}, 3);
  const Output logits = nn::Dense("dense", 3)(Floats({4, 2}));
  const Output step = nn::Minimize(nn::SoftmaxCrossEntropy(logits, labels), nn::Adam());
  const Session session(graph, {.device = kGpu});
  const auto state = [&] {
    return session.store().Get("dense/kernel")->ToString() +
           session.store().Get("optimizer/step")->ToString();
  };
  for (int i = 0; i < 3; ++i) ASSERT_TRUE(session.Run(feeds, {}, {step}).ok());
  const std::string before = state();
  const Tensor good = std::exchange(feeds[0].value, Tensor::Of({0, 1, 7, -1}, {4}));
  EXPECT_THAT(session.Run(feeds, {}, {step}).status().message(),
              HasSubstr("labels[2] is 7, not in [0, 3)"));
  EXPECT_EQ(state(), before);
  EXPECT_THAT(ErrorOf({Gather(logits, labels)}), HasSubstr("indices[2] is 7, not in [0, 4)"));
  feeds[0].value = good;
  EXPECT_TRUE(session.Run(feeds, {}, {step}).ok());
  EXPECT_NE(state(), before);
}

TEST_F(GpuTraining, AConvolutionalNetworkTrainsThere) {
  const Output features =
      MaxPool(Relu(nn::Conv2D("conv", 3, {3, 3})(Floats({4, 6, 6, 1}))), {{2, 2}});
  const Output logits = nn::Dense("dense", 3)(nn::Flatten(nn::BatchNorm("norm")(features)));
  const Output loss = nn::SoftmaxCrossEntropy(logits, Indices({4}, 3));
  EXPECT_THAT(ExpectSameTraining(nn::Minimize(loss, nn::AdamW{.epsilon = 1e-3})),
              KeepsHeavyStepsOffTheHost());
}

TEST_F(GpuTraining, AnLstmTrainsThere) {
  const Output bytes = Indices({2, 2}, 5);
  const Output hidden = nn::Lstm("lstm", 3)(nn::Embedding("embedding", 5, 3)(bytes)).outputs;
  const Output loss = nn::SoftmaxCrossEntropy(nn::Dense("output", 5)(hidden), Indices({2, 2}, 5));
  const nn::Sgd sgd{.rate = 0.5, .momentum = 0.9, .nesterov = true};
  EXPECT_THAT(ExpectSameTraining(nn::Minimize(loss, sgd, {.clip_norm = 0.1})),
              KeepsHeavyStepsOffTheHost());
}

TEST_F(GpuTraining, ExpertsTrainThereThoughOneHasNoRows) {
  const Output choice = Indices({7}, 2);
  std::vector<Output> rows = DynamicPartition(Floats({7, 2}), choice, 3);
  for (int k = 0; k < 3; ++k) rows[k] = Tanh(nn::Dense("expert" + std::to_string(k), 1)(rows[k]));
  const Output y = DynamicStitch(DynamicPartition({0, 1, 2, 3, 4, 5, 6}, choice, 3), rows);
  const Output step = nn::Minimize(nn::MeanSquaredError(y, Floats({7, 1})), nn::Sgd{.rate = 0.5});
  EXPECT_THAT(ExpectSameTraining(step), KeepsHeavyStepsOffTheHost());
}

}  // namespace
}  // namespace weir
