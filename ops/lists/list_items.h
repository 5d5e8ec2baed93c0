// What lists, tensor arrays and stacks do with their items as a run goes. Items may be on any
// device, and only what joins or adds them is done on the host.

#ifndef WEIR_OPS_LISTS_LIST_ITEMS_H_
#define WEIR_OPS_LISTS_LIST_ITEMS_H_

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "weir/core/variant.h"

namespace weir {

// Freeing a list recurses into the lists in it.
inline constexpr int kDeepestList = 32;

// The elements of a tensor of int32 or int64.
Result<std::vector<int64_t>> ReadIntegers(const Tensor& tensor);
Result<int64_t> ReadInteger(const Tensor& tensor);

// A vector of sizes, in which -1 is unknown, or the scalar -1 for an unknown rank.
Result<Shape> ReadPartialShape(const Tensor& tensor);
Tensor WritePartialShape(const Shape& shape, DType dtype = kInt32);

Status CheckIndex(const TensorList& list, int64_t index);
Status Resize(TensorList& list, int64_t length);

// Sets an item that is in range, if it has the list's dtype and shape.
Status SetItem(TensorList& list, int64_t index, Tensor item);

// An item, which must have this dtype and shape. One that is not set is zeros.
Result<Tensor> GetItem(const TensorList& list, int64_t index, DType dtype, const Shape& shape);

// Those items along a new first axis.
Result<Tensor> StackItems(const TensorList& list, std::span<const int64_t> indices, DType dtype,
                          const Shape& shape);

// Sets outputs[0] to all the items joined along their first axis, and outputs[1] to their lengths.
// An item that is not set has its length from `lengths`, if that has one.
Status ConcatItems(const TensorList& list, DType dtype, Shape shape,
                   std::span<const int64_t> lengths, std::span<Tensor> outputs);

// These cut `x` along its first axis, and copy nothing.
Result<std::vector<Tensor>> Unstacked(const Tensor& x);
Result<std::vector<Tensor>> Cut(const Tensor& x, std::span<const int64_t> lengths);

// The slices of `x` along its first axis, each with its element of `indices`.
Result<std::vector<std::pair<int64_t, Tensor>>> RowsWithIndices(const Tensor& x,
                                                                const Tensor& indices);

// These go into lists, and take what is not set as zero.
Result<Tensor> SumOf(const Tensor& a, const Tensor& b);
Result<Tensor> ZerosFor(const Tensor& x);

}  // namespace weir

#endif  // WEIR_OPS_LISTS_LIST_ITEMS_H_
