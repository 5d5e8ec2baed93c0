// Products and convolutions of bytes on oneDNN, for the sake of AMX. It gives the sums, which Weir
// then rescales as it does its own.

#include <algorithm>
#include <array>
#include <limits>
#include <memory>

#include "weir/core/errors.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/onednn/onednn.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/quantized/rescaling.h"
#include "weir/ops/cpu/simd/instructions.h"
#include "weir/ops/fused/quantized.h"
#include "weir/ops/geometry/window.h"

namespace weir::cpu {
namespace {

class OnednnIntegers final : public OnednnKernel {
 public:
  OnednnIntegers(const Problem& problem, Rescaling rescaling, ThreadPool& pool, double work)
      : OnednnKernel(pool, work),
        rescaling_(std::move(rescaling)),
        threads_(pool),
        columns_(problem.output(0).shape.sizes().back()),
        rows_(problem.output(0).shape.num_elements() / columns_),
        split_(SplitByBytes(pool, rows_, 8 * columns_)) {}

  Status SetUp(const Problem& problem) {
    using Type = dnnl::memory::data_type;
    const auto as = [](Type type, const dnnl::memory::desc& like) {
      return dnnl::memory::desc(like.get_dims(), type, like.get_strides());
    };
    const auto in_any_order = [](const dnnl::memory::desc& like) {
      return dnnl::memory::desc(like.get_dims(), Type::s8, dnnl::memory::format_tag::any);
    };
    dnnl::primitive_attr attributes = Attributes(problem, {}, {});
    attributes.set_zero_points_mask(DNNL_ARG_SRC, 0);
    const auto finish = [&](const auto& descriptor, const dnnl::memory::desc& weights) -> Status {
      BindInput(DNNL_ARG_SRC, descriptor.src_desc(), kIntegerX);
      BindInput(DNNL_ARG_ATTR_ZERO_POINTS | DNNL_ARG_SRC,
                {{1}, Type::s32, dnnl::memory::format_tag::x}, kIntegerZero);
      WEIR_RETURN_IF_ERROR(
          BindWeights(problem, kIntegerWeights, as(Type::s8, weights), descriptor.weights_desc()));
      return Finish(descriptor);
    };
    if (problem.op() == "_IntegerConv") {
      const OnednnWindow window(problem);
      WEIR_RETURN_IF_ERROR(finish(
          dnnl::convolution_forward::primitive_desc(
              engine(), dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_direct,
              as(Type::u8, window.input), in_any_order(window.filter), as(Type::s32, window.output),
              window.strides, window.dilations, window.pad_before, window.pad_after, attributes),
          window.filter));
    } else {
      const auto matrix = [](int64_t rows, int64_t columns) {
        return Float32Layout({rows, columns}, dnnl::memory::format_tag::ab);
      };
      const int64_t depth = problem.input(kIntegerWeights).shape[0];
      WEIR_RETURN_IF_ERROR(
          finish(dnnl::matmul::primitive_desc(engine(), as(Type::u8, matrix(rows_, depth)),
                                              in_any_order(matrix(depth, columns_)),
                                              as(Type::s32, matrix(rows_, columns_)), attributes),
                 matrix(depth, columns_)));
    }
    affine_at_ = RoundedUp(static_cast<int64_t>(needs_.scratch_bytes), kCacheLine);
    needs_.scratch_bytes =
        affine_at_ + rescaling_.affine_bytes() + rows_ * columns_ * sizeof(int32_t);
    needs_.unread_inputs.push_back(kIntegerWeightZeros);
    needs_.overwritten_input = rescaling_.overwritten_input();
    return {};
  }

  Status Run(const KernelArgs& args) const override {
    auto* affine = static_cast<float*>(At(args.scratch, affine_at_, 1));
    void* const sums = At(affine, rescaling_.affine_bytes(), 1);
    const int32_t zero = *args.input<uint8_t>(kIntegerZero);
    const std::array<const void*, 3> inputs = {args.inputs[kIntegerX], args.inputs[kIntegerWeights],
                                               &zero};
    WEIR_RETURN_IF_ERROR(OnednnKernel::Run({inputs.data(), &sums, args.scratch, args.state}));
    rescaling_.Compose(args, {0, columns_}, affine);
    split_.Run(threads_, [&](int, int64_t begin, int64_t end) {
      constexpr int64_t kBandRows = 8;
      for (int64_t first = begin; first < end; first += kBandRows) {
        rescaling_.Store(args, affine, {static_cast<int32_t*>(sums) + first * columns_, columns_},
                         {first, std::min(first + kBandRows, end)}, {0, columns_});
      }
    });
    return {};
  }

 private:
  const Rescaling rescaling_;
  ThreadPool& threads_;
  const int64_t columns_;
  const int64_t rows_;
  const WorkSplit split_;
  int64_t affine_at_ = 0;  // In the scratch, after oneDNN's own and before the sums.
};

Status CheckNoZeros(const Constant& zeros) {
  WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<const Tensor> loaded, zeros.Load());
  const std::span all(static_cast<const int32_t*>(loaded->data()), loaded->num_elements());
  return std::ranges::count(all, 0) == std::ssize(all)
             ? Status()
             : Unimplemented("the weights have zero points");
}

void OfferOnednnIntegers(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  const auto fits = [](const Operand& operand) {
    return 0 < operand.shape.num_elements() &&
           operand.shape.num_elements() <= std::numeric_limits<int>::max();
  };
  const Operand& weights = problem.input(kIntegerWeights);
  // Without VNNI its sums would saturate.
  if (!UsesVnni(512) || !Has(dnnl::cpu_isa::avx512_core_vnni) || weights.dtype != kInt8 ||
      !std::ranges::all_of(problem.operands, fits) ||
      (problem.op() == "_IntegerConv" && GeometryOf(problem).groups != 1)) {
    return;
  }
  const std::optional<Rescaling> rescaling = Rescaling::Of(problem);
  if (!rescaling) return;
  const int64_t columns = weights.shape.sizes().back(),
                depth = weights.shape.num_elements() / columns;
  const int64_t sums = problem.output(0).shape.num_elements();
  const auto prepare =
      [&, rescaling = *rescaling,
       work = 0.25 * static_cast<double>(sums * depth)]() -> Result<std::unique_ptr<Kernel>> {
    WEIR_RETURN_IF_ERROR(CheckNoZeros(*problem.input(kIntegerWeightZeros).constant));
    auto kernel = std::make_unique<OnednnIntegers>(problem, rescaling, pool, work);
    WEIR_RETURN_IF_ERROR(kernel->Build([&] { return kernel->SetUp(problem); }));
    return kernel;
  };
  // AMX multiplies tiles of 16 rows by 64 channels, and shorter sums do not pay for their way
  // through memory.
  const bool suited = Has(dnnl::cpu_isa::avx512_core_amx) && sums / columns >= 32 &&
                      columns >= 32 && depth >= 256 &&
                      problem.input(kIntegerX).shape.sizes().back() >= 64;
  candidates.push_back({.name = "onednn:integer",
                        .prepare = prepare,
                        .cost = suited ? Cost::kSuited : Cost::kLibrary});
}

constexpr CpuKernels kOnednnIntegerRows[] = {{"_IntegerConv", OfferOnednnIntegers, true},
                                             {"_IntegerMatMul", OfferOnednnIntegers, true}};

}  // namespace

std::span<const CpuKernels> OnednnIntegerKernels() { return kOnednnIntegerRows; }

}  // namespace weir::cpu
