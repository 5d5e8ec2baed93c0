// The ops that give back their input's bits: CheckNumerics and Bitcast.

#include <algorithm>
#include <string>

#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "weir/core/errors.h"
#include "weir/ops/cuda/families.h"
#include "weir/ops/cuda/kernels/numerics_params.h"
#include "weir/ops/cuda/launch.h"

namespace weir::cuda {
namespace {

Result<std::unique_ptr<Kernel>> PrepareCheckNumerics(const Problem& problem, Gpu& gpu) {
  constexpr int kElementsPerThread = 4;
  constexpr int kMostBlocks = 2048;  // Each takes a turn at one counter.
  const Operand& x = problem.input(0);
  const int count = CountOf(x.shape);
  Grid grid = GridOf(CeilDiv(count, kElementsPerThread));
  grid.blocks_x = std::min(grid.blocks_x, kMostBlocks);
  WEIR_ASSIGN_OR_RETURN(
      const Function* function,
      gpu.FunctionFor({"numerics.cuh", absl::Substitute("CheckNumerics<$0, $1>", TypeOf(x.dtype),
                                                        TypeOf(problem.output(0).dtype))}));
  const std::string words =
      absl::StrReplaceAll(problem.params<std::string>(), {{"$", "$$"}}) + ": element $0 is ";
  return MakeKernel({}, [=, nan = words + "nan", lowest = words + "-inf", highest = words + "inf"](
                            Stream& stream, const KernelArgs& args) {
    stream.ExpectBadIndices();
    return stream.Launch(*function, grid, count,
                         NotFiniteWords{nan.c_str(), lowest.c_str(), highest.c_str()},
                         args.inputs[0], args.outputs[0], stream.bad_index(), stream.counters());
  });
}

Result<std::unique_ptr<Kernel>> PrepareBitcast(const Problem& problem, Gpu& /*gpu*/) {
  const Operand& y = problem.output(0);
  return MakeKernel({}, [bytes = y.shape.num_elements() * SizeOf(y.dtype)](Stream& stream,
                                                                           const KernelArgs& args) {
    return stream.Copy(args.outputs[0], args.inputs[0], bytes);
  });
}

constexpr char kBitcastName[] = "weir:bitcast";
constexpr char kNumericsName[] = "weir:numerics";

constexpr GpuKernels kNumericsRows[] = {
    {"Bitcast", GivesNoStrings, OfferOne<PrepareBitcast, kBitcastName>},
    {.op = "CheckNumerics",
     .supports = GivesNoStrings,
     .offer = OfferOne<PrepareCheckNumerics, kNumericsName>,
     .narrowing = {Narrowing::kAccepts}},
};

}  // namespace

std::span<const GpuKernels> NumericsKernels() { return kNumericsRows; }

}  // namespace weir::cuda
