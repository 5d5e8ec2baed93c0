// The image primitives as kernels and as plain functions, over the same loops.

#include <algorithm>

#include "weir/ops/planes.h"

#include "absl/container/fixed_array.h"
#include "weir/core/buffer_pool.h"
#include "weir/core/dtype_table.h"
#include "weir/core/errors.h"
#include "weir/core/memory.h"
#include "weir/core/os/float_mode.h"
#include "weir/core/overlap.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/simd/plane_loops.h"

namespace weir::cpu {
namespace {

using image::Job;
using image::Request;
using enum image::Primitive;

struct Work {
  Work(const Job& job, DType dtype, int64_t cell_size = 1)
      : items(job.batch * (job.primitive == kIm2Col ? 1 : job.channels) *
              (job.primitive == kIm2Col || job.primitive == kMaxPool ? job.height.output : 1)) {
    const bool pooling = job.primitive == kMaxPool || job.primitive == kMaxPoolBackward;
    loop = pooling ? FindPoolLoop(job, dtype) : FindColumnLoop(job, dtype);
    if (pooling) scratch_bytes = kPoolRows * PoolRowLength(job) * cell_size * SizeOf(dtype);
  }

  PlaneLoop loop;
  int64_t items;
  size_t scratch_bytes = 0;  // For each thread.
};

// `gradient` is the number of that input, or of any if there is none.
std::unique_ptr<Kernel> KernelFor(const Job& job, const Problem& problem, ThreadPool& pool,
                                  int gradient, int64_t cell_size = 1) {
  const DType dtype = problem.input(0).dtype;
  const Work work(job, dtype, cell_size);
  const int64_t elements =
      problem.input(0).shape.num_elements() + problem.output(0).shape.num_elements();
  const WorkSplit split = SplitByBytes(pool, work.items, elements / work.items * SizeOf(dtype));
  const auto run = [=, &pool](const KernelArgs& args) {
    split.Run(pool, [&](int thread, int64_t begin, int64_t end) {
      work.loop(job,
                {args.inputs[0], args.inputs[gradient], args.outputs[0],
                 At(args.scratch, thread, work.scratch_bytes), cell_size},
                begin, end);
    });
    return Status();
  };
  return KernelOf(run, split.parts() * work.scratch_bytes);
}

std::unique_ptr<Kernel> MakePlaneKernel(const Problem& problem, ThreadPool& pool) {
  const int last = problem.num_inputs - 1;
  return KernelFor(
      *Job::Of(problem.params<Request>(), problem.input(0).shape, problem.input(last).shape),
      problem, pool, last);
}

// An image's channels would fill little of a vector, so the vectors lie along its rows.
template <image::Primitive kPrimitive>
void OfferAlongRows(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  constexpr bool kForward = kPrimitive == kMaxPool;
  constexpr int64_t kMostChannels = kForward ? 3 : 1;
  const auto empty = [](const Operand& operand) { return operand.shape.num_elements() == 0; };
  if (problem.output(0).dtype != kFloat32 || std::ranges::any_of(problem.operands, empty)) return;
  const WindowGeometry geometry = GeometryOf(problem);
  if (geometry.in_channels > kMostChannels) return;
  const Job job = {kPrimitive, geometry.batch, 1, geometry.height, geometry.width};
  candidates.push_back({.name = "weir:max_pool_rows",
                        .prepare =
                            [&, job, channels = geometry.in_channels] {
                              return KernelFor(job, problem, pool, kForward ? 0 : 2, channels);
                            },
                        .cost = Cost::kSuited});
}

Status CheckOperand(const Tensor& tensor, DType dtype) {
  if (!tensor.ok()) return tensor.status();
  if (tensor.device() != kCpu)
    return InvalidArgument("a plain image function takes only host tensors");
  if (tensor.dtype() != dtype)
    return InvalidArgument("a ", tensor.dtype(), " tensor cannot go with a ", dtype, " image");
  return {};
}

// Fresh pages for a large result would cost several times what computing it does.
BufferPool& Results() {
  constexpr size_t kIdleBytes = size_t{32} << 20;
  static const auto* const pool = new auto(std::make_shared<BufferPool>(HostMemory(), kIdleBytes));
  return **pool;
}

// `gradient` is `x` again where there is none.
Result<Tensor> Compute(const Request& request, const Tensor& x, const Tensor& gradient,
                       Tensor out) {
  const DType dtype = x.dtype();
  for (const Tensor* input : {&x, &gradient}) WEIR_RETURN_IF_ERROR(CheckOperand(*input, dtype));
  const DTypeSet dtypes =
      Computes(request.primitive) ? DTypeSet{kFloat32, kFloat64} : kNumbers | DTypeSet{kBool};
  if (!dtypes.contains(dtype))
    return InvalidArgument("the image is ", dtype, " but must be ", dtypes.ToString());
  WEIR_ASSIGN_OR_RETURN(const Job job, Job::Of(request, x.shape(), gradient.shape()));

  if (TensorAccess::Unset(out)) {
    WEIR_ASSIGN_OR_RETURN(out, Results().Allocate(dtype, job.result));
  }
  WEIR_RETURN_IF_ERROR(CheckOperand(out, dtype));
  if (out.shape() != job.result || !out.writable() || Overlap(out, x) || Overlap(out, gradient)) {
    return InvalidArgument("`out` must be writable, have the shape ", job.result,
                           " and overlap no input");
  }
  if (out.num_elements() == 0) return out;
  const StandardFloatMode float_mode;
  const Work work(job, dtype);
  absl::FixedArray<double, 1024> scratch(work.scratch_bytes / sizeof(double) + 1);
  work.loop(job, {x.data(), gradient.data(), out.mutable_data(), scratch.data()}, 0, work.items);
  return out;
}

constexpr CpuKernels kPlanesRows[] = {
    {"MaxPool", OfferAlongRows<kMaxPool>},
    {"MaxPoolGrad", OfferAlongRows<kMaxPoolBackward>},
    {"MaxPoolGradV2", OfferAlongRows<kMaxPoolBackward>},
    {"MaxPoolV2", OfferAlongRows<kMaxPool>},
    {"WeirCol2Im", OfferMade<MakePlaneKernel>},
    AnyDType("WeirCrop", OfferMade<MakePlaneKernel>),
    AnyDType("WeirIm2Col", OfferMade<MakePlaneKernel>),
    {"WeirMaxPool", OfferMade<MakePlaneKernel>},
    {"WeirMaxPoolBackward", OfferMade<MakePlaneKernel>},
    AnyDType("WeirPad", OfferMade<MakePlaneKernel>),
};

}  // namespace

std::span<const CpuKernels> PlaneKernels() { return kPlanesRows; }

}  // namespace weir::cpu

namespace weir::image {

using enum Primitive;

Result<Tensor> Im2Col(const Tensor& x, const WindowOptions& options, Tensor out) {
  return cpu::Compute(Request::Of(kIm2Col, options), x, x, std::move(out));
}

Result<Tensor> Col2Im(const Tensor& columns, const Shape& shape, const WindowOptions& options,
                      Tensor out) {
  return cpu::Compute(Request::Of(kCol2Im, options, shape), columns, columns, std::move(out));
}

Result<Tensor> MaxPool(const Tensor& x, const PoolOptions& options, Tensor out) {
  return cpu::Compute(Request::Of(kMaxPool, options), x, x, std::move(out));
}

Result<Tensor> MaxPoolBackward(const Tensor& x, const Tensor& gradient, const PoolOptions& options,
                               Tensor out) {
  return cpu::Compute(Request::Of(kMaxPoolBackward, options), x, gradient, std::move(out));
}

Result<Tensor> Pad(const Tensor& x, const ExplicitPadding& margins, Tensor out) {
  return cpu::Compute(Request::Of(kPad, margins), x, x, std::move(out));
}

Result<Tensor> Crop(const Tensor& x, const ExplicitPadding& margins, Tensor out) {
  return cpu::Compute(Request::Of(kCrop, margins), x, x, std::move(out));
}

}  // namespace weir::image
