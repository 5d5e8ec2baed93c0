// What can be known of a model's small values as it is loaded.
//
// ONNX computes shapes, axes and conditions with ordinary nodes, whose values a builder does not
// see. Without them ranks would be lost, and many ops can be lowered only if they have one.

#ifndef WEIR_FORMATS_ONNX_EVALUATOR_H_
#define WEIR_FORMATS_ONNX_EVALUATOR_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "weir/core/device.h"
#include "weir/graph/node.h"

namespace weir::onnx {

// One element of a tensor of integers.
struct Integer {
  std::optional<int64_t> value;
  // Without a value, it may still be known to be the size of this axis of this tensor.
  Value tensor;
  int axis = 0;
};

class Evaluator {
 public:
  explicit Evaluator(std::shared_ptr<Device> cpu) : cpu_(std::move(cpu)) {}

  // The value, if it is small and follows from constants and from the sizes that are known.
  ConstantPtr Whole(const Output& output);

  // The elements of a small tensor of int32 or int64, of which only the shape need be known.
  std::optional<std::vector<Integer>> Elements(const Output& output);

  // The nodes of whose outputs those two have learnt anything, so that a feed could prove them
  // wrong.
  const absl::flat_hash_set<const Node*>& assumed() const { return assumed_; }

  const std::shared_ptr<Device>& cpu() const { return cpu_; }

 private:
  // In a partial value, codes stand for the elements that are not known. So the ops that only move
  // elements carry them along with their ordinary kernels.
  struct Fact {
    ConstantPtr value;
    bool partial = false;
  };

  Fact Find(Value value, int depth);
  Fact Derive(Value value, int depth);
  Fact SizesOf(Value tensor, DType dtype);

  const std::shared_ptr<Device> cpu_;
  absl::flat_hash_map<Value, Fact> facts_;
  absl::flat_hash_set<const Node*> assumed_;
  std::vector<std::pair<Value, int>> sizes_;  // The tensor and the axis that each code stands for.
};

}  // namespace weir::onnx

#endif  // WEIR_FORMATS_ONNX_EVALUATOR_H_
