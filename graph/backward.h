// What a gradient rule is given.

#ifndef WEIR_GRAPH_BACKWARD_H_
#define WEIR_GRAPH_BACKWARD_H_

#include <span>
#include <vector>

#include "weir/graph/node.h"

namespace weir {

// A node, and the gradients that have reached its outputs.
class Backward {
 public:
  using ZerosLike = Output (*)(const Output& x);

  // An output that no gradient has reached has Output() in `gradients`.
  Backward(const Node& node, std::span<const Output> gradients, std::vector<bool> wanted,
           ZerosLike zeros_like)
      : node_(node), gradients_(gradients), wanted_(std::move(wanted)), zeros_like_(zeros_like) {}

  const Node& node() const { return node_; }
  int num_inputs() const { return static_cast<int>(node_.inputs.size()); }
  int num_outputs() const { return static_cast<int>(gradients_.size()); }

  template <typename T>
  const T& params() const {
    return node_.params.as<T>();
  }

  Output x(int input = 0) const { return node_.input(input); }
  Output y(int output = 0) const { return Value{&node_, output}.output(); }

  // Zeros, unless reached(output).
  Output dy(int output = 0) const {
    return reached(output) ? gradients_[output] : zeros_like_(y(output));
  }
  std::vector<Output> dys() const {
    std::vector<Output> all(num_outputs());
    for (int i = 0; i < num_outputs(); ++i) all[i] = dy(i);
    return all;
  }
  bool reached(int output) const { return gradients_[output].ok(); }

  // Whether anybody needs the gradient of an input. A rule should add no nodes for the others.
  bool wanted(int input) const { return wanted_[input]; }

 private:
  const Node& node_;
  std::span<const Output> gradients_;
  std::vector<bool> wanted_;
  ZerosLike zeros_like_;
};

}  // namespace weir

#endif  // WEIR_GRAPH_BACKWARD_H_
