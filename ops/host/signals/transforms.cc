// TensorFlow's Fourier transforms, over the last 1, 2 or 3 axes.

#include "weir/graph/node.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/fused/fourier.h"
#include "weir/ops/gather.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/host/host_rows.h"
#include "weir/ops/host/signals/complex.h"
#include "weir/ops/host/signals/families.h"
#include "weir/ops/logic.h"
#include "weir/ops/positional.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reduce.h"
#include "weir/ops/reshape.h"

namespace weir::host {
namespace {

// Transforms `parts` along an axis that counts from the end, where -2 is the last of the numbers.
Output FourierAlong(const Output& parts, int axis, bool inverse) {
  if (axis == -2) return Fourier(parts, {inverse});
  const Output rank = NumAxesOf(parts), axes = Range(0, rank);
  const Output swapped =
      Select(Equal(axes, rank + axis), rank - 2, Select(Equal(axes, rank - 2), rank + axis, axes));
  return Transpose(Fourier(Transpose(parts, swapped), {inverse}), swapped);
}

template <int kAxes>
Status CheckTransformed(const Inference& node) {
  if (node.shape(0).has_rank() && node.shape(0).rank() < kAxes)
    return InvalidArgument("the input must have at least ", kAxes, kAxes == 1 ? " axis" : " axes");
  return {};
}

template <int kAxes, bool kInverse>
constexpr OpDef Transforms(std::string_view name) {
  const ShapeRule rule = [](Inference& node) {
    WEIR_RETURN_IF_ERROR(CheckTransformed<kAxes>(node));
    return InferLikeInput(node);
  };
  const Lowering lower = [](const Node& node) {
    Output parts = PartsOf(node.input(0));
    for (int axis = -2; axis >= -1 - kAxes; --axis) {
      parts = FourierAlong(parts, axis, kInverse);
      if (kInverse) parts = parts / Cast(SizeAlong(parts, axis), kFloat32);
    }
    return std::vector{FromParts(parts)};
  };
  return Lowered(name,
                 {"input: Tcomplex -> output: Tcomplex; Tcomplex: type = complex64", kComplex},
                 rule, lower);
}

template <int kAxes, bool kInverse>
Status InferOneSided(Inference& node) {
  WEIR_RETURN_IF_ERROR(CheckTransformed<kAxes>(node));
  WEIR_RETURN_IF_ERROR(Expect(node, 1, "the lengths", {kAxes}).status());
  WEIR_ASSIGN_OR_RETURN(Shape lengths,
                        node.value(1) != nullptr ? ShapeFrom(node, 1) : Shape::UnknownSizes(kAxes));
  if (!kInverse && lengths[kAxes - 1] > 0) lengths.set(kAxes - 1, lengths[kAxes - 1] / 2 + 1);
  const Shape& input = node.shape(0);
  node.AddOutput(
      kInverse ? kFloat32 : kComplex64,
      input.has_rank() ? Joined(AxesOf(input, 0, input.rank() - kAxes), lengths) : input);
  return {};
}

// The transforms along all the axes but the last, each of which is first given its length.
Output AlongOuterAxes(Output parts, const Output& lengths, int axes, bool inverse) {
  for (int i = 0; i < axes - 1; ++i)
    parts =
        FourierAlong(WithLength(parts, i - axes - 1, Gather(lengths, i)), i - axes - 1, inverse);
  return parts;
}

constexpr OpDef ReadsLengths(OpDef op) {
  op.shape_inputs = {1, 1};
  return op;
}

template <int kAxes>
constexpr OpDef TransformsReal(std::string_view name) {
  const Lowering lower = [](const Node& node) {
    const Output signal =
        ExpandDims(WithLength(node.input(0), -1, Gather(node.input(1), kAxes - 1)), -1);
    return std::vector{FromParts(AlongOuterAxes(Fourier(signal, {.one_sided = true}), node.input(1),
                                                kAxes, /*inverse=*/false))};
  };
  return ReadsLengths(Lowered(name,
                              {"input: Treal, fft_length: int32 -> output: Tcomplex; Treal: type = "
                               "float32, Tcomplex: type = complex64",
                               DTypeSet{kFloat32}},
                              InferOneSided<kAxes, false>, lower));
}

template <int kAxes>
constexpr OpDef GivesReal(std::string_view name) {
  const Lowering lower = [](const Node& node) {
    const Output lengths = node.input(1), spectrum = AlongOuterAxes(PartsOf(node.input(0)), lengths,
                                                                    kAxes, /*inverse=*/true);
    return std::vector{RealFromSpectrum(spectrum, Gather(lengths, kAxes - 1)) /
                       Prod(Cast(lengths, kFloat32), 0)};
  };
  return ReadsLengths(Lowered(name,
                              {"input: Tcomplex, fft_length: int32 -> output: Treal; Treal: type = "
                               "float32, Tcomplex: type = complex64",
                               kComplex},
                              InferOneSided<kAxes, true>, lower));
}

constexpr OpDef kTransformOps[] = {
    Transforms<1, false>("FFT"),   Transforms<1, true>("IFFT"),   TransformsReal<1>("RFFT"),
    GivesReal<1>("IRFFT"),         Transforms<2, false>("FFT2D"), Transforms<2, true>("IFFT2D"),
    TransformsReal<2>("RFFT2D"),   GivesReal<2>("IRFFT2D"),       Transforms<3, false>("FFT3D"),
    Transforms<3, true>("IFFT3D"), TransformsReal<3>("RFFT3D"),   GivesReal<3>("IRFFT3D"),
};

}  // namespace

std::span<const OpDef> TransformOps() { return kTransformOps; }

}  // namespace weir::host
