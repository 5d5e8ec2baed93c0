// Objects that travel through a run as scalars of dtype kVariant.

#ifndef WEIR_CORE_VARIANT_H_
#define WEIR_CORE_VARIANT_H_

#include <concepts>
#include <memory>
#include <utility>
#include <vector>

#include "weir/core/budget.h"
#include "weir/core/errors.h"
#include "weir/core/memory.h"
#include "weir/core/resource.h"

namespace weir {

// A T that derives from Buffer and has a `kName` for error messages.
template <typename T>
concept Boxable = std::derived_from<T, Buffer> && requires { T::kName; };

template <Boxable T>
Tensor Box(std::shared_ptr<T> object) {
  Buffer* address = object.get();
  return TensorAccess::Wrap(std::move(object), address, kCpu, kVariant, {});
}

// The object lives as long as any copy of `box`, and they all share it.
template <Boxable T>
Result<T*> Unbox(const Tensor& box) {
  if (box.dtype() == kVariant) {
    auto* buffer = static_cast<Buffer*>(const_cast<void*>(box.data()));
    if (T* object = dynamic_cast<T*>(buffer)) return object;
  }
  return InvalidArgument("it needs ", T::kName, " but was given another kind of value");
}

// Whether no other tensor shares the elements, or the object, so that they may be overwritten.
inline bool IsSoleOwner(const Tensor& tensor) {
  return tensor.writable() && TensorAccess::Exclusive(tensor);
}

// A store's resource, on its way through a run.
struct ResourceHandle final : Buffer {
  static constexpr std::string_view kName = "a resource's handle";

  explicit ResourceHandle(std::shared_ptr<Resource> held) : resource(std::move(held)) {}

  std::shared_ptr<Resource> resource;
};

template <std::derived_from<Resource> T>
Result<T*> ResourceIn(const Tensor& handle) {
  const Result<ResourceHandle*> box = Unbox<ResourceHandle>(handle);
  if (T* resource = box.ok() ? dynamic_cast<T*>((*box)->resource.get()) : nullptr) return resource;
  return InvalidArgument("it needs a ", T::kKind, " but was given another kind of value");
}

// A list, an optional, or what a loop has recorded. It changes only while it has a sole owner.
struct TensorList final : Buffer {
  static constexpr std::string_view kName = "a list";

  // Of every item. Without one, the items may be anything, and are handed on as they are.
  DType dtype = kUnknownDType;
  Shape item_shape = Shape::UnknownRank();
  std::vector<Tensor, ChargedAllocator<Tensor>> items;  // Tensor() for one that is not set.
  int depth = 1;  // More than that of any list among the items.
};

// A vector of variants is a list of them that shows its length as its shape.
inline Tensor BoxBatch(std::shared_ptr<TensorList> batch) {
  const int64_t length = std::ssize(batch->items);
  Tensor box = Box(std::move(batch));
  TensorAccess::SetShape(box, {length});
  return box;
}

}  // namespace weir

#endif  // WEIR_CORE_VARIANT_H_
