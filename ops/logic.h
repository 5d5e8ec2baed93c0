// Comparisons, logic, bits and choices, element by element. Operands broadcast.

#ifndef WEIR_OPS_LOGIC_H_
#define WEIR_OPS_LOGIC_H_

#include "weir/graph/output.h"

namespace [[gnu::visibility("default")]] weir {

// These give bools. NaN is unequal to everything. The first two also take bools and strings.
Output Equal(const Input& a, const Input& b);
Output NotEqual(const Input& a, const Input& b);
Output Less(const Input& a, const Input& b);
Output LessEqual(const Input& a, const Input& b);
Output Greater(const Input& a, const Input& b);
Output GreaterEqual(const Input& a, const Input& b);

Output IsNan(const Input& x);
Output IsInf(const Input& x);
Output IsFinite(const Input& x);

// For bools.
Output LogicalAnd(const Input& a, const Input& b);
Output LogicalOr(const Input& a, const Input& b);
Output LogicalNot(const Input& x);

// For integers.
Output BitwiseAnd(const Input& a, const Input& b);
Output BitwiseOr(const Input& a, const Input& b);
Output BitwiseXor(const Input& a, const Input& b);

// `bits` is clamped to [0, width). A signed integer keeps its sign as it goes right.
Output LeftShift(const Input& x, const Input& bits);
Output RightShift(const Input& x, const Input& bits);

// condition ? a : b, for numbers or bools. This is TensorFlow's op SelectV2.
Output Select(const Input& condition, const Input& a, const Input& b);

}  // namespace weir

#endif  // WEIR_OPS_LOGIC_H_
