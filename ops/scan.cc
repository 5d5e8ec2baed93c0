#include "weir/ops/scan.h"

#include <utility>

#include "weir/graph/builder.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/families.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/logic.h"
#include "weir/ops/math.h"
#include "weir/ops/op_rows.h"

namespace weir {
namespace {

Params ParseArgExtreme(AttrReader& attrs) {
  return Params::Of(ParseDType(attrs, "output_type", kIndices, kInt64));
}

Status InferArgExtreme(Inference& node) {
  const Shape& input = node.shape(0);
  const DType dtype = node.params<DType>();
  if (input.rank() == 0) return InvalidArgument("a scalar has no axis to search");
  WEIR_ASSIGN_OR_RETURN(const int axis, AxisInput(node, 1, input.rank()));
  if (axis == kAny) {
    node.AddOutput(dtype, Shape::UnknownSizes(input.rank() - 1));
    return {};
  }
  if (input[axis] == 0) return InvalidArgument("axis ", axis, " is empty");
  if (dtype == kInt32 && !std::in_range<int32_t>(input[axis])) {
    return InvalidArgument("int32 cannot hold the positions along axis ", axis);
  }
  node.AddOutput(dtype, WithoutAxis(input, axis));
  return {};
}

Params ParseScan(AttrReader& attrs) {
  return Params::Of(ScanOptions{.exclusive = attrs.Get<bool>("exclusive"),
                                .reverse = attrs.Get<bool>("reverse")});
}

Status InferScan(Inference& node) {
  WEIR_RETURN_IF_ERROR(AxisInput(node, 1, node.shape(0).rank()).status());
  return InferLikeInput(node);
}

// For each element, the sum of `terms` over the results that it is a part of.
Output SumOverResults(const Backward& op, const Output& terms) {
  const auto [exclusive, reverse] = op.params<ScanOptions>();
  return Cumsum(terms, op.x(1), {exclusive, !reverse});
}

std::vector<Output> CumsumGradient(const Backward& op) { return {SumOverResults(op, op.dy())}; }

// A product's derivative is the product divided by the factor. A zero needs the products that leave
// it out instead. For the second zero those vanish, but their own derivative does not. Any later
// zero has two others in all its products, so that both vanish.
std::vector<Output> CumprodGradient(const Backward& op) {
  const auto& options = op.params<ScanOptions>();
  const Output x = op.x(0), axis = op.x(1), is_zero = Equal(x, 0);
  const Output zeros_before = Cumsum(Cast(is_zero, kInt32), axis, {true, options.reverse});
  Output gradient = DivNoNan(SumOverResults(op, op.y() * op.dy()), x);
  for (const int earlier : {0, 1}) {
    const Output is_it = LogicalAnd(is_zero, Equal(zeros_before, earlier));
    const Output without_it = Cumprod(Select(is_it, 1, x), axis, options);
    gradient = Select(is_it, SumOverResults(op, without_it * op.dy()), gradient);
  }
  return {gradient};
}

constexpr OpDef AlongAxis(std::string_view name, const Schema& schema, Params (*parse)(AttrReader&),
                          Status (*infer)(Inference&), GradientRule gradient = nullptr) {
  return {.name = name,
          .schema = schema,
          .parse = parse,
          .infer = infer,
          .shape_inputs = {1, 1},
          .gradient = gradient,
          .no_gradient = name.starts_with("Arg") ? kGivesIntegers : ""};
}

constexpr Schema kSearch = {
    "input: T, dimension: Tidx -> output: output_type; Tidx: type = int32, output_type: type = "
    "int64",
    kNumbersAndBool};
constexpr Schema kScan = {
    "x: T, axis: Tidx -> out: T; exclusive: bool = false, reverse: bool = false, Tidx: type = "
    "int32",
    kNumbers};

constexpr OpDef kScanOps[] = {
    AlongAxis("ArgMax", kSearch, ParseArgExtreme, InferArgExtreme),
    AlongAxis("ArgMin", kSearch, ParseArgExtreme, InferArgExtreme),
    AlongAxis("Cumprod", kScan, ParseScan, InferScan, CumprodGradient),
    AlongAxis("Cumsum", kScan, ParseScan, InferScan, CumsumGradient),
};

Attrs ScanAttrs(const ScanOptions& options) {
  return {{"exclusive", options.exclusive}, {"reverse", options.reverse}};
}

consteval const OpDef& ScanOp(std::string_view name) { return OpNamed(kScanOps, name); }

}  // namespace

std::span<const OpDef> ScanOps() { return kScanOps; }

Output ArgMax(const Input& x, const Input& axis, DType dtype) {
  return AddNode(ScanOp("ArgMax"), {x, axis}, {{"output_type", dtype}});
}

Output ArgMin(const Input& x, const Input& axis, DType dtype) {
  return AddNode(ScanOp("ArgMin"), {x, axis}, {{"output_type", dtype}});
}

Output Cumsum(const Input& x, const Input& axis, const ScanOptions& options) {
  return AddNode(ScanOp("Cumsum"), {x, axis}, ScanAttrs(options));
}

Output Cumprod(const Input& x, const Input& axis, const ScanOptions& options) {
  return AddNode(ScanOp("Cumprod"), {x, axis}, ScanAttrs(options));
}

}  // namespace weir
