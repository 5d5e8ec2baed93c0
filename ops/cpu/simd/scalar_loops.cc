// Elementwise loops in plain C++, compiled once: the rarer ops, and those that vectors do not help.

#include <algorithm>
#include <cmath>
#include <concepts>
#include <type_traits>

#include "weir/core/dtype_table.h"
#include "weir/core/errors.h"
#include "weir/ops/cpu/simd/instance.h"
#include "weir/ops/cpu/simd/loop_tables.h"

namespace weir::cpu {
namespace {

// Unsigned and no narrower than int, so that its arithmetic wraps around.
template <std::integral T>
using Wrapping = std::make_unsigned_t<decltype(+T())>;

// The lowest integer divided by -1 overflows, and the processor would trap on it.
template <std::integral T>
bool IsMinusOne(T b) {
  return std::is_signed_v<T> && b == static_cast<T>(-1);
}

template <typename T>
T TruncateDiv(T a, T b) {
  if constexpr (std::integral<T>) {
    return static_cast<T>(IsMinusOne(b) ? 0 - static_cast<Wrapping<T>>(a) : a / b);
  } else {
    return std::trunc(a / b);
  }
}

template <typename T>
T TruncateMod(T a, T b) {
  if constexpr (std::integral<T>) {
    return IsMinusOne(b) ? 0 : a % b;
  } else {
    return std::fmod(a, b);
  }
}

// std::lgamma writes the sign to a global.
template <typename T>
T LogGamma(T x) {
  int sign = 0;
  return static_cast<T>(lgamma_r(x, &sign));
}

// Whether truncating the quotient rounded it up.
template <typename T>
bool RoundedUp(T remainder, T b) {
  return remainder != 0 && (remainder > 0) != (b > 0);
}

template <typename T>
T FloorDiv(T a, T b) {
  if constexpr (std::integral<T>) {
    return TruncateDiv(a, b) - (RoundedUp(TruncateMod(a, b), b) ? 1 : 0);
  } else {
    return std::floor(a / b);
  }
}

template <typename T>
T FloorMod(T a, T b) {
  const T remainder = TruncateMod(a, b);
  return RoundedUp(remainder, b) ? remainder + b : remainder;
}

template <typename T>
T Pow(T base, T exponent) {
  if constexpr (std::integral<T>) {
    Wrapping<T> result = 1, power = static_cast<std::make_unsigned_t<T>>(base);
    for (; exponent > 0; exponent /= 2, power *= power) {
      if (exponent % 2 != 0) result *= power;
    }
    return static_cast<T>(result);
  } else {
    return std::pow(base, exponent);
  }
}

template <std::integral T>
int ShiftOf(T bits) {
  return static_cast<int>(std::clamp<T>(bits, 0, 8 * sizeof(T) - 1));
}

template <typename Formula>
struct Unary {
  template <typename T>
  static UnaryLoop For() {
    return [](const void* x, void* y, size_t count, float /*alpha*/) {
      const T* first = static_cast<const T*>(x);
      std::transform(first, first + count, static_cast<T*>(y), Formula());
    };
  }
};

template <typename Formula>
struct Binary {
  // Not inlined, so that the three loops share one copy of the formula.
  template <typename T>
  [[gnu::noinline]] static void Run(const T* a, size_t a_step, const T* b, size_t b_step, void* y,
                                    size_t count) {
    using Y = std::conditional_t<std::same_as<T, std::string>, bool, T>;
    for (size_t i = 0; i < count; ++i) {
      static_cast<Y*>(y)[i] = static_cast<Y>(Formula()(a[i * a_step], b[i * b_step]));
    }
  }

  template <typename T, size_t kAStep, size_t kBStep>
  static void Loop(const void* a, const void* b, void* y, size_t count) {
    Run(static_cast<const T*>(a), kAStep, static_cast<const T*>(b), kBStep, y, count);
  }

  template <typename T>
  static BinaryLoops For() {
    return {&Loop<T, 1, 1>, &Loop<T, 0, 1>, &Loop<T, 1, 0>};
  }
};

template <const DTypeSet& kDTypes, template <typename> class Arity, typename Formula>
constexpr auto LoopsOf(Formula /*formula*/) {
  return &InstanceFor<Arity<Formula>, kDTypes>;
}

#define WEIR_UNARY(dtypes, formula) \
  LoopsOf<dtypes, Unary>([]<typename T>(T x) -> T { return formula; })
#define WEIR_BINARY(dtypes, formula) \
  LoopsOf<dtypes, Binary>([]<typename T>(const T& a, const T& b) { return formula; })

constexpr DTypeSet kStrings = {kString};

constexpr LoopRow<UnaryLoop> kUnaryRows[] = {
    {"Acos", WEIR_UNARY(kFloats, std::acos(x))},
    {"Acosh", WEIR_UNARY(kFloats, std::acosh(x))},
    {"Asin", WEIR_UNARY(kFloats, std::asin(x))},
    {"Asinh", WEIR_UNARY(kFloats, std::asinh(x))},
    {"Atan", WEIR_UNARY(kFloats, std::atan(x))},
    {"Atanh", WEIR_UNARY(kFloats, std::atanh(x))},
    {"Cos", WEIR_UNARY(kFloats, std::cos(x))},
    {"Cosh", WEIR_UNARY(kFloats, std::cosh(x))},
    {"Erf", WEIR_UNARY(kFloats, std::erf(x))},
    {"Erfc", WEIR_UNARY(kFloats, std::erfc(x))},
    {"Lgamma", WEIR_UNARY(kFloats, LogGamma(x))},
    {"Expm1", WEIR_UNARY(kFloats, std::expm1(x))},
    {"Log1p", WEIR_UNARY(kFloats, std::log1p(x))},
    {"Sign", WEIR_UNARY(kSignedNumbers, x > 0   ? 1
                                        : x < 0 ? -1
                                                : x)},
    {"Sin", WEIR_UNARY(kFloats, std::sin(x))},
    {"Sinh", WEIR_UNARY(kFloats, std::sinh(x))},
    {"Tan", WEIR_UNARY(kFloats, std::tan(x))},
};

constexpr LoopRow<BinaryLoops> kBinaryRows[] = {
    {"Atan2", WEIR_BINARY(kFloats, std::atan2(a, b))},
    {"DivNoNan", WEIR_BINARY(kFloats, b == 0 ? 0 : a / b)},
    {"Equal", WEIR_BINARY(kStrings, a == b)},
    {"FloorDiv", WEIR_BINARY(kNumbers, FloorDiv(a, b))},
    {"FloorMod", WEIR_BINARY(kNumbers, FloorMod(a, b))},
    {"LeftShift", WEIR_BINARY(kIntegers, static_cast<Wrapping<T>>(a) << ShiftOf(b))},
    {"MulNoNan", WEIR_BINARY(kFloats, b == 0 ? 0 : a * b)},
    {"NotEqual", WEIR_BINARY(kStrings, a != b)},
    {"Pow", WEIR_BINARY(kSignedNumbers, Pow(a, b))},
    {"RightShift", WEIR_BINARY(kIntegers, a >> ShiftOf(b))},
    {"TruncateDiv", WEIR_BINARY(kNumbers, TruncateDiv(a, b))},
    {"TruncateMod", WEIR_BINARY(kNumbers, TruncateMod(a, b))},
    {"Xdivy", WEIR_BINARY(kFloats, a == 0 ? 0 : a / b)},
    {"Xlogy", WEIR_BINARY(kFloats, a == 0 ? 0 : a * std::log(b))},
};

#undef WEIR_UNARY
#undef WEIR_BINARY

struct DivisorCheck {
  template <typename T>
  static OperandCheck For() {
    return [](const void* b, size_t count) {
      const std::span divisors(static_cast<const T*>(b), count);
      const auto zero = std::ranges::find(divisors, 0);
      if (zero == divisors.end()) return Status();
      return InvalidArgument("integer division by zero, at element ", zero - divisors.begin(),
                             " of the divisor");
    };
  }
};

struct ExponentCheck {
  template <typename T>
  static OperandCheck For() {
    return [](const void* b, size_t count) {
      const int64_t lowest = std::ranges::min(std::span(static_cast<const T*>(b), count));
      return lowest >= 0 ? Status()
                         : InvalidArgument("an integer cannot be raised to the power ", lowest);
    };
  }
};

// Any element of this size, as an integer.
template <typename Bits>
void Select(const void* condition, const void* a, const void* b, void* y, size_t count) {
  using Element [[gnu::may_alias]] = Bits;
#pragma omp simd
  for (size_t i = 0; i < count; ++i) {
    const Bits yes = static_cast<const Element*>(a)[i], no = static_cast<const Element*>(b)[i];
    static_cast<Element*>(y)[i] = static_cast<const uint8_t*>(condition)[i] != 0 ? yes : no;
  }
}

}  // namespace

LoopTable ScalarLoops() { return {kUnaryRows, kBinaryRows}; }

SelectLoop FindSelectLoop(DType dtype) {
  if (SizeOf(dtype) == 1) return &Select<uint8_t>;
  if (SizeOf(dtype) == 2) return &Select<uint16_t>;
  return SizeOf(dtype) == 4 ? &Select<uint32_t> : &Select<uint64_t>;
}

OperandCheck FindOperandCheck(std::string_view op, DType dtype) {
  if (op == "Pow") return InstanceFor<ExponentCheck, kSignedIntegers>(dtype);
  const bool divides =
      op == "FloorDiv" || op == "FloorMod" || op == "TruncateDiv" || op == "TruncateMod";
  return divides ? InstanceFor<DivisorCheck, kIntegers>(dtype) : nullptr;
}

}  // namespace weir::cpu
