#include "weir/ops/cpu/elementwise_loops.h"

#include <array>

#include "weir/ops/cpu/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/elementwise_loops.cc"
#include "hwy/foreach_target.h"
#include "weir/ops/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weir::cpu::HWY_NAMESPACE {
namespace {

template <typename Formula>
struct Unary {
  template <typename T>
  static void Run(const void* x, void* y, size_t count, float alpha) {
    ForEachVector<T>(count, [=](auto d, size_t i) HWY_ATTR {
      const auto value = hn::LoadU(d, static_cast<const T*>(x) + i);
      hn::StoreU(Formula()(d, value, alpha), d, static_cast<T*>(y) + i);
    });
  }

  template <typename T>
  static UnaryLoop For() {
    return &Run<T>;
  }
};

template <typename Formula>
struct Binary {
  template <typename T, Repeated kRepeated>
  static void Run(const void* first, const void* second, void* y, size_t count) {
    const T* a = static_cast<const T*>(first);
    const T* b = static_cast<const T*>(second);
    const T one = kRepeated == Repeated::kFirst ? *a : kRepeated == Repeated::kSecond ? *b : T();
    ForEachVector<T>(count, [=](auto d, size_t i) HWY_ATTR {
      const auto left = kRepeated == Repeated::kFirst ? hn::Set(d, one) : hn::LoadU(d, a + i);
      const auto right = kRepeated == Repeated::kSecond ? hn::Set(d, one) : hn::LoadU(d, b + i);
      hn::StoreU(Formula()(left, right), d, static_cast<T*>(y) + i);
    });
  }

  template <typename T>
  static std::array<BinaryLoop, 3> For() {
    using enum Repeated;
    return {&Run<T, kNeither>, &Run<T, kFirst>, &Run<T, kSecond>};
  }
};

template <typename D, typename V>
HWY_INLINE V Rectified(D d, V x) {
  return hn::IfThenZeroElse(hn::Lt(x, hn::Zero(d)), x);  // NaN stays.
}

template <typename D, typename V>
HWY_INLINE V OverOnePlusExpMinus(D d, V numerator, V x) {
  return numerator / (hn::Set(d, 1) + Exponential(d, hn::Neg(x)));
}

template <typename Loops>
struct Row {
  std::string_view op;
  Loops (*loops_for)(DType);
};

template <const DTypeSet& kDTypes, template <typename> class Arity, typename Formula>
constexpr auto LoopsOf(Formula /*formula*/) {
  return &Instantiate<kDTypes, Arity<Formula>>;
}

// An op's loops, from its dtypes and its formula over vectors. Integers wrap around.
#define WEIR_UNARY(dtypes, formula)                                                        \
  LoopsOf<dtypes, Unary>([]([[maybe_unused]] auto d, auto x, [[maybe_unused]] float alpha) \
                             HWY_ATTR { return formula; })
#define WEIR_BINARY(dtypes, formula) \
  LoopsOf<dtypes, Binary>([](auto a, auto b) HWY_ATTR { return formula; })

constexpr Row<UnaryLoop> kUnaryRows[] = {
    {"Elu", WEIR_UNARY(kFloats, hn::IfThenElse(x < hn::Zero(d), hn::Expm1(d, x), x))},
    {"Exp", WEIR_UNARY(kFloats, Exponential(d, x))},
    {"LeakyRelu", WEIR_UNARY(kFloats, hn::IfThenElse(x > hn::Zero(d), x, x* hn::Set(d, alpha)))},
    {"Neg", WEIR_UNARY(kSignedNumbers, hn::Neg(x))},
    {"Relu", WEIR_UNARY(kNumbers, Rectified(d, x))},
    {"Relu6", WEIR_UNARY(kNumbers, Minimum(hn::Set(d, 6), Rectified(d, x)))},
    {"Rsqrt", WEIR_UNARY(kFloats, hn::Set(d, 1) / hn::Sqrt(x))},
    {"Sigmoid", WEIR_UNARY(kFloats, OverOnePlusExpMinus(d, hn::Set(d, 1), x))},
    {"Sqrt", WEIR_UNARY(kFloats, hn::Sqrt(x))},
    {"Square", WEIR_UNARY(kNumbers, hn::Mul(x, x))},
    {"Tanh", WEIR_UNARY(kFloats, hn::Tanh(d, x))},
    {"_Swish", WEIR_UNARY(kFloats, OverOnePlusExpMinus(d, x, x))},
};

constexpr Row<std::array<BinaryLoop, 3>> kBinaryRows[] = {
    {"AddV2", WEIR_BINARY(kNumbers, hn::Add(a, b))},
    {"Maximum", WEIR_BINARY(kNumbers, Maximum(a, b))},
    {"Minimum", WEIR_BINARY(kNumbers, Minimum(a, b))},
    {"Mul", WEIR_BINARY(kNumbers, hn::Mul(a, b))},
    {"RealDiv", WEIR_BINARY(kFloats, hn::Div(a, b))},
    {"Sub", WEIR_BINARY(kNumbers, hn::Sub(a, b))},
};

#undef WEIR_UNARY
#undef WEIR_BINARY

UnaryLoop UnaryLoopOf(std::string_view op, DType dtype) {
  for (const auto& row : kUnaryRows) {
    if (row.op == op) return row.loops_for(dtype);
  }
  return nullptr;
}

BinaryLoop BinaryLoopOf(std::string_view op, DType dtype, Repeated repeated) {
  for (const auto& row : kBinaryRows) {
    if (row.op == op) return row.loops_for(dtype)[static_cast<int>(repeated)];
  }
  return nullptr;
}

}  // namespace
}  // namespace weir::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::cpu {

HWY_EXPORT(UnaryLoopOf);
HWY_EXPORT(BinaryLoopOf);

namespace {

std::vector<std::string_view> OpsOf(const auto& rows) {
  std::vector<std::string_view> ops;
  for (const auto& row : rows) ops.push_back(row.op);
  return ops;
}

}  // namespace

std::vector<std::string_view> UnaryLoopOps() { return OpsOf(HWY_STATIC_DISPATCH(kUnaryRows)); }
std::vector<std::string_view> BinaryLoopOps() { return OpsOf(HWY_STATIC_DISPATCH(kBinaryRows)); }

UnaryLoop FindUnaryLoop(std::string_view op, DType dtype) {
  return WEIR_DISPATCH(UnaryLoopOf, dtype)(op, dtype);
}

BinaryLoop FindBinaryLoop(std::string_view op, DType dtype, Repeated repeated) {
  return WEIR_DISPATCH(BinaryLoopOf, dtype)(op, dtype, repeated);
}

}  // namespace weir::cpu
#endif
