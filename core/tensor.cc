#include "weir/core/tensor.h"

#include <cstring>

#include "weir/core/errors.h"
#include "weir/core/memory.h"

namespace weir {
namespace {

class AdoptedBuffer final : public Buffer {
 public:
  explicit AdoptedBuffer(std::function<void()> deleter) : deleter_(std::move(deleter)) {}
  ~AdoptedBuffer() override {
    if (deleter_) deleter_();
  }

 private:
  std::function<void()> deleter_;
};

Status CheckBorrowable(DType dtype, const void* data, const Shape& shape, DeviceType device) {
  WEIR_ASSIGN_OR_RETURN(const size_t bytes, ByteSize(dtype, shape));
  if (data == nullptr && bytes != 0) {
    return InvalidArgument("cannot borrow a null pointer as ", dtype, shape);
  }
  const size_t alignment = dtype == kString      ? alignof(std::string)
                           : dtype == kComplex64 ? alignof(Complex64)
                                                 : SizeOf(dtype);
  if ((reinterpret_cast<uintptr_t>(data) & (alignment - 1)) != 0) {
    return InvalidArgument("borrowed ", dtype, " memory must be aligned to ", alignment, " bytes");
  }
  if (dtype == kString && device != kCpu) return InvalidArgument("strings live only on the host");
  return {};
}

}  // namespace

Tensor Tensor::OrError(Result<Tensor> tensor) {
  return tensor.ok() ? std::move(*tensor) : Tensor(tensor.status());
}

Tensor Tensor::Uninitialized(DType dtype, const Shape& shape) {
  return OrError(Allocate(HostMemory(), dtype, shape));
}

Tensor Tensor::Zeros(DType dtype, const Shape& shape) {
  Tensor tensor = Uninitialized(dtype, shape);
  if (tensor.ok() && dtype != kString) std::memset(tensor.data_, 0, tensor.num_bytes());
  return tensor;
}

Tensor Tensor::ForValues(DType dtype, const Shape& shape, size_t count) {
  if (shape.known() && std::cmp_not_equal(count, shape.num_elements())) {
    return Tensor(
        InvalidArgument("cannot fill the shape ", shape, " with ", Counted(count, "value")));
  }
  return Uninitialized(dtype, shape);
}

Tensor Tensor::Borrow(DType dtype, void* data, const Shape& shape, DeviceType device) {
  Status status = CheckBorrowable(dtype, data, shape, device);
  if (!status.ok()) return Tensor(std::move(status));
  return TensorAccess::Wrap(nullptr, data, device, dtype, shape);
}

Tensor Tensor::Borrow(DType dtype, const void* data, const Shape& shape, DeviceType device) {
  Tensor tensor = Borrow(dtype, const_cast<void*>(data), shape, device);
  tensor.writable_ = false;
  return tensor;
}

Tensor Tensor::Adopt(DType dtype, void* data, const Shape& shape, std::function<void()> deleter,
                     DeviceType device) {
  return Borrow(dtype, data, shape, device).WithDeleter(std::move(deleter));
}

Tensor Tensor::WithDeleter(std::function<void()> deleter) && {
  auto buffer = std::make_shared<AdoptedBuffer>(std::move(deleter));
  if (ok()) buffer_ = std::move(buffer);
  return std::move(*this);
}

Status Tensor::status() const {
  return ok() || !error_.ok() ? error_ : InvalidArgument("the tensor was never given a value");
}

Tensor Tensor::Reshaped(const Shape& shape) const {
  if (!ok()) return *this;
  if (shape.num_elements() != num_elements_) {
    return Tensor(InvalidArgument("cannot reshape ", shape_, " to ", shape));
  }
  Tensor reshaped = *this;
  reshaped.shape_ = shape;
  return reshaped;
}

Tensor Tensor::CopyToHost() const {
  if (!ok()) return *this;
  if (device_ == kCpu) return OrError(CopyTo(HostMemory(), *this));
  Memory* memory = buffer_ ? buffer_->memory() : nullptr;
  if (memory == nullptr) {
    return Tensor(InvalidArgument("cannot read GPU memory that Weir did not allocate"));
  }
  Tensor copy = Uninitialized(dtype_, shape_);
  if (!copy.ok()) return copy;
  Status status = memory->CopyToHost(copy.data_, data_, num_bytes());
  CountTransfer(num_bytes());
  return status.ok() ? copy : Tensor(std::move(status));
}

Status Tensor::CheckDType(DType dtype) const {
  WEIR_RETURN_IF_ERROR(status());
  if (dtype != dtype_) return InvalidArgument("cannot view ", dtype_, shape_, " as ", dtype);
  return {};
}

Tensor Tensor::Readable(DType dtype) const {
  if (Status status = CheckDType(dtype); !status.ok()) return Tensor(std::move(status));
  return device_ == kCpu ? *this : CopyToHost();
}

Tensor Tensor::Writable(DType dtype) const {
  if (Status status = CheckDType(dtype); !status.ok()) return Tensor(std::move(status));
  if (writable_ && device_ == kCpu) return *this;
  return Tensor(InvalidArgument("the tensor is ", writable_ ? "on the GPU" : "read-only",
                                "; CopyToHost() gives one that you can write"));
}

Tensor TensorAccess::Wrap(std::shared_ptr<Buffer> buffer, void* data, DeviceType device,
                          DType dtype, const Shape& shape) {
  Tensor tensor;
  tensor.data_ = data;
  tensor.num_elements_ = shape.num_elements();
  tensor.dtype_ = dtype;
  tensor.device_ = device;
  tensor.writable_ = true;
  tensor.shape_ = shape;
  tensor.buffer_ = std::move(buffer);
  return tensor;
}

bool TensorAccess::Exclusive(const Tensor& tensor) {
  return tensor.buffer_ != nullptr && (tensor.buffer_.use_count() == 1 || !tensor.writable_);
}

Tensor TensorAccess::Part(Tensor tensor, int64_t first, const Shape& shape) {
  tensor.data_ = static_cast<std::byte*>(tensor.data_) + first * SizeOf(tensor.dtype_);
  tensor.num_elements_ = shape.num_elements();
  tensor.shape_ = shape;
  return tensor;
}

Tensor TensorAccess::ReadOnly(Tensor tensor) {
  tensor.writable_ = false;
  return tensor;
}

}  // namespace weir
