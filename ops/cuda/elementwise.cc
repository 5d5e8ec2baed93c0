// Elementwise ops. Each is a formula, and a kernel is generated for one or for a fused group.

#include "weir/ops/elementwise.h"

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "absl/strings/substitute.h"
#include "weir/core/dtype_table.h"
#include "weir/core/errors.h"
#include "weir/ops/cuda/families.h"
#include "weir/ops/cuda/launch.h"
#include "weir/ops/geometry/params.h"

namespace weir::cuda {
namespace {

struct Formula {
  std::string_view op;
  std::string_view value;  // Of its inputs, $0 to $2. A bool is 0 or 1.
};

constexpr Formula kFormulas[] = {
    {"Abs", "fabsf($0)"},
    {"AddV2", "$0 + $1"},
    {"BiasAdd", "$0 + $1"},
    {"Elu", "Elu($0)"},
    {"Equal", "$0 == $1"},
    {"Exp", "expf($0)"},
    {"LeakyRelu", "LeakyRelu($0, $1)"},  // $1 is alpha.
    {"Less", "$0 < $1"},
    {"LessEqual", "$0 <= $1"},
    {"Log", "logf($0)"},
    {"Maximum", "Maximum($0, $1)"},
    {"Minimum", "Minimum($0, $1)"},
    {"Mul", "Times($0, $1)"},
    {"Neg", "-$0"},
    {"RealDiv", "$0 / $1"},
    {"Relu", "Relu($0)"},
    {"Relu6", "Relu6($0)"},
    {"ReluGrad", "$1 > 0 ? $0 : 0"},
    {"Rsqrt", "1 / sqrtf($0)"},
    {"SelectV2", "$0 != 0 ? $1 : $2"},
    {"Sigmoid", "Sigmoid($0)"},
    {"SigmoidGrad", "$1 * $0 * (1 - $0)"},
    {"Sqrt", "sqrtf($0)"},
    {"Square", "Times($0, $0)"},
    {"Sub", "$0 - $1"},
    {"Tanh", "tanhf($0)"},
    {"TanhGrad", "$1 * (1 - $0 * $0)"},
    {"_Swish", "$0 * Sigmoid($0)"},
};

const Formula* FormulaOf(const Operation& operation) {
  const Formula* found = std::ranges::find(kFormulas, operation.op, &Formula::op);
  return found == std::end(kFormulas) ? nullptr : found;
}

bool AddsAlongSecondAxis(const Operation& operation) {
  return operation.op == "BiasAdd" && operation.params.as<BiasAddOptions>().format == kNCHW;
}

// A half is kept as its bits.
std::string_view BitsOf(DType dtype) {
  if (dtype == kFloat32) return "float";
  if (dtype == kFloat64) return "double";
  std::string_view type = StorageOf(dtype);
  if (kSignedIntegers.contains(dtype)) absl::ConsumePrefix(&type, "un");
  return type;
}

// One launch that broadcasts its inputs to the output and computes each element from theirs.
class Map {
 public:
  using Addresses = std::array<const void*, MapParams::kMaxInputs>;

  // `body` returns the element from the array `x`, which has floats if there are several inputs.
  static Result<Map> Create(Gpu& gpu, std::string_view body, std::span<const Operand> inputs,
                            const Operand& output) {
    Map map;
    bool packs = true;
    std::string types;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const std::vector<int64_t> strides = StridesOf(inputs[i].shape, output.shape.rank());
      const LoopNest nest(output.shape, strides, strides);
      map.params_.inputs[i] = ParamsOf(nest);
      absl::StrAppend(&types, ", ", BitsOf(inputs[i].dtype));
      packs &= nest.inner().size % 4 == 0;
    }
    const std::string_view value = inputs.size() == 1 ? BitsOf(inputs[0].dtype) : "float";
    const auto program = [&](int width) -> Program {
      return {"elementwise.cuh",
              absl::Substitute("Map<Op, $0, $1, $2$3>", value, BitsOf(output.dtype), width, types),
              absl::StrCat("struct Op { static auto Apply(const auto* x) { ", body, " } };")};
    };
    WEIR_ASSIGN_OR_RETURN(map.function_, PackedFunction::Create(gpu, packs, program));
    return map;
  }

  Status Launch(Stream& stream, const Addresses& x, void* output) const {
    return function_.Launch(stream, params_.inputs[0].count, params_, x[0], x[1], x[2], x[3],
                            output);
  }

 private:
  PackedFunction function_;
  MapParams params_;
};

Result<std::unique_ptr<Kernel>> PrepareMap(const Problem& problem, Gpu& gpu,
                                           std::string_view body) {
  std::vector inputs(problem.operands.begin(), problem.operands.begin() + problem.num_inputs);
  if (AddsAlongSecondAxis(problem.operations.front())) {
    while (inputs[1].shape.rank() < inputs[0].shape.rank() - 1) inputs[1].shape.push_back(1);
  }
  WEIR_ASSIGN_OR_RETURN(const Map map, Map::Create(gpu, body, inputs, problem.output(0)));
  return MakeKernel({}, [map, count = inputs.size()](Stream& stream, const KernelArgs& args) {
    Map::Addresses addresses{};
    std::copy_n(args.inputs, count, addresses.begin());
    return map.Launch(stream, addresses, args.outputs[0]);
  });
}

// A statement for each operation, whose result is named after its operand.
Result<std::unique_ptr<Kernel>> PrepareFormulas(const Problem& problem, Gpu& gpu) {
  const auto name = [&](int operand) {
    return absl::Substitute(operand < problem.num_inputs ? "x[$0]" : "v$0", operand);
  };
  std::string body;
  for (const Operation& operation : problem.operations) {
    std::string second = name(operation.inputs[operation.inputs.size() > 1 ? 1 : 0]);
    if (operation.op == "LeakyRelu") {
      const float alpha = operation.params.as<LeakyReluOptions>().alpha;
      second = absl::Substitute("__uint_as_float($0U)", std::bit_cast<uint32_t>(alpha));
    }
    absl::StrAppend(
        &body, "const float ", name(operation.outputs[0]), " = ",
        absl::StrReplaceAll(FormulaOf(operation)->value, {{"$0", name(operation.inputs[0])},
                                                          {"$1", second},
                                                          {"$2", name(operation.inputs.back())}}),
        "; ");
  }
  absl::StrAppend(&body, "return ", name(problem.operations.back().outputs[0]), ";");
  return PrepareMap(problem, gpu, body);
}

constexpr char kElementwiseName[] = "weir:elementwise";

// An Equal may be told to give false for shapes that do not broadcast, which no formula can.
bool SupportsFormula(const Problem& problem) {
  return problem.input(problem.num_inputs - 1).dtype == kFloat32 &&
         (problem.op() != "Equal" || problem.params<bool>());
}

Candidates OfferFormulas(const Problem& problem, const GpuContext& context) {
  // In a group, the bias of such an addition could be read elsewhere along another axis.
  const auto fusible = [](const Operation& o) { return FormulaOf(o) && !AddsAlongSecondAxis(o); };
  if (problem.num_inputs > MapParams::kMaxInputs ||
      (problem.operations.size() > 1 && !std::ranges::all_of(problem.operations, fusible))) {
    return {};
  }
  return OfferOne<PrepareFormulas, kElementwiseName>(problem, context);
}

// Anything to float32, and float32 to the other floats.
bool SupportsCast(const Problem& problem) {
  const DType from = problem.input(0).dtype;
  const auto [to, truncate] = problem.params<CastParams>();
  return !truncate && (to == kFloat32 ? from != kString : from == kFloat32 && kFloats.contains(to));
}

Result<std::unique_ptr<Kernel>> PrepareCast(const Problem& problem, Gpu& gpu) {
  const DType from = problem.input(0).dtype;
  const DType to = problem.output(0).dtype;
  const std::string_view convert = from == kFloat16    ? "WidenFloat16"
                                   : from == kBFloat16 ? "WidenBFloat16"
                                   : to == kFloat16    ? "NarrowToFloat16"
                                   : to == kBFloat16   ? "NarrowToBFloat16"
                                                       : "";
  return PrepareMap(problem, gpu, absl::StrCat("return ", convert, "(x[0]);"));
}

Result<std::unique_ptr<Kernel>> PrepareAddN(const Problem& problem, Gpu& gpu) {
  if (problem.num_inputs == 1) return PrepareMap(problem, gpu, "return x[0];");
  const Operand& sum = problem.output(0);
  WEIR_ASSIGN_OR_RETURN(const Map add, Map::Create(gpu, "return x[0] + x[1];", {{sum, sum}}, sum));
  return MakeKernel({}, [add, terms = problem.num_inputs](Stream& stream, const KernelArgs& args) {
    for (int i = 1; i < terms; ++i) {
      const void* so_far = i == 1 ? args.inputs[0] : args.outputs[0];
      WEIR_RETURN_IF_ERROR(add.Launch(stream, {so_far, args.inputs[i]}, args.outputs[0]));
    }
    return Status();
  });
}

constexpr auto kRows = [] {
  std::array<GpuKernels, 2 + std::size(kFormulas)> rows = {
      {{"AddN", TakesFloat32, OfferOne<PrepareAddN, kElementwiseName>},
       {"Cast", SupportsCast, OfferOne<PrepareCast, kElementwiseName>}}};
  std::ranges::transform(kFormulas, rows.begin() + 2, [](const Formula& formula) {
    return GpuKernels{formula.op, SupportsFormula, OfferFormulas, /*fuses=*/true};
  });
  return rows;
}();

}  // namespace

std::span<const GpuKernels> ElementwiseKernels() { return kRows; }

}  // namespace weir::cuda
