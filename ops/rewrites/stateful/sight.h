#ifndef WEIR_OPS_REWRITES_STATEFUL_SIGHT_H_
#define WEIR_OPS_REWRITES_STATEFUL_SIGHT_H_

#include <optional>
#include <vector>

#include "weir/graph/sizes.h"
#include "weir/ops/fused/transformer.h"

namespace weir {

// Which keys each query sees, read from the arithmetic of attention's masks.
class Sight {
 public:
  // At first, that is all of them.
  Sight(const Graph& graph, Size keys, Sizes& sizes);

  // For floats that are added to the scores.
  void Add(Value mask);

  // For bools that put `fill`, which drowns any score, where they are false.
  void Keep(Value mask, float fill);

  // Sets the bounds and the bias.
  void WriteInto(GroupedOperands& operands) const;

 private:
  // Each of these leaves the lists in any state if it returns false.
  bool ReadAdded(Value mask);
  bool ReadKept(Value mask);
  bool ReadComparison(const Node& node);
  bool ReadKeyMask(Value mask);

  Value Unrepeated(Value mask) const;
  bool IsRow(Value value) const;
  bool IsColumn(Value value) const;
  bool IsPlaces(Value value) const;
  bool CountsThrough(Value indices, int64_t batch) const;
  std::optional<Output> OffsetFromPlaces(Value value) const;
  void AddAsItIs(const Output& mask);

  const Graph graph_;
  const Size keys_;
  Sizes& sizes_;
  struct Lists {
    std::vector<Output> begins;  // These broadcast to the scores.
    std::vector<Output> ends;
    std::vector<Output> key_masks;  // [batch, capacity].
  } lists_;
  std::vector<Output> others_;
};

}  // namespace weir

#endif  // WEIR_OPS_REWRITES_STATEFUL_SIGHT_H_
