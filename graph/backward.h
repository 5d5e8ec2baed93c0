// What a gradient rule is given.

#ifndef WEIR_GRAPH_BACKWARD_H_
#define WEIR_GRAPH_BACKWARD_H_

#include <span>
#include <vector>

#include "weir/graph/sizes.h"

namespace weir {

// What the sweep that calls a rule can do for it.
class Differentiator {
 public:
  virtual ~Differentiator() = default;
  virtual Output ZerosLike(const Output& x) const = 0;
  virtual Sizes& sizes() const = 0;
  virtual std::vector<Output> Differentiate(std::span<const Output> ys, std::span<const Output> dys,
                                            std::span<const Output> xs) const = 0;
};

// A node, and the gradients that have reached its outputs.
class Backward {
 public:
  // An output that no gradient has reached has Output() in `gradients`.
  Backward(const Node& node, std::span<const Output> gradients, std::vector<bool> wanted,
           const Differentiator& sweep)
      : node_(node), gradients_(gradients), wanted_(std::move(wanted)), sweep_(sweep) {}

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
    return reached(output) ? gradients_[output] : sweep_.ZerosLike(y(output));
  }
  std::vector<Output> dys() const {
    std::vector<Output> all(num_outputs());
    for (int i = 0; i < num_outputs(); ++i) all[i] = dy(i);
    return all;
  }
  bool reached(int output) const { return gradients_[output].ok(); }

  // Whether anybody needs the gradient of an input. A rule should add no nodes for the others.
  bool wanted(int input) const { return wanted_[input]; }

  Sizes& sizes() const { return sweep_.sizes(); }

  // For a rule that builds `ys` from `xs`, which it has just added: the gradients of those, given
  // those of the ys. Output() stands for zero.
  std::vector<Output> Differentiate(std::span<const Output> ys, std::span<const Output> dys,
                                    std::span<const Output> xs) const {
    return sweep_.Differentiate(ys, dys, xs);
  }

 private:
  const Node& node_;
  std::span<const Output> gradients_;
  std::vector<bool> wanted_;
  const Differentiator& sweep_;
};

}  // namespace weir

#endif  // WEIR_GRAPH_BACKWARD_H_
