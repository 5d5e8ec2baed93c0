// Generates the elementwise arithmetic that a kernel does as it loads. See kernels/chain.cuh.

#ifndef WEIR_OPS_CUDA_CHAIN_H_
#define WEIR_OPS_CUDA_CHAIN_H_

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "weir/core/dtype_table.h"
#include "weir/ops/cuda/sequence.h"

namespace weir::cuda {

// A formula for each element of a shape. Its values are names in the generated code.
class Chain {
 public:
  explicit Chain(Shape shape) : shape_(std::move(shape)) {}

  // The elements of a dense array.
  static Chain Of(const Array& array, const Shape& shape);

  // The result of a problem's first `count` operations. Empty if they cannot be one kernel.
  static std::optional<Chain> Of(const Problem& problem, int count);

  // The first input of a problem's last operation, if the others are all that leads up to it.
  static std::optional<Chain> BeforeLast(const Problem& problem);

  // The element of a dense array that broadcasts to this one. A half comes as a float.
  std::string Read(const Array& array, const Shape& shape);

  // The same by a stride for each axis. The last is 0 or 1, and the others keep packs aligned.
  std::string ReadStrided(const Array& array, const std::vector<int64_t>& strides);

  // A number that is no part of the code, so that other sizes share the kernel. A chain has one.
  std::string Number(float value) {
    number_ = value;
    return "p.number";
  }

  // Names a value, which is the chain's result unless another follows.
  std::string Let(std::string_view type, std::string_view formula);

  const Shape& shape() const { return shape_; }
  std::string result() const { return absl::StrCat("v", values_ - 1); }
  std::string_view type() const { return type_; }

  // The widest pack that the inputs allow, for a kernel whose own runs have this `size`.
  int WidthFor(int64_t size, DType output) const;

  // A kernel whose `entry` names Chain, and its argument.
  Program ProgramFor(std::string_view file, std::string entry) const;
  WithArrays<ChainParams> Bind(Sequence& sequence) const;

 private:
  struct Input {
    Array array;
    std::vector<Loop> loops;  // The innermost first.
  };

  Shape shape_;
  std::vector<Input> inputs_;
  int loops_ = 0;
  std::string statements_;
  int values_ = 0;
  std::string type_;
  float number_ = 0;
  bool checks_ = false;
};

// The type that a kernel computes a dtype in.
inline std::string_view WideTypeOf(DType dtype) { return TypeOf(RowOf(dtype).computed_in); }

// Stores each element of the chain.
void AddMap(Sequence& sequence, const Chain& chain, const Array& output);

// `array` itself, or a copy in `dtype`.
Array Converted(Sequence& sequence, const Array& array, DType dtype);

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_CHAIN_H_
