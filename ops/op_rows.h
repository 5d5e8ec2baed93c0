// Pieces from which the files of ops write their tables.

#ifndef WEIR_OPS_OP_ROWS_H_
#define WEIR_OPS_OP_ROWS_H_

#include <algorithm>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/graph/op_def.h"
#include "weir/ops/geometry/axes.h"

namespace weir {

// For OpDef::lower.
using Lowering = std::vector<Output> (*)(const Node& node);

// The shape rule of an op whose one output has the dtype of input `kLike`.
template <Result<Shape> (*kShapeOf)(const Inference&), int kLike = 0>
Status InferWithShape(Inference& node) {
  WEIR_ASSIGN_OR_RETURN(Shape shape, kShapeOf(node));
  node.AddOutput(node.dtype(kLike), std::move(shape));
  return {};
}

// The shape that all the inputs must have.
inline Result<Shape> CommonShape(const Inference& node) {
  Shape shape = node.shape(0);
  for (int i = 1; i < node.num_inputs(); ++i) {
    WEIR_ASSIGN_OR_RETURN(shape, Merge(shape, node.shape(i)));
  }
  return shape;
}

// The shape to which all the inputs broadcast.
inline Result<Shape> BroadcastShape(const Inference& node) {
  Shape shape = node.shape(0);
  for (int i = 1; i < node.num_inputs(); ++i) {
    WEIR_ASSIGN_OR_RETURN(shape, Broadcast(shape, node.shape(i)));
  }
  return shape;
}

// The axis that input `position` names among `rank` axes, or kAny while either is unknown.
inline Result<int> AxisInput(const Inference& node, int position, int rank) {
  WEIR_RETURN_IF_ERROR(CheckOneElement("the axis", node.shape(position)));
  if (rank == kAny || node.value(position) == nullptr) return kAny;
  return ResolveAxis(ToIntegers(*node.value(position))[0], rank);
}

// Reads an attribute that holds one of the `allowed` dtypes. Without a fallback it is required.
inline DType ParseDType(AttrReader& attrs, std::string_view name, DTypeSet allowed,
                        DType fallback = kUnknownDType) {
  const DType dtype =
      fallback == kUnknownDType ? attrs.Get<DType>(name) : attrs.Optional(name, fallback);
  if (!allowed.contains(dtype)) {
    attrs.Fail(name, absl::StrCat("is ", dtype, " but must be ", allowed.ToString()));
  }
  return dtype;
}

// Without a limit, a tiny file could ask for any amount of memory.
inline constexpr int kMostOutputs = 1 << 16;

// Reads an attribute that says how many outputs a node has.
inline int ParseOutputCount(AttrReader& attrs, std::string_view name, int least = 1) {
  const auto count = attrs.Get<int64_t>(name);
  if (count >= least && count <= kMostOutputs) return static_cast<int>(count);
  attrs.Fail(name, absl::StrCat("is ", count, ", not in [", least, ", ", kMostOutputs, "]"));
  return least;
}

// AllOutputs for a count that came from the user. One that was refused still gives an Output, to
// carry the error.
inline std::vector<Output> CountedOutputs(const Output& first, int64_t count) {
  return AllOutputs(first,
                    static_cast<int>(std::clamp<int64_t>(count, first.ok() ? 0 : 1, kMostOutputs)));
}

// The shape that a vector of sizes gives.
inline Result<Shape> ShapeFrom(const Tensor& sizes) {
  if (sizes.shape().rank() != 1 || sizes.num_elements() > kMaxRank) {
    return InvalidArgument("a shape must be a list of at most ", kMaxRank, " sizes");
  }
  return ToShape("the shape", ToIntegers(sizes));
}

// What is known of the shape that a shape input gives.
inline Result<Shape> ShapeFrom(const Inference& node, int input) {
  if (node.value(input) != nullptr) return ShapeFrom(*node.value(input));
  const int64_t rank = node.shape(input).rank() == 1 ? node.shape(input)[0] : kAny;
  return Shape::UnknownSizes(rank <= kMaxRank ? static_cast<int>(rank) : -1);
}

// The one integer in a shape input, or nothing while it is unknown.
inline Result<std::optional<int64_t>> IntegerFrom(const Inference& node, int input,
                                                  std::string_view name) {
  WEIR_RETURN_IF_ERROR(CheckOneElement(name, node.shape(input)));
  if (node.value(input) == nullptr) return std::optional<int64_t>();
  return std::optional(ToIntegers(*node.value(input))[0]);
}

// Likewise for a size, which is kAny while it is unknown.
inline Result<int64_t> SizeFrom(const Inference& node, int input, std::string_view name) {
  WEIR_ASSIGN_OR_RETURN(const std::optional<int64_t> size, IntegerFrom(node, input, name));
  if (size && *size < 0) return InvalidArgument(name, " is ", *size, " but cannot be negative");
  return size.value_or(kAny);
}

// A row of a table, found as the program is compiled. A name that is not there does not compile.
consteval const OpDef& OpNamed(std::span<const OpDef> table, std::string_view name) {
  const OpDef* row = table.data();
  while (row->name != name) ++row;
  return *row;
}

}  // namespace weir

#endif  // WEIR_OPS_OP_ROWS_H_
