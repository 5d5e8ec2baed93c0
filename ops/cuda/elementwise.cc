// Elementwise ops. Each is an expression from which its kernel is generated.

#include "weir/ops/elementwise.h"

#include <algorithm>
#include <array>

#include "absl/strings/strip.h"
#include "absl/strings/substitute.h"
#include "weir/core/dtype_set.h"
#include "weir/core/errors.h"
#include "weir/ops/cuda/families.h"
#include "weir/ops/cuda/launch.h"
#include "weir/ops/params.h"

namespace weir::cuda {
namespace {

struct Formula {
  std::string_view op;
  std::string_view value;  // Of the inputs `a` and `b`. In a unary op `b` is alpha.
};

constexpr Formula kUnary[] = {
    {"Elu", "Elu(a)"},
    {"Exp", "expf(a)"},
    {"LeakyRelu", "LeakyRelu(a, b)"},
    {"Neg", "-a"},
    {"Relu", "Relu(a)"},
    {"Relu6", "Relu6(a)"},
    {"Rsqrt", "1 / sqrtf(a)"},
    {"Sigmoid", "Sigmoid(a)"},
    {"Sqrt", "sqrtf(a)"},
    {"Square", "a * a"},
    {"Tanh", "tanhf(a)"},
    {"_Swish", "a * Sigmoid(a)"},
};

constexpr Formula kBinary[] = {
    {"AddV2", "a + b"},
    {"BiasAdd", "a + b"},
    {"Maximum", "Maximum(a, b)"},
    {"Minimum", "Minimum(a, b)"},
    {"Mul", "a * b"},
    {"RealDiv", "a / b"},
    {"Sub", "a - b"},
};

std::string_view ValueOf(std::span<const Formula> table, std::string_view op) {
  return std::ranges::find(table, op, &Formula::op)->value;
}

std::string DefineOp(std::string_view value) {
  return absl::Substitute("struct Op { static auto Apply(auto a, float b) { return $0; } };",
                          value);
}

// A half is kept as its bits.
std::string_view TypeOf(DType dtype) {
  if (dtype == kFloat32) return "float";
  if (dtype == kFloat64) return "double";
  std::string_view type = StorageOf(dtype);
  if (kSignedIntegers.contains(dtype)) absl::ConsumePrefix(&type, "un");
  return type;
}

std::string_view CastValue(DType from, DType to) {
  if (from == kFloat16) return "WidenFloat16(a)";
  if (from == kBFloat16) return "WidenBFloat16(a)";
  if (to == kFloat16) return "NarrowToFloat16(a)";
  if (to == kBFloat16) return "NarrowToBFloat16(a)";
  return "a";
}

// Anything to float32, and float32 to the other floats.
bool SupportsCast(const Problem& problem) {
  const DType from = problem.input(0).dtype;
  const auto [to, truncate] = problem.params<CastParams>();
  return !truncate && (to == kFloat32 ? from != kString : from == kFloat32 && kFloats.contains(to));
}

Result<std::unique_ptr<Kernel>> PrepareUnary(const Problem& problem, Gpu& gpu) {
  const DType from = problem.input(0).dtype;
  const DType to = problem.output(0).dtype;
  const std::string_view op = problem.op();
  const auto program = [&](int width) -> Program {
    return {"elementwise.cuh",
            absl::Substitute("Unary<Op, $0, $1, $2>", TypeOf(from), TypeOf(to), width),
            DefineOp(op == "Cast" ? CastValue(from, to) : ValueOf(kUnary, op))};
  };
  const UnaryParams params = {static_cast<int>(problem.output(0).shape.num_elements()),
                              op == "LeakyRelu" ? problem.params<LeakyReluOptions>().alpha : 0};
  WEIR_ASSIGN_OR_RETURN(const auto function,
                        PackedFunction::Create(gpu, params.count % 4 == 0, program));
  return MakeKernel({}, [=](Stream& stream, const KernelArgs& args) {
    return function.Launch(stream, params.count, params, args.inputs[0], args.outputs[0]);
  });
}

Result<PackedFunction> BinaryFunction(Gpu& gpu, std::string_view op, const LoopNest& nest) {
  return PackedFunction::Create(gpu, nest.inner().size % 4 == 0, [&](int width) -> Program {
    return {"elementwise.cuh", absl::Substitute("Binary<Op, $0>", width),
            DefineOp(ValueOf(kBinary, op))};
  });
}

Result<std::unique_ptr<Kernel>> PrepareBinary(const Problem& problem, Gpu& gpu) {
  const Shape& shape = problem.output(0).shape;
  Shape second = problem.input(1).shape;
  if (problem.op() == "BiasAdd" && problem.params<BiasAddOptions>().format == kNCHW) {
    while (second.rank() < shape.rank() - 1) second.push_back(1);
  }
  const LoopNest nest(shape, StridesOf(problem.input(0).shape, shape.rank()),
                      StridesOf(second, shape.rank()));
  WEIR_ASSIGN_OR_RETURN(const PackedFunction function, BinaryFunction(gpu, problem.op(), nest));
  return MakeKernel({}, [function, loops = ParamsOf(nest)](Stream& stream, const KernelArgs& args) {
    return function.Launch(stream, loops.count, loops, args.inputs[0], args.inputs[1],
                           args.outputs[0]);
  });
}

Result<std::unique_ptr<Kernel>> PrepareAddN(const Problem& problem, Gpu& gpu) {
  const Shape& shape = problem.output(0).shape;
  const LoopNest nest(shape, StridesOf(shape), StridesOf(shape));
  WEIR_ASSIGN_OR_RETURN(const PackedFunction add, BinaryFunction(gpu, "AddV2", nest));
  return MakeKernel({}, [add, loops = ParamsOf(nest), terms = problem.num_inputs](
                            Stream& stream, const KernelArgs& args) {
    void* sum = args.outputs[0];
    if (terms == 1) return stream.Copy(sum, args.inputs[0], loops.count * sizeof(float));
    for (int i = 1; i < terms; ++i) {
      const void* so_far = i == 1 ? args.inputs[0] : sum;
      WEIR_RETURN_IF_ERROR(add.Launch(stream, loops.count, loops, so_far, args.inputs[i], sum));
    }
    return Status();
  });
}

constexpr char kUnaryName[] = "weir:unary";
constexpr char kBinaryName[] = "weir:binary";
constexpr char kAddNName[] = "weir:add_n";

constexpr auto kRows = [] {
  std::array<GpuKernels, 2 + std::size(kUnary) + std::size(kBinary)> rows;
  auto row = rows.begin();
  *row++ = {"AddN", TakesFloat32, OfferOne<PrepareAddN, kAddNName>};
  *row++ = {"Cast", SupportsCast, OfferOne<PrepareUnary, kUnaryName>};
  for (const Formula& f : kUnary) *row++ = {f.op, TakesFloat32, OfferOne<PrepareUnary, kUnaryName>};
  for (const Formula& f : kBinary) {
    *row++ = {f.op, TakesFloat32, OfferOne<PrepareBinary, kBinaryName>};
  }
  return rows;
}();

}  // namespace

std::span<const GpuKernels> ElementwiseKernels() { return kRows; }

}  // namespace weir::cuda
