#include "weir/ops/scatter.h"

#include "weir/graph/builder.h"
#include "weir/graph/node.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/families.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/indexing.h"
#include "weir/ops/logic.h"
#include "weir/ops/op_rows.h"
#include "weir/ops/repeat.h"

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
  return Segments(kAny, node.shape(0), {kAny});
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

std::vector<Output> SumGradient(const Backward& op) { return {Rows(op).Spread(op.dy())}; }

template <bool kByRoot>
std::vector<Output> MeanGradient(const Backward& op) {
  const Rows rows(op);
  const Output dy = rows.Spread(op.dy()), counts = rows.Over<UnsortedSegmentSum>()(OnesLike(dy));
  return {dy / (kByRoot ? Sqrt(counts) : counts)};
}

std::vector<Output> ExtremeGradient(const Backward& op) {
  const Rows rows(op);
  return {ShareOfExtreme(op.x(), rows.Spread(op.y()), rows.Over<UnsortedSegmentSum>()) *
          rows.Spread(op.dy())};
}

std::vector<Output> ProdGradient(const Backward& op) {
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

constexpr InputTypes kIndexInput = {"Tindices", kIndices, {1, 1}};

constexpr OpDef Update(std::string_view name, DTypeSet dtypes, GradientRule gradient) {
  return {.name = name,
          .arity = 3,
          .types = {{{"T", dtypes, {.first = 0, .last = 2, .step = 2}}, kIndexInput}},
          .infer = InferWithShape<UpdatedShape>,
          .traits = {.widens_halves = true},
          .gradient = gradient};
}

constexpr OpDef Unsorted(std::string_view name, GradientRule gradient) {
  return {.name = name,
          .arity = 3,
          .types = {{{"T", kNumbers, {0, 0}}, kIndexInput, {"Tnumsegments", kIndices, {2, 2}}}},
          .infer = InferWithShape<UnsortedShape>,
          .shape_inputs = {2, 2},
          .traits = {.widens_halves = true},
          .gradient = gradient};
}

constexpr OpDef Sorted(std::string_view name, GradientRule gradient, DTypeSet dtypes = kNumbers) {
  return {.name = name,
          .arity = 2,
          .types = {{{"T", dtypes, {0, 0}}, kIndexInput}},
          .infer = InferWithShape<SortedShape>,
          .traits = {.dynamic = true, .widens_halves = true},
          .gradient = gradient};
}

constexpr OpDef Sparse(std::string_view name, DTypeSet dtypes, GradientRule gradient) {
  return {.name = name,
          .arity = 3,
          .types = {{{"T", dtypes, {0, 0}},
                     {"Tidx", kIndices, {1, 1}},
                     {"Tsegmentids", kIndices, {2, 2}}}},
          .infer = InferWithShape<SparseShape>,
          .lower = LowerSparse,
          .gradient = gradient};
}

constexpr OpDef kOps[] = {
    {.name = "ScatterNd",
     .arity = 3,
     .types = {{{"Tindices", kIndices, {.first = 0, .last = 2, .step = 2}},
                {"T", kNumbers, {1, 1}}}},
     .infer = InferScatterNd,
     .shape_inputs = {2, 2},
     .traits = {.widens_halves = true},
     .gradient = ScatterNdGradient},
    Update("TensorScatterAdd", kNumbers, AddedGradient<false>),
    Update("TensorScatterMax", kNumbers, ContestedGradient),
    Update("TensorScatterMin", kNumbers, ContestedGradient),
    Update("TensorScatterSub", kNumbers, AddedGradient<true>),
    Update("TensorScatterUpdate", kAllDTypes, ReplacedGradient),
    Unsorted("UnsortedSegmentMax", ExtremeGradient),
    Unsorted("UnsortedSegmentMin", ExtremeGradient),
    Unsorted("UnsortedSegmentProd", ProdGradient),
    Unsorted("UnsortedSegmentSum", SumGradient),
    Sorted("SegmentMax", ExtremeGradient),
    Sorted("SegmentMean", MeanGradient<false>),
    Sorted("SegmentMin", ExtremeGradient),
    Sorted("SegmentProd", ProdGradient),
    Sorted("SegmentSum", SumGradient),
    Sorted("_SegmentSqrtN", MeanGradient<true>, kFloats),
    Sparse("SparseSegmentMean", kFloats, SparseGradient<MeanGradient<false>>),
    Sparse("SparseSegmentSqrtN", kFloats, SparseGradient<MeanGradient<true>>),
    Sparse("SparseSegmentSum", kNumbers, SparseGradient<SumGradient>),
};

consteval const OpDef& Op(std::string_view name) { return OpNamed(kOps, name); }

std::vector<Output> LowerSparse(const Node& node) {
  const OpDef& dense = node.Is("SparseSegmentSum")    ? Op("SegmentSum")
                       : node.Is("SparseSegmentMean") ? Op("SegmentMean")
                                                      : Op("_SegmentSqrtN");
  return {AddNode(dense, {Gather(node.input(0), node.input(1)), node.input(2)})};
}

}  // namespace

std::span<const OpDef> ScatterOps() { return kOps; }

Output ScatterNd(const Input& indices, const Input& updates, const Input& shape) {
  return AddNode(Op("ScatterNd"), {indices, updates, shape});
}

Output TensorScatterUpdate(const Input& x, const Input& indices, const Input& updates) {
  return AddNode(Op("TensorScatterUpdate"), {x, indices, updates});
}
Output TensorScatterAdd(const Input& x, const Input& indices, const Input& updates) {
  return AddNode(Op("TensorScatterAdd"), {x, indices, updates});
}
Output TensorScatterSub(const Input& x, const Input& indices, const Input& updates) {
  return AddNode(Op("TensorScatterSub"), {x, indices, updates});
}
Output TensorScatterMax(const Input& x, const Input& indices, const Input& updates) {
  return AddNode(Op("TensorScatterMax"), {x, indices, updates});
}
Output TensorScatterMin(const Input& x, const Input& indices, const Input& updates) {
  return AddNode(Op("TensorScatterMin"), {x, indices, updates});
}

Output UnsortedSegmentSum(const Input& data, const Input& ids, const Input& count) {
  return AddNode(Op("UnsortedSegmentSum"), {data, ids, count});
}
Output UnsortedSegmentProd(const Input& data, const Input& ids, const Input& count) {
  return AddNode(Op("UnsortedSegmentProd"), {data, ids, count});
}
Output UnsortedSegmentMax(const Input& data, const Input& ids, const Input& count) {
  return AddNode(Op("UnsortedSegmentMax"), {data, ids, count});
}
Output UnsortedSegmentMin(const Input& data, const Input& ids, const Input& count) {
  return AddNode(Op("UnsortedSegmentMin"), {data, ids, count});
}

Output SegmentSum(const Input& data, const Input& ids) {
  return AddNode(Op("SegmentSum"), {data, ids});
}
Output SegmentMean(const Input& data, const Input& ids) {
  return AddNode(Op("SegmentMean"), {data, ids});
}
Output SegmentProd(const Input& data, const Input& ids) {
  return AddNode(Op("SegmentProd"), {data, ids});
}
Output SegmentMax(const Input& data, const Input& ids) {
  return AddNode(Op("SegmentMax"), {data, ids});
}
Output SegmentMin(const Input& data, const Input& ids) {
  return AddNode(Op("SegmentMin"), {data, ids});
}

Output SparseSegmentSum(const Input& data, const Input& indices, const Input& ids) {
  return AddNode(Op("SparseSegmentSum"), {data, indices, ids});
}
Output SparseSegmentMean(const Input& data, const Input& indices, const Input& ids) {
  return AddNode(Op("SparseSegmentMean"), {data, indices, ids});
}
Output SparseSegmentSqrtN(const Input& data, const Input& indices, const Input& ids) {
  return AddNode(Op("SparseSegmentSqrtN"), {data, indices, ids});
}

}  // namespace weir
