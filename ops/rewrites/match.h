// What several rules look for or build.

#ifndef WEIR_OPS_REWRITES_MATCH_H_
#define WEIR_OPS_REWRITES_MATCH_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "weir/graph/node.h"

namespace weir {

inline bool IsConv(const Node& node) {
  return node.Is("Conv2D") || node.Is("DepthwiseConv2dNative");
}

// Whether it multiplies its first input by weights, which are its second.
inline bool IsLinear(const Node& node) { return IsConv(node) || node.Is("MatMul"); }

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

}  // namespace weir

#endif  // WEIR_OPS_REWRITES_MATCH_H_
