#include "weir/tests/ops/gradient_cases.h"

namespace weir::gradient_testing {
namespace {

using Cases = std::vector<Case>;

void AddViews(Cases& cases) {
  for (const char* op : {"Identity", "OnesLike", "PlaceholderWithDefault", "ReadVariableOp",
                         "Snapshot", "Squeeze", "ZerosLike"}) {
    cases.push_back(Applying(op, {Reals({2, 1, 3})}));
  }
  cases.insert(cases.end(),
               {
                   Applying("IdentityN", {Reals({2}), Ints({1}), Reals({3})}),
                   Applying("WeirIfTraining", {Reals({2}), Reals({2})}),
                   Applying("Reshape", {Reals({2, 3}), Ints({3, -1})}),
                   Applying("Reshape", {Reals({0, 3}), Ints({3, 0})}),
                   Applying("ExpandDims", {Reals({2, 3}), Ints({-1}, {})}),
                   {"EnsureShape", {Reals({2, 3})}, WEIR_FUNCTION(EnsureShape(x[0], {kAny, 3}))},
               });
}

void AddCopies(Cases& cases) {
  const Tensor paddings = Ints({1, 0, 2, 1}, {2, 2});
  for (const char* mode : {"REFLECT", "SYMMETRIC"}) {
    cases.push_back(
        Applying("MirrorPad", {Reals({2, 3}), paddings}, {{"mode", std::string(mode)}}));
    cases.push_back(
        Applying("MirrorPadGrad", {Reals({3, 6}), paddings}, {{"mode", std::string(mode)}}));
  }
  cases.insert(
      cases.end(),
      {
          Applying("Fill", {Ints({2, 3}), Reals({})}),
          Applying("BroadcastTo", {Reals({2, 1}), Ints({2, 2, 3})}),
          Applying("Tile", {Reals({2, 3}), Ints({3, 2})}),
          Applying("Concat", {Ints({1}, {}), Reals({2, 1}), Reals({2, 3})}, {{"N", 2}}),
          Applying("ConcatV2", {Reals({2, 1}), Reals({2, 0}), Reals({2, 3}), Ints({-1}, {})}),
          {"ConcatV2",
           {Reals({2, 2}), Reals({1, 2})},
           WEIR_FUNCTION(Concat({x[0], x[1], x[0]}, 0))},
          {"Pack", {Reals({2, 3}), Reals({2, 3})}, WEIR_FUNCTION(Stack(x, -2))},
          {"Unpack", {Reals({2, 3})}, WEIR_FUNCTION(Unstack(x[0], 3, -1)[1])},
          {"Split", {Reals({2, 4})}, WEIR_FUNCTION(Split(x[0], 2, 1))},
          {"SplitV", {Reals({4, 2})}, WEIR_FUNCTION(SplitBySizes(x[0], {1, -1, 0}, 0)[1])},
          Applying("Pad", {Reals({2, 3}), paddings}),
          Applying("PadV2", {Reals({2, 3}), paddings, Reals({})}),
          Applying("ReverseV2", {Reals({2, 3}), Ints({-1})}),
          Applying("Roll", {Reals({2, 3}), Ints({1, -4}), Ints({0, 1})}),
          Applying("Transpose", {Reals({2, 3, 2}), Ints({-1, 0, 1})}),
          Applying("Slice", {Reals({3, 4}), Ints({1, 1}), Ints({-1, 2})}),
          Applying("StridedSlice", {Reals({3, 5}), Ints({0, 4}), Ints({3, 0}), Ints({2, -2})}),
          Applying("StridedSlice", {Reals({3, 2}), Ints({2}), Ints({1}), Ints({1})}),
          {"StridedSlice",
           {Reals({2, 3, 2})},
           WEIR_FUNCTION(
               StridedSlice(x[0], {0, 0, -1}, {0, 0, 0}, {1, 1, 1},
                            {.ellipsis_mask = 2, .new_axis_mask = 1, .shrink_axis_mask = 4}))},
          Applying("StridedSliceGrad",
                   {Ints({3, 2}), Ints({1}), Ints({3}), Ints({1}), Reals({2, 2})}),
      });
}

void AddGathers(Cases& cases) {
  const Tensor matrix = Ints({2, 0, 2, 1}, {2, 2});
  cases.insert(
      cases.end(),
      {
          {"GatherV2",
           {Reals({4, 2}), matrix},
           WEIR_FUNCTION(Gather(EnsureShape(x[0], {4, 2}), x[1]))},
          Applying("ResourceGather", {Reals({4, 2}), matrix}),
          Applying("Gather", {Reals({4, 2}), matrix}),
          {"GatherV2", {Reals({4, 2}), matrix}, WEIR_FUNCTION(Gather(x[0], x[1]))},
          {"GatherV2", {Reals({3, 2})}, WEIR_FUNCTION(Gather(x[0], 1, {.axis = -2}))},
          Applying("GatherV2", {Reals({2, 3, 2}), matrix, Ints({-2}, {})}),
          {"GatherV2",
           {Reals({2, 2, 3}), matrix},
           WEIR_FUNCTION(Gather(x[0], x[1], {.axis = 2, .batch_axes = 1}))},
          Applying("GatherNd", {Reals({3, 2, 2}), Tensor::Of<int64_t>({2, 0, 2, 0, 1, 1}, {3, 2})}),
          // The last two parts are empty, and in the second case all are.
          {"DynamicPartition",
           {Reals({2, 2, 3}), matrix},
           WEIR_FUNCTION(DynamicPartition(x[0], x[1], 5))},
          {"DynamicPartition",
           {Reals({0, 3}), Ints({})},
           WEIR_FUNCTION(DynamicPartition(x[0], x[1], 2))},
          {"DynamicPartition",
           {Reals({3}), Ints({1, 0, 1})},
           WEIR_FUNCTION(DynamicPartition(x[0], x[1], 2)[1])},
      });
  // Row 2 is written three times, and row 3 never.
  for (const char* op : {"DynamicStitch", "ParallelDynamicStitch"}) {
    cases.push_back(Applying(
        op, {matrix, Ints({}), Ints({4, 2}), Reals({2, 2, 2}), Reals({0, 2}), Reals({2, 2})},
        {{"N", int64_t{3}}}));
  }
  cases.push_back(Applying("DynamicStitch", {Ints({}), Reals({0, 2})}, {{"N", int64_t{1}}}));
}

}  // namespace

std::vector<Case> MovementCases() {
  Cases cases;
  for (const auto add : {AddViews, AddCopies, AddGathers}) add(cases);
  return cases;
}

}  // namespace weir::gradient_testing
