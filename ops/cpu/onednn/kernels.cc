// Convolution, pooling, their gradients and matrix products on oneDNN.

#include <algorithm>
#include <limits>

#include "absl/strings/match.h"
#include "weir/core/errors.h"
#include "weir/core/memory.h"
#include "weir/core/search_space.h"
#include "weir/ops/cpu/conv/reference.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/onednn/onednn.h"
#include "weir/ops/cpu/simd/elementwise_loops.h"
#include "weir/ops/cpu/simd/winograd_loops.h"
#include "weir/ops/geometry/product.h"
#include "weir/ops/geometry/window_signature.h"

namespace weir::cpu {
namespace {

using Desc = dnnl::memory::desc;
using Format = dnnl::memory::format_tag;
using Type = dnnl::memory::data_type;
constexpr auto kInference = dnnl::prop_kind::forward_inference;
constexpr auto kTraining = dnnl::prop_kind::forward_training;
constexpr Type kF32 = Type::f32;

// Loading a weight from memory, or a cell into a pooling, costs about this many multiply-adds.
constexpr double kCostOfLoad = 8;

using Setup = Status (*)(const Problem&, const Epilogue&, OnednnKernel&);

// `layout`'s sizes, in whatever order suits oneDNN.
Desc AnyLayout(const Desc& layout, Type type = kF32) {
  return {layout.get_dims(), type, Format::any};
}

Desc WithType(const Desc& layout, Type type) {
  return type == kF32 ? layout : Desc(layout.get_dims(), type, layout.get_strides());
}

dnnl::convolution_forward::primitive_desc Forward(const OnednnWindow& window, dnnl::prop_kind kind,
                                                  const Desc& bias,
                                                  const dnnl::primitive_attr& attributes,
                                                  Type factors = kF32) {
  return {OnednnKernel::engine(),
          kind,
          dnnl::algorithm::convolution_direct,
          WithType(window.input, factors),
          AnyLayout(window.filter, factors),
          bias,
          window.output,
          window.strides,
          window.dilations,
          window.pad_before,
          window.pad_after,
          attributes};
}

template <Type kFactors>
Status SetUpConvolution(const Problem& problem, const Epilogue& epilogue, OnednnKernel& kernel) {
  const OnednnWindow window(problem);
  const Desc bias =
      epilogue.bias ? Float32Layout({window.output.get_dims()[1]}, Format::x) : Desc();
  const auto convolution = Forward(window, kInference, bias,
                                   kernel.Attributes(problem, epilogue, window.output), kFactors);
  kernel.BindSource(window.input, convolution.src_desc());
  WEIR_RETURN_IF_ERROR(kernel.BindWeights(problem, 1, window.filter, convolution.weights_desc()));
  if (epilogue.bias) kernel.BindInput(DNNL_ARG_BIAS, bias, *epilogue.bias);
  return kernel.Finish(convolution);
}

Status SetUpImageGradient(const Problem& problem, const Epilogue& epilogue, OnednnKernel& kernel) {
  const OnednnWindow window(problem);
  const dnnl::convolution_backward_data::primitive_desc backward(
      OnednnKernel::engine(), dnnl::algorithm::convolution_direct, window.input,
      AnyLayout(window.filter), window.output, window.strides, window.dilations, window.pad_before,
      window.pad_after, Forward(window, kTraining, {}, {}),
      kernel.Attributes(problem, epilogue, window.input));
  kernel.BindInput(DNNL_ARG_DIFF_DST, window.output, 2);
  WEIR_RETURN_IF_ERROR(kernel.BindWeights(problem, 1, window.filter, backward.weights_desc()));
  return kernel.Finish(backward, DNNL_ARG_DIFF_SRC);
}

Status SetUpFilterGradient(const Problem& problem, const Epilogue& epilogue, OnednnKernel& kernel) {
  const OnednnWindow window(problem);
  const auto forward = Forward(window, kTraining, {}, {});  // next_impl reads it too.
  dnnl::convolution_backward_weights::primitive_desc backward(
      OnednnKernel::engine(), dnnl::algorithm::convolution_direct, window.input,
      AnyLayout(window.filter), window.output, window.strides, window.dilations, window.pad_before,
      window.pad_after, forward, kernel.Attributes(problem, epilogue, window.filter));
  // Its kernel for filters with one tap gives wrong sums if there are strides and few channels.
  while (std::ranges::max(window.strides) > 1 &&
         absl::StrContains(backward.impl_info_str(), "1x1")) {
    if (!backward.next_impl()) return Unimplemented("oneDNN has only ", backward.impl_info_str());
  }
  kernel.BindInput(DNNL_ARG_SRC, window.input, 0);
  kernel.BindInput(DNNL_ARG_DIFF_DST, window.output, 2);
  return kernel.Finish(backward, DNNL_ARG_DIFF_WEIGHTS, window.filter);
}

// The matrices in the last two axes of `shape`, as `matrix` with these strides, in `rank` axes.
Desc Matrices(const Shape& shape, int rank, std::array<int64_t, 2> matrix,
              std::array<int64_t, 2> strides) {
  dnnl::memory::dims sizes(matrix.begin(), matrix.end());
  dnnl::memory::dims steps(strides.begin(), strides.end());
  int64_t step = matrix[0] * matrix[1];
  for (int axis = shape.rank() - 3; std::ssize(sizes) < rank; --axis) {
    sizes.insert(sizes.begin(), axis < 0 ? 1 : shape[axis]);
    steps.insert(steps.begin(), step);
    step *= sizes.front();
  }
  return {sizes, kF32, steps};
}

template <Type kFactors>
Status SetUpProduct(const Problem& problem, const Epilogue& epilogue, OnednnKernel& kernel) {
  const auto [rows, depth, columns, a_strides, b_strides] = ProductOf(problem);
  const int rank = problem.output(0).shape.rank();
  const Desc a = Matrices(problem.input(0).shape, rank, {rows, depth}, a_strides);
  const Desc b = Matrices(problem.input(1).shape, rank, {depth, columns}, b_strides);
  const Desc result = Matrices(problem.output(0).shape, rank, {rows, columns}, {columns, 1});
  const Desc bias =
      epilogue.bias ? Matrices({1, columns}, rank, {1, columns}, {columns, 1}) : Desc();

  const dnnl::matmul::primitive_desc product(
      OnednnKernel::engine(), WithType(a, kFactors),
      problem.input(1).constant ? AnyLayout(b, kFactors) : WithType(b, kFactors), bias, result,
      kernel.Attributes(problem, epilogue, result));
  kernel.BindSource(a, product.src_desc());
  WEIR_RETURN_IF_ERROR(kernel.BindWeights(problem, 1, b, product.weights_desc()));
  if (epilogue.bias) kernel.BindInput(DNNL_ARG_BIAS, bias, *epilogue.bias);
  return kernel.Finish(product);
}

Status SetUpPooling(const Problem& problem, const Epilogue& epilogue, OnednnKernel& kernel) {
  const OnednnWindow window(problem);
  const dnnl::algorithm algorithm = problem.op().starts_with("MaxPool")
                                        ? dnnl::algorithm::pooling_max
                                        : dnnl::algorithm::pooling_avg_exclude_padding;
  kernel.BindInput(DNNL_ARG_SRC, window.input, 0);
  return kernel.Finish(dnnl::pooling_forward::primitive_desc(
      OnednnKernel::engine(), kInference, algorithm, window.input, window.output, window.strides,
      window.sizes, window.dilations, window.pad_before, window.pad_after,
      kernel.Attributes(problem, epilogue, window.output)));
}

Status SetUpAverageGradient(const Problem& problem, const Epilogue& epilogue,
                            OnednnKernel& kernel) {
  constexpr auto kAverage = dnnl::algorithm::pooling_avg_exclude_padding;
  const OnednnWindow window(problem);
  const dnnl::pooling_forward::primitive_desc forward(
      OnednnKernel::engine(), kTraining, kAverage, window.input, window.output, window.strides,
      window.sizes, window.dilations, window.pad_before, window.pad_after);
  kernel.BindInput(DNNL_ARG_DIFF_DST, window.output, 1);
  return kernel.Finish(
      dnnl::pooling_backward::primitive_desc(
          OnednnKernel::engine(), kAverage, window.input, window.output, window.strides,
          window.sizes, window.dilations, window.pad_before, window.pad_after, forward,
          kernel.Attributes(problem, epilogue, window.input)),
      DNNL_ARG_DIFF_SRC);
}

double WorkOf(const Problem& problem) {
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  if (const WindowSignature* signature = SignatureOf(problem.op())) {
    const WindowGeometry geometry = GeometryOf(problem);
    const double rows = real(geometry.batch * geometry.out_pixels());
    if (!signature->has_filter()) {
      return kCostOfLoad * (rows + real(geometry.batch * geometry.in_pixels())) *
             real(geometry.in_channels);
    }
    return real(geometry.taps() * (geometry.in_channels / geometry.groups) *
                geometry.out_channels) *
           (rows + kCostOfLoad);
  }
  const ProductGeometry product = ProductOf(problem);
  return real(problem.output(0).shape.num_elements()) * real(product.depth) +
         kCostOfLoad * real(product.depth * product.columns);
}

// oneDNN's maximum drops NaN, and starts at the lowest finite float, so it gives that for a window
// of -inf. Both are rare and leave a trace, and then the reference kernel starts again.
class ExactMaxPool final : public OnednnKernel {
 public:
  ExactMaxPool(const Problem& problem, ThreadPool& pool)
      : OnednnKernel(pool, WorkOf(problem)),
        reference_(ReferenceMaxPool(problem, pool)),
        count_(problem.output(0).shape.num_elements()) {}

  Status Run(const KernelArgs& args) const override {
    WEIR_RETURN_IF_ERROR(OnednnKernel::Run(args));
    const float* results = args.output<float>(0);
    int lowest = 0;
#pragma omp simd reduction(| : lowest)
    for (int64_t i = 0; i < count_; ++i)
      lowest |= results[i] == std::numeric_limits<float>::lowest();
    return lowest != 0 || MetInvalid(args) ? reference_->Run(args) : Status();
  }

 private:
  std::unique_ptr<Kernel> reference_;
  int64_t count_;
};

// oneDNN's activations turn NaN into a number. When one may have, the step runs again without it,
// and Weir's own loop applies it. That is rare, so nothing is prepared for it.
class ExactActivation final : public OnednnKernel {
 public:
  ExactActivation(const Problem& problem, ThreadPool& pool, const Epilogue& epilogue, Setup setup)
      : OnednnKernel(pool, WorkOf(problem)),
        problem_(problem),
        pool_(pool),
        epilogue_(epilogue),
        setup_(setup) {
    problem_.expiring.clear();
    epilogue_.activation = Activation::kNone;
  }

  Status Run(const KernelArgs& args) const override {
    WEIR_RETURN_IF_ERROR(OnednnKernel::Run(args));
    return MetInvalid(args) ? RunApart(args) : Status();
  }

 private:
  Status RunApart(const KernelArgs& args) const {
    OnednnKernel linear(pool_, WorkOf(problem_));
    WEIR_RETURN_IF_ERROR(linear.Build([&] { return setup_(problem_, epilogue_, linear); }));
    if (linear.needs().unread_inputs.size() < needs().unread_inputs.size()) {
      return Internal("oneDNN wants unpacked weights once there is no activation");
    }
    const Shape bytes{static_cast<int64_t>(linear.needs().scratch_bytes)};
    WEIR_ASSIGN_OR_RETURN(Tensor scratch, Allocate(HostMemory(), kUInt8, bytes));
    WEIR_ASSIGN_OR_RETURN(const std::unique_ptr<KernelState> state, linear.NewState());
    WEIR_RETURN_IF_ERROR(
        linear.Run({args.inputs, args.outputs, scratch.mutable_data(), state.get()}));
    FindUnaryLoop(problem_.operations.back().op, kFloat32)(
        args.outputs[0], args.outputs[0], problem_.output(0).shape.num_elements(), epilogue_.alpha);
    return {};
  }

  Problem problem_;
  ThreadPool& pool_;
  Epilogue epilogue_;
  Setup setup_;
};

Result<std::unique_ptr<Kernel>> PrepareOnednn(const Problem& problem, ThreadPool& pool,
                                              const Epilogue& epilogue, Setup setup) {
  std::unique_ptr<OnednnKernel> kernel;
  if (problem.op().starts_with("MaxPool")) {
    kernel = std::make_unique<ExactMaxPool>(problem, pool);
  } else if (epilogue.activation != Activation::kNone) {
    kernel = std::make_unique<ExactActivation>(problem, pool, epilogue, setup);
  } else {
    kernel = std::make_unique<OnednnKernel>(pool, WorkOf(problem));
  }
  WEIR_RETURN_IF_ERROR(kernel->Build([&] { return setup(problem, epilogue, *kernel); }));
  return kernel;
}

template <Setup kSetup>
void OfferOnednn(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  const std::optional<Epilogue> epilogue = EpilogueOf(problem);
  if (!epilogue || !SuitsOnednn(problem)) return;
  static constexpr SearchSpace kSpace = {.kernel = "onednn", .is_library = true};
  Candidate candidate = {std::string(kSpace.kernel), [&, epilogue = *epilogue] {
                           return PrepareOnednn(problem, pool, epilogue, kSetup);
                         }};
  // oneDNN allocates in each call, which dense layers on one thread can count on not to do.
  // And it may add a whole depth into one running sum, which drifts, where Weir's own adds blocks.
  constexpr int64_t kDeepestProduct = 1 << 15;
  const bool drifts = !SignatureOf(problem.op()) && ProductOf(problem).depth > kDeepestProduct;
  const bool tunable = (problem.op() == "Conv2D" || pool.threads() > 1) && !drifts;
  if (tunable) candidate = AsOnlyVariant(kSpace, std::move(candidate));
  candidates.emplace_back(std::move(candidate)).cost = Cost::kLibrary;
}

// Offers the product in bfloat16, where that should be faster.
template <Setup kSetup>
void OfferReduced(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  // Less does not pay for oneDNN's call, and for rounding the first factor in a pass of its own.
  constexpr double kLeastWork = 1e6;
  const std::optional<Epilogue> epilogue = EpilogueOf(problem);
  if (!epilogue || !SuitsOnednn(problem) || WorkOf(problem) < kLeastWork) return;
  if (problem.op() == "Conv2D") {
    // Without AMX the instructions are twice as fast at most, and Winograd's algorithm saves more.
    const WindowGeometry geometry = GeometryOf(problem);
    if (geometry.groups > 1 || (SuitsWinograd(geometry) && !Has(dnnl::cpu_isa::avx512_core_amx)))
      return;
  }
  const auto prepare = [&, epilogue = *epilogue] {
    return PrepareOnednn(problem, pool, epilogue, kSetup);
  };
  candidates.push_back({.name = "onednn:bf16", .prepare = prepare, .cost = Cost::kLowPrecision});
}

constexpr CpuKernels kReducedKernels[] = {
    {"BatchMatMul", OfferReduced<SetUpProduct<Type::bf16>>, true},
    {"BatchMatMulV2", OfferReduced<SetUpProduct<Type::bf16>>, true},
    {"Conv2D", OfferReduced<SetUpConvolution<Type::bf16>>, true},
    {"Conv3D", OfferReduced<SetUpConvolution<Type::bf16>>, true},
    {"MatMul", OfferReduced<SetUpProduct<Type::bf16>>, true},
};

constexpr CpuKernels kKernels[] = {
    {"AvgPool", OfferOnednn<SetUpPooling>},
    {"AvgPool3D", OfferOnednn<SetUpPooling>},
    {"AvgPool3DGrad", OfferOnednn<SetUpAverageGradient>},
    {"AvgPoolGrad", OfferOnednn<SetUpAverageGradient>},
    {"BatchMatMul", OfferOnednn<SetUpProduct<kF32>>, true},
    {"BatchMatMulV2", OfferOnednn<SetUpProduct<kF32>>, true},
    {"Conv2D", OfferOnednn<SetUpConvolution<kF32>>, true},
    {"Conv2DBackpropFilter", OfferOnednn<SetUpFilterGradient>},
    {"Conv2DBackpropInput", OfferOnednn<SetUpImageGradient>},
    {"Conv3D", OfferOnednn<SetUpConvolution<kF32>>, true},
    {"Conv3DBackpropFilterV2", OfferOnednn<SetUpFilterGradient>},
    {"Conv3DBackpropInputV2", OfferOnednn<SetUpImageGradient>},
    {"DepthwiseConv2dNative", OfferOnednn<SetUpConvolution<kF32>>, true},
    {"DepthwiseConv2dNativeBackpropFilter", OfferOnednn<SetUpFilterGradient>},
    {"DepthwiseConv2dNativeBackpropInput", OfferOnednn<SetUpImageGradient>},
    {"MatMul", OfferOnednn<SetUpProduct<kF32>>, true},
    {"MaxPool", OfferOnednn<SetUpPooling>},
    {"MaxPool3D", OfferOnednn<SetUpPooling>},
    {"MaxPoolV2", OfferOnednn<SetUpPooling>},
};

}  // namespace

std::span<const CpuKernels> OnednnKernels() { return kKernels; }

std::span<const CpuKernels> ReducedProductKernels() {
  if (!Has(dnnl::cpu_isa::avx512_core_bf16)) return {};
  return kReducedKernels;
}

}  // namespace weir::cpu
