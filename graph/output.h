#ifndef WEIR_GRAPH_OUTPUT_H_
#define WEIR_GRAPH_OUTPUT_H_

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <source_location>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "weir/core/tensor.h"

namespace [[gnu::visibility("default")]] weir {

class GraphState;
struct Node;

// One output of a node: a tensor that a run can compute. It keeps its graph alive.
//
// A builder that fails returns an Output that carries the error, and a builder that is given such
// an Output passes the error on. Compile and Run report it.
class Output {
 public:
  Output() = default;
  explicit Output(Status error) : error_(std::move(error)) {}

  bool ok() const { return node_ != nullptr; }
  Status status() const;

  // What is known before a run: perhaps kUnknownDType, kAny sizes or no rank.
  DType dtype() const;
  Shape shape() const;

  // "conv/Relu" for a node's first output, and "split:1" for its second.
  std::string name() const;

 private:
  friend struct GraphAccess;

  std::shared_ptr<GraphState> graph_;
  const Node* node_ = nullptr;
  int index_ = 0;
  Status error_;
};

// An argument of a builder: an Output, or a tensor or numbers, which become a constant. Numbers
// take the dtype of the other arguments, so `x * 2` works for any x. An Input also notes the line
// on which it was made, for error messages.
class Input {
  using Here = std::source_location;

 public:
  Input(Output output, Here here = Here::current()) : output_(std::move(output)), here_(here) {}
  Input(Tensor tensor, Here here = Here::current())
      : tensor_(std::move(tensor)), kind_(Kind::kTensor), here_(here) {}

  template <typename T>
    requires std::is_arithmetic_v<T>
  Input(T number, Here here = Here::current()) : Input(std::span<const T>(&number, 1), {}, here) {}

  template <typename T>
    requires std::is_arithmetic_v<T>
  Input(std::initializer_list<T> numbers, Here here = Here::current())
      : Input(std::span<const T>(numbers), {std::ssize(numbers)}, here) {}

  Input(std::initializer_list<int64_t> numbers, Here here = Here::current())
      : Input(std::span<const int64_t>(numbers), {std::ssize(numbers)}, here) {}

  Input(const std::vector<int64_t>& numbers, Here here = Here::current())
      : Input(std::span<const int64_t>(numbers), {std::ssize(numbers)}, here) {}

 private:
  friend struct GraphAccess;

  enum class Kind : uint8_t { kOutput, kTensor, kNumbers };

  template <typename T>
  Input(std::span<const T> numbers, const Shape& shape, Here here)
      : kind_(Kind::kNumbers), here_(here) {
    using Integer = std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>;
    using Number = std::conditional_t<std::floating_point<T>, double, Integer>;
    using Wide = std::conditional_t<std::same_as<T, bool>, bool, Number>;
    tensor_ = Tensor::Of(std::vector<Wide>(numbers.begin(), numbers.end()), shape);
  }

  Output output_;
  Tensor tensor_;
  Kind kind_ = Kind::kOutput;
  Here here_;
};

}  // namespace weir

#endif  // WEIR_GRAPH_OUTPUT_H_
