
#include "weir/graph/builder.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/host/signals/complex.h"
#include "weir/ops/math.h"
#include "weir/ops/repeat.h"
#include "weir/ops/rewrites/canonical/rules.h"
#include "weir/ops/rewrites/match.h"

namespace weir {
namespace {

using host::ComplexOf;

struct ComplexParts {
  explicit ComplexParts(const Output& x, bool conjugated = false)
      : real(host::RealOf(x)),
        imaginary(conjugated ? -host::ImaginaryOf(x) : host::ImaginaryOf(x)) {}

  Output real;
  Output imaginary;
};

Output ComplexProduct(const ComplexParts& a, const ComplexParts& b, const auto& times) {
  return ComplexOf(times(a.real, b.real) - times(a.imaginary, b.imaginary),
                   times(a.real, b.imaginary) + times(a.imaginary, b.real));
}

// In float64, as the squares could overflow.
Output ComplexQuotient(ComplexParts a, ComplexParts b) {
  for (Output* part : {&a.real, &a.imaginary, &b.real, &b.imaginary}) *part = Cast(*part, kFloat64);
  const Output norm = Square(b.real) + Square(b.imaginary);
  return ComplexOf(Cast((a.real * b.real + a.imaginary * b.imaginary) / norm, kFloat32),
                   Cast((a.imaginary * b.real - a.real * b.imaginary) / norm, kFloat32));
}

Edit CastWithComplex(const Output& x, DType dtype) {
  if (x.dtype() == dtype) return {x};
  if (x.dtype() == kComplex64) return {Cast(host::RealOf(x), dtype)};
  const Output real = Cast(x, kFloat32);
  return {ComplexOf(real, ZerosLike(real))};
}

}  // namespace

Edit SplitComplex(const Node& node, const Uses& /*uses*/) {
  if (node.inputs.empty() || node.outputs.empty()) return {};
  const Value first = node.inputs[0];
  const DType dtype = node.outputs[0].dtype;
  if (first.dtype() != kComplex64 && dtype != kComplex64) return {};
  if (node.Is("Bitcast"))
    return first.node->Is("Bitcast") && first.node->inputs[0].dtype() == dtype && dtype == kFloat32
               ? Edit{first.node->input(0)}
               : Edit();
  if (node.Is("Cast")) return CastWithComplex(node.input(0), dtype);

  const auto like = [&](const auto&... inputs) {
    return AddNodeLike(node, {inputs...}, node.attrs);
  };
  const auto parts = [&](int i) { return ComplexParts(node.input(i)); };
  if (node.Is("AddV2") || node.Is("Sub"))
    return {host::FromParts(like(host::PartsOf(node.input(0)), host::PartsOf(node.input(1))))};
  if (node.Is("Neg")) return {host::FromParts(-host::PartsOf(node.input(0)))};
  if (node.Is("Sum"))
    return {ComplexOf(like(parts(0).real, node.input(1)), like(parts(0).imaginary, node.input(1)))};
  if (node.Is("Mul") || node.Is("Square"))
    return {ComplexProduct(parts(0), parts(node.Is("Mul")), Mul)};
  if (node.Is("RealDiv")) return {ComplexQuotient(parts(0), parts(1))};
  if (node.Is("Exp"))
    return {ComplexOf(Exp(parts(0).real) * Cos(parts(0).imaginary),
                      MulNoNan(Exp(parts(0).real), Sin(parts(0).imaginary)))};
  if (node.op_name.find("MatMul") == std::string::npos) return {};
  AttrReader attrs(node.attrs);
  return {ComplexProduct(ComplexParts(node.input(0), attrs.Optional("adj_x", false)),
                         ComplexParts(node.input(1), attrs.Optional("adj_y", false)), like)};
}

}  // namespace weir
