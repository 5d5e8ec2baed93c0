#include "weir/ops/host/signals/complex.h"
#include "weir/graph/node.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/elementwise_rows.h"
#include "weir/ops/gather.h"
#include "weir/ops/host/host_rows.h"
#include "weir/ops/host/signals/families.h"
#include "weir/ops/math.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/repeat.h"
#include "weir/ops/reshape.h"

namespace weir::host {
namespace {

Status InferComplex(Inference& node) {
  WEIR_ASSIGN_OR_RETURN(const Shape shape, BroadcastShape(node));
  node.AddOutput(kComplex64, shape);
  return {};
}

// The squares could overflow float32.
Output MagnitudeOf(const Output& x) {
  return Cast(Sqrt(Square(Cast(RealOf(x), kFloat64)) + Square(Cast(ImaginaryOf(x), kFloat64))),
              kFloat32);
}
Output AngleOf(const Output& x) { return Atan2(ImaginaryOf(x), RealOf(x)); }
Output ConjugateOf(const Output& x) {
  return FromParts(PartsOf(x) * Tensor::Of({1.0F, -1.0F}, {2}));
}

constexpr Schema kToReal = {"input: T -> output: Tout; T: type = complex64, Tout: type = float32",
                            kComplex};

constexpr OpDef kComplexOps[] = {
    Lowered("Angle", kToReal, InferEach<kFloat32>, From<AngleOf>),
    Lowered("Complex",
            {"real: T, imag: T -> out: Tout; T: type = float32, Tout: type = complex64",
             DTypeSet{kFloat32}},
            InferComplex, From<ComplexOf>),
    Lowered("ComplexAbs", {"x: T -> y: Tout; T: type = complex64, Tout: type = float32", kComplex},
            InferEach<kFloat32>, From<MagnitudeOf>),
    Lowered("Conj", {"input: T -> output: T; T: type = complex64", kComplex}, InferLikeInput,
            From<ConjugateOf>),
    Lowered("Imag", kToReal, InferEach<kFloat32>, From<ImaginaryOf>),
    Lowered("Real", kToReal, InferEach<kFloat32>, From<RealOf>),
};

}  // namespace

std::span<const OpDef> ComplexOps() { return kComplexOps; }

Output PartsOf(const Output& x) { return Bitcast(x, kFloat32); }
Output FromParts(const Output& parts) { return Bitcast(parts, kComplex64); }
Output RealOf(const Output& x) { return Gather(PartsOf(x), 0, {.axis = -1}); }
Output ImaginaryOf(const Output& x) { return Gather(PartsOf(x), 1, {.axis = -1}); }

Output ComplexOf(const Output& real, const Output& imaginary) {
  const Output shape = BroadcastArgs(SizesOf(real), SizesOf(imaginary));
  return FromParts(Stack({BroadcastTo(real, shape), BroadcastTo(imaginary, shape)}, -1));
}

}  // namespace weir::host
