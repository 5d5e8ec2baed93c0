#include "weir/c/eager.h"

#include "absl/hash/hash.h"
#include "absl/strings/match.h"
#include "weir/built_in.h"
#include "weir/c/status.h"
#include "weir/graph/builder.h"
#include "weir/graph/node.h"

namespace weir::c_api {
namespace {

// A plan serves all the inputs of these dtypes and ranks.
std::string KeyOf(const NodeRecord& node, std::span<const Tensor> inputs) {
  std::string key = node.op;
  for (const Tensor& input : inputs)
    absl::StrAppend(&key, ",", input.dtype(), ":", input.shape().rank());
  key += ";";
  AppendIdentity(node.attrs, key);
  return key;
}

Result<Plan> CompileEagerOp(const NodeRecord& node, std::span<const Tensor> inputs,
                            TF_SessionOptions options, const VariableStore& store) {
  const OpDef* op = BuiltInOps().Find(node.op);
  if (op == nullptr) return Unimplemented("Weir cannot run ", node.op, " eagerly");
  const Graph graph;
  GraphAccess::State(graph)->scopes.back().origin = "eager";
  PlanSpec spec;
  std::vector<Input> arguments;
  for (const Tensor& input : inputs) {
    const Output feed = Placeholder(graph, absl::StrCat("input", arguments.size()), input.dtype(),
                                    Shape::UnknownSizes(input.shape().rank()));
    spec.feeds.push_back(feed);
    arguments.emplace_back(feed);
  }
  // A random op finds its stream by its name, also after its plan has left the cache.
  std::string name = node.op;
  if (op->traits.stateful)
    absl::StrAppend(&name, "_", absl::Hex(absl::HashOf(KeyOf(node, inputs))));
  const Output first = AddNode(*op, arguments, node.attrs, {name, &graph});
  WEIR_RETURN_IF_ERROR(first.status());
  spec.fetches = AllOutputs(first, std::ssize(GraphAccess::ValueOf(first).node->outputs));
  spec.targets = {first};
  options.allows_gpu = options.prefers_gpu = false;
  return OpenSession(graph, options, store).Compile(spec);
}

// Calls use(tensor) if there is a handle.
template <typename T, typename Use>
T WithTensor(const TFE_TensorHandle* handle, T fallback, TF_Status* status, const Use& use) {
  return GuardOr(fallback, status, [&]() -> Result<T> {
    if (handle == nullptr) return InvalidArgument("the handle is null");
    return use(handle->tensor);
  });
}

}  // namespace

Status CheckDevice(const char* name) {
  const std::string_view device = absl::NullSafeStringView(name);
  if (device.empty() || absl::EndsWithIgnoreCase(device, "CPU:0") ||
      absl::EndsWithIgnoreCase(device, "CPU")) {
    return {};
  }
  return InvalidArgument("a context has only the CPU, and not '", device, "'");
}

extern "C" {

TFE_ContextOptions* TFE_NewContextOptions() { return New<TFE_ContextOptions>(); }

void TFE_DeleteContextOptions(TFE_ContextOptions* options) { delete options; }

void TFE_ContextOptionsSetConfig(TFE_ContextOptions* options, const void* bytes, size_t length,
                                 TF_Status* status) {
  TF_SetConfig(&options->session, bytes, length, status);
}

void TFE_ContextOptionsSetAsync(TFE_ContextOptions*, unsigned char) {}

void TFE_ContextOptionsSetDevicePlacementPolicy(TFE_ContextOptions* options,
                                                TFE_ContextDevicePlacementPolicy policy) {
  options->policy = policy;
}

TFE_Context* TFE_NewContext(const TFE_ContextOptions* options, TF_Status* status) {
  return GuardOr<TFE_Context*>(nullptr, status, [&]() -> Result<TFE_Context*> {
    if (options == nullptr) return InvalidArgument("the options of a context are null");
    return new TFE_Context(*options);
  });
}

void TFE_DeleteContext(TFE_Context* context) { delete context; }

TF_DeviceList* TFE_ContextListDevices(TFE_Context*, TF_Status* status) {
  return GuardOr<TF_DeviceList*>(nullptr, status, [] { return NewDeviceList(/*with_gpu=*/false); });
}

void TFE_ContextClearCaches(TFE_Context* context) {
  Guard(nullptr, [&] {
    auto other = std::make_shared<TFE_Context::Compiled>();
    const std::scoped_lock lock(context->mutex);
    context->compiled.swap(other);
    return Status();
  });
}

void TFE_ContextSetThreadLocalDevicePlacementPolicy(TFE_Context* context,
                                                    TFE_ContextDevicePlacementPolicy policy) {
  Guard(nullptr, [&] {
    const std::scoped_lock lock(context->mutex);
    context->policies[std::this_thread::get_id()] = policy;
    return Status();
  });
}

TFE_ContextDevicePlacementPolicy TFE_ContextGetDevicePlacementPolicy(TFE_Context* context) {
  const std::scoped_lock lock(context->mutex);
  const auto found = context->policies.find(std::this_thread::get_id());
  return found != context->policies.end() ? found->second : context->options.policy;
}

TFE_TensorHandle* TFE_NewTensorHandle(const TF_Tensor* tensor, TF_Status* status) {
  return GuardOr<TFE_TensorHandle*>(nullptr, status, [&]() -> Result<TFE_TensorHandle*> {
    if (tensor == nullptr) return InvalidArgument("the tensor is null");
    return new TFE_TensorHandle{*tensor};
  });
}

void TFE_DeleteTensorHandle(TFE_TensorHandle* handle) { delete handle; }

TF_Tensor* TFE_TensorHandleResolve(TFE_TensorHandle* handle, TF_Status* status) {
  return WithTensor<TF_Tensor*>(handle, nullptr, status,
                                [](const TF_Tensor& tensor) { return new TF_Tensor(tensor); });
}

TFE_TensorHandle* TFE_TensorHandleCopySharingTensor(TFE_TensorHandle* handle, TF_Status* status) {
  return TFE_TensorHandleCopyToDevice(handle, nullptr, kCpuName, status);
}

TFE_TensorHandle* TFE_TensorHandleCopyToDevice(TFE_TensorHandle* handle, TFE_Context*,
                                               const char* device, TF_Status* status) {
  return WithTensor<TFE_TensorHandle*>(handle, nullptr, status,
                                       [&](const TF_Tensor& tensor) -> Result<TFE_TensorHandle*> {
                                         WEIR_RETURN_IF_ERROR(CheckDevice(device));
                                         return new TFE_TensorHandle{tensor};
                                       });
}

TF_DataType TFE_TensorHandleDataType(TFE_TensorHandle* handle) { return handle->tensor.type; }

int TFE_TensorHandleNumDims(TFE_TensorHandle* handle, TF_Status* status) {
  return WithTensor(handle, -1, status,
                    [](const TF_Tensor& tensor) { return tensor.shape.rank(); });
}

int64_t TFE_TensorHandleDim(TFE_TensorHandle* handle, int axis, TF_Status* status) {
  return WithTensor<int64_t>(handle, -1, status, [&](const TF_Tensor& tensor) -> Result<int64_t> {
    if (0 <= axis && axis < tensor.shape.rank()) return tensor.shape[axis];
    return InvalidArgument("the shape ", tensor.shape, " has no axis ", axis);
  });
}

int64_t TFE_TensorHandleNumElements(TFE_TensorHandle* handle, TF_Status* status) {
  return WithTensor<int64_t>(handle, -1, status,
                             [](const TF_Tensor& tensor) { return tensor.shape.num_elements(); });
}

const char* TFE_TensorHandleDeviceName(TFE_TensorHandle* handle, TF_Status* status) {
  return WithTensor<const char*>(handle, nullptr, status,
                                 [](const TF_Tensor&) { return kCpuName; });
}

const char* TFE_TensorHandleBackingDeviceName(TFE_TensorHandle* handle, TF_Status* status) {
  return TFE_TensorHandleDeviceName(handle, status);
}

}  // extern "C"
}  // namespace weir::c_api

weir::Result<std::vector<weir::Tensor>> TFE_Context::Run(const weir::NodeRecord& node,
                                                         std::span<const weir::Tensor> inputs) {
  std::unique_lock lock(mutex);
  const std::shared_ptr<Compiled> current = compiled;
  lock.unlock();
  WEIR_ASSIGN_OR_RETURN(
      const weir::Plan plan, current->plans.Get(weir::c_api::KeyOf(node, inputs), [&] {
        return weir::c_api::CompileEagerOp(node, inputs, options.session, current->store);
      }));
  return plan.Run(inputs);
}
