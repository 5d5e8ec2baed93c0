#include "weir/ops/cuda/epilogue.h"

#include "absl/strings/substitute.h"
#include "weir/ops/geometry/epilogue.h"

namespace weir::cuda {
namespace {

ActivationParams::Kind KindOf(Activation activation) {
  // clang-format off
  switch (activation) {
    case Activation::kRelu:      return ActivationParams::kRelu;
    case Activation::kRelu6:     return ActivationParams::kRelu6;
    case Activation::kLeakyRelu: return ActivationParams::kLeakyRelu;
    case Activation::kElu:       return ActivationParams::kElu;
    case Activation::kSigmoid:   return ActivationParams::kSigmoid;
    case Activation::kTanh:      return ActivationParams::kTanh;
    case Activation::kSwish:     return ActivationParams::kSwish;
    case Activation::kGelu:      return ActivationParams::kGelu;
    case Activation::kGeluTanh:  return ActivationParams::kGeluTanh;
    case Activation::kSaturate:  return ActivationParams::kSaturate;
    case Activation::kHardSwish: return ActivationParams::kHardSwish;
    case Activation::kNone:      break;
  }
  // clang-format on
  return ActivationParams::kNone;
}

}  // namespace

std::optional<Finishing> Finishing::Of(const Problem& problem) {
  const std::optional<Epilogue> epilogue = EpilogueOf(problem);
  if (!epilogue) return std::nullopt;
  const auto term = [&](std::optional<int> input) {
    return input ? Array::Input(problem, *input) : Array();
  };
  return Finishing{term(epilogue->bias),
                   term(epilogue->residual),
                   {KindOf(epilogue->activation), epilogue->alpha}};
}

WithArrays<EpilogueParams> Finishing::Into(const Array& output) const {
  WithArrays<EpilogueParams> bound;
  const auto set = [&](AnyFloats& field, const Array& array) {
    field.type = array.dtype == kFloat32   ? AnyFloats::kFloat32
                 : array.dtype == kFloat16 ? AnyFloats::kFloat16
                                           : AnyFloats::kBFloat16;
    bound.Point(field.data, array);
  };
  set(bound.params.bias, bias);
  set(bound.params.residual, residual);
  set(bound.params.output, output);
  bound.params.activation = activation;
  return bound;
}

void AddFinishing(Sequence& sequence, const Finishing& finishing, const Array& sums,
                  const Array& output) {
  if (finishing.does_nothing() && sums.home == output.home) return;
  const auto count = static_cast<int>(output.count);
  const int channels = finishing.bias ? static_cast<int>(finishing.bias.count) : count;
  const int width = WidthFor(channels, {sums.dtype});
  sequence.Launch({"epilogue.cuh", absl::Substitute("Finish<$0, $1>", TypeOf(sums.dtype), width)},
                  GridOf(count / width), count, Divisor(channels), sums, finishing.Into(output));
}

}  // namespace weir::cuda
