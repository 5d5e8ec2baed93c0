// Matrix products, single and batched.

#include "weir/ops/cuda/product.h"

#include "weir/ops/cuda/families.h"
#include "weir/ops/cuda/gemm.h"
#include "weir/ops/cuda/nibbles.h"
#include "weir/ops/cuda/vendor/offers.h"
#include "weir/ops/geometry/product.h"

namespace weir::cuda {
namespace {

// The strides from one matrix to the next along each of the result's batch axes.
std::vector<int64_t> BatchStrides(const Shape& shape, int rank) {
  std::vector<int64_t> strides = StridesOf(shape, rank);
  strides.resize(rank - 2);
  return strides;
}

Candidates OfferProduct(const Problem& problem, const GpuContext& context) {
  const std::optional<Finishing> finishing = Finishing::Of(problem);
  if (!finishing) return {};
  const auto [rows, depth, columns, a_strides, b_strides] = ProductOf(problem);
  const Shape& shape = problem.output(0).shape;
  const auto matrices = [&](const Array& array, const Shape& own, std::array<int64_t, 2> strides) {
    return Matrices{array, strides[0], strides[1], BatchStrides(own, shape.rank())};
  };
  Product product = {
      .math = context.MathOf(problem),
      .images = static_cast<int>(rows),
      .channels = static_cast<int>(depth),
      .columns = static_cast<int>(columns),
      .input = matrices(Array::Input(problem, 0), problem.input(0).shape, a_strides),
      .filter = matrices(Array::Input(problem, 1), problem.input(1).shape, b_strides),
      .result = matrices(Array::Output(problem), shape, {columns, 1}),
      .groups = AxesOf(shape, 0, shape.rank() - 2),
      .finishing = *finishing};
  // A batch with one second factor is one tall product.
  if (product.filter.array.count == depth * columns && a_strides[0] == depth && a_strides[1] == 1) {
    product.images *= CountOf(std::exchange(product.groups, {}));
    for (Matrices* each : {&product.input, &product.filter, &product.result})
      each->group_strides = {};
  }
  if (std::optional<Candidate> own = OfferNibbles(problem, context.gpu, product))
    return {*std::move(own)};
  return OfferPlainProduct(problem, context, product);
}

constexpr GpuKernels ProductRow(std::string_view op) {
  return {op, GivesSingles, OfferProduct, /*fuses=*/true, {Narrowing::kRounds, 2}};
}

constexpr GpuKernels kProductRows[] = {ProductRow("BatchMatMul"), ProductRow("BatchMatMulV2"),
                                       ProductRow("MatMul")};

}  // namespace

std::span<const GpuKernels> ProductKernels() { return kProductRows; }

Candidates OfferPlainProduct(const Problem& problem, const GpuContext& context,
                             const Product& product) {
  Candidates candidates = GemmCandidates(
      problem, context.gpu, product, [product](Sequence& sequence, const GemmSettings& settings) {
        AddGemm(sequence, product, settings);
      });
  OfferCublas(problem, context, product, candidates);
  return candidates;
}

}  // namespace weir::cuda
