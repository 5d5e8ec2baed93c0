#include "weir/formats/dlpack.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_join.h"
#include "weir/core/errors.h"
#include "weir/core/memory.h"
#include "weir/formats/dlpack_layout.h"

namespace weir {
namespace {

using dlpack::Array;
using dlpack::Family;
using dlpack::Place;

struct Encoding {
  DType dtype;
  Family family;
};

constexpr Encoding kEncodings[] = {
    {kFloat16, Family::kFloat},   {kFloat32, Family::kFloat},   {kFloat64, Family::kFloat},
    {kInt8, Family::kSigned},     {kInt16, Family::kSigned},    {kInt32, Family::kSigned},
    {kInt64, Family::kSigned},    {kUInt8, Family::kUnsigned},  {kUInt16, Family::kUnsigned},
    {kUInt32, Family::kUnsigned}, {kUInt64, Family::kUnsigned}, {kBFloat16, Family::kBFloat},
    {kBool, Family::kBoolean},
};

Result<DType> DTypeOf(const Array& array) {
  for (const auto& [dtype, family] : kEncodings) {
    if (array.family == family && array.bits == 8 * SizeOf(dtype) && array.lanes == 1) return dtype;
  }
  return Unimplemented("Weir has no dtype for the type code ", static_cast<int>(array.family),
                       " with ", Counted(array.bits, "bit"), " and ", Counted(array.lanes, "lane"));
}

Result<DeviceType> DeviceOf(const Array& array) {
  if (array.place == Place::kHost || array.place == Place::kPinnedHost) return kCpu;
  if (array.place == Place::kCuda && array.device_number == 0) return kGpu;
  return Unimplemented("it is on device ", array.device_number, " of type ",
                       static_cast<int>(array.place), ", not on the host or the first CUDA GPU");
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

Status CheckDense(const Array& array, const Shape& shape) {
  if (array.strides == nullptr || shape.num_elements() == 0) return {};
  const std::vector<int64_t> dense = DenseStrides(shape);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1 || array.strides[axis] == dense[axis]) continue;
    return InvalidArgument("the shape ", shape, " has the strides [",
                           absl::StrJoin(array.strides, array.strides + array.rank, ","),
                           "], so it is not dense and row-major; make it contiguous first");
  }
  return {};
}

// `release` is called only if this succeeds.
Result<Tensor> Wrap(const Array& array, const std::function<void()>& release) {
  WEIR_ASSIGN_OR_RETURN(const DType dtype, DTypeOf(array));
  WEIR_ASSIGN_OR_RETURN(const DeviceType device, DeviceOf(array));
  if (array.rank < 0 || (array.rank > 0 && array.sizes == nullptr)) {
    return InvalidArgument("it has the rank ", array.rank, " and no shape");
  }
  const Shape shape(std::span(array.sizes, array.rank));
  void* data = array.data ? static_cast<std::byte*>(array.data) + array.byte_offset : nullptr;
  WEIR_RETURN_IF_ERROR(Tensor::Borrow(dtype, data, shape, device).status());
  WEIR_RETURN_IF_ERROR(CheckDense(array, shape));
  return Tensor::Adopt(dtype, data, shape, release, device);
}

Result<Tensor> Wrap(const dlpack::Managed& managed, const std::function<void()>& release) {
  return Wrap(managed.array, release);
}

Result<Tensor> Wrap(const dlpack::Versioned& managed, const std::function<void()>& release) {
  if (managed.major != dlpack::Versioned::kMajor) {
    return Unimplemented("its version is ", managed.major, ".", managed.minor, ", not 1.x");
  }
  WEIR_ASSIGN_OR_RETURN(const Tensor tensor, Wrap(managed.array, release));
  const bool read_only = (managed.flags & dlpack::Versioned::kReadOnly) != 0;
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
  const Encoding* encoding = std::ranges::find(kEncodings, tensor.dtype(), &Encoding::dtype);
  if (encoding == std::end(kEncodings)) {
    return InvalidArgument("DLPack has no type for ", tensor.dtype());
  }
  auto* owner = new Exported<Managed>{tensor, DenseStrides(tensor.shape()), header};
  Managed& managed = owner->managed;
  managed.array = {.data = const_cast<void*>(tensor.data()),
                   .place = tensor.device() == kGpu ? Place::kCuda : Place::kHost,
                   .rank = tensor.shape().rank(),
                   .family = encoding->family,
                   .bits = static_cast<uint8_t>(8 * SizeOf(tensor.dtype())),
                   .lanes = 1,
                   .sizes = const_cast<int64_t*>(owner->tensor.shape().begin()),
                   .strides = owner->strides.data()};
  managed.owner = owner;
  managed.deleter = [](Managed* self) { delete static_cast<Exported<Managed>*>(self->owner); };
  return &managed;
}

}  // namespace

Result<Tensor> FromDLPack(DLManagedTensor* managed) {
  return Import(reinterpret_cast<dlpack::Managed*>(managed));
}

Result<Tensor> FromDLPack(DLManagedTensorVersioned* managed) {
  return Import(reinterpret_cast<dlpack::Versioned*>(managed));
}

Result<DLManagedTensor*> ToDLPack(const Tensor& tensor) {
  if (tensor.ok() && !tensor.writable()) {
    return InvalidArgument("the tensor is read-only, which only ToDLPackVersioned can say");
  }
  WEIR_ASSIGN_OR_RETURN(dlpack::Managed * managed, Export(tensor, dlpack::Managed{}));
  return reinterpret_cast<DLManagedTensor*>(managed);
}

Result<DLManagedTensorVersioned*> ToDLPackVersioned(const Tensor& tensor) {
  const dlpack::Versioned header = {.major = dlpack::Versioned::kMajor,
                                    .flags = tensor.writable() ? 0 : dlpack::Versioned::kReadOnly};
  WEIR_ASSIGN_OR_RETURN(dlpack::Versioned * managed, Export(tensor, header));
  return reinterpret_cast<DLManagedTensorVersioned*>(managed);
}

}  // namespace weir
