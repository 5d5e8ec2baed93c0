// All that the graph and the session know of an op.

#ifndef WEIR_GRAPH_OP_DEF_H_
#define WEIR_GRAPH_OP_DEF_H_

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "weir/core/dtype_table.h"
#include "weir/core/problem.h"
#include "weir/graph/attrs.h"
#include "weir/graph/output.h"
#include "weir/graph/schema.h"

namespace weir {

// The view that a shape rule has of one node. The same rule runs as the graph is built, when sizes,
// ranks and values may be unknown, and again before a run, when they are known.
class Inference {
 public:
  Inference(std::span<const Operand> inputs, const Params& params)
      : inputs_(inputs), params_(params) {}

  int num_inputs() const { return static_cast<int>(inputs_.size()); }
  DType dtype(int input) const { return inputs_[input].dtype; }
  const Shape& shape(int input) const { return inputs_[input].shape; }

  // The value of one of OpDef::shape_inputs, or null while it is unknown.
  const Tensor* value(int input) const {
    return inputs_[input].constant ? inputs_[input].constant->held() : nullptr;
  }

  template <typename T>
  const T& params() const {
    return params_.as<T>();
  }

  void AddOutput(DType dtype, Shape shape) { outputs_.push_back({dtype, std::move(shape)}); }
  void AddOutput(const ConstantPtr& value) {
    outputs_.push_back({value->dtype(), value->shape(), value});
  }

  std::vector<Operand> TakeOutputs() { return std::move(outputs_); }

 private:
  std::span<const Operand> inputs_;
  const Params& params_;
  std::vector<Operand> outputs_;
};

// The inputs from `first` to `last`, both included. Negative ones count from the end.
struct InputRange {
  int first = 1;
  int last = 0;

  constexpr bool contains(int input, int count) const {
    return (first < 0 ? first + count : first) <= input &&
           input <= (last < 0 ? last + count : last);
  }
};

struct OpTraits {
  // Output i is input i's bytes under another shape, so the op needs no kernel.
  bool view = false;
  // The outputs' shapes depend on the values of the inputs. See Kernel::Measure.
  bool dynamic = false;
  // The outputs depend only on the inputs' shapes, so the kernel is given no input.
  bool shape_only = false;
  // It has an effect, so it is never merged, folded or reordered with another such op.
  bool stateful = false;
  // Each element of its one output comes from the same element of its inputs, once broadcast.
  bool elementwise = false;
  // OpDef::size_of holds for each of its outputs.
  bool outputs_alike = false;
  // Its first `writes` inputs name variables, and output i is the next value of variable i. That
  // is all the op does, so it is not stateful. Its kernel may find output i at input i's address.
  int writes = 0;
};

class Backward;
class Sizes;
struct Size;

// The gradient of each input, with the input's dtype and shape. Output() stands for zero, and so do
// the inputs that the list does not reach.
using GradientRule = std::vector<Output> (*)(const Backward& op);

struct OpDef {
  std::string_view name;
  Schema schema = "->";

  // Turns the attributes into a struct, reporting faults through the reader. Null if there are
  // none.
  Params (*parse)(AttrReader& attrs) = nullptr;

  // The shape rule. The inputs have been checked against the schema. Its message need not name
  // the node or the inputs' shapes, which are added to it.
  Status (*infer)(Inference& node) = nullptr;

  // The inputs whose values the shape rule reads. Kernels find them as constants in their Problem.
  InputRange shape_inputs;

  OpTraits traits;

  // For graph/sizes.h: what an unknown size of output 0 equals, if that is known. Elementwise ops
  // and those with InferLikeInput need none.
  std::optional<Size> (*size_of)(Sizes& sizes, const Node& node, int axis) = nullptr;
  // The inputs whose elements reach the outputs as they are, if at all. A view needs none.
  InputRange moved_inputs;

  // Composes the node from other ops, with one Output for each of its own. Empty keeps the node.
  std::vector<Output> (*lower)(const Node& node) = nullptr;

  // Likewise, but only for a device that has no kernel for the op, and for a file, as TensorFlow
  // has no such op. It never keeps the node.
  std::vector<Output> (*decompose)(const Node& node) = nullptr;

  // An op that takes floats has a rule, or a reason such as "its result is a bool".
  GradientRule gradient = nullptr;
  std::string_view no_gradient;

  // For an op that hands whole tensors on, such as one on a list: it needs no kernel and no Bind,
  // and runs between segments. It may take its inputs, which may be on any device. It is `dynamic`.
  Status (*apply)(const Params& params, std::span<Tensor> inputs,
                  std::span<Tensor> outputs) = nullptr;

  // The CPU's kernel as a plain function, for an op of which no device has heard: one from outside
  // the library, or one whose work is too irregular to gain from a Kernel.
  HostFunction compute = nullptr;

  // What a stateful op keeps in the store. Without a name, it takes the node's shared_name, or else
  // the node's own. `apply` finds it after the inputs: see ResourceIn.
  ResourceId resource;
};

// Checks the inputs against the op and applies its shape rule.
Result<std::vector<Operand>> Infer(const OpDef& op, const Params& params,
                                   std::span<const Operand> inputs);

// The shape rule of an op whose one output is like its first input.
Status InferLikeInput(Inference& node);

// Ops by name.
class OpTable {
 public:
  using Lookup = const OpDef* (*)(std::string_view name);

  // `others` finds the ops that users have defined.
  explicit OpTable(std::initializer_list<std::span<const OpDef>> families, Lookup others = nullptr);

  const OpDef* Find(std::string_view name) const;

  // The structural ops and those of the families, by name.
  std::vector<const OpDef*> All() const;

 private:
  std::unordered_map<std::string_view, const OpDef*> ops_;
  Lookup others_;
};

// The ops that the session executes itself.
extern const OpDef kConstOp;
extern const OpDef kPlaceholderOp;
extern const OpDef kPlaceholderWithDefaultOp;
extern const OpDef kIdentityOp;
extern const OpDef kIdentityNOp;
extern const OpDef kNoOp;
extern const OpDef kIfTrainingOp;

}  // namespace weir

#endif  // WEIR_GRAPH_OP_DEF_H_
