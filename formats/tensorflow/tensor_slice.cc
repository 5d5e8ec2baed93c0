#include "weir/formats/tensorflow/tensor_slice.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "weir/core/dtype_table.h"
#include "weir/core/errors.h"

namespace weir {
namespace {

// The position in `outer` of the element that has position `index` in `inner`, which lies within
// it.
int64_t PositionIn(const TensorSlice& outer, const TensorSlice& inner, int64_t index) {
  int64_t position = 0, stride = 1;
  for (int axis = inner.shape.rank() - 1; axis >= 0; --axis) {
    position += (inner.starts[axis] - outer.starts[axis] + index % inner.shape[axis]) * stride;
    index /= inner.shape[axis];
    stride *= outer.shape[axis];
  }
  return position;
}

Status CopyShared(const StoredSlice& part, const TensorSlice& wanted, Tensor& to) {
  WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<const Tensor> from, part.value->Load());
  const TensorSlice shared = part.place.Intersect(wanted);
  const int rank = shared.shape.rank();
  const int64_t count = shared.shape.num_elements(), row = rank == 0 ? 1 : shared.shape[rank - 1];
  return VisitDType(to.dtype(), [&]<typename T>(std::type_identity<T>) {
    for (int64_t first = 0; first < count; first += row) {
      std::copy_n(static_cast<const T*>(from->data()) + PositionIn(part.place, shared, first), row,
                  static_cast<T*>(to.mutable_data()) + PositionIn(wanted, shared, first));
    }
  });
}

}  // namespace

Result<TensorSlice> TensorSlice::Of(const std::vector<Extent>& extents, const Shape& whole) {
  const auto outside = [&] { return InvalidArgument("a slice is not within its shape, ", whole); };
  if (!whole.known() || std::ssize(extents) != whole.rank()) return outside();
  TensorSlice slice;
  for (int axis = 0; const auto& [start, given] : extents) {
    const int64_t size = whole[axis++], length = given == -1 ? size : given;
    if (start < 0 || length < 0 || length > size - start) return outside();
    slice.starts.push_back(start);
    slice.shape.push_back(length);
  }
  return slice;
}

Result<TensorSlice> TensorSlice::Parse(std::string_view text, const Shape& whole) {
  if (text.empty()) return Of(std::vector<Extent>(std::max(whole.rank(), 0)), whole);
  std::vector<Extent> extents;
  for (const std::string_view axis : absl::StrSplit(text.substr(text.rfind(' ') + 1), ':')) {
    auto& [start, length] = extents.emplace_back();
    const std::pair<std::string_view, std::string_view> numbers = absl::StrSplit(axis, ',');
    if (axis != "-" &&
        (!absl::SimpleAtoi(numbers.first, &start) || !absl::SimpleAtoi(numbers.second, &length))) {
      return InvalidArgument("'", text, "' does not describe a slice");
    }
  }
  return Of(extents, whole);
}

TensorSlice TensorSlice::Intersect(const TensorSlice& other) const {
  TensorSlice shared;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const int64_t start = shared.starts.emplace_back(std::max(starts[axis], other.starts[axis]));
    const int64_t end =
        std::min(starts[axis] + shape[axis], other.starts[axis] + other.shape[axis]);
    shared.shape.push_back(std::max<int64_t>(end - start, 0));
  }
  return shared;
}

Result<ConstantPtr> Assemble(DType dtype, const TensorSlice& wanted,
                             std::vector<StoredSlice> parts) {
  if (parts.size() == 1 && parts[0].place == wanted) return parts[0].value;
  int64_t missing = wanted.shape.num_elements();
  for (const StoredSlice& part : parts) {
    if (missing >= 0) missing -= part.place.Intersect(wanted).shape.num_elements();
  }
  if (missing != 0) return Error(StatusCode::kDataLoss, "its slices do not make it up");
  const auto recipe = [dtype, wanted, parts = std::move(parts)]() -> Result<Tensor> {
    Tensor tensor = Tensor::Zeros(dtype, wanted.shape);
    WEIR_RETURN_IF_ERROR(tensor.status());
    for (const StoredSlice& part : parts) WEIR_RETURN_IF_ERROR(CopyShared(part, wanted, tensor));
    return tensor;
  };
  return Constant::FromRecipe(dtype, wanted.shape, recipe);
}

}  // namespace weir
