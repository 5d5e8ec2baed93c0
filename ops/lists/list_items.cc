#include "weir/ops/lists/list_items.h"

#include <algorithm>

#include "weir/core/dtype_table.h"
#include "weir/core/problem.h"
#include "weir/ops/geometry/axes.h"

namespace weir {
namespace {

// An item takes over 100 bytes even if it is not set.
constexpr int64_t kLongestList = 1 << 24;

Result<Tensor> Checked(Tensor tensor) {
  WEIR_RETURN_IF_ERROR(tensor.status());
  return tensor;
}

Result<Tensor> OnHost(const Tensor& tensor) {
  return Checked(tensor.device() == kCpu ? tensor : tensor.CopyToHost());
}

Status CheckType(const Tensor& item, DType dtype, const Shape& shape) {
  if (item.dtype() == dtype && item.shape().CompatibleWith(shape)) return {};
  return InvalidArgument("an item is ", item.dtype(), item.shape(), " but must be ", dtype, shape);
}

// All that is known of the shape of an item that is not set.
Result<Shape> UnsetShape(const TensorList& list, const Shape& wanted) {
  WEIR_ASSIGN_OR_RETURN(Shape shape, Merge(list.item_shape, wanted));
  for (const Tensor& item : list.items) {
    if (shape.known()) break;
    if (item.ok() && item.shape().CompatibleWith(shape)) shape = item.shape();
  }
  if (shape.known()) return shape;
  return InvalidArgument("no item is set, and all that is known of their shape is ", shape);
}

// `parts` have the dtype of the result, and fill it exactly.
Result<Tensor> Join(std::span<const Tensor> parts, DType dtype, const Shape& shape) {
  WEIR_ASSIGN_OR_RETURN(Tensor joined, Allocate(HostMemory(), dtype, shape));
  auto* to = static_cast<std::byte*>(joined.mutable_data());
  for (const Tensor& part : parts) {
    WEIR_ASSIGN_OR_RETURN(const Tensor from, OnHost(part));
    CopyElements(to, from);
    to += from.num_bytes();
  }
  return joined;
}

template <typename T>
Tensor ToSizes(const Shape& shape) {
  if (!shape.has_rank()) return Tensor::Scalar<T>(-1);
  return Tensor::Of(std::vector<T>(shape.begin(), shape.end()), {shape.rank()});
}

Result<Tensor> SumOfLists(const Tensor& a, const Tensor& b) {
  WEIR_ASSIGN_OR_RETURN(const TensorList* first, Unbox<TensorList>(a));
  WEIR_ASSIGN_OR_RETURN(const TensorList* second, Unbox<TensorList>(b));
  if (first->items.size() != second->items.size()) {
    return InvalidArgument("the lists have ", first->items.size(), " and ",
                           Counted(second->items.size(), "item"));
  }
  auto sum = std::make_shared<TensorList>(*first);
  WEIR_ASSIGN_OR_RETURN(sum->item_shape, Merge(first->item_shape, second->item_shape));
  sum->depth = std::max(first->depth, second->depth);
  for (size_t i = 0; i < sum->items.size(); ++i) {
    if (!second->items[i].ok()) continue;
    WEIR_ASSIGN_OR_RETURN(sum->items[i], SumOf(first->items[i], second->items[i]));
  }
  return Box(std::move(sum));
}

}  // namespace

Result<std::vector<int64_t>> ReadIntegers(const Tensor& tensor) {
  WEIR_ASSIGN_OR_RETURN(const Tensor on_host, OnHost(tensor));
  return ToIntegers(on_host);
}

Result<int64_t> ReadInteger(const Tensor& tensor) {
  if (tensor.device() == kCpu && tensor.dtype() == kInt32 && tensor.num_elements() == 1) {
    return *static_cast<const int32_t*>(tensor.data());  // Loops do this, and it allocates nothing.
  }
  WEIR_RETURN_IF_ERROR(CheckOneElement("an index or a length", tensor.shape()));
  WEIR_ASSIGN_OR_RETURN(const std::vector<int64_t> integers, ReadIntegers(tensor));
  return integers[0];
}

Result<Shape> ReadPartialShape(const Tensor& tensor) {
  WEIR_ASSIGN_OR_RETURN(const Tensor sizes, OnHost(tensor));
  Shape shape;
  for (int64_t i = 0; i < std::min<int64_t>(sizes.num_elements(), kMaxRank); ++i) {
    shape.push_back(sizes.dtype() == kInt32 ? static_cast<const int32_t*>(sizes.data())[i]
                                            : static_cast<const int64_t*>(sizes.data())[i]);
  }
  if (sizes.shape().rank() == 0 && shape[0] == kAny) return Shape::UnknownRank();
  if (sizes.shape() == Shape{shape.rank()} &&
      std::ranges::all_of(shape, [](int64_t size) { return size >= kAny; })) {
    return shape;
  }
  return InvalidArgument("the items' shape must be -1 or a list of sizes, not ", sizes.ToString());
}

Tensor WritePartialShape(const Shape& shape, DType dtype) {
  return dtype == kInt32 ? ToSizes<int32_t>(shape) : ToSizes<int64_t>(shape);
}

Status CheckIndex(const TensorList& list, int64_t index) {
  if (index >= 0 && index < std::ssize(list.items)) return {};
  return InvalidArgument("there is no item ", index, " among ", list.items.size());
}

Status Resize(TensorList& list, int64_t length) {
  if (length < 0 || length > kLongestList) {
    return InvalidArgument("a length must be in [0, ", kLongestList, "], not ", length);
  }
  list.items.resize(length);
  return {};
}

Status SetItem(TensorList& list, int64_t index, Tensor item) {
  WEIR_RETURN_IF_ERROR(CheckIndex(list, index));
  if (list.dtype != kUnknownDType)
    WEIR_RETURN_IF_ERROR(CheckType(item, list.dtype, list.item_shape));
  if (item.dtype() == kVariant) {
    WEIR_ASSIGN_OR_RETURN(const TensorList* inner, Unbox<TensorList>(item));
    if (inner->depth >= kDeepestList) return InvalidArgument("lists are nested too deeply");
    list.depth = std::max(list.depth, inner->depth + 1);
  }
  list.items[index] = std::move(item);
  return {};
}

Result<Tensor> GetItem(const TensorList& list, int64_t index, DType dtype, const Shape& shape) {
  WEIR_RETURN_IF_ERROR(CheckIndex(list, index));
  const Tensor& item = list.items[index];
  if (item.ok()) WEIR_RETURN_IF_ERROR(CheckType(item, dtype, shape));
  if (item.ok() || list.dtype == kUnknownDType) return item;
  WEIR_ASSIGN_OR_RETURN(const Shape sizes, UnsetShape(list, shape));
  return Checked(Tensor::Zeros(dtype, sizes));
}

Result<Tensor> StackItems(const TensorList& list, std::span<const int64_t> indices, DType dtype,
                          const Shape& shape) {
  if (dtype == kVariant) {
    auto batch = std::make_shared<TensorList>();
    batch->depth = list.depth;
    for (const int64_t index : indices) {
      WEIR_ASSIGN_OR_RETURN(batch->items.emplace_back(), GetItem(list, index, dtype, {}));
    }
    return BoxBatch(std::move(batch));
  }
  Shape sizes = shape;
  for (const int64_t index : indices) {
    WEIR_RETURN_IF_ERROR(CheckIndex(list, index));
    const Tensor& item = list.items[index];
    if (!item.ok()) continue;
    WEIR_RETURN_IF_ERROR(CheckType(item, dtype, sizes));
    sizes = item.shape();
  }
  if (!sizes.known()) {
    WEIR_ASSIGN_OR_RETURN(sizes, UnsetShape(list, sizes));
  }
  Tensor zeros;
  std::vector<Tensor> parts;
  parts.reserve(indices.size());
  for (const int64_t index : indices) {
    if (!list.items[index].ok() && !zeros.ok()) {
      WEIR_ASSIGN_OR_RETURN(zeros, Checked(Tensor::Zeros(dtype, sizes)));
    }
    parts.push_back(list.items[index].ok() ? list.items[index] : zeros);
  }
  return Join(parts, dtype, WithAxis(sizes, 0, std::ssize(indices)));
}

Status ConcatItems(const TensorList& list, DType dtype, Shape shape,
                   std::span<const int64_t> lengths, std::span<Tensor> outputs) {
  WEIR_ASSIGN_OR_RETURN(shape, Merge(shape, list.item_shape));
  const int64_t usual_length = shape.rank() > 0 ? shape[0] : kAny;
  for (const Tensor& item : list.items) {
    if (shape.rank() > 0) shape.set(0, kAny);
    if (!item.ok()) continue;
    WEIR_RETURN_IF_ERROR(CheckType(item, dtype, shape));
    shape = item.shape();
  }
  if (shape.rank() < 1) return InvalidArgument("the items must have an axis, but are ", shape);

  std::vector<Tensor> parts(list.items.begin(), list.items.end());
  std::vector<int64_t> sizes;
  int64_t total = 0;
  for (Tensor& part : parts) {
    shape.set(0, sizes.size() < lengths.size() ? lengths[sizes.size()] : usual_length);
    if (!part.ok()) {
      WEIR_ASSIGN_OR_RETURN(part, Checked(Tensor::Zeros(dtype, shape)));
    }
    WEIR_ASSIGN_OR_RETURN(total, AddSizes(total, sizes.emplace_back(part.shape()[0])));
  }
  shape.set(0, total);
  WEIR_ASSIGN_OR_RETURN(outputs[0], Join(parts, dtype, shape));
  outputs[1] = Tensor::Of(sizes, {std::ssize(sizes)});
  return {};
}

Result<std::vector<Tensor>> Unstacked(const Tensor& x) {
  if (x.shape().rank() == 0) return InvalidArgument("a scalar cannot be cut into items");
  if (x.dtype() == kVariant) {
    WEIR_ASSIGN_OR_RETURN(const TensorList* batch, Unbox<TensorList>(x));
    return std::vector(batch->items.begin(), batch->items.end());
  }
  TensorList list;
  WEIR_RETURN_IF_ERROR(Resize(list, x.shape()[0]));
  const Shape shape = AxesFrom(x.shape(), 1);
  for (int64_t i = 0; Tensor& item : list.items) {
    item = TensorAccess::Part(x, i++ * shape.num_elements(), shape);
  }
  return std::vector(std::move_iterator(list.items.begin()), std::move_iterator(list.items.end()));
}

Result<std::vector<Tensor>> Cut(const Tensor& x, std::span<const int64_t> lengths) {
  if (x.shape().rank() == 0) return InvalidArgument("a scalar cannot be cut into items");
  std::vector<Tensor> items;
  Shape shape = x.shape();
  int64_t rows_left = shape[0], first = 0;
  for (const int64_t length : lengths) {
    if (length < 0 || length > rows_left) break;
    shape.set(0, length);
    items.push_back(TensorAccess::Part(x, first, shape));
    first += shape.num_elements();
    rows_left -= length;
  }
  if (rows_left == 0 && items.size() == lengths.size()) return items;
  return InvalidArgument("the lengths ", ListToString(lengths), " do not add up to ", x.shape()[0]);
}

Result<std::vector<std::pair<int64_t, Tensor>>> RowsWithIndices(const Tensor& x,
                                                                const Tensor& indices) {
  WEIR_ASSIGN_OR_RETURN(std::vector<Tensor> rows, Unstacked(x));
  WEIR_ASSIGN_OR_RETURN(const std::vector<int64_t> positions, ReadIntegers(indices));
  if (indices.shape() != Shape{std::ssize(rows)}) {
    return InvalidArgument("the indices are ", indices.shape(), " but the values are ", x.shape());
  }
  std::vector<std::pair<int64_t, Tensor>> pairs;
  pairs.reserve(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) pairs.emplace_back(positions[i], std::move(rows[i]));
  return pairs;
}

Result<Tensor> SumOf(const Tensor& a, const Tensor& b) {
  if (!a.ok() || !b.ok()) return a.ok() ? a : b;
  if (a.dtype() == kVariant) return SumOfLists(a, b);
  WEIR_RETURN_IF_ERROR(CheckType(b, a.dtype(), a.shape()));
  if (!kNumbers.contains(a.dtype())) return InvalidArgument("it cannot add items of ", a.dtype());
  WEIR_ASSIGN_OR_RETURN(Tensor sum, Checked(a.CopyToHost()));
  WEIR_ASSIGN_OR_RETURN(const Tensor term, OnHost(b));
  WEIR_RETURN_IF_ERROR(VisitDType<kNumbers>(a.dtype(), [&]<typename T>(std::type_identity<T>) {
    // Unsigned integers wrap around.
    using Wide = std::conditional_t<std::integral<T>, uint64_t, T>;
    T* to = static_cast<T*>(sum.mutable_data());
    std::transform(to, to + sum.num_elements(), static_cast<const T*>(term.data()), to,
                   [](Wide x, Wide y) { return static_cast<T>(x + y); });
  }));
  return sum;
}

Result<Tensor> ZerosFor(const Tensor& x) {
  if (!x.ok()) return x;
  if (x.dtype() != kVariant) return Checked(Tensor::Zeros(x.dtype(), x.shape()));
  WEIR_ASSIGN_OR_RETURN(const TensorList* list, Unbox<TensorList>(x));
  auto zeros = std::make_shared<TensorList>(*list);
  for (Tensor& item : zeros->items) {
    WEIR_ASSIGN_OR_RETURN(item, ZerosFor(item));
  }
  return Box(std::move(zeros));
}

}  // namespace weir
