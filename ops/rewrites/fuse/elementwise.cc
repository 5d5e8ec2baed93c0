#include <algorithm>

#include "weir/ops/rewrites/fuse/rules.h"

namespace weir {
namespace {

// Bind offers a group whole and then ever shorter, so the work grows fast with its length.
constexpr size_t kLongestChain = 8;

constexpr std::string_view kFoldingOps[] = {
    "All",  "Any",           "LogSoftmax",
    "Max",  "Mean",          "Min",
    "Prod", "Softmax",       "SparseSoftmaxCrossEntropyWithLogits",
    "Sum",  "WeirLayerNorm", "_LayerNormGrad"};

// The named ops lack the trait because they do not always broadcast by NumPy's rules.
bool IsElementwise(const Node& node) {
  return node.op->traits.elementwise || node.Is("BiasAdd") || node.Is("Select") ||
         node.Is("Equal") || node.Is("NotEqual");
}

}  // namespace

bool FuseElementwise(std::span<const Node* const> group, const Node& next) {
  // A chain of scalars has no memory to pass over.
  return group.size() < kLongestChain && IsElementwise(*group.front()) && IsElementwise(next) &&
         next.outputs[0].shape.num_elements() != 1;
}

bool FuseGenerated(std::span<const Node* const> group, const Node& next) {
  if (!IsElementwise(*group.front()) || !IsElementwise(*group.back())) return false;
  if (IsElementwise(next)) return group.size() < 2 * kLongestChain;
  return next.inputs[0].node == group.back() && std::ranges::count(kFoldingOps, next.op->name) != 0;
}

}  // namespace weir
