// Random numbers, which are Weir's own whatever the seed, and Dropout.

#include "weir/ops/random.h"

#include <bit>

#include "weir/formats/onnx/ops/arrays.h"
#include "weir/formats/onnx/ops/op_table.h"

namespace weir::onnx {
namespace {

using Generator = Output (*)(const Graph&, const Input& shape, const RandomOptions&);

Output Draw(Call& call, Generator generate, const Output& sizes, DType dtype) {
  RandomOptions options{.dtype = dtype};
  if (call.has("seed")) {
    options.seed = std::bit_cast<int32_t>(call.Float("seed", 0));
    options.seed2 = 1;  // So that a seed of 0 is one too.
  }
  return Knowing(generate(call.graph(), call.Fold(sizes), options), ListedShape(call, sizes));
}

// The shape and the dtype are the input's, if there is one.
template <Generator kGenerate>
Lowered Random(Call& call) {
  const Output sizes =
      call.has(0) ? Dims(call.input(0)) : call.Vector(call.Required<Ints>("shape"));
  WEIR_ASSIGN_OR_RETURN(const DType dtype,
                        call.Type("dtype", call.has(0) ? call.input(0).dtype() : kFloat32));
  const Output numbers = Draw(call, kGenerate, sizes, dtype);
  if (call.op().starts_with("RandomNormal"))
    return numbers * call.Float("scale", 1) + call.Float("mean", 0);
  const float low = call.Float("low", 0);
  return numbers * (call.Float("high", 1) - low) + low;
}

Outputs Dropped(Call& call, const Output& rate) {
  const Output x = call.input(0), wide = Widened(x);
  const Output kept = GreaterEqual(Draw(call, RandomUniform, Dims(x), kFloat32), rate);
  return {CastTo(Select(kept, wide / CastTo(1 - rate, wide.dtype()), 0), x.dtype()), kept};
}

Lowered LowerDropout(Call& call) {
  for (const std::string_view name : {"ratio", "seed", "is_test"}) call.Ignore(name);
  Output x = call.input(0);
  const auto is_zero = [&](int input) { return call.Reals(call.input(input)) == std::vector{0.0}; };
  if (call.has(2) && !is_zero(2) && !is_zero(1)) {
    const Output ratio =
        call.has(1) ? CastTo(AsScalar(call.input(1)), kFloat32) : Const(call.graph(), 0.5F);
    const Output rate = Select(AsScalar(call.input(2)), ratio, 0);
    if (!call.has("seed")) return Dropped(call, rate);
    // ONNX then expects the very mask that NumPy would draw.
    WEIR_ASSIGN_OR_RETURN(x, Provided(call, x, Equal(rate, 0), "that trains with a seed"));
  }
  if (!call.wants(1)) return x;
  return Outputs{x, CastTo(Filled(call, Dims(x), true), call.opset() < 10 ? x.dtype() : kBool)};
}

constexpr OpRow kRandomRows[] = {
    {"Dropout", {1, 3}, LowerDropout},
    {"RandomNormal", 0, Random<RandomStandardNormal>},
    {"RandomNormalLike", 1, Random<RandomStandardNormal>},
    {"RandomUniform", 0, Random<RandomUniform>},
};

}  // namespace

std::span<const OpRow> RandomRows() { return kRandomRows; }

}  // namespace weir::onnx
