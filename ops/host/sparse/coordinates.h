// A sparse tensor is three: a matrix with the index of each entry, their values, and its shape.

#ifndef WEIR_OPS_HOST_SPARSE_COORDINATES_H_
#define WEIR_OPS_HOST_SPARSE_COORDINATES_H_

#include <span>
#include <string>

#include "weir/graph/op_def.h"
#include "weir/ops/host/host_call.h"

namespace weir::host {

struct SparseSizes {
  int64_t entries;
  int64_t rank;
};

// For a shape rule. The arguments are inputs, and `values` is -1 for an op that takes none.
Result<SparseSizes> ExpectSparse(const Inference& node, int indices, int values, int shape);

// The indices of a sparse tensor, each of which lies within its shape.
class Coordinates {
 public:
  static Result<Coordinates> Of(const HostCall& call, int indices, int shape);

  int64_t size() const { return entries_; }
  int64_t rank() const { return std::ssize(shape_); }
  std::span<const int64_t> shape() const { return shape_; }
  std::span<const int64_t> operator[](int64_t entry) const {
    return all_.subspan(entry * rank(), rank());
  }

  // The entries, in row-major order.
  Ints Order() const;

 private:
  std::span<const int64_t> all_;
  std::span<const int64_t> shape_;
  int64_t entries_ = 0;
};

Status OutsideShape(int64_t entry, std::span<const int64_t> index, std::span<const int64_t> shape);

}  // namespace weir::host

#endif  // WEIR_OPS_HOST_SPARSE_COORDINATES_H_
