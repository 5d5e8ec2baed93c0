// What can be known before a run of sizes that are open, and of the small values, such as shapes
// and axes, that a graph computes from them. The importer, the gradient rules and the rewrites all
// ask here. An answer follows the nodes back, so it does not hold for a run that feeds one on the
// way.

#ifndef WEIR_GRAPH_SIZES_H_
#define WEIR_GRAPH_SIZES_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "weir/core/device.h"
#include "weir/graph/node.h"

namespace weir {

// An axis of a tensor.
struct Axis {
  Value tensor;
  int axis = 0;

  friend bool operator==(const Axis&, const Axis&) = default;
};

// The op of a scalar that a run is given as a size, such as the length of a cache. An Axis of its
// result stands for that scalar.
inline constexpr std::string_view kGivenSizeOp = "_GivenSize";

// A number plus the sizes of some axes, each of which follows from no other: "past + 1".
struct Size {
  bool IsGivenInPart() const;

  int64_t number = 0;
  std::vector<Axis> open;

  friend bool operator==(const Size&, const Size&) = default;
};

// Nothing if the sum has too many terms to be of use.
std::optional<Size> operator+(Size a, const Size& b);

// Nothing if `b` has a term that `a` lacks.
std::optional<Size> operator-(Size a, const Size& b);

// Whether that is sure.
bool IsAtLeast(const Size& a, const Size& b);

// One element of a tensor of integers.
struct Integer {
  std::optional<int64_t> value;
  Axis size_of;              // Without a value, it may still be known to be the size of this.
  std::optional<Size> size;  // What it comes to, in either case or by arithmetic.
};

// It remembers its answers, so the nodes that it has been asked about must stay as they are.
class Sizes {
 public:
  // It works values out with the kernels of `cpu`. Without one it sees only constants and shapes.
  // Where only placeholders can be fed, it also `reckons` with open sizes: it adds and compares
  // them.
  explicit Sizes(std::shared_ptr<Device> cpu = nullptr, bool reckons = false)
      : cpu_(std::move(cpu)), reckons_(reckons) {}

  // The tensor has a rank.
  Size Of(Axis axis);

  // That of a tensor of one integer.
  std::optional<Size> ValueOf(Value scalar);

  // The size to which `operands` broadcast along an axis that is counted from the end, if it is
  // sure to be one of theirs.
  std::optional<Size> Broadcast(std::span<const Value> operands, int from_end);

  // The shape with the names of kSizeNamesHint: "[batch,past + 1,64]".
  std::string Describe(Value tensor);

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

  struct Coded {
    Axis axis;  // Its tensor has no node if the size was reckoned.
    Size size;
  };

  void Trace(const Node& root);
  std::optional<Size> Follow(const Node& node, int axis);

  Fact Find(Value value, int depth);
  Fact Derive(Value value, int depth);
  Fact SizesOf(Value tensor, DType dtype);
  Fact Reckon(const Node& node, std::span<const Fact> inputs);
  int64_t CodeFor(const Coded& coded);
  std::vector<Integer> Decoded(const Fact& fact) const;

  const std::shared_ptr<Device> cpu_;
  const bool reckons_;
  absl::flat_hash_set<const Node*> traced_;
  absl::flat_hash_map<std::pair<const Node*, int>, Size> followed_;  // By axis of output 0.
  absl::flat_hash_map<Value, Fact> facts_;
  absl::flat_hash_set<const Node*> assumed_;
  std::vector<Coded> coded_;  // What each code stands for.
};

// Rules for OpDef::size_of.

// Output 0 has the sizes of input 0.
std::optional<Size> SizeOfFirstInput(Sizes& sizes, const Node& node, int axis);

// Its sizes are the elements of the first of OpDef::shape_inputs.
std::optional<Size> SizeAsListed(Sizes& sizes, const Node& node, int axis);

}  // namespace weir

#endif  // WEIR_GRAPH_SIZES_H_
