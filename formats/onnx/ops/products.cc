// Products of matrices and of tensors.

#include "weir/formats/onnx/ops/products.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "weir/formats/onnx/ops/arrays.h"
#include "weir/formats/onnx/ops/op_table.h"
#include "weir/ops/einsum.h"
#include "weir/ops/einsum_product.h"

namespace weir::onnx {
namespace {

// Weir multiplies only some integers. The others wrap around in the same way as int64.
Output Multipliable(const Output& x) {
  return kIntegers.contains(x.dtype()) && !kIndices.contains(x.dtype()) ? Cast(x, kInt64) : x;
}

// Either may turn out to be a vector, which has no rows or no columns, and is given one.
Output ProductOfAnyRanks(const Output& a, const Output& b) {
  const Output rows = Dims(a, -2, -1), later = Dims(b, 1), columns = SliceAlong(later, 0, -1, kEnd);
  const Output left =
      a.shape().has_rank() ? a : Reshape(a, Join({Dims(a, 0, -2), Prod(rows, 0), Dims(a, -1)}));
  const Output right =
      b.shape().has_rank()
          ? b
          : Reshape(b, Join({Dims(b, 0, 1), SliceAlong(later, 0, 0, -1), Prod(columns, 0)}));
  const Output product = BatchMatMul(left, right);
  return Reshape(product, Join({Dims(product, 0, -2), rows, columns}));
}

Lowered LowerMatMul(Call& call) {
  const Output a = call.input(0);
  return CastTo(MatrixProduct(Multipliable(a), Multipliable(call.input(1))), a.dtype());
}

Lowered LowerGemm(Call& call) {
  const float alpha = call.Float("alpha", 1), beta = call.Float("beta", 1);
  call.Ignore("broadcast");
  const auto scaled = [](const Output& x, float factor) {
    return factor == 1                   ? x
           : kFloats.contains(x.dtype()) ? x * factor
                                         : CastTo(Cast(x, kFloat64) * factor, x.dtype());
  };
  const auto operand = [&](int i) { return Widened(Multipliable(call.input(i))); };
  // From opset 29 on, the first factor may have any rank.
  const Output a = call.opset() < 29 ? Knowing(operand(0), {kAny, kAny}) : operand(0);
  Output y = scaled(MatrixProduct(a, Knowing(operand(1), {kAny, kAny}),
                                  {call.Flag("transA"), call.Flag("transB")}),
                    alpha);
  if (call.has(2) && beta != 0) y = y + scaled(operand(2), beta);
  return CastTo(y, call.input(0).dtype());
}

// Without "->" the result has the broadcast axes, and then in order the letters that come once.
std::string ExplicitEquation(std::string equation) {
  std::erase(equation, ' ');
  if (equation.find("->") != std::string::npos) return equation;
  std::string once;
  for (char letter = 'A'; letter <= 'z'; ++letter) {
    if (absl::ascii_isalpha(letter) && std::ranges::count(equation, letter) == 1) once += letter;
  }
  return absl::StrCat(equation, "->", equation.find("...") == std::string::npos ? "" : "...", once);
}

// The axis that a letter of `subscripts` stands for. Those after an ellipsis count from the end.
int64_t AxisOf(std::string_view subscripts, size_t position) {
  const bool from_end = subscripts.substr(0, position).find('.') != std::string_view::npos;
  return static_cast<int64_t>(position) - (from_end ? std::ssize(subscripts) : 0);
}

// Repeats `x` along each letter whose size is 1 in it and more in `other`.
Output RepeatedToMatch(const Call& call, const Output& x, std::string_view own, const Output& other,
                       std::string_view others) {
  Ints axes;
  std::vector<Output> sizes;
  Shape known = x.shape();
  for (size_t i = 0; i < own.size(); ++i) {
    if (own[i] == '.' || others.find(own[i]) == std::string_view::npos) continue;
    const int64_t axis = AxisOf(own, i);
    const Output size = Dim(x, axis), wanted = Dim(other, AxisOf(others, others.find(own[i])));
    if (call.Integers(size).value_or(Ints{1}) != Ints{1} || call.Integers(wanted) == Ints{1})
      continue;
    axes.push_back(axis);
    sizes.push_back(Select(Equal(size, 1), wanted, size));
    if (const Result<int> at = ResolveAxis(axis, std::max(known.rank(), 0)); at.ok())
      known.set(*at, kAny);
  }
  if (axes.empty()) return x;
  return Knowing(Stretched(call, x, WithEntries(call, Dims(x), call.Vector(axes), Stack(sizes))),
                 known);
}

// ONNX broadcasts a letter whose size is 1 in one operand, as Weir's op does not.
Output BroadcastEinsum(const Call& call, std::string_view equation,
                       const std::vector<Output>& operands) {
  if (operands.size() != 2) return Einsum(equation, operands);
  const Output &a = operands[0], &b = operands[1];
  if (const std::optional<Output> product = AsBroadcastProduct(equation, a, b)) return *product;
  const std::pair<std::string_view, std::string_view> sides =
      absl::StrSplit(equation.substr(0, equation.find("->")), ',');
  return Einsum(equation, {RepeatedToMatch(call, a, sides.first, b, sides.second),
                           RepeatedToMatch(call, b, sides.second, a, sides.first)});
}

// Weir's op takes at most two operands, so each step keeps the axes that anything later names.
Lowered LowerEinsum(Call& call) {
  std::string rest = ExplicitEquation(call.Required<std::string>("equation"));
  if (std::ranges::count(rest, ',') + 1 != call.num_inputs()) {
    return InvalidArgument("the equation '", rest, "' is not for ",
                           Counted(call.num_inputs(), "input"));
  }
  std::vector<Output> operands = {Multipliable(call.input(0))};
  for (const Output& next : call.inputs(1)) {
    operands.push_back(Multipliable(next));
    const size_t end = rest.find(',', rest.find(',') + 1);
    if (end == std::string::npos) break;
    const std::string pair = rest.substr(0, end);
    rest.erase(0, end);
    std::string kept = pair.find("...") == std::string::npos ? "" : "...";
    for (const char letter : pair) {
      const auto in = [letter](const std::string& text) {
        return text.find(letter) != std::string::npos;
      };
      if (absl::ascii_isalpha(letter) && in(rest) && !in(kept)) kept += letter;
    }
    operands = {BroadcastEinsum(call, absl::StrCat(pair, "->", kept), operands)};
    rest.insert(0, kept);
  }
  return CastTo(BroadcastEinsum(call, rest, operands), call.input(0).dtype());
}

constexpr OpRow kProductsRows[] = {
    {"Det", 1,
     [](Call& call) -> Lowered {
       return CastTo(call.Add("MatrixDeterminant", {Widened(call.input(0))}),
                     call.input(0).dtype());
     }},
    {"Einsum", {1, kMany}, LowerEinsum},
    {"Gemm", {2, 3}, LowerGemm},
    {"MatMul", 2, LowerMatMul},
};

}  // namespace

std::span<const OpRow> ProductRows() { return kProductsRows; }

Output MatrixProduct(const Output& a, const Output& b, const MatMulOptions& options) {
  const int a_rank = a.shape().rank(), b_rank = b.shape().rank();
  if (b_rank == 1)
    return Squeeze(MatrixProduct(a, ExpandDims(b, 1), {options.transpose_a, false}), {-1});
  if (a_rank == 1)
    return Squeeze(MatrixProduct(ExpandDims(a, 0), b, {false, options.transpose_b}), {-2});
  if ((a_rank == kAny || b_rank == kAny) && !options.transpose_a && !options.transpose_b) {
    return ProductOfAnyRanks(a, b);
  }
  return (a_rank == 2 && b_rank == 2 ? MatMul : BatchMatMul)(a, b, options);
}

}  // namespace weir::onnx
