#include <algorithm>

#include "weir/ops/fused/projections.h"
#include "weir/ops/geometry/epilogue.h"
#include "weir/ops/matmul.h"
#include "weir/ops/rewrites/match.h"
#include "weir/ops/rewrites/stateful/rules.h"

namespace weir {
namespace {

bool IsProduct(const Node& node) { return node.Is("MatMul") || node.Is("BatchMatMulV2"); }

bool IsPlainActivation(const Node* node) {
  return node != nullptr && !node->Is("LeakyRelu") &&
         ActivationOf(node->op_name) != Activation::kNone;
}

// The same for every node that it takes the place of, as it looks only at how the graph was.
class Join {
 public:
  Join(Value x, const Uses& uses) : x_(x), uses_(uses) {
    const std::span<const Node* const> readers = uses.Readers(x);
    for (const Node* reader : readers) {
      if (reader != nullptr && IsProjection(*reader)) layers_.push_back({reader, EndOf(*reader)});
    }
    takes_norm_ = x.node->Is("WeirLayerNorm") && layers_.size() == readers.size();
    if (layers_.size() == 2 && GateOf(layers_[1], layers_[0]) != nullptr)
      std::swap(layers_[0], layers_[1]);
    gate_ = layers_.size() == 2 ? GateOf(layers_[0], layers_[1]) : nullptr;
    if (gate_ != nullptr || (layers_.size() == 1 && IsPlainActivation(Next(layers_[0].end))))
      activation_ = Next(layers_[0].end);
  }

  Edit For(const Node& node) const {
    if (layers_.size() < (takes_norm_ ? 1 : 2)) return {};
    if (activation_ != nullptr)
      return &node == (gate_ != nullptr ? gate_ : activation_) ? Build() : Edit();
    const auto own = std::ranges::find(layers_, &node, &Layer::end);
    return own == layers_.end() ? Edit() : Edit{Build()[own - layers_.begin()]};
  }

 private:
  struct Layer {
    const Node* product;
    const Node* end;  // Its bias, or else the product.
  };

  // The only reader, or else null.
  const Node* Next(const Node* node) const {
    const std::span<const Node* const> readers = uses_.Readers({node});
    return readers.size() == 1 ? readers[0] : nullptr;
  }

  // Small weights have nothing to gain.
  bool IsProjection(const Node& node) const {
    if (!IsProduct(node) || node.inputs[0] != x_ || x_.dtype() != kFloat32 ||
        !x_.shape().has_rank())
      return false;
    const Value weights = node.inputs[1];
    return weights.constant() && weights.shape().rank() == 2 &&
           weights.shape().num_elements() * sizeof(float) > Constant::kSmallBytes &&
           !node.params.as<MatMulOptions>().transpose_a;
  }

  const Node* EndOf(const Node& product) const {
    const Node* next = Next(&product);
    if (next == nullptr || (!next->Is("BiasAdd") && !next->Is("AddV2")) ||
        !next->inputs[1].constant())
      return &product;
    const bool along_rows =
        AttrReader(next->attrs).Optional<std::string>("data_format", "NHWC") == "NHWC";
    return along_rows && next->inputs[1].shape() == Shape{product.outputs[0].shape.sizes().back()}
               ? next
               : &product;
  }

  // The node that is activation(first) * second, or else null.
  const Node* GateOf(const Layer& first, const Layer& second) const {
    const Node *activation = Next(first.end), *product = Next(second.end);
    const bool gates = IsPlainActivation(activation) && product != nullptr && product->Is("Mul") &&
                       Next(activation) == product;
    return gates && first.end->outputs[0].shape == second.end->outputs[0].shape ? product : nullptr;
  }

  Edit Build() const {
    ProjectionsParams params = {.activation = activation_ != nullptr ? activation_->op_name : "",
                                .gated = gate_ != nullptr};
    std::vector<Input> inputs = {x_.output()};
    if (takes_norm_) {
      inputs = InputsOf(*x_.node);
      params.norm = x_.node->params.as<LayerNormParams>();
      params.norm_inputs = static_cast<int>(inputs.size()) - 1;
    }
    for (const auto [product, end] : layers_) {
      params.layers.push_back({product->params.as<MatMulOptions>().transpose_b, end != product});
      inputs.emplace_back(product->input(1));
      if (end != product) inputs.emplace_back(end->input(1));
    }
    return Projections(inputs, params);
  }

  const Value x_;
  const Uses& uses_;
  std::vector<Layer> layers_;
  bool takes_norm_ = false;
  const Node* activation_ = nullptr;
  const Node* gate_ = nullptr;
};

}  // namespace

Edit JoinProjections(const Node& node, const Uses& uses) {
  const Node* product = &node;
  if (product->Is("Mul")) product = product->inputs[0].node;
  if (IsPlainActivation(product)) product = product->inputs[0].node;
  if (product->Is("BiasAdd") || product->Is("AddV2")) product = product->inputs[0].node;
  return IsProduct(*product) ? Join(product->inputs[0], uses).For(node) : Edit();
}

}  // namespace weir
