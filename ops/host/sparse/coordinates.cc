#include "weir/ops/host/sparse/coordinates.h"

#include <algorithm>
#include <numeric>

#include "weir/ops/host/host_rows.h"

namespace weir::host {

Result<SparseSizes> ExpectSparse(const Inference& node, int indices, int values, int shape) {
  WEIR_ASSIGN_OR_RETURN(const Shape matrix, Expect(node, indices, "the indices", {kAny, kAny}));
  Shape entries = {matrix[0]}, rank = {matrix[1]};
  if (values >= 0) {
    WEIR_ASSIGN_OR_RETURN(entries, Expect(node, values, "the values", entries));
  }
  WEIR_ASSIGN_OR_RETURN(rank, Expect(node, shape, "the sizes", rank));
  return SparseSizes{entries[0], rank[0]};
}

Result<Coordinates> Coordinates::Of(const HostCall& call, int indices, int shape) {
  Coordinates all;
  all.all_ = call.in<int64_t>(indices);
  all.shape_ = call.in<int64_t>(shape);
  all.entries_ = call.shape(indices)[0];
  WEIR_RETURN_IF_ERROR(ToShape("the shape", all.shape_).status());
  for (int64_t entry = 0; entry < all.size(); ++entry) {
    if (!std::ranges::equal(all[entry], all.shape_,
                            [](uint64_t index, uint64_t size) { return index < size; }))
      return OutsideShape(entry, all[entry], all.shape_);
  }
  return all;
}

Ints Coordinates::Order() const {
  Ints order(entries_);
  std::iota(order.begin(), order.end(), 0);
  const auto before = [&](int64_t a, int64_t b) {
    return std::ranges::lexicographical_compare((*this)[a], (*this)[b]);
  };
  if (!std::ranges::is_sorted(order, before)) std::ranges::stable_sort(order, before);
  return order;
}

Status OutsideShape(int64_t entry, std::span<const int64_t> index, std::span<const int64_t> shape) {
  return InvalidArgument("entry ", entry, " has the index ", ListToString(index),
                         ", which is outside the shape ", ListToString(shape));
}

}  // namespace weir::host
