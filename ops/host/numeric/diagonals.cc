// Between matrices and bands of their diagonals. A band has a row for each diagonal, from the
// highest down, and no such axis if there is only one.

#include <algorithm>

#include "weir/ops/host/host_rows.h"
#include "weir/ops/host/numeric/families.h"

namespace weir::host {
namespace {

// Where a diagonal that is shorter than its band's longest lies in its row.
struct DiagonalAlignment {
  bool upper_at_left;
  bool lower_at_left;
};

Params ParseDiagonalAlignment(AttrReader& attrs) {
  const int choice =
      attrs.op().ends_with("V3")
          ? ParseChoice(attrs, "align", {"LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT"})
          : 0;
  return Params::Of(DiagonalAlignment{choice < 2, choice % 2 == 0});
}

struct Band {
  // `range` has one diagonal, or the lowest and the highest. Without it, it is the main one.
  static Result<Band> Of(const Tensor* range) {
    if (range == nullptr) return Band();
    const Ints ends = ToIntegers(*range);
    if (ends.empty() || ends.size() > 2 || ends.front() > ends.back())
      return InvalidArgument("k must be one diagonal, or the lowest and the highest, not ",
                             ListToString(ends));
    return Band{ends.front(), ends.back()};
  }

  int axes() const { return low == high ? 1 : 2; }
  int64_t LongestIn(int64_t rows, int64_t columns) const {
    return std::min(rows + std::min<int64_t>(high, 0), columns - std::max<int64_t>(low, 0));
  }

  // Its shape in these matrices.
  Result<Shape> In(const Shape& matrices) const {
    if (!matrices.has_rank()) return matrices;
    if (matrices.rank() < 2) return InvalidArgument("the matrices must have at least 2 axes");
    const int64_t rows = matrices[matrices.rank() - 2], columns = matrices.sizes().back();
    const bool known = rows != kAny && columns != kAny;
    if (known && ((low <= -rows && low != 0) || (high >= columns && high != 0) ||
                  LongestIn(rows, columns) < 0))
      return InvalidArgument("the diagonals ", low, " to ", high, " are not all in a matrix of ",
                             rows, " by ", columns);
    const Shape batch = AxesOf(matrices, 0, matrices.rank() - 2);
    return Joined(low == high ? batch : Joined(batch, {high - low + 1}),
                  {known ? LongestIn(rows, columns) : kAny});
  }

  // Calls visit(position in the bands, position in the matrices) for each element that both have.
  void ForEach(const Shape& matrices, DiagonalAlignment alignment, const auto& visit) const {
    const int64_t rows = matrices[matrices.rank() - 2], columns = matrices.sizes().back(),
                  longest = LongestIn(rows, columns);
    for (int64_t first = 0, row = 0; first < matrices.num_elements(); first += rows * columns) {
      for (int64_t k = high; k >= low; --k, ++row) {
        const int64_t length = Band{k, k}.LongestIn(rows, columns),
                      start = first + (k < 0 ? -k * columns : k);
        const bool at_left =
            (k >= 0 && alignment.upper_at_left) || (k <= 0 && alignment.lower_at_left);
        for (int64_t i = 0; i < length; ++i)
          visit(row * longest + (at_left ? 0 : longest - length) + i, start + i * (columns + 1));
      }
    }
  }

  int64_t low = 0;
  int64_t high = 0;
};

// The first versions of these ops end before their input `range`.
bool IsOpen(const Inference& node, int range) {
  return range < node.num_inputs() && node.value(range) == nullptr;
}
Result<Band> BandOf(const Inference& node, int range) {
  return Band::Of(range < node.num_inputs() ? node.value(range) : nullptr);
}
Band BandOf(const HostCall& call, int range) {
  return *Band::Of(range < call.num_inputs() ? &call.input(range) : nullptr);
}

Status FillWithPadding(const HostCall& call) {
  return FillWith(call.output(0), call.num_inputs() > 1 ? call.input(call.num_inputs() - 1)
                                                        : Tensor::Zeros(call.output_dtype(0), {}));
}

Result<Shape> BandShape(const Inference& node) {
  if (node.num_inputs() > 1) WEIR_RETURN_IF_ERROR(ExpectScalars(node, {2}));
  if (IsOpen(node, 1)) return Shape::UnknownRank();
  WEIR_ASSIGN_OR_RETURN(const Band band, BandOf(node, 1));
  return band.In(node.shape(0));
}

Status TakeBand(const HostCall& call) {
  WEIR_RETURN_IF_ERROR(FillWithPadding(call));
  BandOf(call, 1).ForEach(
      call.shape(0), call.params<DiagonalAlignment>(),
      [&](int64_t to, int64_t from) { CopyRun(call.output(0), to, call.input(0), from, 1); });
  return {};
}

Status CheckBand(const Band& band, const Shape& matrices, const Inference& node, int input) {
  WEIR_ASSIGN_OR_RETURN(const Shape shape, band.In(matrices));
  return Expect(node, input, "the diagonals", shape).status();
}

void PutBand(const HostCall& call, int diagonals, int range) {
  BandOf(call, range)
      .ForEach(call.output(0).shape(), call.params<DiagonalAlignment>(),
               [&](int64_t from, int64_t to) {
                 CopyRun(call.output(0), to, call.input(diagonals), from, 1);
               });
}

Result<Shape> ReplacedShape(const Inference& node) {
  if (IsOpen(node, 2)) return node.shape(0);
  WEIR_ASSIGN_OR_RETURN(const Band band, BandOf(node, 2));
  WEIR_RETURN_IF_ERROR(CheckBand(band, node.shape(0), node, 1));
  return node.shape(0);
}

Status ReplaceBand(const HostCall& call) {
  CopyRun(call.output(0), 0, call.input(0), 0, call.input(0).num_elements());
  PutBand(call, 1, 2);
  return {};
}

// A size of -1 is the least that will do, and if both are the matrices are square.
Result<Shape> BandedShape(const Inference& node) {
  const Shape& diagonals = node.shape(0);
  if (node.num_inputs() > 1) WEIR_RETURN_IF_ERROR(ExpectScalars(node, {2, 3, 4}));
  if (IsOpen(node, 1) || IsOpen(node, 2) || IsOpen(node, 3) || !diagonals.has_rank())
    return Shape::UnknownRank();
  WEIR_ASSIGN_OR_RETURN(const Band band, BandOf(node, 1));
  if (diagonals.rank() < band.axes()) return InvalidArgument("the diagonals have too few axes");
  const Shape batch = AxesOf(diagonals, 0, diagonals.rank() - band.axes());
  const int64_t longest = diagonals.sizes().back();
  if (longest == kAny) return Joined(batch, {kAny, kAny});
  const auto given = [&](int i) {
    return i < node.num_inputs() ? ToIntegers(*node.value(i))[0] : -1;
  };
  int64_t rows = given(2) < 0 ? longest - std::min<int64_t>(band.high, 0) : given(2),
          columns = given(3) < 0 ? longest + std::max<int64_t>(band.low, 0) : given(3);
  if (given(2) < 0 && given(3) < 0) rows = columns = std::max(rows, columns);
  Shape shape = Joined(batch, {rows, columns});
  WEIR_RETURN_IF_ERROR(CheckBand(band, shape, node, 0));
  return shape;
}

Status MakeBanded(const HostCall& call) {
  WEIR_RETURN_IF_ERROR(FillWithPadding(call));
  PutBand(call, 0, 1);
  return {};
}

template <auto kShapeOf, Body kBody>
constexpr OpDef OnBand(std::string_view name, std::string_view schema, InputRange settings = {}) {
  return Computed<InferWithShape<kShapeOf>, kBody>(name, {schema, kAllDTypes},
                                                   ParseDiagonalAlignment, settings);
}

constexpr OpDef kDiagonalOps[] = {
    OnBand<BandedShape, MakeBanded>("MatrixDiag", "diagonal: T -> output: T"),
    OnBand<BandedShape, MakeBanded>("MatrixDiagV3",
                                    "diagonal: T, k: int32, num_rows: int32, num_cols: int32, "
                                    "padding_value: T -> output: T; align: string = 'RIGHT_LEFT'",
                                    {1, 3}),
    OnBand<BandShape, TakeBand>("MatrixDiagPart", "input: T -> diagonal: T"),
    OnBand<BandShape, TakeBand>(
        "MatrixDiagPartV3",
        "input: T, k: int32, padding_value: T -> diagonal: T; align: string = 'RIGHT_LEFT'",
        {1, 1}),
    OnBand<ReplacedShape, ReplaceBand>("MatrixSetDiag", "input: T, diagonal: T -> output: T"),
    OnBand<ReplacedShape, ReplaceBand>(
        "MatrixSetDiagV3",
        "input: T, diagonal: T, k: int32 -> output: T; align: string = 'RIGHT_LEFT'", {2, 2}),
};

}  // namespace

std::span<const OpDef> DiagonalOps() { return kDiagonalOps; }

}  // namespace weir::host
