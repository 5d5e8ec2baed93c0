// ArgMax, ArgMin, TopKV2 and InTopKV2.

#include <algorithm>
#include <bit>
#include <vector>

#include "absl/strings/substitute.h"
#include "weir/core/errors.h"
#include "weir/ops/cuda/families.h"
#include "weir/ops/cuda/sort.h"
#include "weir/ops/cuda/walk.h"

namespace weir::cuda {
namespace {

constexpr std::string_view kSearchFile = "search.cuh";

int KeyBytesOf(DType dtype) { return SizeOf(dtype) == 8 ? 16 : 8; }

Result<std::unique_ptr<Kernel>> PrepareArgExtreme(const Problem& problem, Gpu& gpu) {
  const Operand& x = problem.input(0);
  const WalkParams first = WalkOf(gpu, x.shape, WalkedAxis(problem), Sharing::kManyBlocks);
  const WalkParams second = WalkOf(gpu, {first.columns, first.chunks}, 1, Sharing::kOneBlock);
  const int key_bytes = KeyBytesOf(x.dtype);
  const bool lowest = problem.op() == "ArgMin";
  const bool wide = problem.output(0).dtype == kInt64;
  WEIR_ASSIGN_OR_RETURN(
      const Function* function,
      gpu.FunctionFor({kSearchFile, absl::StrCat("ArgExtreme<", TypeOf(x.dtype), ">")}));
  const size_t keys = first.chunks > 1 ? first.columns * first.chunks : 0;
  const auto run = [=](Stream& stream, const KernelArgs& args) {
    const auto launch = [&](const WalkParams& walk, const void* values, void* positions) {
      return stream.Launch(*function, WalkGridOf(walk, key_bytes), walk, lowest, wide, values,
                           args.scratch, positions);
    };
    if (first.chunks == 1) return launch(first, args.inputs[0], args.outputs[0]);
    WEIR_RETURN_IF_ERROR(launch(first, args.inputs[0], nullptr));
    return launch(second, nullptr, args.outputs[0]);
  };
  return MakeKernel({.scratch_bytes = keys * key_bytes, .unread_inputs = {1}}, run);
}

// Each pass keeps the best of each tile of a row, until the rest fit in one. If k is too large for
// that to shorten a row, the first pass keeps all, and the tiles are merged.
class TopKernel final : public Kernel {
 public:
  Status Prepare(const Problem& problem, Gpu& gpu) {
    const Operand& x = problem.input(0);
    const auto columns = static_cast<int>(x.shape.sizes().back());
    const auto k = static_cast<int>(problem.output(0).shape.sizes().back());
    const int rows = CountOf(x.shape) / columns;
    const auto power_of_two = [](int n) { return static_cast<int>(std::bit_ceil<unsigned>(n)); };
    const auto add_pass = [&](int length, int parts, int span, int kept) {
      passes_.push_back({rows, length, Divisor(parts), Divisor(span), Divisor(kept),
                         SortTileFor(int64_t{rows} * parts * span), columns, k,
                         problem.output(1).dtype == kInt64});
    };
    key_bytes_ = KeyBytesOf(x.dtype);
    if (columns > kSortTile && k > kSortTile / 2) {
      if (columns > kMaxElements / 2) return TooLarge("the row to sort");
      const int padded = power_of_two(columns);
      WEIR_ASSIGN_OR_RETURN(merger_,
                            TileMerger::Create(gpu, key_bytes_, int64_t{rows} * padded, padded));
      add_pass(columns, padded / kSortTile, kSortTile, kSortTile);
      add_pass(padded, CeilDiv(k, kSortTile), kSortTile, kSortTile);
    } else {
      const int kept = power_of_two(k);
      int length = columns;
      for (; length > kSortTile; length = CeilDiv(length, kSortTile) * kept) {
        add_pass(length, CeilDiv(length, kSortTile), kSortTile, kept);
      }
      add_pass(length, 1, power_of_two(length), kept);
    }

    // The passes take turns at two lists of keys, whose first uses are their longest.
    const auto bytes_for = [&](size_t pass) {
      return pass < passes_.size() ? size_t{1} * rows * passes_[pass].length * key_bytes_ : 0;
    };
    second_list_ = CeilDiv(bytes_for(1), size_t{16}) * 16;
    needs_ = {.scratch_bytes = second_list_ + bytes_for(2), .unread_inputs = {1}};
    WEIR_ASSIGN_OR_RETURN(
        function_,
        gpu.FunctionFor({kSearchFile, absl::Substitute("TopPass<$0, $1>", TypeOf(x.dtype),
                                                       TypeOf(problem.output(0).dtype))}));
    return {};
  }

  Status Run(const KernelArgs& args) const override {
    Stream& stream = StreamOf(args);
    const void* from = nullptr;
    for (size_t i = 0; i < passes_.size(); ++i) {
      const TopPassParams& pass = passes_[i];
      const int64_t keys = int64_t{pass.rows} * pass.parts.value() * pass.span.value();
      void* to = i + 1 < passes_.size() ? static_cast<char*>(args.scratch) + i % 2 * second_list_
                                        : nullptr;
      WEIR_RETURN_IF_ERROR(stream.Launch(*function_, SortGridOf(keys, pass.tile, key_bytes_), pass,
                                         args.inputs[0], from, to, args.outputs[0],
                                         args.outputs[1]));
      if (i == 0) WEIR_RETURN_IF_ERROR(merger_.Launch(stream, to));
      from = to;
    }
    return {};
  }

 private:
  std::vector<TopPassParams> passes_;
  int key_bytes_ = 0;
  size_t second_list_ = 0;  // Where it begins in the scratch.
  TileMerger merger_;
  const Function* function_ = nullptr;
};

Result<std::unique_ptr<Kernel>> PrepareTopK(const Problem& problem, Gpu& gpu) {
  auto kernel = std::make_unique<TopKernel>();
  WEIR_RETURN_IF_ERROR(kernel->Prepare(problem, gpu));
  return kernel;
}

Result<std::unique_ptr<Kernel>> PrepareInTopK(const Problem& problem, Gpu& gpu) {
  const Operand& scores = problem.input(0);
  const WalkParams walk = WalkOf(gpu, scores.shape, 1, Sharing::kOneBlock);
  const bool wide = problem.input(1).dtype == kInt64;
  WEIR_ASSIGN_OR_RETURN(
      const Function* function,
      gpu.FunctionFor({kSearchFile, absl::StrCat("InTopK<", TypeOf(scores.dtype), ">")}));
  return MakeKernel({}, [=](Stream& stream, const KernelArgs& args) {
    return stream.Launch(*function, WalkGridOf(walk, sizeof(int64_t)), walk, wide, args.inputs[0],
                         args.inputs[1], args.inputs[2], args.outputs[0]);
  });
}

constexpr char kSearchName[] = "weir:search";

template <auto kPrepare>
constexpr GpuKernels SearchRow(std::string_view op) {
  return {.op = op,
          .supports = GivesNoStrings,
          .offer = OfferOne<kPrepare, kSearchName>,
          .narrowing = {Narrowing::kAccepts}};
}

constexpr GpuKernels kSearchRows[] = {
    SearchRow<PrepareArgExtreme>("ArgMax"),
    SearchRow<PrepareArgExtreme>("ArgMin"),
    SearchRow<PrepareInTopK>("InTopKV2"),
    SearchRow<PrepareTopK>("TopKV2"),
};

}  // namespace

std::span<const GpuKernels> SearchKernels() { return kSearchRows; }

}  // namespace weir::cuda
