// MatMul, BatchMatMul and 1x1 convolution in float32, with what is fused around them, on Weir's own
// Gemm.

#include <algorithm>
#include <memory>

#include "weir/core/errors.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/gemm/gemm_space.h"
#include "weir/ops/cpu/gemm/layer.h"
#include "weir/ops/cpu/gemm/prologue.h"

namespace weir::cpu {
namespace {

struct Product {
  GemmBatch batch;
  int weights;  // The second factor, among the problem's inputs.
  Ending ending;
  std::optional<Prologue> prologue;
};

class ProductKernel final : public Kernel {
 public:
  ProductKernel(const Problem& problem, ThreadPool& pool, const Product& product,
                const GemmSchedule& schedule)
      : product_(product),
        shapes_{problem.input(0).shape, problem.input(1).shape, problem.output(0).shape},
        gemm_(product.batch, pool, schedule) {
    needs_.overwritten_input = product.ending.Overwritten(/*residual_too=*/true);
  }

  Status Prepare(const ConstantPtr& weights) {
    if (weights != nullptr) {
      WEIR_ASSIGN_OR_RETURN(const bool packed, gemm_.Pack(*weights));
      if (packed) needs_.unread_inputs = {product_.weights};
    }
    needs_.scratch_bytes = gemm_.scratch_bytes();
    return {};
  }

  Status Run(const KernelArgs& args) const override {
    const auto make_a = [&](Stretch rows, Stretch depth, Strided<float> to) {
      if (product_.prologue) product_.prologue->Compute(args, rows, depth, to);
    };
    const Sink sink = product_.ending.In(args);
    gemm_.Run(
        [&](int64_t matrix) {
          GemmOperands operands{args.input<float>(0), args.input<float>(product_.weights), 0, sink};
          if (product_.prologue) operands.make_a = make_a;
          if (matrix != 0) MoveTo(matrix, operands);
          return operands;
        },
        args.scratch);
    return {};
  }

 private:
  void MoveTo(int64_t matrix, GemmOperands& operands) const {
    const ProductGeometry& geometry = product_.batch.geometry;
    operands.a += MatrixOffset(shapes_[0], shapes_[2], matrix);
    operands.b_matrix =
        MatrixOffset(shapes_[1], shapes_[2], matrix) / (geometry.depth * geometry.columns);
    operands.sink = operands.sink.From(matrix * geometry.rows, 0);
  }

  const Product product_;
  const std::array<Shape, 3> shapes_;  // Of the factors and of the result, for a batch.
  Gemm gemm_;
};

void Offer(const Problem& problem, ThreadPool& pool, const Product& product,
           Candidates& candidates) {
  if (!product.batch.Suits()) return;
  const ConstantPtr& weights = problem.input(product.weights).constant;
  const auto prepare = [&,
                        product](const GemmSchedule& schedule) -> Result<std::unique_ptr<Kernel>> {
    auto kernel = std::make_unique<ProductKernel>(problem, pool, product, schedule);
    WEIR_RETURN_IF_ERROR(kernel->Prepare(weights));
    return kernel;
  };
  candidates.push_back(Tunable(GemmSpace(), GemmValidator(product.batch, weights.get(), pool),
                               prepare, GemmSchedule(), ScheduleOf));
  if (product.batch.CanPair(weights.get()))
    AddPairedTwin(candidates, [=] { return prepare({.paired = true}); });
}

void OfferProduct(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  if (problem.output(0).dtype != kFloat32) return;
  const std::optional<Ending> ending = Ending::Of(problem, problem.operations);
  if (!ending) return;
  ProductGeometry geometry = ProductOf(problem);
  const auto& [rows, depth, columns, a_strides, b_strides] = geometry;
  const int64_t all_rows = problem.output(0).shape.num_elements() / columns;
  // A batch that shares its second factor is one product with more rows, if those follow each
  // other.
  if (problem.input(1).shape.num_elements() == depth * columns &&
      a_strides == std::array<int64_t, 2>{depth, 1}) {
    geometry.rows = all_rows;
  }
  Offer(problem, pool, {{geometry, all_rows / rows}, 1, *ending}, candidates);
}

void OfferPointwise(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  const std::span<const Operation> operations = problem.operations;
  const auto convolution = std::ranges::find(operations, "Conv2D", &Operation::op);
  if (convolution == operations.end()) return;
  const std::optional<Layer> layer = Layer::Of(problem, {convolution, operations.end()});
  if (!layer || !IsPointwise(layer->geometry)) return;
  Product product{{PointwiseProduct(layer->geometry)}, layer->filter, layer->ending};
  if (convolution != operations.begin()) {
    product.prologue = Prologue::Of(problem, {operations.begin(), convolution});
    if (!product.prologue) return;
    product.batch.makes_a = true;
  }
  Offer(problem, pool, product, candidates);
}

constexpr CpuKernels kProductRows[] = {
    {"BatchMatMul", OfferProduct, true}, {"BatchMatMulV2", OfferProduct, true},
    {"ConcatV2", OfferPointwise, true},  {"Conv2D", OfferPointwise, true},
    {"MatMul", OfferProduct, true},      {"Mul", OfferPointwise, true},
};

}  // namespace

std::span<const CpuKernels> ProductKernels() { return kProductRows; }

}  // namespace weir::cpu
