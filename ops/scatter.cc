#include "weir/ops/scatter.h"

#include "weir/graph/builder.h"
#include "weir/graph/node.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/families.h"
#include "weir/ops/gather.h"
#include "weir/ops/geometry/indexing.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/logic.h"
#include "weir/ops/op_rows.h"
#include "weir/ops/repeat.h"
#include "weir/ops/reshape.h"

namespace weir {
namespace {

Status CheckUpdates(const Shape& x, const Shape& indices, const Shape& updates) {
  WEIR_ASSIGN_OR_RETURN(const Shape expected, Subscripted(x, indices));
  if (expected.CompatibleWith(updates)) return {};
  return InvalidArgument("the updates must have the shape ", expected);
}

Status InferScatterNd(Inference& node) {
  WEIR_ASSIGN_OR_RETURN(const Shape shape, ShapeFrom(node, 2));
  WEIR_RETURN_IF_ERROR(CheckUpdates(shape, node.shape(0), node.shape(1)));
  node.AddOutput(node.dtype(1), shape);
  return {};
}

Result<Shape> UpdatedShape(const Inference& node) {
  WEIR_RETURN_IF_ERROR(CheckUpdates(node.shape(0), node.shape(1), node.shape(2)));
  return node.shape(0);
}

// `count` rows like those of `data`, which has one for each id.
Result<Shape> Segments(int64_t count, const Shape& data, const Shape& ids) {
  if (!data.has_rank() || !ids.has_rank()) return Shape::UnknownRank();
  if (ids.rank() > data.rank() || !ids.CompatibleWith(AxesOf(data, 0, ids.rank()))) {
    return InvalidArgument("the shape of the ids must be the start of the data's");
  }
  return Joined({count}, AxesFrom(data, ids.rank()));
}

Result<Shape> UnsortedShape(const Inference& node) {
  WEIR_ASSIGN_OR_RETURN(const int64_t count, SizeFrom(node, 2, "the number of segments"));
  return Segments(count, node.shape(0), node.shape(1));
}

Result<Shape> SortedShape(const Inference& node) {
  WEIR_ASSIGN_OR_RETURN(const Shape ids, Merge(node.shape(1), {kAny}));
  return Segments(kAny, node.shape(0), ids);
}

Result<Shape> SparseShape(const Inference& node) {
  WEIR_ASSIGN_OR_RETURN(const Shape indices, Merge(node.shape(1), {kAny}));
  WEIR_RETURN_IF_ERROR(Merge(indices, node.shape(2)).status());
  WEIR_ASSIGN_OR_RETURN(const int64_t count, node.num_inputs() == 4
                                                 ? SizeFrom(node, 3, "the number of segments")
                                                 : kAny);
  return Segments(count, node.shape(0), {kAny});
}

std::vector<Output> ScatterNdGradient(const Backward& op) {
  return {Output(), GatherNd(op.dy(), op.x(0))};
}

template <bool kSubtracts>
std::vector<Output> AddedGradient(const Backward& op) {
  return EachWanted(op, [&](int i) {
    if (i == 0) return op.dy();
    const Output picked = GatherNd(op.dy(), op.x(1));
    return kSubtracts ? -picked : picked;
  });
}

// Of the updates for one place, only the last has an effect.
std::vector<Output> ReplacedGradient(const Backward& op) {
  const Output indices = op.x(1), updates = op.x(2);
  return EachWanted(op, [&](int i) {
    if (i == 0) return TensorScatterUpdate(op.dy(), indices, ZerosLike(updates));
    const Output turns = PositionsIn(SizesOf(updates));
    const Output last_turns = TensorScatterUpdate(Fill(SizesOf(op.y()), 0), indices, turns);
    return Select(Equal(GatherNd(last_turns, indices), turns), GatherNd(op.dy(), indices), 0);
  });
}

// The element that was there and the updates share the gradient if they tie.
std::vector<Output> ContestedGradient(const Backward& op) {
  const Output indices = op.x(1), y = op.y();
  const Output old_wins = Cast(Equal(op.x(0), y), y.dtype());
  const Output new_wins = Cast(Equal(op.x(2), GatherNd(y, indices)), y.dtype());
  const Output share = op.dy() / Maximum(TensorScatterAdd(old_wins, indices, new_wins), 1);
  return EachWanted(
      op, [&](int i) { return i == 0 ? old_wins * share : new_wins * GatherNd(share, indices); });
}

// The rows that a segment op combines, which are gathered first if it is sparse.
class Rows {
 public:
  explicit Rows(const Backward& op)
      : op_(op), ids_(op.x(op.node().op_name.starts_with("Sparse") ? 2 : 1)) {}

  // Gives each row the value of its segment, or zero if it was dropped.
  Output Spread(const Output& segments) const {
    return op_.node().op_name.starts_with("Unsorted") ? GatherOrZeros(segments, ids_)
                                                      : Gather(segments, ids_);
  }

  // Reduces any tensor with such rows over each row's segment.
  template <auto kReduce>
  auto Over() const {
    return
        [this](const Output& rows) { return Spread(kReduce(rows, ids_, SizeAlong(op_.y(), 0))); };
  }

 private:
  const Backward& op_;
  Output ids_;
};

std::vector<Output> SegmentSumGradient(const Backward& op) { return {Rows(op).Spread(op.dy())}; }

template <bool kByRoot>
std::vector<Output> SegmentMeanGradient(const Backward& op) {
  const Rows rows(op);
  const Output dy = rows.Spread(op.dy()), counts = rows.Over<UnsortedSegmentSum>()(OnesLike(dy));
  return {dy / (kByRoot ? Sqrt(counts) : counts)};
}

std::vector<Output> SegmentExtremeGradient(const Backward& op) {
  const Rows rows(op);
  return {ShareOfExtreme(op.x(), rows.Spread(op.y()), rows.Over<UnsortedSegmentSum>()) *
          rows.Spread(op.dy())};
}

std::vector<Output> SegmentProdGradient(const Backward& op) {
  const Rows rows(op);
  return {
      ProductOfOthers(op.x(), rows.Over<UnsortedSegmentProd>(), rows.Over<UnsortedSegmentSum>()) *
      rows.Spread(op.dy())};
}

template <GradientRule kOfRows>
std::vector<Output> SparseGradient(const Backward& op) {
  return {UnsortedSegmentSum(kOfRows(op)[0], op.x(1), SizeAlong(op.x(), 0))};
}

std::vector<Output> LowerSparse(const Node& node);

constexpr OpDef Update(std::string_view name, DTypeSet dtypes, GradientRule gradient) {
  return {
      .name = name,
      .schema =
          {"tensor: T, indices: Tindices, updates: T -> output: T; bad_indices_policy: string = ''",
           dtypes},
      .infer = InferWithShape<UpdatedShape>,
      .gradient = gradient};
}

constexpr OpDef Unsorted(std::string_view name, GradientRule gradient) {
  return {.name = name,
          .schema = {"data: T, segment_ids: Tindices, num_segments: Tnumsegments -> output: T; "
                     "Tnumsegments: type = int32",
                     kNumbers},
          .infer = InferWithShape<UnsortedShape>,
          .shape_inputs = {2, 2},
          .gradient = gradient};
}

constexpr OpDef Sorted(std::string_view name, GradientRule gradient, DTypeSet dtypes = kNumbers) {
  return {.name = name,
          .schema = {"data: T, segment_ids: Tindices -> output: T", dtypes},
          .infer = InferWithShape<SortedShape>,
          .traits = {.dynamic = true},
          .gradient = gradient};
}

constexpr OpDef Sparse(std::string_view name, DTypeSet dtypes, GradientRule gradient) {
  return {.name = name,
          .schema = {"data: T, indices: Tidx, segment_ids: Tsegmentids -> output: T; Tidx: type = "
                     "int32, Tsegmentids: type = int32, sparse_gradient: bool = false",
                     dtypes},
          .infer = InferWithShape<SparseShape>,
          .lower = LowerSparse,
          .gradient = gradient};
}

std::vector<Output> LowerCounted(const Node& node) {
  const Output rows = Gather(node.input(0), node.input(1)), count = node.input(3);
  const Output ids = CheckedRows(node.input(2), Reshape(Cast(count, kInt64), {1})),
               sums = UnsortedSegmentSum(rows, ids, count);
  if (node.Is("SparseSegmentSumWithNumSegments")) return {sums};
  const Output counts = Maximum(UnsortedSegmentSum(OnesLike(rows), ids, count), 1);
  return {sums / (node.Is("SparseSegmentSqrtNWithNumSegments") ? Sqrt(counts) : counts)};
}

constexpr OpDef WithCount(std::string_view name, DTypeSet dtypes, GradientRule gradient) {
  return {.name = name,
          .schema = {"data: T, indices: Tidx, segment_ids: Tsegmentids, num_segments: Tnumsegments "
                     "-> output: T; Tidx: type = int32, Tnumsegments: type = int32, Tsegmentids: "
                     "type = int32, sparse_gradient: bool = false",
                     dtypes},
          .infer = InferWithShape<SparseShape>,
          .shape_inputs = {3, 3},
          .lower = LowerCounted,
          .gradient = gradient};
}

constexpr OpDef kScatterOps[] = {
    {.name = "ScatterNd",
     .schema = {"indices: Tindices, updates: T, shape: Tindices -> output: T; bad_indices_policy: "
                "string = ''",
                kIndices, kNumbers},
     .infer = InferScatterNd,
     .shape_inputs = {2, 2},
     .gradient = ScatterNdGradient},
    Update("TensorScatterAdd", kNumbers, AddedGradient<false>),
    Update("TensorScatterMax", kNumbers, ContestedGradient),
    Update("TensorScatterMin", kNumbers, ContestedGradient),
    Update("TensorScatterSub", kNumbers, AddedGradient<true>),
    Update("TensorScatterUpdate", kAllDTypes, ReplacedGradient),
    Unsorted("UnsortedSegmentMax", SegmentExtremeGradient),
    Unsorted("UnsortedSegmentMin", SegmentExtremeGradient),
    Unsorted("UnsortedSegmentProd", SegmentProdGradient),
    Unsorted("UnsortedSegmentSum", SegmentSumGradient),
    Sorted("SegmentMax", SegmentExtremeGradient),
    Sorted("SegmentMean", SegmentMeanGradient<false>),
    Sorted("SegmentMin", SegmentExtremeGradient),
    Sorted("SegmentProd", SegmentProdGradient),
    Sorted("SegmentSum", SegmentSumGradient),
    Sorted("_SegmentSqrtN", SegmentMeanGradient<true>, kFloats),
    Sparse("SparseSegmentMean", kFloats, SparseGradient<SegmentMeanGradient<false>>),
    Sparse("SparseSegmentSqrtN", kFloats, SparseGradient<SegmentMeanGradient<true>>),
    Sparse("SparseSegmentSum", kNumbers, SparseGradient<SegmentSumGradient>),
    WithCount("SparseSegmentMeanWithNumSegments", kFloats,
              SparseGradient<SegmentMeanGradient<false>>),
    WithCount("SparseSegmentSqrtNWithNumSegments", kFloats,
              SparseGradient<SegmentMeanGradient<true>>),
    WithCount("SparseSegmentSumWithNumSegments", kNumbers, SparseGradient<SegmentSumGradient>),
};

consteval const OpDef& ScatterOp(std::string_view name) { return OpNamed(kScatterOps, name); }

std::vector<Output> LowerSparse(const Node& node) {
  const OpDef& dense = node.Is("SparseSegmentSum")    ? ScatterOp("SegmentSum")
                       : node.Is("SparseSegmentMean") ? ScatterOp("SegmentMean")
                                                      : ScatterOp("_SegmentSqrtN");
  return {AddNode(dense, {Gather(node.input(0), node.input(1)), node.input(2)})};
}

}  // namespace

std::span<const OpDef> ScatterOps() { return kScatterOps; }

Output ScatterNd(const Input& indices, const Input& updates, const Input& shape) {
  return AddNode(ScatterOp("ScatterNd"), {indices, updates, shape});
}

Output TensorScatterUpdate(const Input& x, const Input& indices, const Input& updates) {
  return AddNode(ScatterOp("TensorScatterUpdate"), {x, indices, updates});
}
Output TensorScatterAdd(const Input& x, const Input& indices, const Input& updates) {
  return AddNode(ScatterOp("TensorScatterAdd"), {x, indices, updates});
}
Output TensorScatterSub(const Input& x, const Input& indices, const Input& updates) {
  return AddNode(ScatterOp("TensorScatterSub"), {x, indices, updates});
}
Output TensorScatterMax(const Input& x, const Input& indices, const Input& updates) {
  return AddNode(ScatterOp("TensorScatterMax"), {x, indices, updates});
}
Output TensorScatterMin(const Input& x, const Input& indices, const Input& updates) {
  return AddNode(ScatterOp("TensorScatterMin"), {x, indices, updates});
}

Output UnsortedSegmentSum(const Input& data, const Input& ids, const Input& count) {
  return AddNode(ScatterOp("UnsortedSegmentSum"), {data, ids, count});
}
Output UnsortedSegmentProd(const Input& data, const Input& ids, const Input& count) {
  return AddNode(ScatterOp("UnsortedSegmentProd"), {data, ids, count});
}
Output UnsortedSegmentMax(const Input& data, const Input& ids, const Input& count) {
  return AddNode(ScatterOp("UnsortedSegmentMax"), {data, ids, count});
}
Output UnsortedSegmentMin(const Input& data, const Input& ids, const Input& count) {
  return AddNode(ScatterOp("UnsortedSegmentMin"), {data, ids, count});
}

Output SegmentSum(const Input& data, const Input& ids) {
  return AddNode(ScatterOp("SegmentSum"), {data, ids});
}
Output SegmentMean(const Input& data, const Input& ids) {
  return AddNode(ScatterOp("SegmentMean"), {data, ids});
}
Output SegmentProd(const Input& data, const Input& ids) {
  return AddNode(ScatterOp("SegmentProd"), {data, ids});
}
Output SegmentMax(const Input& data, const Input& ids) {
  return AddNode(ScatterOp("SegmentMax"), {data, ids});
}
Output SegmentMin(const Input& data, const Input& ids) {
  return AddNode(ScatterOp("SegmentMin"), {data, ids});
}

Output SparseSegmentSum(const Input& data, const Input& indices, const Input& ids) {
  return AddNode(ScatterOp("SparseSegmentSum"), {data, indices, ids});
}
Output SparseSegmentMean(const Input& data, const Input& indices, const Input& ids) {
  return AddNode(ScatterOp("SparseSegmentMean"), {data, indices, ids});
}
Output SparseSegmentSqrtN(const Input& data, const Input& indices, const Input& ids) {
  return AddNode(ScatterOp("SparseSegmentSqrtN"), {data, indices, ids});
}

}  // namespace weir
