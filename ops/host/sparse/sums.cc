// Arithmetic on sparse tensors, as gathers and sums over segments.

#include "weir/graph/node.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/gather.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/host/host_rows.h"
#include "weir/ops/host/sparse/coordinates.h"
#include "weir/ops/host/sparse/families.h"
#include "weir/ops/math.h"
#include "weir/ops/matmul.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reduce.h"
#include "weir/ops/repeat.h"
#include "weir/ops/reshape.h"
#include "weir/ops/scatter.h"

namespace weir::host {
namespace {

Params ParseAdjoints(AttrReader& attrs) {
  return Params::Of(MatMulOptions{attrs.Get<bool>("adjoint_a"), attrs.Get<bool>("adjoint_b")});
}

Status InferSparseProduct(Inference& node) {
  WEIR_RETURN_IF_ERROR(ExpectSparse(node, 0, 1, 2).status());
  WEIR_RETURN_IF_ERROR(Expect(node, 2, "the sizes", {2}).status());
  WEIR_ASSIGN_OR_RETURN(const Shape dense, Expect(node, 3, "the dense factor", {kAny, kAny}));
  node.AddOutput(node.dtype(1), {kAny, dense[node.params<MatMulOptions>().transpose_b ? 0 : 1]});
  return {};
}

std::vector<Output> LowerSparseProduct(const Node& node) {
  const auto& options = node.params.as<MatMulOptions>();
  const int outer = options.transpose_a ? 1 : 0;
  const Output rows = Gather(node.input(2), outer),
               given = options.transpose_b ? Transpose(node.input(3), {1, 0}) : node.input(3);
  const Output dense =
      Reshape(given, Stack({Gather(node.input(2), 1 - outer),
                            Cast(SizeAlong(given, 1), kInt64)}));  // Only as a check.
  const auto index = [&](int axis) { return Gather(node.input(0), axis, {.axis = 1}); };
  return {UnsortedSegmentSum(Gather(dense, index(1 - outer)) * ExpandDims(node.input(1), 1),
                             CheckedRows(index(outer), Stack({rows})), rows)};
}

Params ParseKeepDims(AttrReader& attrs) {
  return Params::Of(ReduceOptions{attrs.Get<bool>("keep_dims")});
}

Status InferSparseSum(Inference& node) {
  node.AddOutput(node.dtype(1), Shape::UnknownRank());
  return ExpectSparse(node, 0, 1, 2).status();
}

// Each entry goes to a tensor with 1 as the size of each summed axis, and a sum then drops those.
std::vector<Output> LowerSparseSum(const Node& node) {
  const Output shape = node.input(2), rank = SizeAlong(shape, 0),
               axes = Reshape(node.input(3), {-1});
  const Output kept = TensorScatterUpdate(OnesLike(shape), ExpandDims(FloorMod(axes, rank), 1),
                                          Cast(ZerosLike(axes), kInt64));
  return {Sum(ScatterNd(node.input(0) * kept, node.input(1), (shape - 1) * kept + 1), axes,
              node.params.as<ReduceOptions>())};
}

constexpr OpDef kSparseSumOps[] = {
    Lowered("SparseReduceSum",
            {"input_indices: int64, input_values: T, input_shape: int64, reduction_axes: int32 -> "
             "output: T; keep_dims: bool = false",
             kNumbers},
            InferSparseSum, LowerSparseSum, ParseKeepDims),
    Lowered("SparseTensorDenseMatMul",
            {"a_indices: Tindices, a_values: T, a_shape: int64, b: T -> product: T; Tindices: type "
             "= int64, adjoint_a: bool = false, adjoint_b: bool = false",
             kIndices, kNumbers},
            InferSparseProduct, LowerSparseProduct, ParseAdjoints),
};

}  // namespace

std::span<const OpDef> SparseSumOps() { return kSparseSumOps; }

}  // namespace weir::host
