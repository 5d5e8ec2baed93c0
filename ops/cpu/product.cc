// MatMul, BatchMatMul and 1x1 convolution in float32, with their epilogues, on Weir's own Gemm.

#include <algorithm>
#include <memory>

#include "weir/core/errors.h"
#include "weir/ops/cpu/activation_steps.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/gemm.h"
#include "weir/ops/epilogue.h"

namespace weir::cpu {
namespace {

// A batch that shares its second factor is one product with more rows, if those follow each other.
ProductGeometry Flattened(const Problem& problem) {
  if (problem.op() == "Conv2D") return PointwiseProduct(GeometryOf(problem));
  ProductGeometry geometry = ProductOf(problem);
  const auto& [rows, depth, columns, a_strides, b_strides] = geometry;
  if (problem.input(1).shape.num_elements() == depth * columns &&
      a_strides == std::array<int64_t, 2>{depth, 1}) {
    geometry.rows = problem.output(0).shape.num_elements() / columns;
  }
  return geometry;
}

class ProductKernel final : public Kernel {
 public:
  ProductKernel(const Problem& problem, ThreadPool& pool, const ProductGeometry& geometry,
                const Epilogue& epilogue)
      : geometry_(geometry),
        epilogue_(epilogue),
        shapes_{problem.input(0).shape, problem.input(1).shape, problem.output(0).shape},
        gemm_(geometry, shapes_[2].num_elements() / (geometry.rows * geometry.columns), pool) {
    const auto [low, high, loop, alpha] = ActivationSteps::Of(problem, epilogue);
    common_ = {.epilogue = {.low = low, .high = high}, .activation = loop, .alpha = alpha};
    if (epilogue.residual && std::ranges::count(problem.expiring, *epilogue.residual) != 0) {
      needs_.overwritten_input = epilogue.residual;
    }
  }

  Status Prepare(const ConstantPtr& weights) {
    if (weights != nullptr) {
      WEIR_ASSIGN_OR_RETURN(const bool packed, gemm_.Pack(*weights));
      if (packed) needs_.unread_inputs = {1};
    }
    needs_.scratch_bytes = gemm_.scratch_bytes();
    return {};
  }

  Status Run(const KernelArgs& args) const override {
    gemm_.Run([&](int64_t matrix) { return OperandsOf(args, matrix); }, args.scratch);
    return {};
  }

 private:
  GemmOperands OperandsOf(const KernelArgs& args, int64_t matrix) const {
    const int64_t columns = geometry_.columns;
    const int64_t first = matrix * geometry_.rows * columns;
    GemmOperands operands = common_;
    operands.a = args.input<float>(0);
    operands.b = args.input<float>(1);
    if (matrix != 0) {
      operands.a += MatrixOffset(shapes_[0], shapes_[2], matrix);
      operands.b_matrix =
          MatrixOffset(shapes_[1], shapes_[2], matrix) / (geometry_.depth * columns);
    }
    operands.c = {args.output<float>(0) + first, columns};
    if (epilogue_.bias) operands.epilogue.bias = args.input<float>(*epilogue_.bias);
    if (epilogue_.residual) {
      operands.epilogue.term = {args.input<float>(*epilogue_.residual) + first, columns};
    }
    return operands;
  }

  const ProductGeometry geometry_;
  const Epilogue epilogue_;
  const std::array<Shape, 3> shapes_;  // Of the factors and of the result.
  Gemm gemm_;
  GemmOperands common_;  // What does not change from run to run.
};

void OfferProduct(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  if (problem.output(0).dtype != kFloat32) return;
  const ProductGeometry geometry = Flattened(problem);
  const std::optional<Epilogue> epilogue = EpilogueOf(problem);
  if (!epilogue || !Gemm::Takes(geometry)) return;
  candidates.push_back(
      {"weir:gemm", [&, geometry, epilogue = *epilogue]() -> Result<std::unique_ptr<Kernel>> {
         auto kernel = std::make_unique<ProductKernel>(problem, pool, geometry, epilogue);
         WEIR_RETURN_IF_ERROR(kernel->Prepare(problem.input(1).constant));
         return kernel;
       }});
}

void OfferPointwise(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  if (problem.input(1).constant != nullptr && IsPointwise(GeometryOf(problem))) {
    OfferProduct(problem, pool, candidates);
  }
}

constexpr CpuKernels kRows[] = {
    {"BatchMatMul", OfferProduct, true},
    {"BatchMatMulV2", OfferProduct, true},
    {"Conv2D", OfferPointwise, true},
    {"MatMul", OfferProduct, true},
};

}  // namespace
}  // namespace weir::cpu

namespace weir {

std::span<const CpuKernels> ProductKernels() { return cpu::kRows; }

}  // namespace weir
