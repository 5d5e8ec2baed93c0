// What several rules look for or build.

#ifndef WEIR_OPS_REWRITES_MATCH_H_
#define WEIR_OPS_REWRITES_MATCH_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "weir/graph/rewrite.h"

namespace weir {

inline bool IsConv(const Node& node) {
  return node.Is("Conv2D") || node.Is("DepthwiseConv2dNative");
}

// Whether it multiplies its first input by weights, which are its second.
inline bool IsLinear(const Node& node) { return IsConv(node) || node.Is("MatMul"); }

// Whether it is a Conv2D with a constant filter of one tap.
bool IsOneByOne(const Node& node);

// The convolution with a constant filter that `value` comes from, through no more than a bias and
// an activation that nothing else looks into, or else null.
const Node* LayerBehind(Value value, const Uses& uses);

// Whether it concatenates the channels of float32 images, and those images.
bool JoinsChannels(const Node& node);
inline std::span<const Value> PiecesOf(const Node& concat) {
  return std::span(concat.inputs).first(concat.inputs.size() - 1);
}

// The end of a group, from the last node that IsLinear, or else all of it.
std::span<const Node* const> FromLastLinear(std::span<const Node* const> group);

// The elements of a constant of indices.
std::optional<std::vector<int64_t>> IntegersOf(Value value);

// The elements of a constant of float32 or float64.
std::optional<std::vector<double>> RealsOf(Value value);

// The axes of a Transpose, if they are a constant, with negative ones resolved.
std::optional<std::vector<int64_t>> PermutationOf(const Node& node);

// The node's inputs, to be changed and given to AddNodeLike.
std::vector<Input> InputsOf(const Node& node);

// Whether the node casts a 16-bit float that was widened back to what it was.
bool UndoesWidening(const Node& node);

}  // namespace weir

#endif  // WEIR_OPS_REWRITES_MATCH_H_
