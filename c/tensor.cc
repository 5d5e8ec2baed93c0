#include "weir/c/tensor.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "tensorflow/c/c_api.h"
#include "weir/c/buffer.h"
#include "weir/c/signature.h"
#include "weir/c/status.h"
#include "weir/core/dtype_table.h"
#include "weir/core/memory.h"
#include "weir/formats/tensorflow/tensor_proto.h"
#include "weir/graph/op_def.h"

namespace weir::c_api {
namespace {

// Whether the engine has the type, with the same bytes for an element.
bool IsPlain(TF_DataType type) {
  return type > 0 && type <= TF_UINT64 &&
         (kAllDTypes - DTypeSet{kString}).contains(static_cast<DType>(type));
}

size_t ElementSize(TF_DataType type) {
  return type == TF_STRING ? sizeof(TF_TString) : TF_DataTypeSize(type);
}

bool IsAligned(TF_DataType type, const void* data) {
  const size_t alignment = std::clamp<size_t>(ElementSize(type), 1, alignof(TF_TString));
  return reinterpret_cast<uintptr_t>(data) % alignment == 0;
}

// As TensorFlow's own tensors are. It copies any other numbers, and programs count on that.
bool IsFullyAligned(const void* data) {
  constexpr size_t kAlignment = 64;
  return reinterpret_cast<uintptr_t>(data) % kAlignment == 0;
}

Status CheckFits(TF_DataType type, const Shape& shape, size_t size) {
  const int64_t count = shape.num_elements();
  if (count < 0) return InvalidArgument("a tensor cannot have the shape ", shape);
  if (ElementSize(type) == 0 || std::cmp_less_equal(count, size / ElementSize(type))) return {};
  return InvalidArgument("a ", TypeName(type), shape, " tensor does not fit in ",
                         Counted(size, "byte"));
}

// A tensor over `data`, which calls `release` when its last copy is gone, or at once on an error.
Result<TF_Tensor> Wrap(TF_DataType type, const Shape& shape, void* data, size_t size,
                       std::function<void()> release) {
  Tensor memory =
      IsPlain(type) && IsAligned(type, data) && CheckFits(type, shape, size).ok()
          ? Tensor::Adopt(static_cast<DType>(type), data, shape, std::move(release))
          : Tensor::Adopt(kUInt8, data, {static_cast<int64_t>(size)}, std::move(release));
  WEIR_RETURN_IF_ERROR(memory.status());
  return TF_Tensor{type, shape, size, std::move(memory)};
}

// The same memory under another type and shape.
Result<TF_Tensor> Recast(const TF_Tensor& tensor, TF_DataType type, const Shape& shape) {
  if (type == tensor.type && shape.num_elements() == tensor.memory.num_elements() &&
      IsPlain(type) && tensor.memory.dtype() == static_cast<DType>(type)) {
    return TF_Tensor{type, shape, tensor.size, tensor.memory.Reshaped(shape), tensor.from_caller};
  }
  Result<TF_Tensor> recast =
      Wrap(type, shape, TF_TensorData(&tensor), tensor.size, [kept = tensor.memory] {});
  if (recast.ok()) recast->from_caller = true;  // There is no telling who else shares it.
  return recast;
}

Result<TF_Tensor> Fresh(TF_DataType type, const Shape& shape, size_t size) {
  WEIR_RETURN_IF_ERROR(CheckFits(type, shape, size));
  WEIR_ASSIGN_OR_RETURN(Tensor bytes, Allocate(HostMemory(), kUInt8, {static_cast<int64_t>(size)}));
  void* data = bytes.mutable_data();
  if (type == TF_STRING) std::memset(data, 0, size);
  return Wrap(type, shape, data, size, [kept = std::move(bytes)] {});
}

Result<TF_Tensor> CopyStrings(const Tensor& strings) {
  const auto from = std::span(static_cast<const std::string*>(strings.data()),
                              static_cast<size_t>(strings.num_elements()));
  const auto to = std::make_shared<std::vector<TF_TString>>(from.size());
  const auto release = [to] {
    for (TF_TString& string : *to) TF_TString_Dealloc(&string);
  };
  WEIR_ASSIGN_OR_RETURN(TF_Tensor tensor, Wrap(TF_STRING, strings.shape(), to->data(),
                                               to->size() * sizeof(TF_TString), release));
  for (size_t i = 0; i < from.size(); ++i) {
    TF_TString_Copy(&(*to)[i], from[i].data(), from[i].size());
    if (TF_TString_GetSize(&(*to)[i]) == from[i].size()) continue;
    return Error(StatusCode::kResourceExhausted, "out of memory for a string of ",
                 Counted(from[i].size(), "byte"));
  }
  return tensor;
}

Status CheckUsable(const TF_Tensor* tensor) {
  if (tensor == nullptr) return InvalidArgument("the tensor is null");
  return CheckFits(tensor->type, tensor->shape, tensor->size);
}

}  // namespace

Result<Shape> ShapeFrom(const int64_t* dims, int num_dims) {
  if (num_dims == -1) return Shape::UnknownRank();
  WEIR_ASSIGN_OR_RETURN(const std::span sizes, ArrayOf(dims, num_dims, "sizes"));
  Shape shape(sizes);
  if (std::ranges::all_of(sizes, [](int64_t size) { return size >= kAny; })) return shape;
  return InvalidArgument("a shape cannot have a size below -1");
}

Result<Tensor> ToEngine(const TF_Tensor* tensor) {
  if (tensor != nullptr && static_cast<int>(tensor->memory.dtype()) == tensor->type &&
      tensor->memory.shape() == tensor->shape) {
    return tensor->memory;
  }
  WEIR_RETURN_IF_ERROR(CheckUsable(tensor));
  if (tensor->type != TF_STRING && !IsPlain(tensor->type)) {
    return InvalidArgument(TypeName(tensor->type), " is not a dtype that Weir has");
  }
  WEIR_ASSIGN_OR_RETURN(Tensor copy,
                        Allocate(HostMemory(), static_cast<DType>(tensor->type), tensor->shape));
  if (tensor->type != TF_STRING) {  // A bitcast has left it unaligned.
    std::memcpy(copy.mutable_data(), tensor->memory.data(), copy.num_bytes());
    return copy;
  }
  const auto* from = static_cast<const TF_TString*>(tensor->memory.data());
  auto* to = static_cast<std::string*>(copy.mutable_data());
  for (int64_t i = 0; i < copy.num_elements(); ++i) {
    // Either kind of string holds this much in itself, and a copy of a fixed size needs no call.
    constexpr size_t kShort = 15;
    const size_t size = TF_TString_GetSize(&from[i]);
    if (size <= kShort && TF_TString_GetType(&from[i]) == TF_TSTR_SMALL) {
      std::destroy_at(&to[i]);
      std::construct_at(&to[i], TF_TString_GetDataPointer(&from[i]), kShort)->erase(size);
    } else {
      to[i].append(TF_TString_GetDataPointer(&from[i]), size);
    }
  }
  return copy;
}

Result<std::unique_ptr<TF_Tensor>> FromEngine(Tensor tensor, bool may_share) {
  // The C API has no read-only tensors, so the caller may write to whatever it is given.
  const bool is_own = tensor.writable() && TensorAccess::Exclusive(tensor);
  if (tensor.device() != kCpu || !(is_own || may_share || tensor.dtype() == kString)) {
    tensor = tensor.CopyToHost();
  }
  if (!tensor.ok()) return tensor.status();
  if (tensor.dtype() == kString) {
    WEIR_ASSIGN_OR_RETURN(TF_Tensor strings, CopyStrings(tensor));
    return std::make_unique<TF_Tensor>(std::move(strings));
  }
  return std::unique_ptr<TF_Tensor>(new TF_Tensor{static_cast<TF_DataType>(tensor.dtype()),
                                                  tensor.shape(), tensor.num_bytes(),
                                                  std::move(tensor)});
}

bool ForwardsInput(const OpDef* op) {
  return op != nullptr && (op == &kIdentityOp || op == &kIdentityNOp || op->traits.view);
}

Status ToProto(const TF_Tensor* tensor, proto::TensorProto& message) {
  WEIR_ASSIGN_OR_RETURN(const Tensor value, ToEngine(tensor));
  EncodeTensor(value, message);
  return {};
}

Result<std::unique_ptr<TF_Tensor>> FromProto(proto::TensorProto message) {
  WEIR_ASSIGN_OR_RETURN(const ConstantPtr constant, DecodeTensor(message, {}));
  WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<const Tensor> value, constant->Load());
  return FromEngine(*value);
}

extern "C" {

size_t TF_DataTypeSize(TF_DataType type) {
  if (IsPlain(type)) return SizeOf(static_cast<DType>(type));
  // clang-format off
  switch (type) {
    case TF_COMPLEX128:              return 16;
    case TF_COMPLEX64:               return 8;
    case TF_QINT32:                  return 4;
    case TF_QINT16: case TF_QUINT16: return 2;
    case TF_QINT8: case TF_QUINT8:   return 1;
    default:                         return TF_FLOAT8_E5M2 <= type && type <= TF_FLOAT4_E2M1FN;
  }
  // clang-format on
}

TF_Tensor* TF_NewTensor(TF_DataType type, const int64_t* dims, int num_dims, void* data,
                        size_t length, void (*deallocator)(void*, size_t, void*), void* argument) {
  return GuardOr<TF_Tensor*>(nullptr, nullptr, [&]() -> Result<TF_Tensor*> {
    const auto release = [=] {
      if (deallocator != nullptr) deallocator(data, length, argument);
    };
    // A bad shape fails below, once there is a tensor to release the memory.
    const Result<Shape> shape = ShapeFrom(dims, num_dims);
    WEIR_ASSIGN_OR_RETURN(TF_Tensor tensor, Wrap(type, shape.ok() ? *shape : Shape::UnknownRank(),
                                                 data, length, release));
    WEIR_RETURN_IF_ERROR(CheckUsable(&tensor));
    tensor.from_caller = true;
    const bool keeps = TF_DataTypeSize(type) == 0 ? IsAligned(type, data) : IsFullyAligned(data);
    if (keeps) return new TF_Tensor(std::move(tensor));
    WEIR_ASSIGN_OR_RETURN(TF_Tensor copy, Fresh(type, tensor.shape, length));
    std::memcpy(TF_TensorData(&copy), data, length);
    // The bytes of a string may lie in a block that the deallocator frees.
    if (type == TF_STRING) {
      WEIR_ASSIGN_OR_RETURN(const Tensor strings, ToEngine(&copy));
      WEIR_ASSIGN_OR_RETURN(copy, CopyStrings(strings));
    }
    return new TF_Tensor(std::move(copy));
  });
}

TF_Tensor* TF_AllocateTensor(TF_DataType type, const int64_t* dims, int num_dims, size_t length) {
  return GuardOr<TF_Tensor*>(nullptr, nullptr, [&]() -> Result<TF_Tensor*> {
    WEIR_ASSIGN_OR_RETURN(const Shape shape, ShapeFrom(dims, num_dims));
    WEIR_ASSIGN_OR_RETURN(TF_Tensor tensor, Fresh(type, shape, length));
    return new TF_Tensor(std::move(tensor));
  });
}

size_t TF_TensorDefaultAlignment() { return HostMemory()->alignment(); }

void TF_DeleteTensor(TF_Tensor* tensor) { delete tensor; }

TF_Tensor* TF_TensorMaybeMove(TF_Tensor* tensor) {
  const bool movable =
      !tensor->from_caller && tensor->memory.writable() && TensorAccess::Exclusive(tensor->memory);
  return movable ? tensor : nullptr;
}

TF_DataType TF_TensorType(const TF_Tensor* tensor) { return tensor->type; }

int TF_NumDims(const TF_Tensor* tensor) { return tensor->shape.rank(); }

int64_t TF_Dim(const TF_Tensor* tensor, int axis) {
  return 0 <= axis && axis < tensor->shape.rank() ? tensor->shape[axis] : -1;
}

int64_t TF_TensorElementCount(const TF_Tensor* tensor) { return tensor->shape.num_elements(); }

size_t TF_TensorByteSize(const TF_Tensor* tensor) { return tensor->size; }

void* TF_TensorData(const TF_Tensor* tensor) { return const_cast<void*>(tensor->memory.data()); }

bool TF_TensorIsAligned(const TF_Tensor* tensor) {
  return tensor->type == TF_STRING || IsFullyAligned(tensor->memory.data());
}

void TF_SetShape(TF_Tensor* tensor, const int64_t* dims, int num_dims) {
  Guard(nullptr, [&]() -> Status {
    const Result<Shape> shape = ShapeFrom(dims, num_dims);
    WEIR_ASSIGN_OR_RETURN(
        *tensor, Recast(*tensor, tensor->type, shape.ok() ? *shape : Shape::UnknownRank()));
    return {};
  });
}

void TF_TensorBitcastFrom(const TF_Tensor* from, TF_DataType type, TF_Tensor* to,
                          const int64_t* dims, int num_dims, TF_Status* status) {
  Guard(status, [&]() -> Status {
    WEIR_RETURN_IF_ERROR(CheckUsable(from));
    WEIR_ASSIGN_OR_RETURN(const Shape shape, ShapeFrom(dims, num_dims));
    const size_t size = from->shape.num_elements() * TF_DataTypeSize(from->type);
    if (TF_DataTypeSize(from->type) == 0 || TF_DataTypeSize(type) == 0 ||
        !CheckFits(type, shape, size).ok() ||
        shape.num_elements() * TF_DataTypeSize(type) != size) {
      return InvalidArgument("cannot bitcast ", TypeName(from->type), from->shape, " to ",
                             TypeName(type), shape);
    }
    WEIR_ASSIGN_OR_RETURN(*to, Recast(*from, type, shape));
    return {};
  });
}

void TF_TensorFromProto(const TF_Buffer* from, TF_Tensor* to, TF_Status* status) {
  Guard(status, [&]() -> Status {
    proto::TensorProto message;
    WEIR_RETURN_IF_ERROR(Parse(from, message));
    WEIR_ASSIGN_OR_RETURN(const auto tensor, FromProto(std::move(message)));
    *to = std::move(*tensor);
    return {};
  });
}

}  // extern "C"
}  // namespace weir::c_api
