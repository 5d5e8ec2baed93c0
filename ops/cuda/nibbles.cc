#include "weir/ops/cuda/nibbles.h"

#include "absl/strings/str_cat.h"
#include "weir/core/device.h"
#include "weir/ops/cuda/gemm.h"
#include "weir/ops/cuda/kernels/nibbles_params.h"

namespace weir::cuda {
namespace {

constexpr int kWordNibbles = 8;
constexpr int kFewRows = 8;

Array KeptOnGpu(Sequence& sequence, const ConstantPtr& constant) {
  const auto kept =
      Resident({constant->dtype(), constant->shape(), constant}, sequence.gpu().driver());
  sequence.Fail(kept.status());
  return {.home = Array::kKept, .dtype = constant->dtype(), .kept = kept.ok() ? *kept : nullptr};
}

void BuildNibbles(Sequence& sequence, const Encoding& encoding, Product product) {
  const int words = product.channels / kWordNibbles;
  WithArrays<NibbleParams> weights = {
      {.columns = product.columns,
       .column_words = Divisor(words),
       .block_words = Divisor(static_cast<int>(words / encoding.scales->shape()[1]))}};
  weights.Point(weights.params.words, KeptOnGpu(sequence, encoding.nibbles));
  weights.Point(weights.params.scales, KeptOnGpu(sequence, encoding.scales));
  weights.Point(weights.params.zeros, KeptOnGpu(sequence, encoding.zeros));
  const auto program = [](std::string_view entry, DType dtype) {
    return Program{"nibbles.cuh", absl::StrCat(entry, "<", TypeOf(dtype), ">")};
  };
  if (product.images <= kFewRows && product.columns <= kMaxElements / 32) {
    Grid grid = GridOf(32 * product.columns);
    grid.blocks_y = product.images;
    return sequence.Launch(program("MultiplyNibbles", product.input.array.dtype), grid, weights,
                           product.input.array, product.finishing.Into(product.result.array));
  }
  Array& wide = product.filter.array =
      sequence.Scratch(FactorsOf(product.math), product.filter.array.count);
  sequence.Launch(program("WidenNibbles", wide.dtype), GridOf(words * product.columns), weights,
                  wide);
  AddGemm(sequence, product);
}

}  // namespace

std::optional<Candidate> OfferNibbles(const Problem& problem, Gpu& gpu, const Product& product) {
  const ConstantPtr& matrix = problem.input(1).constant;
  const Encoding* encoding = matrix != nullptr ? matrix->encoding() : nullptr;
  if (encoding == nullptr || encoding->nibbles == nullptr || product.groups.rank() != 0 ||
      product.input.column_stride != 1 || product.filter.row_stride != 1 ||
      matrix->shape() != Shape{product.columns, product.channels}) {
    return std::nullopt;
  }
  const Shape& blocks = encoding->scales->shape();
  if (blocks[0] != product.columns || product.channels / blocks[1] % kWordNibbles != 0)
    return std::nullopt;
  return CandidateOf("weir:nibbles", problem, gpu,
                     [=](Sequence& sequence) { BuildNibbles(sequence, *encoding, product); });
}

}  // namespace weir::cuda
