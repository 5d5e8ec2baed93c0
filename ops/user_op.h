// Ops that a program defines for itself. They run on the CPU.

#ifndef WEIR_OPS_USER_OP_H_
#define WEIR_OPS_USER_OP_H_

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "weir/graph/output.h"
#include "weir/ops/gradients.h"
#include "weir/ops/inputs.h"

namespace [[gnu::visibility("default")]] weir {

struct TensorType {
  DType dtype;
  Shape shape;
};

// A node's attributes, which are saved with it.
using UserAttr = std::variant<int64_t, float, bool, std::string, DType, Shape, std::vector<int64_t>,
                              std::vector<float>, std::vector<std::string>>;
using UserAttrs = std::map<std::string, UserAttr, std::less<>>;

// The functions depend only on their arguments, as Weir may merge and fold such nodes. Several
// threads may call them at once.
struct UserOp {
  std::string name;

  // Checks the inputs and gives the type of each output. It is called as the graph is built, when
  // sizes may be kAny and ranks unknown, and again with the real shapes, for which it must give
  // real ones.
  std::function<Result<std::vector<TensorType>>(std::span<const TensorType> inputs,
                                                const UserAttrs& attrs)>
      shape_rule;

  // Writes every element of the outputs, which have their shapes. All the tensors are borrowed.
  std::function<Status(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                       const UserAttrs& attrs)>
      kernel;

  int num_outputs = 1;

  // Builds the gradient of each input from other ops. Without it, the op has no gradient.
  std::function<std::vector<Output>(const GradientArgs& args, const UserAttrs& attrs)> gradient =
      {};
};

// Makes the op known for the rest of the process, to ApplyOp and to graphs that are loaded
// afterwards. Its name must be new. An ONNX model finds it under its domain and its type, such as
// "com.example.Scale". A name such as "ai.onnx.Resize" takes the place of Weir's own.
Status RegisterOp(UserOp op);

// Adds a node with a registered op, and returns its outputs.
std::vector<Output> ApplyOp(std::string_view name, const Inputs& inputs,
                            const UserAttrs& attrs = {});

}  // namespace weir

#endif  // WEIR_OPS_USER_OP_H_
