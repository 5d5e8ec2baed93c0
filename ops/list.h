// Lists of tensors, in which a loop collects its results. A list is a scalar of dtype kVariant, and
// is a value like any other: an op gives a new list and leaves the old one as it was. No item is
// copied until the list is stacked. A list cannot be fed or fetched.

#ifndef WEIR_OPS_LIST_H_
#define WEIR_OPS_LIST_H_

#include <source_location>

#include "weir/graph/graph.h"

namespace [[gnu::visibility("default")]] weir {

// What all the items of a list have in common.
struct ItemType {
  DType dtype = kFloat32;
  Shape shape = Shape::UnknownRank();
};

Output EmptyTensorList(const Graph& graph, const ItemType& type,
                       std::source_location here = std::source_location::current());

// A list of `length` items, an int32, each of which reads as zeros until it is set.
Output TensorListReserve(const Input& length, const ItemType& type);

// The slices of `x` along its first axis.
Output TensorListFromTensor(const Input& x);

// An int32.
Output TensorListLength(const Input& list);

Output TensorListPushBack(const Input& list, const Input& item);

// `index` is a scalar int32 in [0, length).
Output TensorListSetItem(const Input& list, const Input& index, const Input& item);
Output TensorListGetItem(const Input& list, const Input& index, const ItemType& type);

// The items, which have one shape, along a new first axis. Without items, `type` must give the
// sizes.
Output TensorListStack(const Input& list, const ItemType& type);

// The items, joined along their first axis.
Output TensorListConcat(const Input& list, const ItemType& type);

}  // namespace weir

#endif  // WEIR_OPS_LIST_H_
