// Slow and obvious tensor arithmetic, and a check of every CPU kernel of a node against it.

#ifndef WEIR_TESTS_OPS_KERNEL_TESTING_H_
#define WEIR_TESTS_OPS_KERNEL_TESTING_H_

#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "weir/graph/graph.h"

namespace weir::kernel_testing {

using Index = std::vector<int64_t>;

// In row-major order.
void ForEachIndex(const Shape& shape, const std::function<void(const Index&)>& visit);

// Elements are handled as doubles. Integers wrap around, and a string is its number in decimal, or
// empty for zero.
Tensor Generate(DType dtype, const Shape& shape, const std::function<double(const Index&)>& value);
double At(const Tensor& tensor, const Index& index);
Tensor Vector(DType dtype, const std::vector<double>& values);

// At, for a tensor that is broadcast to the shape that `index` is in.
double BroadcastAt(const Tensor& tensor, const Index& index);

// Uniform in [low, high). The same arguments give the same tensor.
Tensor Random(DType dtype, const Shape& shape, double low = 1, double high = 100, int seed = 0);

// Floats may differ by `tolerance` times each expected one, and NaN matches NaN. Other elements
// must be equal.
testing::AssertionResult Near(const Tensor& actual, const Tensor& expected, double tolerance = 0);

// Runs the node behind `output`, whose inputs are constants, on every candidate kernel, for each
// instruction set that this machine has, with one thread and with three, and in place if it can.
// The outputs are misaligned, are prefilled with NaN, and have guards at both ends. A node that
// lowers to others has no kernel, and runs in a session.
testing::AssertionResult Computes(const Output& output, const std::vector<Tensor>& expected,
                                  double tolerance = 0);

// Runs such a node on the candidate of that name, and gives its first output.
Tensor ComputeWith(std::string_view kernel, const Output& output, int threads = 1);

// Whether building `output`, or else running it as above, fails with `text` in the message.
testing::AssertionResult Fails(const Output& output, std::string_view text);

// A fixture with a graph.
class OpTest : public testing::Test {
 protected:
  Output In(const Input& value) const { return Const(graph_, value); }
  Output Unfed(const Shape& shape, DType dtype = kFloat32) const {
    return Placeholder(graph_, "", dtype, shape);
  }

  Graph graph_;
};

}  // namespace weir::kernel_testing

#endif  // WEIR_TESTS_OPS_KERNEL_TESTING_H_
