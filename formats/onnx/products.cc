// Products of matrices and of tensors.

#include "weir/formats/onnx/products.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "weir/formats/onnx/arrays.h"
#include "weir/formats/onnx/op_table.h"
#include "weir/ops/einsum.h"

namespace weir::onnx {
namespace {

// Weir multiplies only some integers. The others wrap around in the same way as int64.
Output Multipliable(const Output& x) {
  return kIntegers.contains(x.dtype()) && !kIndices.contains(x.dtype()) ? Cast(x, kInt64) : x;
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
    operands = {Einsum(absl::StrCat(pair, "->", kept), operands)};
    rest.insert(0, kept);
  }
  return CastTo(Einsum(rest, operands), call.input(0).dtype());
}

constexpr OpRow kRows[] = {
    {"Einsum", {1, kMany}, LowerEinsum},
    {"Gemm", {2, 3}, LowerGemm},
    {"MatMul", 2, LowerMatMul},
};

}  // namespace

std::span<const OpRow> ProductRows() { return kRows; }

Output MatrixProduct(const Output& a, const Output& b, const MatMulOptions& options) {
  const int a_rank = a.shape().rank(), b_rank = b.shape().rank();
  if (b_rank == 1)
    return Squeeze(MatrixProduct(a, ExpandDims(b, 1), {options.transpose_a, false}), {-1});
  if (a_rank == 1)
    return Squeeze(MatrixProduct(ExpandDims(a, 0), b, {false, options.transpose_b}), {-2});
  return (a_rank == 2 && b_rank == 2 ? MatMul : BatchMatMul)(a, b, options);
}

}  // namespace weir::onnx
