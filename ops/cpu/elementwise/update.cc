// Updates of whole variables, and the check that comes before one of rows. An update works whether
// or not an output is at its input's address.

#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/indices.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/simd/descent_loops.h"
#include "weir/ops/cpu/simd/elementwise_loops.h"

namespace weir::cpu {
namespace {

// Each variable is read and written, and one more array is read.
WorkSplit SplitUpdate(const Problem& problem, const ThreadPool& pool) {
  const Operand& variable = problem.output(0);
  return SplitByBytes(pool, variable.shape.num_elements(),
                      SizeOf(variable.dtype) * (2 * problem.num_outputs() + 1));
}

std::unique_ptr<Kernel> MakeCombine(const Problem& problem, ThreadPool& pool) {
  const DType dtype = problem.output(0).dtype;
  const BinaryLoop loop =
      FindBinaryLoop(problem.op() == "AssignAdd" ? "AddV2" : "Sub", dtype, Repeated::kNeither);
  const auto size = static_cast<int64_t>(SizeOf(dtype));
  return KernelOf([&pool, loop, size, split = SplitUpdate(problem, pool)](const KernelArgs& args) {
    split.Run(pool, [&](int, int64_t begin, int64_t end) {
      loop(At(args.inputs[0], begin, size), At(args.inputs[1], begin, size),
           At(args.outputs[0], begin, size), end - begin);
    });
    return Status();
  });
}

std::unique_ptr<Kernel> MakeDescent(const Problem& problem, ThreadPool& pool) {
  const DescentLoop loop = FindDescentLoop(problem.op(), problem.output(0).dtype);
  return KernelOf([&pool, loop, nesterov = problem.params<bool>(),
                   split = SplitUpdate(problem, pool)](const KernelArgs& args) {
    split.Run(pool, [&](int, int64_t begin, int64_t end) {
      loop(args.inputs, args.outputs, begin, end - begin, nesterov);
    });
    return Status();
  });
}

std::unique_ptr<Kernel> MakeCheckRows(const Problem& problem, ThreadPool& /*pool*/) {
  return KernelOf(
      [dtype = problem.input(0).dtype, count = problem.input(0).shape.num_elements(),
       rows = ToIntegers(*problem.input(1).constant->held())[0]](const KernelArgs& args) {
        CopyArray(dtype, args.inputs[0], args.outputs[0], count);
        return CheckSubscripts("indices", {args.inputs[0], dtype}, count, {rows});
      });
}

constexpr CpuKernels kUpdateRows[] = {
    {"ApplyAdam", OfferMade<MakeDescent>},     {"ApplyGradientDescent", OfferMade<MakeDescent>},
    {"ApplyMomentum", OfferMade<MakeDescent>}, {"AssignAdd", OfferMade<MakeCombine>},
    {"AssignSub", OfferMade<MakeCombine>},     {"_CheckRows", OfferMade<MakeCheckRows>},
};

}  // namespace

std::span<const CpuKernels> UpdateKernels() { return kUpdateRows; }

}  // namespace weir::cpu
