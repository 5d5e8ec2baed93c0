#ifndef WEIR_CORE_TENSOR_H_
#define WEIR_CORE_TENSOR_H_

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <ranges>
#include <string>
#include <type_traits>
#include <utility>

#include "weir/core/device_type.h"
#include "weir/core/dtype.h"
#include "weir/core/shape.h"
#include "weir/core/status.h"

namespace [[gnu::visibility("default")]] weir {

class Buffer;

template <Element T>
class TensorView;

// A dense, row-major array. It is a handle: copies share the elements.
//
// A function that fails to make a tensor returns one that carries the error. Whatever is given that
// tensor reports the error, so calls need no check each.
class Tensor {
 public:
  // No tensor at all. Its dtype is kUnknownDType.
  Tensor() = default;

  static Tensor Uninitialized(DType dtype, const Shape& shape);
  static Tensor Zeros(DType dtype, const Shape& shape);

  // These copy their values.
  template <Element T>
  static Tensor Scalar(const T& value) {
    return Of({value}, {});
  }
  template <Element T>
  static Tensor Of(std::initializer_list<T> values, const Shape& shape) {
    return Of<std::initializer_list<T>>(values, shape);
  }
  template <std::ranges::sized_range Range>
    requires Element<std::ranges::range_value_t<Range>>
  static Tensor Of(const Range& values, const Shape& shape) {
    using T = std::ranges::range_value_t<Range>;
    Tensor tensor = ForValues(kDTypeOf<T>, shape, std::ranges::size(values));
    if (tensor.ok()) std::ranges::copy(values, static_cast<T*>(tensor.data_));
    return tensor;
  }

  // Wraps the caller's memory, which must be aligned to its element and must outlive the tensor
  // and its copies. Memory that is const gives a read-only tensor.
  template <Element T>
  static Tensor Borrow(T* data, const Shape& shape, DeviceType device = kCpu) {
    return Borrow(kDTypeOf<std::remove_const_t<T>>, data, shape, device);
  }
  static Tensor Borrow(DType dtype, void* data, const Shape& shape, DeviceType device = kCpu);
  static Tensor Borrow(DType dtype, const void* data, const Shape& shape, DeviceType device = kCpu);

  // Like Borrow, but `deleter` is called once when the last copy is gone, or at once on an error.
  template <Element T>
  static Tensor Adopt(T* data, const Shape& shape, std::function<void()> deleter,
                      DeviceType device = kCpu) {
    return Borrow(data, shape, device).WithDeleter(std::move(deleter));
  }
  static Tensor Adopt(DType dtype, void* data, const Shape& shape, std::function<void()> deleter,
                      DeviceType device = kCpu);

  // False for Tensor() and for a tensor that carries an error.
  bool ok() const { return dtype_ != kUnknownDType; }
  Status status() const;

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  DeviceType device() const { return device_; }
  int64_t num_elements() const { return num_elements_; }
  size_t num_bytes() const { return static_cast<size_t>(num_elements_) * SizeOf(dtype_); }

  // Whether the elements are the caller's, and live only as long as the caller keeps them.
  bool borrowed() const { return ok() && buffer_ == nullptr; }
  // False for borrowed const memory and for a graph's constants.
  bool writable() const { return writable_; }

  // The first element, in the memory of device(). mutable_data() is null unless writable().
  const void* data() const { return data_; }
  void* mutable_data() { return writable_ ? data_ : nullptr; }

  // The elements as Ts, which must be their type. Reading a GPU tensor copies it to the host.
  template <Element T>
  Result<TensorView<const T>> view() const {
    return ViewOf<const T>(Readable(kDTypeOf<T>));
  }
  template <Element T>
  Result<TensorView<T>> mutable_view() {
    return ViewOf<T>(Writable(kDTypeOf<T>));
  }

  // The same elements under another shape.
  Tensor Reshaped(const Shape& shape) const;

  // A writable copy that owns its elements, in host memory.
  Tensor CopyToHost() const;

  // "float32[2,2] [[1, 2], [3, 4]]", on several lines. Long axes show only their ends.
  std::string ToString() const;

 private:
  friend struct TensorAccess;

  explicit Tensor(Status error) : error_(std::move(error)) {}
  static Tensor OrError(Result<Tensor> tensor);
  static Tensor ForValues(DType dtype, const Shape& shape, size_t count);
  Tensor WithDeleter(std::function<void()> deleter) &&;
  Status CheckDType(DType dtype) const;
  Tensor Readable(DType dtype) const;
  Tensor Writable(DType dtype) const;

  template <Element T>
  static Result<TensorView<T>> ViewOf(Tensor tensor) {
    if (!tensor.ok()) return tensor.status();
    T* data = static_cast<T*>(tensor.data_);
    return TensorView<T>(std::move(tensor), data);
  }

  void* data_ = nullptr;
  int64_t num_elements_ = 0;
  DType dtype_ = kUnknownDType;
  DeviceType device_ = kCpu;
  bool writable_ = false;
  Shape shape_;
  std::shared_ptr<Buffer> buffer_;
  Status error_;
};

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

// A tensor's elements in host memory, as a flat range or by index. It keeps them alive, unless they
// are borrowed. As with std::span, indices are not checked.
template <Element T>
class TensorView {
 public:
  using value_type = std::remove_const_t<T>;
  using iterator = T*;
  using const_iterator = T*;

  const Shape& shape() const { return tensor_.shape(); }
  size_t size() const { return static_cast<size_t>(tensor_.num_elements()); }
  T* data() const { return data_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size(); }

  T& operator[](size_t position) const { return data_[position]; }

  // One index for each axis.
  T& operator()(std::integral auto... indices) const {
    int64_t position = 0;
    [[maybe_unused]] int axis = 0;
    ((position = position * shape()[axis++] + static_cast<int64_t>(indices)), ...);
    return data_[position];
  }

 private:
  friend class Tensor;

  TensorView(Tensor tensor, T* data) : tensor_(std::move(tensor)), data_(data) {}

  Tensor tensor_;
  T* data_;
};

}  // namespace weir

#endif  // WEIR_CORE_TENSOR_H_
