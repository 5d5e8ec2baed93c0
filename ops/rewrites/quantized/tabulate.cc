#include <optional>

#include "absl/container/flat_hash_map.h"
#include "weir/graph/builder.h"
#include "weir/ops/fused/quantized.h"
#include "weir/ops/rewrites/match.h"
#include "weir/ops/rewrites/quantized/rules.h"

namespace weir {
namespace {

// Elementwise ops whose only inputs are scalars and one tensor of bytes.
class ByteFunction {
 public:
  bool Covers(const Node& node) {
    constexpr size_t kMostNodes = 32;
    if (copies_.contains(&node)) return true;
    if (!node.op->traits.elementwise || ++visits_ > kMostNodes) return false;
    for (const Value& input : node.inputs) {
      if (input.constant() && input.shape().rank() == 0) continue;
      // Integer arithmetic could fail for a byte that never comes.
      if (input.node->Is("_LookUp") || input.dtype() == kFloat32) {
        if (!Covers(*input.node)) return false;
      } else if (!kByteIntegers.contains(input.dtype()) || bytes_.value_or(input) != input) {
        return false;
      } else {
        bytes_ = input;
      }
    }
    order_.push_back(&node);
    copies_[&node] = Output();
    return true;
  }

  Edit AsTable() {
    if (!bytes_ || order_.size() < 2) return {};
    const Output every = EveryByte(bytes_->output());
    for (const Node* node : order_) {
      std::vector<Input> inputs;
      inputs.reserve(node->inputs.size());
      for (const Value& input : node->inputs)
        inputs.emplace_back(input == bytes_    ? every
                            : input.constant() ? input.output()
                                               : copies_[input.node]);
      copies_[node] = AddNodeLike(*node, inputs, node->attrs);
    }
    return {LookUp(bytes_->output(), copies_[order_.back()])};
  }

 private:
  std::optional<Value> bytes_;
  std::vector<const Node*> order_;
  absl::flat_hash_map<const Node*, Output> copies_;
  size_t visits_ = 0;
};

}  // namespace

Edit Tabulate(const Node& node, const Uses& /*uses*/) {
  if (!node.Is("_Quantize") && !node.Is("_LookUp")) return {};
  ByteFunction function;
  return function.Covers(node) ? function.AsTable() : Edit();
}

}  // namespace weir
