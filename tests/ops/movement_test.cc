// The ops that reshape, slice, join, pad, transpose, partition and stitch.

#include <algorithm>
#include <limits>
#include <numeric>

#include "weir/ops/partition.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reshape.h"
#include "weir/ops/slice.h"
#include "weir/tests/ops/kernel_testing.h"

namespace weir::kernel_testing {
namespace {

constexpr DType kEachStorage[] = {kUInt8, kFloat16, kFloat32, kInt64, kString};
constexpr int64_t kHuge = std::numeric_limits<int64_t>::max();

using ReshapeTest = OpTest;

TEST_F(ReshapeTest, ReshapeFillsInOneSize) {
  EXPECT_EQ(Reshape(Unfed({2, 3, 4}), {-1, 8}).shape(), Shape({3, 8}));
  EXPECT_EQ(Reshape(Unfed({kAny, 3, 4}), {-1, 12}).shape(), Shape({kAny, 12}));
  EXPECT_EQ(Reshape(Unfed({1, 1}), {}).shape(), Shape());
  EXPECT_EQ(Reshape(Unfed({0, 3}), {-1, 6}).shape(), Shape({0, 6}));
  EXPECT_EQ(Reshape(Unfed({0, 3}), {-1, 0}).shape(), Shape({3, 0}));
  EXPECT_EQ(Reshape(Unfed({6}), Unfed({2}, kInt32)).shape(), Shape({kAny, kAny}));
}

TEST_F(ReshapeTest, ReshapeRefusesAShapeThatDoesNotFit) {
  const Output x = Unfed({2, 3});
  EXPECT_TRUE(Fails(Reshape(x, {2, 4}), "[2,4] does not fit 6 elements"));
  EXPECT_TRUE(Fails(Reshape(x, {-1, 4}), "[-1,4] does not fit 6 elements"));
  EXPECT_TRUE(Fails(Reshape(x, {-1, -1}), "more than one -1"));
  EXPECT_TRUE(Fails(Reshape(x, {-2, 3}), "a size below -1"));
  EXPECT_TRUE(Fails(Reshape(x, {kHuge, kHuge}), "too large"));
  EXPECT_TRUE(Fails(Reshape(x, Unfed({1000000000}, kInt32)), "the highest rank is 254"));
}

TEST_F(ReshapeTest, SqueezeAndExpandDimsRemoveAndAddUnitAxes) {
  EXPECT_EQ(Squeeze(Unfed({1, 3, 1})).shape(), Shape({3}));
  EXPECT_EQ(Squeeze(Unfed({kAny, 3, 1}), {0}).shape(), Shape({3, 1}));
  EXPECT_FALSE(Squeeze(Unfed({kAny, 1})).shape().has_rank());
  EXPECT_TRUE(Fails(Squeeze(Unfed({1, 3}), {-1}), "axis -1 has the size 3, not 1"));
  EXPECT_EQ(ExpandDims(Unfed({kAny, 3}), -1).shape(), Shape({kAny, 3, 1}));
  EXPECT_EQ(ExpandDims(Unfed({2, 3}), 0).shape(), Shape({1, 2, 3}));
  EXPECT_TRUE(Fails(ExpandDims(Unfed({2}), 2), "axis 2 is not in [-2, 2)"));
  EXPECT_TRUE(Fails(ExpandDims(Unfed({2}), {0, 1}), "must be a scalar"));
}

TEST_F(ReshapeTest, ShapeOfGivesTheSizes) {
  const Output x = In(Tensor::Zeros(kString, {4, 0, 2}));
  EXPECT_TRUE(Computes(ShapeOf(x), {Tensor::Of({4, 0, 2}, {3})}));
  EXPECT_TRUE(Computes(ShapeOf(x, kInt64), {Tensor::Of<int64_t>({4, 0, 2}, {3})}));
  EXPECT_EQ(ShapeOf(Unfed(Shape::UnknownRank())).shape(), Shape({kAny}));
  EXPECT_TRUE(Fails(ShapeOf(Unfed({int64_t{1} << 31})), "int32 cannot hold the size 2147483648"));
}

using CopyTest = OpTest;

TEST_F(CopyTest, SliceTakesAWindow) {
  for (const DType dtype : kEachStorage) {
    const Tensor x = Random(dtype, {4, 5, 23});
    const Tensor expected = Generate(
        dtype, {2, 4, 11}, [&](const Index& i) { return At(x, {i[0] + 1, i[1] + 1, i[2] + 7}); });
    EXPECT_TRUE(Computes(Slice(In(x), {1, 1, 7}, {2, -1, 11}), {expected}));
  }
  EXPECT_EQ(Slice(Unfed(Shape::UnknownRank()), {1, 1}, {2, -1}).shape(), Shape({2, kAny}));
  EXPECT_EQ(Slice(Unfed({4}), {4}, {-1}).shape(), Shape({0}));
  EXPECT_TRUE(Fails(Slice(Unfed({4}), {2}, {3}), "begin 2 and size 3 reach outside axis 0"));
  EXPECT_TRUE(Fails(Slice(Unfed({4}), {kHuge}, {kHuge}), "reach outside"));
  EXPECT_TRUE(Fails(Slice(Unfed({4}), {-1}, {1}), "reach outside"));
  EXPECT_TRUE(Fails(Slice(Unfed({4, 4}), {0}, {1}), "begin must have the shape [2]"));
}

// Python's range(size)[begin:end:step], by walking.
std::vector<int32_t> PythonSlice(int size, int begin, int end, int step) {
  std::vector<int32_t> taken;
  begin += begin < 0 ? size : 0;
  end += end < 0 ? size : 0;
  for (int i = step > 0 ? std::max(begin, 0) : std::min(begin, size - 1);
       i >= 0 && i < size && (step > 0 ? i < end : i > end); i += step) {
    taken.push_back(i);
  }
  return taken;
}

TEST_F(CopyTest, StridedSliceBoundsActAsInPython) {
  const Output x = In({0, 1, 2, 3, 4});
  for (const int step : {1, 2, 7, -1, -3}) {
    for (const int begin : {-7, -5, -1, 0, 2, 5, 7}) {
      for (const int end : {-7, -5, -1, 0, 3, 5, 7}) {
        const std::vector<int32_t> taken = PythonSlice(5, begin, end, step);
        const Output slice = StridedSlice(x, {begin}, {end}, {step});
        ASSERT_EQ(slice.shape(), Shape({std::ssize(taken)})) << begin << ":" << end << ":" << step;
        if (!taken.empty()) {
          EXPECT_TRUE(Computes(slice, {Tensor::Of(taken, slice.shape())}));
        }
      }
    }
  }
}

TEST_F(CopyTest, StridedSliceHonoursEveryMask) {
  const Tensor x = Random(kFloat32, {3, 4, 5, 6});
  // x[-1, None, ..., ::-2]
  const Output slice = StridedSlice(In(x), {-1, 0, 0, 0}, {0, 0, 0, 0}, {1, 1, 1, -2},
                                    {.begin_mask = 8,
                                     .end_mask = 8,
                                     .ellipsis_mask = 4,
                                     .new_axis_mask = 2,
                                     .shrink_axis_mask = 1});
  const Tensor expected = Generate(
      kFloat32, {1, 4, 5, 3}, [&](const Index& i) { return At(x, {2, i[1], i[2], 5 - 2 * i[3]}); });
  EXPECT_TRUE(Computes(slice, {expected}));

  const Output matrix = Unfed({kAny, 4});
  EXPECT_EQ(StridedSlice(matrix, {0, 1}, {2, 3}, {1, 1}).shape(), Shape({kAny, 2}));
  EXPECT_TRUE(Fails(StridedSlice(matrix, {0}, {1}, {0}), "stride 0 is zero"));
  EXPECT_TRUE(Fails(StridedSlice(matrix, {0, 0, 0}, {1, 1, 1}, {1, 1, 1}), "it indexes 3 axes"));
  EXPECT_TRUE(Fails(StridedSlice(matrix, {0, 4}, {1, 5}, {1, 1}, {.shrink_axis_mask = 2}),
                    "the index 4 is not in [-4, 4)"));
  EXPECT_TRUE(Fails(StridedSlice(matrix, {0, 0}, {1, 1}, {1, 1}, {.ellipsis_mask = 3}),
                    "more than one bit"));
}

void ExpectJoins(DType dtype, Shape shape, int axis, const Index& sizes) {
  const Graph graph;
  shape.set(axis, std::reduce(sizes.begin(), sizes.end()));
  const Tensor whole = Random(dtype, shape);
  std::vector<Output> pieces;
  int64_t first = 0;
  for (const int64_t size : sizes) {
    shape.set(axis, size);
    pieces.push_back(Const(graph, Generate(dtype, shape, [&](Index i) {
                             i[axis] += first;
                             return At(whole, i);
                           })));
    first += size;
  }
  EXPECT_TRUE(Computes(Concat(pieces, axis - shape.rank()), {whole}));
}

TEST_F(CopyTest, ConcatUndoesCutting) {
  for (const DType dtype : kEachStorage) {
    for (int axis = 0; axis < 3; ++axis) ExpectJoins(dtype, {3, 4, 5}, axis, {1, 0, 3, 12});
  }
  ExpectJoins(kFloat32, {1, 17, 17, 0}, 3, {64, 1, 3, 32});
  ExpectJoins(kFloat32, {2, 0}, 1, {9001, 5003});
}

TEST_F(CopyTest, ConcatInfersWhatItCan) {
  EXPECT_EQ(Concat({Unfed({kAny, 2}), Unfed({5, 3})}, 1).shape(), Shape({5, 5}));
  EXPECT_EQ(Concat({Unfed(Shape::UnknownRank()), Unfed({5, 3})}, 1).shape(), Shape({5, kAny}));
  EXPECT_EQ(Concat({Unfed({5, 3})}, 0).shape(), Shape({5, 3}));
  EXPECT_TRUE(
      Fails(Concat({Unfed({2, 3}), Unfed({2, 4})}, 0), "input 1 is [2,4] but must be [?,3]"));
  EXPECT_TRUE(Fails(Concat({Unfed({2}), Unfed({2})}, 1), "axis 1 is not in [-1, 1)"));
  EXPECT_TRUE(Fails(Concat({Unfed({}), Unfed({})}, 0), "scalars"));
}

TEST_F(CopyTest, StackAddsAnAxis) {
  const Output a = In({1, 2, 3}), b = In({4, 5, 6});
  EXPECT_TRUE(Computes(Stack({a, b}), {Tensor::Of({1, 2, 3, 4, 5, 6}, {2, 3})}));
  EXPECT_TRUE(Computes(Stack({a, b}, -1), {Tensor::Of({1, 4, 2, 5, 3, 6}, {3, 2})}));
  EXPECT_TRUE(Computes(Stack({In(7), 8}), {Tensor::Of({7, 8}, {2})}));
  EXPECT_TRUE(Fails(Stack({a, In({1, 2})}), "[3] and [2] must be equal"));
}

void ExpectPads(DType dtype, const Shape& shape, const Index& amounts) {
  const Tensor x = Random(dtype, shape), value = Random(dtype, {}, 101, 102);
  Shape padded;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    padded.push_back(amounts[2 * axis] + shape[axis] + amounts[2 * axis + 1]);
  }
  const Tensor expected = Generate(dtype, padded, [&](Index i) {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      i[axis] -= amounts[2 * axis];
      if (i[axis] < 0 || i[axis] >= shape[axis]) return At(value, {});
    }
    return At(x, i);
  });
  EXPECT_TRUE(
      Computes(Pad(Const(Graph(), x), Tensor::Of(amounts, {shape.rank(), 2}), value), {expected}));
}

TEST_F(CopyTest, PadSurroundsTheInput) {
  for (const DType dtype : kEachStorage) {
    ExpectPads(dtype, {}, {});
    ExpectPads(dtype, {3}, {40, 1});
    ExpectPads(dtype, {2, 0}, {1, 0, 2, 1});
    ExpectPads(dtype, {2, 3, 11}, {1, 2, 0, 1, 3, 20});
  }
  ExpectPads(kFloat32, {2, 61, 59, 3}, {0, 0, 3, 3, 3, 3, 0, 0});
  ExpectPads(kFloat32, {1, 1}, {0, 2, 9000, 1});
}

TEST_F(CopyTest, PadInfersWhatItCan) {
  EXPECT_EQ(Pad(Unfed({kAny, 3}), {{1, 1}, {0, 2}}).shape(), Shape({kAny, 5}));
  EXPECT_EQ(Pad(Unfed(Shape::UnknownRank()), {{1, 1}}).shape(), Shape({kAny}));
  EXPECT_EQ(Pad(Unfed({2}, kInt8), {{1, 1}}, 5).dtype(), kInt8);
  EXPECT_TRUE(Fails(Pad(Unfed({2, 2}), {{1, 1}}), "must have the shape [2,2]"));
  EXPECT_TRUE(Fails(Pad(Unfed({2}), {{-1, 0}}), "negative padding: -1 before"));
  EXPECT_TRUE(Fails(Pad(Unfed({2}), {{kHuge, 0}}), "too large"));
  EXPECT_TRUE(Fails(Pad(Unfed({2}), {{1, 0}}, {1.0, 2.0}), "must be a scalar"));
}

void ExpectEveryTransposition(DType dtype, const Shape& shape) {
  const Tensor x = Random(dtype, shape);
  Index permutation(shape.rank());
  std::iota(permutation.begin(), permutation.end(), 0);
  do {
    Shape permuted;
    for (const int64_t axis : permutation) permuted.push_back(shape[axis]);
    Index source(shape.rank());
    const Tensor expected = Generate(dtype, permuted, [&](const Index& i) {
      for (size_t axis = 0; axis < i.size(); ++axis) source[permutation[axis]] = i[axis];
      return At(x, source);
    });
    EXPECT_TRUE(Computes(Transpose(Const(Graph(), x), permutation), {expected})) << shape;
  } while (std::ranges::next_permutation(permutation).found);
}

TEST_F(CopyTest, TransposeTakesEveryPermutation) {
  for (const DType dtype : kEachStorage) ExpectEveryTransposition(dtype, {2, 9, 3, 5});
  for (const Shape& shape : {Shape{},
                             {7, 1},
                             {67, 45},
                             {3, 71, 131},
                             {71, 131, 3},
                             {5, 70, 77},
                             {601, 499},
                             {499, 601}}) {
    ExpectEveryTransposition(kFloat32, shape);
  }
  EXPECT_EQ(Transpose(Unfed({kAny, 2, 3}), {2, 0, -2}).shape(), Shape({3, kAny, 2}));
  EXPECT_TRUE(Fails(Transpose(Unfed({2, 3}), {0, 0}), "axis 0 comes twice"));
  EXPECT_TRUE(Fails(Transpose(Unfed({2, 3}), {0, 1, 2}), "must have the shape [2]"));
}

using PartitionTest = OpTest;

// The rows of a matrix that `rows` names, with zeros for -1.
Tensor RowsOf(const Tensor& matrix, const Index& rows) {
  return Generate(matrix.dtype(), {std::ssize(rows), matrix.shape()[1]}, [&](const Index& i) {
    return rows[i[0]] < 0 ? 0 : At(matrix, {rows[i[0]], i[1]});
  });
}

// Rows and their widths, small and large enough for threads.
constexpr std::pair<int64_t, int64_t> kMatrices[] = {{0, 2},  {9, 0},    {9, 1},   {9, 3},
                                                     {9, 40}, {7001, 1}, {501, 70}};

TEST_F(PartitionTest, PartitionKeepsTheOrderOfRows) {
  for (const DType dtype : kEachStorage) {
    for (const auto& [rows, width] : kMatrices) {
      const Tensor data = Random(dtype, {rows, width}), parts = Random(kInt32, {rows}, 1, 4);
      std::vector<Index> members(5);  // The first and the last stay empty.
      for (int64_t row = 0; row < rows; ++row) members[At(parts, {row})].push_back(row);
      std::vector<Tensor> expected(members.size());
      for (size_t i = 0; i < members.size(); ++i) expected[i] = RowsOf(data, members[i]);
      EXPECT_TRUE(Computes(DynamicPartition(In(data), parts, 5)[0], expected));
    }
  }
}

TEST_F(PartitionTest, PartitionsMayHaveAnyRank) {
  EXPECT_TRUE(Computes(DynamicPartition(In({1, 2}), 1, 2)[0],
                       {Tensor::Zeros(kInt32, {0, 2}), Tensor::Of({1, 2}, {1, 2})}));
  const Tensor square = Tensor::Of({0, 1, 1, 0}, {2, 2});
  EXPECT_TRUE(Computes(DynamicPartition(In(square), square, 2)[0],
                       {Tensor::Of({0, 0}, {2}), Tensor::Of({1, 1}, {2})}));
  EXPECT_EQ(DynamicPartition(Unfed({kAny, 4}), Unfed({7}, kInt32), 3)[2].shape(), Shape({kAny, 4}));
}

TEST_F(PartitionTest, PartitionNamesABadEntry) {
  const Output data = In({1.0, 2.0, 3.0});
  EXPECT_TRUE(Fails(DynamicPartition(data, {0, 2, 1}, 2)[0], "partitions[1] is 2, not in [0, 2)"));
  EXPECT_TRUE(Fails(DynamicPartition(data, {0, 1, -1}, 2)[0], "partitions[2] is -1"));
  EXPECT_TRUE(Fails(DynamicPartition(data, {0, 1}, 2)[1], "[3] does not start with"));
  EXPECT_TRUE(Fails(DynamicPartition(data, {0, 0, 0}, 0)[0], "'num_partitions' is 0"));
}

TEST_F(PartitionTest, StitchLetsTheLastWriterWinAndZeroesTheRest) {
  for (const DType dtype : kEachStorage) {
    for (const auto& [rows, width] : kMatrices) {
      for (const double spread : {1.0, 3.0}) {  // Fewer rows than indices, and more.
        const Tensor indices = Random(kInt32, {2 * rows}, 0, 2.0 * rows * spread);
        const Tensor data = Random(dtype, {2 * rows, width});
        Index sources;
        for (int64_t row = 0; row < 2 * rows; ++row) {
          const auto index = static_cast<size_t>(At(indices, {row}));
          sources.resize(std::max(sources.size(), index + 1), -1);
          sources[index] = row;
        }
        std::vector<Output> index_halves, data_halves;
        for (const int64_t first : {int64_t{0}, rows}) {
          Index half(rows);
          std::iota(half.begin(), half.end(), first);
          index_halves.push_back(
              In(RowsOf(indices.Reshaped({2 * rows, 1}), half).Reshaped({rows})));
          data_halves.push_back(In(RowsOf(data, half)));
        }
        EXPECT_TRUE(Computes(DynamicStitch(index_halves, data_halves), {RowsOf(data, sources)}));
      }
    }
  }
}

TEST_F(PartitionTest, StitchInterleavesLongSortedLists) {
  constexpr int64_t kLength = 60001;
  const auto multiples = [&](int factor, int sign) {
    return In(Generate(kInt32, {kLength}, [=](const Index& i) { return sign * factor * i[0]; }));
  };
  const Tensor expected = Generate(kInt32, {3 * kLength - 2}, [](const Index& i) {
    return i[0] % 3 == 0 ? -i[0] : i[0] % 2 == 0 && i[0] < 2 * kLength ? i[0] : 0;
  });
  EXPECT_TRUE(Computes(
      DynamicStitch({multiples(2, 1), multiples(3, 1)}, {multiples(2, 1), multiples(3, -1)}),
      {expected}));
}

TEST_F(PartitionTest, StitchChecksItsInputs) {
  const Output pair = In({1.0, 2.0});
  EXPECT_TRUE(Computes(DynamicStitch({{2, 0}, 1}, {pair, 7}), {Tensor::Of({2.F, 7.F, 1.F}, {3})}));
  EXPECT_TRUE(Fails(DynamicStitch({In({0, -3})}, {pair}), "indices[0][1] is negative: -3"));
  EXPECT_TRUE(Fails(DynamicStitch({In({0, 1, 2})}, {pair}), "[2] does not start with"));
  EXPECT_TRUE(Fails(DynamicStitch({In({0, 1}), 2}, {pair, pair}), "the rows of data 1 are [2]"));
  EXPECT_TRUE(Fails(DynamicStitch({In(0), 1, 2}, {In(0)}), "it needs 3 tensors of indices"));
}

}  // namespace
}  // namespace weir::kernel_testing
