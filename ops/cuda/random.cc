// Random numbers, from the same streams as on the CPU.

#include "weir/ops/random.h"

#include <random>

#include "absl/strings/match.h"
#include "absl/strings/substitute.h"
#include "weir/core/errors.h"
#include "weir/ops/cuda/families.h"
#include "weir/ops/cuda/kernels/random_params.h"
#include "weir/ops/cuda/launch.h"

namespace weir::cuda {
namespace {

constexpr std::string_view kRandomFile = "random.cuh";
constexpr int kAlgorithmInput = 3;

// A thread for each group of numbers that one block of the stream gives.
Grid GridOfGroups(const Operand& y) {
  return GridOf(CeilDiv(CountOf(y.shape), SizeOf(y.dtype) == 8 ? 2 : 4));
}

Result<const Function*> RandomFloatsFor(const Problem& problem, Gpu& gpu) {
  const std::string_view distribution = problem.op() == "TruncatedNormal"           ? "kTruncated"
                                        : absl::StrContains(problem.op(), "Normal") ? "kNormal"
                                                                                    : "kUniform";
  return gpu.FunctionFor(
      {kRandomFile, absl::Substitute("RandomFloats<$0, Distribution::$1>",
                                     TypeOf(problem.output(0).dtype), distribution)});
}

// The position stays on the host, where checkpoints, the CPU's kernels and concurrent runs share
// it.
Result<std::unique_ptr<Kernel>> PrepareStatefulFloats(const Problem& problem, Gpu& gpu) {
  const auto& options = problem.params<RandomOptions>();
  const PhiloxParams seeded = {.count = CountOf(problem.output(0).shape),
                               .key = {static_cast<uint64_t>(options.seed)},
                               .high = {static_cast<uint64_t>(options.seed2)}};
  uint64_t start = 0;  // With no seed the stream starts anywhere.
  if (options.seed == 0 && options.seed2 == 0) {
    std::random_device entropy;
    start = uint64_t{entropy()} << 32 | entropy();
  }
  const auto reserve = [used = std::static_pointer_cast<RandomStream>(problem.resource), start,
                        blocks = seeded.count * kPhiloxBlocksPerNumber] {
    uint64_t unused = 0;
    used->position.compare_exchange_strong(unused, start);
    return used->position.fetch_add(blocks);
  };
  const Grid grid = GridOfGroups(problem.output(0));
  WEIR_ASSIGN_OR_RETURN(const Function* function, RandomFloatsFor(problem, gpu));
  return MakeKernel({.unread_inputs = {0}}, [=](Stream& stream, const KernelArgs& args) {
    PhiloxParams params = seeded;
    params.low.address = stream.DrawAtEachReplay(std::cref(reserve));
    if (params.low.address == nullptr) params.low.value = reserve();
    return stream.Launch(*function, grid, params, args.outputs[0]);
  });
}

PhiloxParams StatelessStream(int count, const KernelArgs& args) {
  const auto* counter = args.input<uint64_t>(2);
  return {count, {.address = args.inputs[1]}, {.address = counter}, {.address = counter + 1}};
}

Result<std::unique_ptr<Kernel>> PrepareStatelessFloats(const Problem& problem, Gpu& gpu) {
  const int count = CountOf(problem.output(0).shape);
  const Grid grid = GridOfGroups(problem.output(0));
  WEIR_ASSIGN_OR_RETURN(const Function* function, RandomFloatsFor(problem, gpu));
  return MakeKernel(
      {.unread_inputs = {0, kAlgorithmInput}}, [=](Stream& stream, const KernelArgs& args) {
        return stream.Launch(*function, grid, StatelessStream(count, args), args.outputs[0]);
      });
}

Result<std::unique_ptr<Kernel>> PrepareStatelessIntegers(const Problem& problem, Gpu& gpu) {
  const Operand& y = problem.output(0);
  const int count = CountOf(y.shape);
  const Grid grid = GridOfGroups(y);
  const BadIndex report = {.kind = BadIndex::kWorded,
                           .words = "random integers on the GPU: there is no integer in [$1, $2)"};
  WEIR_ASSIGN_OR_RETURN(
      const Function* function,
      gpu.FunctionFor({kRandomFile, absl::StrCat("RandomIntegers<", TypeOf(y.dtype), ">")}));
  return MakeKernel(
      {.unread_inputs = {0, kAlgorithmInput}}, [=](Stream& stream, const KernelArgs& args) {
        stream.ExpectBadIndices();
        return stream.Launch(*function, grid, StatelessStream(count, args), report, args.inputs[4],
                             args.inputs[5], args.outputs[0], stream.bad_index());
      });
}

Result<std::unique_ptr<Kernel>> PrepareKeyAndCounter(const Problem& problem, Gpu& gpu) {
  WEIR_ASSIGN_OR_RETURN(
      const Function* function,
      gpu.FunctionFor(
          {kRandomFile, absl::StrCat("KeyAndCounter<", TypeOf(problem.input(0).dtype), ">")}));
  return MakeKernel({}, [=](Stream& stream, const KernelArgs& args) {
    return stream.Launch(*function, {.threads = 32}, args.inputs[0], args.outputs[0],
                         args.outputs[1]);
  });
}

// 1 is Philox and 3 is any. What is not known to be one of them is left for the CPU to judge.
bool AsksForPhilox(const Problem& problem) {
  const ConstantPtr& algorithm = problem.input(kAlgorithmInput).constant;
  if (algorithm == nullptr || algorithm->held() == nullptr) return false;
  const std::vector<int64_t> number = ToIntegers(*algorithm->held());
  return number.size() == 1 && (number[0] == 1 || number[0] == 3);
}

constexpr char kPhiloxName[] = "weir:philox";

// None narrows, as a uniform number that is rounded could become 1.
constexpr GpuKernels kRandomRows[] = {
    {"RandomStandardNormal", GivesNoStrings, OfferOne<PrepareStatefulFloats, kPhiloxName>},
    {"RandomUniform", GivesNoStrings, OfferOne<PrepareStatefulFloats, kPhiloxName>},
    {"StatelessRandomGetKeyCounter", GivesNoStrings, OfferOne<PrepareKeyAndCounter, kPhiloxName>},
    {"StatelessRandomNormalV2", AsksForPhilox, OfferOne<PrepareStatelessFloats, kPhiloxName>},
    {"StatelessRandomUniformIntV2", AsksForPhilox, OfferOne<PrepareStatelessIntegers, kPhiloxName>},
    {"StatelessRandomUniformV2", AsksForPhilox, OfferOne<PrepareStatelessFloats, kPhiloxName>},
    {"TruncatedNormal", GivesNoStrings, OfferOne<PrepareStatefulFloats, kPhiloxName>},
};

}  // namespace

std::span<const GpuKernels> RandomKernels() { return kRandomRows; }

}  // namespace weir::cuda
