// The frontend's headers are slow to compile, so only this file includes them.

#include "weir/ops/cuda/nvidia/cudnn.h"

#include <cudnn_frontend.h>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "weir/core/errors.h"
#include "weir/ops/cuda/nvidia/cuda_stream.h"
#include "weir/ops/cuda/nvidia/one_per_gpu.h"

namespace weir::cuda {
namespace {

namespace fe = cudnn_frontend;
using FrontendTensor = std::shared_ptr<fe::graph::Tensor_attributes>;

constexpr int64_t kMostWorkspaceBytes = int64_t{256} << 20;

Status Check(fe::error_t status) {
  return status.is_good() ? Status() : Unimplemented("cuDNN: ", status.get_message());
}

// A handle has one stream at a time, so threads take turns.
struct SharedHandle {
  static Status Make(SharedHandle& shared) {
    const cudnnStatus_t status = cudnnCreate(&shared.cudnn);
    return status == CUDNN_STATUS_SUCCESS ? Status()
                                          : Unimplemented("cuDNN: ", cudnnGetErrorString(status));
  }

  cudnnHandle_t cudnn = nullptr;
  std::mutex mutex;
};

fe::DataType_t FrontendType(DType dtype) {
  return dtype == kFloat16    ? fe::DataType_t::HALF
         : dtype == kBFloat16 ? fe::DataType_t::BFLOAT16
                              : fe::DataType_t::FLOAT;
}

std::vector<int64_t> ListOf(const auto& numbers) { return {numbers.begin(), numbers.end()}; }

// A graph of cuDNN's. A tensor's id is one more than its place among the call's operands.
class CudnnGraph final : public VendorPlan {
 public:
  explicit CudnnGraph(DType dtype) {
    graph_.set_io_data_type(FrontendType(dtype))
        .set_intermediate_data_type(fe::DataType_t::FLOAT)
        .set_compute_data_type(fe::DataType_t::FLOAT);
  }

  fe::graph::Graph* operator->() { return &graph_; }

  FrontendTensor In(int operand, const CudnnTensor& tensor) {
    FrontendTensor input = graph_.tensor(fe::graph::Tensor_attributes());
    Name(input, operand, tensor);
    return input;
  }

  void Out(const FrontendTensor& output, int operand, const CudnnTensor& tensor) {
    output->set_output(true);
    Name(output, operand, tensor);
  }

  // Nodes copy the architecture as they are added, so this comes before them.
  Status Imagine(const DescribedGpu& gpu) {
    auto properties = std::make_shared<fe::DeviceProperties>();
    WEIR_RETURN_IF_ERROR(Check(properties->deserialize({gpu.json.begin(), gpu.json.end()})));
    graph_.set_device_properties(properties).set_sm_version(gpu.architecture);
    return {};
  }

  Status Build(const CudnnTarget& target, bool tensor_cores, int rank) {
    std::optional<OnGpu> scope;
    std::unique_lock<std::mutex> lock;
    if (const int* gpu = std::get_if<int>(&target)) {
      scope.emplace(*gpu);
      WEIR_ASSIGN_OR_RETURN(handle_, OnePerGpu<SharedHandle>(*gpu, SharedHandle::Make));
      lock = std::unique_lock(handle_->mutex);
    }
    WEIR_RETURN_IF_ERROR(Check(graph_.validate()));
    WEIR_RETURN_IF_ERROR(
        Check(graph_.build_operation_graph(handle_ != nullptr ? handle_->cudnn : nullptr)));
    WEIR_RETURN_IF_ERROR(
        Check(graph_.create_execution_plans({fe::HeurMode_t::A, fe::HeurMode_t::FALLBACK})));
    // Converted inputs may be float16, whose range is too small, and the transforms spread a NaN.
    using enum fe::NumericalNote_t;
    graph_.deselect_numeric_notes(
        {NONDETERMINISTIC, DOWN_CONVERT_INPUTS, REDUCED_PRECISION_REDUCTION, FFT, WINOGRAD});
    if (!tensor_cores) graph_.deselect_numeric_notes({TENSOR_CORE});
    graph_.deselect_workspace_greater_than(kMostWorkspaceBytes);
    return BuildSuggestion(rank);
  }

  size_t workspace_bytes() const override { return workspace_bytes_; }

  Status Run(Stream& stream, std::span<void* const> operands, void* workspace) const override {
    std::unordered_map<int64_t, void*> addresses;
    for (const int operand : operands_) addresses[operand + 1] = operands[operand];
    const std::scoped_lock lock(handle_->mutex);
    const cudnnStatus_t status =
        cudnnSetStream(handle_->cudnn, static_cast<CudaStream&>(stream).handle());
    if (status != CUDNN_STATUS_SUCCESS) return Internal("cuDNN: ", cudnnGetErrorString(status));
    return Check(graph_.execute_plan_at_index(handle_->cudnn, addresses, workspace, index_));
  }

 private:
  void Name(const FrontendTensor& named, int operand, const CudnnTensor& tensor) {
    named->set_uid(operand + 1)
        .set_dim(ListOf(tensor.sizes))
        .set_stride(ListOf(tensor.strides))
        .set_data_type(FrontendType(tensor.dtype));
    operands_.push_back(operand);
  }

  // Some of the engines that cuDNN suggests then decline, and do not count.
  Status BuildSuggestion(int rank) {
    int built = 0;
    std::string refusals;
    for (index_ = 0; index_ < graph_.get_execution_plan_count(); ++index_) {
      const Status status = Check(graph_.build_plan_at_index(index_));
      if (!status.ok()) absl::StrAppend(&refusals, "\n", status.message());
      if (!status.ok() || built++ < rank) continue;
      return Check(graph_.get_workspace_size_plan_at_index(index_, workspace_bytes_));
    }
    return Unimplemented("cuDNN has ", Counted(built, "engine"), " for this", refusals);
  }

  fe::graph::Graph graph_;
  std::vector<int> operands_;
  SharedHandle* handle_ = nullptr;
  int64_t index_ = 0;
  int64_t workspace_bytes_ = 0;
};

template <typename Attributes>
Attributes WindowOf(const ConvolutionCall& call) {
  return Attributes()
      .set_pre_padding(ListOf(call.pad_before))
      .set_post_padding(ListOf(call.pad_after))
      .set_stride(ListOf(call.strides))
      .set_dilation(ListOf(call.dilations));
}

void DescribeForward(CudnnGraph& graph, const ConvolutionCall& call) {
  using enum ConvolutionCall::Operand;
  const auto mode = [](fe::PointwiseMode_t op) {
    return fe::graph::Pointwise_attributes().set_mode(op);
  };
  const FrontendTensor x = graph.In(kX, call.x), w = graph.In(kW, call.w);
  FrontendTensor y = graph->conv_fprop(x, w, WindowOf<fe::graph::Conv_fprop_attributes>(call));
  y->set_dim(ListOf(call.y.sizes)).set_stride(ListOf(call.y.strides));
  // cuDNN's precompiled engines want the residual before the bias.
  if (call.adds_z) y = graph->pointwise(y, graph.In(kZ, call.y), mode(fe::PointwiseMode_t::ADD));
  if (call.bias)
    y = graph->pointwise(y, graph.In(kBias, *call.bias), mode(fe::PointwiseMode_t::ADD));
  // clang-format off
  switch (call.activation) {
    case ConvolutionCall::kNone:  break;
    case ConvolutionCall::kRelu:  y = graph->pointwise(y, mode(fe::PointwiseMode_t::RELU_FWD)); break;
    case ConvolutionCall::kSwish: y = graph->pointwise(y, mode(fe::PointwiseMode_t::SWISH_FWD)); break;
    case ConvolutionCall::kRelu6:
      y = graph->pointwise(y, mode(fe::PointwiseMode_t::RELU_FWD).set_relu_upper_clip(6));
  }
  // clang-format on
  graph.Out(y, kY, call.y);
}

void Describe(CudnnGraph& graph, const ConvolutionCall& call) {
  using enum ConvolutionCall::Operand;
  if (call.computes == kY) return DescribeForward(graph, call);
  const FrontendTensor dy = graph.In(kY, call.y);
  if (call.computes == kX) {
    graph.Out(graph->conv_dgrad(dy, graph.In(kW, call.w),
                                WindowOf<fe::graph::Conv_dgrad_attributes>(call)),
              kX, call.x);
  } else {
    graph.Out(graph->conv_wgrad(dy, graph.In(kX, call.x),
                                WindowOf<fe::graph::Conv_wgrad_attributes>(call)),
              kW, call.w);
  }
}

void Describe(CudnnGraph& graph, const AttentionCall& call) {
  using enum AttentionCall::Operand;
  const FrontendTensor q = graph.In(kQ, call.q), k = graph.In(kK, call.k), v = graph.In(kV, call.v);
  const auto scaled_and_biased = [&](auto options) {
    if (call.bias) options.set_bias(graph.In(kBias, *call.bias));
    return options.set_attn_scale(call.scale);
  };
  if (!call.backward) {
    const auto [o, statistics] = graph->sdpa(
        q, k, v,
        scaled_and_biased(
            fe::graph::SDPA_attributes().set_generate_stats(call.statistics.has_value())));
    graph.Out(o, kO, call.o);
    if (call.statistics) graph.Out(statistics, kStatistics, *call.statistics);
    return;
  }
  const auto [dq, dk, dv] = graph->sdpa_backward(
      q, k, v, graph.In(kO, call.o), graph.In(kDO, call.o),
      graph.In(kStatistics, call.statistics.value()),
      scaled_and_biased(fe::graph::SDPA_backward_attributes().set_deterministic_algorithm(true)));
  graph.Out(dq, kDQ, call.q);
  graph.Out(dk, kDK, call.k);
  graph.Out(dv, kDV, call.v);
}

// The frontend reports some faults by throwing.
Vendor::Plan BuildGraph(const CudnnTarget& target, const auto& call, DType dtype, bool tensor_cores,
                        int rank) try {
  auto graph = std::make_unique<CudnnGraph>(dtype);
  if (const auto* gpu = std::get_if<DescribedGpu>(&target))
    WEIR_RETURN_IF_ERROR(graph->Imagine(*gpu));
  Describe(*graph, call);
  WEIR_RETURN_IF_ERROR(graph->Build(target, tensor_cores, rank));
  return graph;
} catch (const std::runtime_error& error) {
  return Unimplemented("cuDNN: ", error.what());
}

}  // namespace

std::string CudnnName() {
  const size_t version = cudnnGetVersion();
  return absl::StrCat("cudnn ", version / 10000, ".", version / 100 % 100, ".", version % 100);
}

Vendor::Plan CudnnPlan(const CudnnTarget& target, const ConvolutionCall& call, int rank) {
  return BuildGraph(target, call, call.x.dtype, call.tensor_float || call.x.dtype != kFloat32,
                    rank);
}

Vendor::Plan CudnnPlan(const CudnnTarget& target, const AttentionCall& call, int rank) {
  return BuildGraph(target, call, call.q.dtype, /*tensor_cores=*/true, rank);
}

}  // namespace weir::cuda
