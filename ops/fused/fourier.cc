#include "weir/ops/fused/fourier.h"

#include <numbers>

#include "weir/graph/builder.h"
#include "weir/graph/node.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/fused/families.h"
#include "weir/ops/gather.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/logic.h"
#include "weir/ops/math.h"
#include "weir/ops/matmul.h"
#include "weir/ops/op_rows.h"
#include "weir/ops/positional.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/repeat.h"
#include "weir/ops/reshape.h"
#include "weir/ops/slice.h"

namespace weir {
namespace {

Params ParseFourier(AttrReader& attrs) {
  return Params::Of(FourierOptions{attrs.Get<bool>("inverse"), attrs.Get<bool>("one_sided")});
}

Result<Shape> SpectrumShape(const Inference& node) {
  Shape shape = node.shape(0);
  if (!shape.has_rank()) return shape;
  const int rank = shape.rank();
  if (rank < 2 || shape[rank - 1] == 0 || shape[rank - 1] > 2)
    return InvalidArgument("it needs an axis of samples, and then one of 1 or 2 parts");
  if (shape[rank - 2] > 0 && node.params<FourierOptions>().one_sided)
    shape.set(rank - 2, shape[rank - 2] / 2 + 1);
  shape.set(rank - 1, 2);
  return shape;
}

// The transform's adjoint is its inverse.
std::vector<Output> FourierGradient(const Backward& op) {
  const Output whole = WithLength(op.dy(), -2, SizeAlong(op.x(), -2));
  return {WithLength(Fourier(whole, {.inverse = !op.params<FourierOptions>().inverse}), -1,
                     SizeAlong(op.x(), -1))};
}

// A product with a matrix takes quadratic time, which suits a GPU and the short frames of audio.
std::vector<Output> FourierAsProduct(const Node& node) {
  const auto [inverse, one_sided] = node.params.as<FourierOptions>();
  const Output x = node.input(0), length = SizeAlong(x, -2), parts = SizeAlong(x, -1),
               count = one_sided ? FloorDiv(length, 2) + 1 : length;
  const auto up_to = [](const Output& end) { return Cast(Range(0, end), kInt64); };
  const Output steps = FloorMod(ExpandDims(up_to(length), 1) * up_to(count), Cast(length, kInt64));
  const Output angles = Cast(steps, kFloat64) * ((inverse ? 2 : -2) * std::numbers::pi) /
                        Cast(length, kFloat64),
               cos = Cos(angles), sin = Sin(angles);
  const Output matrix = Gather(Stack({Stack({cos, sin}, -1), Stack({-sin, cos}, -1)}, 1),
                               Range(0, parts), {.axis = 1});
  const Output product =
      MatMul(Reshape(x, Stack({-1, length * parts})),
             Reshape(Cast(matrix, x.dtype()), Stack({length * parts, count * 2})));
  return {
      Reshape(product, Concat({StridedSlice(SizesOf(x), {0}, {-2}, {1}), Stack({count, 2})}, 0))};
}

constexpr OpDef kFourierOps[] = {
    {.name = "WeirFourier",
     .schema = {"x: T -> output: T; inverse: bool = false, one_sided: bool = false", kFloats},
     .parse = ParseFourier,
     .infer = InferWithShape<SpectrumShape>,
     .decompose = FourierAsProduct,
     .gradient = FourierGradient}};

}  // namespace

std::span<const OpDef> FourierOps() { return kFourierOps; }

Output Fourier(const Output& x, const FourierOptions& options) {
  return AddNode(kFourierOps[0], {x},
                 {{"inverse", options.inverse}, {"one_sided", options.one_sided}});
}

// Each frequency but the first and Nyquist's has a mirror image, whose real part is the same.
Output RealFromSpectrum(const Output& spectrum, const Output& length) {
  const Output twice = Range(0, length) * 2;
  const Output copies = Select(Greater(twice, length), 0,
                               Select(Equal(FloorMod(twice, Maximum(length, 1)), 0), 1, 2));
  const Output whole =
      MulNoNan(WithLength(spectrum, -2, length), ExpandDims(Cast(copies, spectrum.dtype()), 1));
  return Gather(Fourier(whole, {.inverse = true}), 0, {.axis = -1});
}

Output WithLength(const Output& x, int axis, const Output& length) {
  const Output rank = NumAxesOf(x), sizes = SizesOf(x);
  const Output wanted = Select(Equal(Range(0, rank), rank + axis), length, sizes),
               none = ZerosLike(sizes);
  Output fitted =
      Pad(Slice(x, none, Minimum(sizes, wanted)), Stack({none, Maximum(wanted - sizes, 0)}, 1));
  Shape known = x.shape();
  if (known.rank() < -axis) return fitted;
  known.set(known.rank() + axis, kAny);
  return EnsureShape(fitted, known);
}

}  // namespace weir
