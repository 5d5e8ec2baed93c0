// What the ops promise through a session: lowered ops, halves, and shapes that depend on values.

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <numeric>
#include <vector>

#include "weir/tests/ops/kernel_testing.h"
#include "weir/weir.h"

namespace weir::kernel_testing {
namespace {

// Partitions the data and its row numbers alike, and stitches the parts by those numbers.
Result<std::vector<Tensor>> PartitionAndStitch(const Tensor& data,
                                               const std::vector<int32_t>& choices, int parts) {
  const Graph graph;
  const Output values = Placeholder(graph, "values", data.dtype());
  const Output numbers = Placeholder(graph, "numbers", kInt32, {kAny});
  const Output partitions = Placeholder(graph, "partitions", kInt32, {kAny});
  const Output stitched = DynamicStitch(DynamicPartition(numbers, partitions, parts),
                                        DynamicPartition(values, partitions, parts));
  std::vector<int32_t> counting(choices.size());
  std::iota(counting.begin(), counting.end(), 0);
  return Session(graph).Run({{values, data},
                             {numbers, Tensor::Of(counting, {std::ssize(counting)})},
                             {partitions, Tensor::Of(choices, {std::ssize(choices)})}},
                            {stitched});
}

RC_GTEST_PROP(PartitionProperty, StitchingUndoesPartitioning, ()) {
  const auto between = [](int low, int high) {
    return rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
  };
  const int count = *between(1, 100), parts = *between(2, 15);
  const DType dtype =
      *rc::gen::element(kFloat32, kFloat64, kFloat16, kInt32, kInt64, kUInt8, kString);
  const Shape shape = *rc::gen::element(Shape{count}, Shape{count, 3}, Shape{count, 2, 5});
  const Tensor data = Random(dtype, shape, 0, 250, *between(0, 1000));
  const auto choices = *rc::gen::container<std::vector<int32_t>>(count, between(0, parts - 1));

  const Result<std::vector<Tensor>> results = PartitionAndStitch(data, choices, parts);
  RC_ASSERT(results.status().message() == "");
  RC_ASSERT(static_cast<bool>(Near((*results)[0], data)));
}

class PipelineTest : public OpTest {
 protected:
  // A fed value is never folded, so the kernels run as they would in a model.
  testing::AssertionResult Gives(Output (*build)(const Output&), const Tensor& input,
                                 const Tensor& expected) {
    const Output x = Unfed(Shape::UnknownRank(), input.dtype());
    const Result<std::vector<Tensor>> results = Session(graph_).Run({{x, input}}, {build(x)});
    if (!results.ok()) return testing::AssertionFailure() << results.status();
    return Near((*results)[0], expected);
  }
};

TEST_F(PipelineTest, TheMeanOfNarrowIntegersDoesNotOverflow) {
  const auto mean = [](const Output& x) { return Mean(x, 0); };
  EXPECT_TRUE(Gives(mean, Tensor::Of<int8_t>({100, 100, -7}, {3}), Tensor::Scalar<int8_t>(64)));
  EXPECT_TRUE(Gives(mean, Tensor::Of<uint8_t>({255, 254}, {2}), Tensor::Scalar<uint8_t>(254)));
  EXPECT_TRUE(Gives(mean, Tensor::Of({INT32_MAX, INT32_MAX}, {2}), Tensor::Scalar(INT32_MAX)));
  EXPECT_TRUE(Gives(mean, Tensor::Of({-3, 0}, {2}), Tensor::Scalar(-1)));
}

TEST_F(PipelineTest, HalvesAreSummedInFloat32) {
  // In float16 a running sum of ones would stop at 2048.
  EXPECT_TRUE(Gives([](const Output& x) { return Sum(x * 2, 0); },
                    Tensor::Of(std::vector(4096, Float16(0.5)), {4096}),
                    Tensor::Scalar(Float16(4096))));
}

TEST_F(PipelineTest, PadWithoutAValueAddsZerosOrEmptyStrings) {
  const auto pad = [](const Output& x) { return Pad(x, {{1, 0}}); };
  EXPECT_TRUE(Gives(pad, Tensor::Of({7}, {1}), Tensor::Of({0, 7}, {2})));
  EXPECT_TRUE(
      Gives(pad, Tensor::Of<std::string>({"7"}, {1}), Tensor::Of<std::string>({"", "7"}, {2})));
}

TEST_F(PipelineTest, ParallelStitchIsAStitch) {
  EXPECT_TRUE(Gives([](const Output& x) { return ParallelDynamicStitch({{2, 0}}, {x}); },
                    Tensor::Of({5, 6}, {2}), Tensor::Of({6, 0, 5}, {3})));
}

TEST_F(PipelineTest, ArithmeticOnShapesFeedsAReshape) {
  const auto flatten = [](const Output& x) {
    const Output batch = StridedSlice(ShapeOf(x), {0}, {1}, {1}, {.shrink_axis_mask = 1});
    return Reshape(x, Stack({batch, -1}));
  };
  const Tensor x = Random(kFloat32, {2, 3, 4});
  EXPECT_TRUE(Gives(flatten, x, x.Reshaped({2, 12})));
}

}  // namespace
}  // namespace weir::kernel_testing
