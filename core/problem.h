// What a device is asked to compute, with no trace of the graph that it came from.

#ifndef WEIR_CORE_PROBLEM_H_
#define WEIR_CORE_PROBLEM_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <typeinfo>
#include <vector>

#include "weir/core/constant.h"
#include "weir/core/dtype.h"
#include "weir/core/resource.h"
#include "weir/core/shape.h"

namespace weir {

// An op's parsed attributes. The op's name says which struct they are.
class Params {
 public:
  Params() = default;

  template <typename T>
  static Params Of(T value) {
    Params params;
    params.value_ = std::make_shared<T>(std::move(value));
    params.type_ = &typeid(T);
    return params;
  }

  bool empty() const { return value_ == nullptr; }

  // To ask for another struct is a bug in Weir, which no input can cause. It ends the process.
  template <typename T>
  const T& as() const {
    if (*type_ != typeid(T)) Mismatch(typeid(T));
    return *static_cast<const T*>(value_.get());
  }

 private:
  [[noreturn]] void Mismatch(const std::type_info& wanted) const;

  std::shared_ptr<const void> value_;
  const std::type_info* type_ = &typeid(void);
};

// What is known of a value before a run.
struct Operand {
  DType dtype = kUnknownDType;
  Shape shape;
  // Set if the value itself is known. It is float32 even if a kernel is to find it in 16 bits.
  ConstantPtr constant;
};

// One op, applied to some of a problem's operands.
struct Operation {
  std::string_view op;
  Params params;
  std::vector<int> inputs;  // These index Problem::operands.
  std::vector<int> outputs;
};

struct Problem;

// Writes every element of the outputs, which have their shapes. The tensors are borrowed.
using HostFunction = Status (*)(const Problem& problem, std::span<const Tensor> inputs,
                                std::span<Tensor> outputs);

// One operation, or a fused group of them in the order in which they apply.
//
// Every op's shape rule has accepted it, and the inputs that the rule reads are constants. All
// shapes are known, except those of outputs that depend on values. Some output has an element,
// though an input may have none.
struct Problem {
  std::vector<Operation> operations;

  // First the inputs, in the order of KernelArgs::inputs, and then what the operations produce. The
  // inputs begin with all those of the first operation, in order, even if two are one value. The
  // last operation's outputs are the problem's.
  std::vector<Operand> operands;
  int num_inputs = 0;

  // Whether no operation reads another's result. The outputs of all are then the problem's.
  bool side_by_side = false;

  // Whether sums that can be exact must be, which rules out any Candidate::shortcut.
  bool keeps_ties = false;

  // What a product rounds its factors to, on a device that has Narrowing::kRounds for it.
  DType factors = kFloat32;

  // The inputs that nothing reads later and that output 0 may overwrite. See KernelNeeds.
  std::vector<int> expiring;

  // See their namesakes in OpDef.
  std::shared_ptr<Resource> resource;
  HostFunction compute = nullptr;

  std::string_view op() const { return operations.front().op; }
  template <typename T>
  const T& params() const {
    return operations.front().params.as<T>();
  }
  const Operand& input(int i) const { return operands[i]; }
  int num_outputs() const {
    return static_cast<int>(side_by_side ? operands.size() - num_inputs
                                         : operations.back().outputs.size());
  }
  const Operand& output(int i) const {
    return operands[side_by_side ? num_inputs + i : operations.back().outputs[i]];
  }

  // A problem of one operation.
  static Problem Of(std::string_view op, Params params, std::vector<Operand> inputs,
                    const std::vector<Operand>& outputs);
};

// The elements of a host tensor of int32 or int64, such as axes or sizes.
std::vector<int64_t> ToIntegers(const Tensor& tensor);

}  // namespace weir

#endif  // WEIR_CORE_PROBLEM_H_
