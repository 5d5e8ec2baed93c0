#include "weir/ops/rewrites/fuse/rules.h"

namespace weir {
namespace {

// Bind offers a group whole and then ever shorter, so the work grows fast with its length.
constexpr size_t kLongestChain = 8;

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

}  // namespace weir
