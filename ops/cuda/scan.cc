// Cumsum, Cumprod and Where. Where blocks share a column, a first launch totals each one's chunk.

#include "weir/ops/scan.h"

#include <numeric>
#include <vector>

#include "absl/strings/substitute.h"
#include "weir/core/dtype_table.h"
#include "weir/core/errors.h"
#include "weir/ops/cuda/families.h"
#include "weir/ops/cuda/walk.h"

namespace weir::cuda {
namespace {

constexpr std::string_view kScanFile = "scan.cuh";

Result<std::unique_ptr<Kernel>> PrepareRunningTotal(const Problem& problem, Gpu& gpu) {
  constexpr int kTotalBytes = 8;
  const DType from = problem.input(0).dtype;
  const bool multiplies = problem.op() == "Cumprod";
  // In another order a product could overflow before it meets a zero, and so become NaN.
  const Sharing sharing =
      multiplies && kFloats.contains(from) ? Sharing::kNobody : Sharing::kManyBlocks;
  const WalkParams walk = WalkOf(gpu, problem.input(0).shape, WalkedAxis(problem), sharing);
  const auto& options = problem.params<ScanOptions>();
  const RunningTotalParams params = {walk, options.exclusive, options.reverse};
  WEIR_ASSIGN_OR_RETURN(
      const Function* function,
      gpu.FunctionFor({kScanFile, absl::Substitute("RunningTotal<$0, $1, $2>", TypeOf(from),
                                                   TypeOf(problem.output(0).dtype), multiplies)}));
  const size_t totals = walk.chunks > 1 ? walk.columns * walk.chunks : 0;
  return MakeKernel({.scratch_bytes = totals * kTotalBytes, .unread_inputs = {1}},
                    [=](Stream& stream, const KernelArgs& args) {
                      const auto launch = [&](void* y) {
                        return stream.Launch(*function, WalkGridOf(walk, kTotalBytes), params,
                                             args.inputs[0], args.scratch, y);
                      };
                      if (walk.chunks > 1) WEIR_RETURN_IF_ERROR(launch(nullptr));
                      return launch(args.outputs[0]);
                    });
}

// Only the counts of the chunks come to the host.
class NonZeroKernel final : public Kernel {
 public:
  NonZeroKernel(const Gpu& gpu, const Shape& shape, const Function& function)
      : function_(function),
        params_{.walk = WalkOf(gpu, {shape.num_elements()}, 0, Sharing::kManyBlocks),
                .rank = shape.rank()} {
    needs_.scratch_bytes = params_.walk.chunks * sizeof(int);
    if (params_.walk.length == 0) return;
    for (int axis = shape.rank() - 1, next = 0; axis >= 0; --axis) {
      if (shape[axis] > 1) params_.axes[next++] = {axis, Divisor(static_cast<int>(shape[axis]))};
    }
  }

  Result<std::unique_ptr<KernelState>> NewState() const override {
    return std::make_unique<State>(params_.walk.chunks);
  }

  Status Measure(const KernelArgs& args, std::span<Shape> shapes) const override {
    State& state = *static_cast<State*>(args.state);
    if (params_.walk.length > 0) {
      Stream& stream = StreamOf(args);
      WEIR_RETURN_IF_ERROR(Launch(args, nullptr));
      WEIR_RETURN_IF_ERROR(
          stream.CopyToHost(state.counts.data(), args.scratch, needs_.scratch_bytes));
      WEIR_RETURN_IF_ERROR(stream.Wait());
    }
    state.total = std::reduce(state.counts.begin(), state.counts.end());
    shapes[0].set(0, state.total);
    return {};
  }

  Status Run(const KernelArgs& args) const override {
    if (static_cast<State*>(args.state)->total == 0 || params_.rank == 0) return {};
    return Launch(args, args.outputs[0]);
  }

 private:
  struct State final : KernelState {
    explicit State(int chunks) : counts(chunks) {}

    std::vector<int> counts;
    int total = 0;
  };

  Status Launch(const KernelArgs& args, void* subscripts) const {
    return StreamOf(args).Launch(function_, WalkGridOf(params_.walk, sizeof(int)), params_,
                                 args.inputs[0], args.scratch, subscripts);
  }

  const Function& function_;
  NonZeroParams params_;
};

Result<std::unique_ptr<Kernel>> PrepareNonZero(const Problem& problem, Gpu& gpu) {
  const Operand& x = problem.input(0);
  WEIR_ASSIGN_OR_RETURN(
      const Function* function,
      gpu.FunctionFor({kScanFile, absl::StrCat("NonZero<", TypeOf(x.dtype), ">")}));
  return std::make_unique<NonZeroKernel>(gpu, x.shape, *function);
}

constexpr char kScanName[] = "weir:scan";
constexpr char kWhereName[] = "weir:where";

constexpr GpuKernels kScanRows[] = {
    {.op = "Cumprod",
     .supports = GivesNoStrings,
     .offer = OfferOne<PrepareRunningTotal, kScanName>,
     .narrowing = {Narrowing::kAccepts}},
    {.op = "Cumsum",
     .supports = GivesNoStrings,
     .offer = OfferOne<PrepareRunningTotal, kScanName>,
     .narrowing = {Narrowing::kAccepts}},
    {.op = "Where",
     .supports = GivesNoStrings,
     .offer = OfferOne<PrepareNonZero, kWhereName>,
     .narrowing = {Narrowing::kAccepts}},
};

}  // namespace

std::span<const GpuKernels> ScanKernels() { return kScanRows; }

}  // namespace weir::cuda
