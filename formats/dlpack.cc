#include "weir/formats/dlpack.h"

#include <optional>
#include <vector>

#include "absl/strings/str_join.h"
#include "dlpack/dlpack.h"
#include "weir/core/dtype_table.h"
#include "weir/core/errors.h"
#include "weir/core/gpu/gpu_memory.h"
#include "weir/core/memory.h"
#include "weir/session/runtime/backend.h"

namespace weir {
namespace {

std::optional<DLDataType> TypeOf(const DTypeRow& row) {
  const auto type = [&](uint8_t code) {
    return DLDataType{code, static_cast<uint8_t>(row.bits), 1};
  };
  // clang-format off
  switch (row.kind) {
    case DTypeKind::kFloat:    return type(row.dtype == kBFloat16 ? kDLBfloat : kDLFloat);
    case DTypeKind::kComplex:  return type(kDLComplex);
    case DTypeKind::kSigned:   return type(kDLInt);
    case DTypeKind::kUnsigned: return type(kDLUInt);
    case DTypeKind::kBool:     return type(kDLBool);
    case DTypeKind::kText:
    case DTypeKind::kOpaque:   break;
  }
  // clang-format on
  return std::nullopt;
}

Result<DType> DTypeOf(DLDataType given) {
  for (const DTypeRow& row : kDTypeTable) {
    const std::optional<DLDataType> type = TypeOf(row);
    if (type && type->code == given.code && type->bits == given.bits && given.lanes == 1) {
      return row.dtype;
    }
  }
  return Unimplemented("Weir has no dtype for the type code ", static_cast<int>(given.code),
                       " with ", Counted(given.bits, "bit"), " and ", Counted(given.lanes, "lane"));
}

Result<DeviceType> DeviceOf(DLDevice device) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) return kCpu;
  if (device.device_type == kDLCUDA) return kGpu;
  return Unimplemented("it is on device ", device.device_id, " of type ",
                       static_cast<int>(device.device_type), ", not on the host or a CUDA GPU");
}

// A tensor does not say which GPU it is on, but its address does.
DLDevice DLDeviceOf(const Tensor& tensor) {
  if (tensor.device() == kCpu) return {kDLCPU};
  const Result<std::shared_ptr<Device>> device = OpenCudaPlugin({});
  const GpuMemory* any = device.ok() ? GpuMemory::Of(**device) : nullptr;
  return {kDLCUDA, any ? any->Locate(tensor.data()).gpu.value_or(0) : 0};
}

// For a shape with a number of elements.
std::vector<int64_t> DenseStrides(const Shape& shape) {
  std::vector<int64_t> strides(shape.rank(), 1);
  if (shape.num_elements() == 0) return strides;  // The other sizes' product could overflow.
  for (int axis = shape.rank() - 1; axis > 0; --axis) {
    strides[axis - 1] = strides[axis] * shape[axis];
  }
  return strides;
}

Status CheckDense(const DLTensor& array, const Shape& shape) {
  if (array.strides == nullptr || shape.num_elements() == 0) return {};
  const std::vector<int64_t> dense = DenseStrides(shape);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1 || array.strides[axis] == dense[axis]) continue;
    return InvalidArgument("the shape ", shape, " has the strides [",
                           absl::StrJoin(array.strides, array.strides + array.ndim, ","),
                           "], so it is not dense and row-major; make it contiguous first");
  }
  return {};
}

// `release` is called only if this succeeds.
Result<Tensor> Wrap(const DLTensor& array, const std::function<void()>& release) {
  WEIR_ASSIGN_OR_RETURN(const DType dtype, DTypeOf(array.dtype));
  WEIR_ASSIGN_OR_RETURN(const DeviceType device, DeviceOf(array.device));
  if (array.ndim < 0 || (array.ndim > 0 && array.shape == nullptr)) {
    return InvalidArgument("it has the rank ", array.ndim, " and no shape");
  }
  const Shape shape(std::span(array.shape, array.ndim));
  void* data = array.data ? static_cast<std::byte*>(array.data) + array.byte_offset : nullptr;
  WEIR_RETURN_IF_ERROR(Tensor::Borrow(dtype, data, shape, device).status());
  WEIR_RETURN_IF_ERROR(CheckDense(array, shape));
  return Tensor::Adopt(dtype, data, shape, release, device);
}

Result<Tensor> Wrap(const DLManagedTensor& managed, const std::function<void()>& release) {
  return Wrap(managed.dl_tensor, release);
}

Result<Tensor> Wrap(const DLManagedTensorVersioned& managed, const std::function<void()>& release) {
  if (managed.version.major != DLPACK_MAJOR_VERSION) {
    return Unimplemented("its version is ", managed.version.major, ".", managed.version.minor,
                         ", not 1.x");
  }
  WEIR_ASSIGN_OR_RETURN(const Tensor tensor, Wrap(managed.dl_tensor, release));
  const bool read_only = (managed.flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0;
  return read_only ? TensorAccess::ReadOnly(tensor) : tensor;
}

template <typename Managed>
Result<Tensor> Import(Managed* managed) {
  if (managed == nullptr) return InvalidArgument("the DLPack tensor is null");
  const auto release = [managed] {
    if (managed->deleter != nullptr) managed->deleter(managed);
  };
  Result<Tensor> tensor = Wrap(*managed, release);
  if (tensor.ok()) return tensor;
  release();
  return tensor.status().WithContext("the DLPack tensor");
}

constexpr DLTensor kOnHost = {.device = {kDLCPU}};

// All that an exported tensor points to.
template <typename Managed>
struct Exported {
  Tensor tensor;
  std::vector<int64_t> strides;
  Managed managed;
};

template <typename Managed>
Result<Managed*> Export(const Tensor& tensor, const Managed& header) {
  WEIR_RETURN_IF_ERROR(tensor.status());
  const std::optional<DLDataType> type = TypeOf(RowOf(tensor.dtype()));
  if (!type) return InvalidArgument("DLPack has no type for ", tensor.dtype());
  auto* owner = new Exported<Managed>{tensor, DenseStrides(tensor.shape()), header};
  Managed& managed = owner->managed;
  managed.dl_tensor = {.data = const_cast<void*>(tensor.data()),
                       .device = DLDeviceOf(tensor),
                       .ndim = tensor.shape().rank(),
                       .dtype = *type,
                       .shape = const_cast<int64_t*>(owner->tensor.shape().begin()),
                       .strides = owner->strides.data()};
  managed.manager_ctx = owner;
  managed.deleter = [](Managed* self) {
    delete static_cast<Exported<Managed>*>(self->manager_ctx);
  };
  return &managed;
}

}  // namespace

Result<Tensor> FromDLPack(DLManagedTensor* managed) { return Import(managed); }
Result<Tensor> FromDLPack(DLManagedTensorVersioned* managed) { return Import(managed); }

Result<DLManagedTensor*> ToDLPack(const Tensor& tensor) {
  if (tensor.ok() && !tensor.writable()) {
    return InvalidArgument("the tensor is read-only, which only ToDLPackVersioned can say");
  }
  return Export(tensor, DLManagedTensor{.dl_tensor = kOnHost});
}

Result<DLManagedTensorVersioned*> ToDLPackVersioned(const Tensor& tensor) {
  const uint64_t flags = tensor.writable() ? 0 : DLPACK_FLAG_BITMASK_READ_ONLY;
  return Export(tensor,
                DLManagedTensorVersioned{
                    .version = {DLPACK_MAJOR_VERSION}, .flags = flags, .dl_tensor = kOnHost});
}

}  // namespace weir
