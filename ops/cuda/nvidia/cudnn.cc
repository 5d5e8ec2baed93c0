#include "weir/ops/cuda/nvidia/cudnn.h"

#include <cudnn.h>

#include <algorithm>
#include <array>
#include <mutex>

#include "weir/core/errors.h"
#include "weir/ops/cuda/channelwise.h"
#include "weir/ops/cuda/copy.h"
#include "weir/ops/cuda/nvidia/cuda_stream.h"

namespace weir::cuda {
namespace {

using Sizes = std::array<int64_t, 4>;
using Pair = std::array<int64_t, 2>;
using Descriptor = std::shared_ptr<void>;

constexpr std::array<int64_t, 3> kTensorIds = {'x', 'w', 'y'};

Status Check(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return {};
  return Internal("cuDNN: ", cudnnGetErrorString(status));
}

// A handle takes a tenth of a second to make, so all kernels share one, in turns. It is never
// destroyed, because CUDA may have shut down by then.
struct Handle {
  Handle() : status(Check(cudnnCreate(&cudnn))) {}

  static Handle& Get() {
    static auto* const handle = new Handle;
    return *handle;
  }

  cudnnHandle_t cudnn = nullptr;
  const Status status;
  std::mutex mutex;
};

// Points at its value, so it lasts only for the expression that makes it.
struct Attribute {
  using Name = cudnnBackendAttributeName_t;

  Attribute(Name name, cudnnBackendAttributeType_t type, const auto& value)
      : name(name), type(type), values(static_cast<const void*>(&value)) {}
  template <typename T, size_t N>
  Attribute(Name name, cudnnBackendAttributeType_t type, const std::array<T, N>& list)
      : name(name), type(type), count(N), values(static_cast<const void*>(list.data())) {}
  Attribute(Name name, const Descriptor& descriptor)
      : name(name), type(CUDNN_TYPE_BACKEND_DESCRIPTOR), descriptor(descriptor.get()) {}

  Name name;
  cudnnBackendAttributeType_t type;
  int64_t count = 1;
  const void* values = nullptr;
  void* descriptor = nullptr;
};

// An empty descriptor that keeps `parts` alive, since cuDNN's may point at one another.
Result<Descriptor> Create(cudnnBackendDescriptorType_t type, std::vector<Descriptor> parts = {}) {
  cudnnBackendDescriptor_t descriptor = nullptr;
  WEIR_RETURN_IF_ERROR(Check(cudnnBackendCreateDescriptor(type, &descriptor)));
  return Descriptor(
      descriptor, [parts = std::move(parts)](void* self) { cudnnBackendDestroyDescriptor(self); });
}

Result<Descriptor> Describe(cudnnBackendDescriptorType_t type,
                            std::initializer_list<Attribute> attributes,
                            std::vector<Descriptor> parts = {}) {
  WEIR_ASSIGN_OR_RETURN(Descriptor descriptor, Create(type, std::move(parts)));
  for (const Attribute& a : attributes) {
    const void* values = a.values != nullptr ? a.values : static_cast<const void*>(&a.descriptor);
    WEIR_RETURN_IF_ERROR(
        Check(cudnnBackendSetAttribute(descriptor.get(), a.name, a.type, a.count, values)));
  }
  WEIR_RETURN_IF_ERROR(Check(cudnnBackendFinalize(descriptor.get())));
  return descriptor;
}

// Fills `values`, and returns how many the attribute has.
template <typename T>
Result<int64_t> Get(const Descriptor& descriptor, cudnnBackendAttributeName_t name,
                    cudnnBackendAttributeType_t type, T* values, int64_t capacity = 1) {
  int64_t count = 0;
  WEIR_RETURN_IF_ERROR(Check(cudnnBackendGetAttribute(descriptor.get(), name, type, capacity,
                                                      &count, static_cast<void*>(values))));
  return count;
}

// `sizes` are in the order NCHW or OIHW, whatever the layout.
Result<Descriptor> DescribeTensor(int64_t id, const Sizes& sizes, const CudnnOptions& options) {
  const auto [n, c, h, w] = sizes;
  const Sizes strides =
      options.channels_last ? Sizes{h * w * c, 1, w * c, c} : Sizes{c * h * w, h * w, w, 1};
  return Describe(CUDNN_BACKEND_TENSOR_DESCRIPTOR,
                  {{CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id},
                   {CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT},
                   {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, int64_t{options.alignment}},
                   {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, sizes},
                   {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, strides}});
}

// Of the paddings that give the output its size, the nearest to symmetric, which most engines need.
int64_t PaddingAfter(const AxisParams& axis) {
  const int64_t end = axis.Start(axis.output.value() - 1) + (axis.taps.value() - 1) * axis.dilation;
  const int64_t least = end + 1 - axis.input;
  return std::clamp<int64_t>(axis.pad, least, least + axis.stride - 1);
}

struct OperationNames {
  cudnnBackendDescriptorType_t type;
  Attribute::Name x, w, y, window, alpha, beta;
};

// By Convolution::Computes.
constexpr OperationNames kOperations[] = {
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
};

Result<Descriptor> DescribeGraph(const Convolution& conv, const CudnnOptions& options) {
  const auto& [v, h] = conv.window;
  const int inputs = conv.groups * conv.input_channels;
  const int outputs = conv.groups * conv.output_channels;
  const Sizes x_sizes = {conv.batch, inputs, v.input, h.input};
  const Sizes w_sizes = {outputs, conv.input_channels, v.taps.value(), h.taps.value()};
  const Sizes y_sizes = {conv.batch, outputs, v.output.value(), h.output.value()};
  WEIR_ASSIGN_OR_RETURN(const Descriptor x, DescribeTensor(kTensorIds[0], x_sizes, options));
  WEIR_ASSIGN_OR_RETURN(const Descriptor w, DescribeTensor(kTensorIds[1], w_sizes, options));
  WEIR_ASSIGN_OR_RETURN(const Descriptor y, DescribeTensor(kTensorIds[2], y_sizes, options));
  WEIR_ASSIGN_OR_RETURN(
      const Descriptor window,
      Describe(
          CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
          {{CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT},
           {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION},
           {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t{2}},
           {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, Pair{v.pad, h.pad}},
           {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64,
            Pair{PaddingAfter(v), PaddingAfter(h)}},
           {CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, Pair{v.dilation, h.dilation}},
           {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, Pair{v.stride, h.stride}}}));
  const OperationNames& names = kOperations[conv.computes];
  WEIR_ASSIGN_OR_RETURN(const Descriptor operation, Describe(names.type,
                                                             {{names.x, x},
                                                              {names.w, w},
                                                              {names.y, y},
                                                              {names.window, window},
                                                              {names.alpha, CUDNN_TYPE_FLOAT, 1.0F},
                                                              {names.beta, CUDNN_TYPE_FLOAT, 0.0F}},
                                                             {x, w, y, window}));
  return Describe(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
                  {{CUDNN_ATTR_OPERATIONGRAPH_OPS, operation},
                   {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, Handle::Get().cudnn}},
                  {operation});
}

Result<std::vector<Descriptor>> SuggestConfigs(const Descriptor& graph,
                                               cudnnBackendHeurMode_t mode) {
  WEIR_ASSIGN_OR_RETURN(const Descriptor heuristic,
                        Describe(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
                                 {{CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph},
                                  {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode}},
                                 {graph}));
  const auto results = [&](std::vector<void*>& into) {
    return Get(heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, into.data(),
               std::ssize(into));
  };
  std::vector<void*> handles;
  WEIR_ASSIGN_OR_RETURN(int64_t count, results(handles));
  std::vector<Descriptor> configs(count);
  for (Descriptor& config : configs) {
    WEIR_ASSIGN_OR_RETURN(config, Create(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, {heuristic}));
    handles.push_back(config.get());
  }
  WEIR_ASSIGN_OR_RETURN(count, results(handles));
  configs.resize(count);
  return configs;
}

struct Engine {
  int64_t index = 0;
  std::vector<cudnnBackendNumericalNote_t> notes;

  bool Suits(Math math, bool deterministic) const {
    return std::ranges::none_of(notes, [&](cudnnBackendNumericalNote_t note) {
      return (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && math == Math::kFloat32) ||
             (note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS && math != Math::kBFloat16) ||
             (note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC && deterministic);
    });
  }
};

Result<Engine> EngineOf(const Descriptor& config) {
  WEIR_ASSIGN_OR_RETURN(const Descriptor descriptor, Create(CUDNN_BACKEND_ENGINE_DESCRIPTOR));
  void* handle = descriptor.get();
  WEIR_RETURN_IF_ERROR(
      Get(config, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, &handle).status());
  Engine engine;
  WEIR_RETURN_IF_ERROR(
      Get(descriptor, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, &engine.index).status());
  engine.notes.resize(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  WEIR_ASSIGN_OR_RETURN(const int64_t count,
                        Get(descriptor, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                            engine.notes.data(), std::ssize(engine.notes)));
  engine.notes.resize(count);
  return engine;
}

Status Execute(const Descriptor& plan, const KernelArgs& args) {
  const std::array<const void*, 3> data = {args.inputs[0], args.inputs[1], args.outputs[0]};
  WEIR_ASSIGN_OR_RETURN(
      const Descriptor addresses,
      Describe(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
               {{CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, kTensorIds},
                {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, data},
                {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, args.scratch}}));
  Handle& handle = Handle::Get();
  const std::scoped_lock lock(handle.mutex);
  WEIR_RETURN_IF_ERROR(Check(cudnnSetStream(handle.cudnn, CudaStreamOf(args))));
  return Check(cudnnBackendExecute(handle.cudnn, plan.get(), addresses.get()));
}

Result<std::unique_ptr<Kernel>> PrepareEngine(const Descriptor& config, size_t max_scratch_bytes) {
  Handle& handle = Handle::Get();
  const std::scoped_lock lock(handle.mutex);
  WEIR_ASSIGN_OR_RETURN(
      const Descriptor plan,
      Describe(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR,
               {{CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle.cudnn},
                {CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config}},
               {config}));
  size_t scratch_bytes = 0;
  WEIR_RETURN_IF_ERROR(
      Get(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, &scratch_bytes)
          .status());
  if (scratch_bytes > max_scratch_bytes) {
    return Unimplemented("cuDNN asks for ", scratch_bytes, " bytes of scratch");
  }
  return MakeKernel({.scratch_bytes = scratch_bytes},
                    [plan](Stream&, const KernelArgs& args) { return Execute(plan, args); });
}

// HWIO to OHWI, on the device.
Result<Tensor> PackFilter(Gpu& gpu, const Convolution& conv, const Tensor& filter) {
  const int64_t depth = conv.depth();
  const int64_t outputs = filter.num_elements() / depth;
  WEIR_ASSIGN_OR_RETURN(Tensor packed, Allocate(HostMemory(), kFloat32, {outputs, depth}));
  const auto* from = static_cast<const float*>(filter.data());
  auto* to = static_cast<float*>(packed.mutable_data());
  for (int64_t i = 0; i < depth; ++i) {
    for (int64_t o = 0; o < outputs; ++o) to[o * depth + i] = from[i * outputs + o];
  }
  return CopyTo(gpu.driver(), packed);
}

Result<std::unique_ptr<Kernel>> PrepareFirstEngine(const Convolution& conv) {
  WEIR_ASSIGN_OR_RETURN(const Candidates engines, CudnnEngines(conv, {}));
  for (const Candidate& engine : engines) {
    if (Result<std::unique_ptr<Kernel>> kernel = engine.prepare(); kernel.ok()) return kernel;
  }
  return Unimplemented("cuDNN has no engine for this convolution");
}

Result<std::unique_ptr<Kernel>> WithPackedFilter(Gpu& gpu, const Convolution& conv,
                                                 std::unique_ptr<Kernel> engine) {
  const auto pack = [&](const Tensor& filter) { return PackFilter(gpu, conv, filter); };
  WEIR_ASSIGN_OR_RETURN(const auto filter, conv.filter->Derived("cudnn OHWI", pack));
  const KernelNeeds needs = {.scratch_bytes = engine->needs().scratch_bytes, .unread_inputs = {1}};
  return MakeKernel(needs, [filter, engine = std::move(engine)](Stream&, const KernelArgs& args) {
    return RunOn(*engine, args, args.inputs[0], filter->data(), args.outputs[0]);
  });
}

// cuDNN reads the filter from the scratch, or writes its gradient there.
Result<std::unique_ptr<Kernel>> WithMovedFilter(Gpu& gpu, const Convolution& conv,
                                                std::unique_ptr<Kernel> engine) {
  const Convolution::Computes computes = conv.computes;
  const int64_t depth = conv.depth(), outputs = conv.groups * conv.output_channels;
  const Shape from =
      computes == Convolution::kFilter ? Shape{outputs, depth} : Shape{depth, outputs};
  WEIR_ASSIGN_OR_RETURN(const Mover mover, Mover::Transposing(gpu, from, {1, 0}));
  ScratchLayout layout(engine->needs().scratch_bytes);
  const ScratchPart filter = layout.Add(kFloat32, depth * outputs);
  KernelNeeds needs{layout.bytes()};
  if (computes != Convolution::kResult)
    needs.unread_inputs = {computes == Convolution::kImage ? 0 : 1};
  return MakeKernel(needs, [=, engine = std::move(engine)](Stream& stream, const KernelArgs& args) {
    void* const output = args.outputs[0];
    const void* const x = computes == Convolution::kImage ? output : args.inputs[0];
    void* const y = computes == Convolution::kResult ? output : const_cast<void*>(args.inputs[2]);
    if (computes == Convolution::kFilter) {
      WEIR_RETURN_IF_ERROR(RunOn(*engine, args, x, filter.In(args), y));
      return mover.Launch(stream, filter.In(args), output);
    }
    WEIR_RETURN_IF_ERROR(mover.Launch(stream, args.inputs[1], filter.In(args)));
    return RunOn(*engine, args, x, filter.In(args), y);
  });
}

Result<std::unique_ptr<Kernel>> PrepareCudnn(Gpu& gpu, const Convolution& conv) {
  WEIR_ASSIGN_OR_RETURN(std::unique_ptr<Kernel> engine, PrepareFirstEngine(conv));
  WEIR_ASSIGN_OR_RETURN(
      std::unique_ptr<Kernel> sums,
      (conv.filter ? WithPackedFilter : WithMovedFilter)(gpu, conv, std::move(engine)));
  return WithEpilogue(gpu, conv, std::move(sums));
}

}  // namespace

Candidate CudnnCandidate(Gpu& gpu, const Convolution& conv) {
  return {"cudnn", [&gpu, conv] { return PrepareCudnn(gpu, conv); }};
}

Result<Candidates> CudnnEngines(const Convolution& conv, const CudnnOptions& options) {
  Handle& handle = Handle::Get();
  WEIR_RETURN_IF_ERROR(handle.status);
  const std::scoped_lock lock(handle.mutex);
  WEIR_ASSIGN_OR_RETURN(const Descriptor graph, DescribeGraph(conv, options));
  Candidates engines;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    WEIR_ASSIGN_OR_RETURN(const std::vector<Descriptor> configs, SuggestConfigs(graph, mode));
    for (const Descriptor& config : configs) {
      WEIR_ASSIGN_OR_RETURN(const Engine engine, EngineOf(config));
      if (!engine.Suits(conv.math, options.deterministic)) continue;
      engines.push_back({absl::StrCat("cudnn:engine ", engine.index), [config, options] {
                           return PrepareEngine(config, options.max_scratch_bytes);
                         }});
    }
  }
  return engines;
}

}  // namespace weir::cuda
