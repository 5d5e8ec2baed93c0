// Ops that put whole tensors in new places: joining, padding, transposing and reversing. They take
// any dtype.

#ifndef WEIR_OPS_REARRANGE_H_
#define WEIR_OPS_REARRANGE_H_

#include <array>
#include <cstdint>
#include <initializer_list>
#include <utility>

#include "weir/graph/output.h"
#include "weir/ops/inputs.h"

namespace [[gnu::visibility("default")]] weir {

// Joins tensors along `axis`. Their other sizes are equal.
Output Concat(const Inputs& values, const Input& axis);

// Joins tensors of one shape along a new axis. This is TensorFlow's op Pack.
Output Stack(const Inputs& values, int64_t axis = 0);

// How many elements go before and after each axis: `{{0, 0}, {1, 2}}`, or a [rank, 2] matrix.
class Paddings {
 public:
  Paddings(std::initializer_list<std::array<int64_t, 2>> amounts);
  Paddings(Output matrix) : matrix_(std::move(matrix)) {}
  Paddings(Tensor matrix) : matrix_(std::move(matrix)) {}

  const Input& matrix() const { return matrix_; }

 private:
  Input matrix_;
};

// Surrounds `x` with zeros, or with the scalar `value`.
Output Pad(const Input& x, const Paddings& paddings);
Output Pad(const Input& x, const Paddings& paddings, const Input& value);

// kReflect pads "abc" as "cb|abc|ba", and kSymmetric as "ba|abc|cb".
enum class MirrorMode : uint8_t { kReflect, kSymmetric };
using enum MirrorMode;

// Surrounds `x` with its mirror images, or with parts of them.
Output MirrorPad(const Input& x, const Paddings& paddings, MirrorMode mode = kReflect);

// Reverses the order along each of a list of axes.
Output Reverse(const Input& x, const Input& axes);

// Moves the elements shifts[i] places on along axes[i]. Those that pass the end come back in front.
Output Roll(const Input& x, const Input& shifts, const Input& axes);

// Axis i of the result is axis permutation[i] of `x`.
Output Transpose(const Input& x, const Input& permutation);

}  // namespace weir

#endif  // WEIR_OPS_REARRANGE_H_
