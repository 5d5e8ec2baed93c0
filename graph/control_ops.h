// If, Case and While, which own functions and which the session executes itself.

#ifndef WEIR_GRAPH_CONTROL_OPS_H_
#define WEIR_GRAPH_CONTROL_OPS_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "weir/graph/function.h"

namespace weir {

// The params of all three. If and Case take a selector and then the arguments of their branches.
// While takes a state, which is the arguments of both its functions and the results of its body.
struct Control {
  enum class Kind : uint8_t { kIf, kCase, kWhile };

  Kind kind;
  std::vector<FunctionPtr> functions;  // Then and else, the cases, or the condition and the body.
  // The body has this many results after the state. The loop gives each as a list, with an item for
  // each iteration.
  int recorded = 0;

  bool is_loop() const { return kind == Kind::kWhile; }
  int first_argument() const { return is_loop() ? 0 : 1; }
  const Function& condition() const { return *functions[0]; }
  const Function& body() const { return *functions[1]; }

  int num_outputs() const;
};

// Null unless the node is one of the three, and its inputs and its functions agree in number.
const Control* ControlOf(const Node& node);

// The inputs that name a variable which the node changes, perhaps deep in its functions.
absl::flat_hash_set<Value> ChangedInputs(const Node& node);

Params ParseControl(AttrReader& attrs);
Status InferControl(Inference& node);

constexpr OpDef ControlOp(std::string_view name, GradientRule gradient = nullptr) {
  constexpr std::string_view kIf =
      "cond: Tcond, input: Tin... -> output: Tout...; then_branch: func, else_branch: func, "
      "output_shapes: [shape] = []";
  constexpr std::string_view kCase =
      "branch_index: int32, input: Tin... -> output: Tout...; branches: [func], output_shapes: "
      "[shape] = []";
  constexpr std::string_view kWhile =
      "input: T... -> output: T...; cond: func, body: func, output_shapes: [shape] = [], "
      "parallel_iterations: int = 10";
  return {.name = name,
          .schema = Schema::Unchecked(name.ends_with("If")     ? kIf
                                      : name.ends_with("Case") ? kCase
                                                               : kWhile),
          .parse = ParseControl,
          .infer = InferControl,
          .traits = {.dynamic = true, .stateful = !name.starts_with("Stateless")},
          .gradient = gradient};
}

// For the nodes that the compiler makes.
const OpDef& ControlOpFor(Control::Kind kind, bool stateful);

// The attributes of a node with these inputs.
Attrs ControlAttrs(const Control& control, std::span<const Value> inputs);

// Sets the params and the attributes of a node that has its inputs.
void SetControl(Node& node, Control control);

// Which of `count` functions a selector picks. A loop's condition counts as an If's.
Result<int> ChooseBranch(Control::Kind kind, int count, const Tensor& selector);

// Makes the value at `position` of a loop's state cover `next` too, and says whether that changed
// it.
Result<bool> Widen(Operand& state, const Operand& next, int position);

// What is known of a loop's state in every iteration.
Result<std::vector<Operand>> StateOf(const Control& loop, std::vector<Operand> initial);

// A tap gives a value from inside the If, Case or While whose output it reads, for a gradient. From
// a branch that is the value itself, if the branch was taken, and from a loop it is a list. Each
// step of the path goes one function deeper.
struct Tap {
  struct Step {
    int function;
    std::string value;  // Empty for none, which still counts a loop's iterations.

    friend auto operator<=>(const Step&, const Step&) = default;
  };
  using Path = std::vector<Step>;

  Path path;
  Operand result;
};

Attrs TapAttrs(const Tap& tap);

extern const OpDef& kTapOp;

// A result that one branch lacks. Only If, Case, While and kHasValueOp can be given it.
extern const OpDef& kNoValueOp;
extern const OpDef& kHasValueOp;

// Those three.
std::span<const OpDef> CallOps();

}  // namespace weir

#endif  // WEIR_GRAPH_CONTROL_OPS_H_
