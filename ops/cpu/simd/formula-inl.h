// Tables of elementwise loops, written as formulas. Highway includes this once for each target.

#if defined(WEIR_OPS_CPU_SIMD_FORMULA_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef WEIR_OPS_CPU_SIMD_FORMULA_INL_H_
#undef WEIR_OPS_CPU_SIMD_FORMULA_INL_H_
#else
#define WEIR_OPS_CPU_SIMD_FORMULA_INL_H_
#endif

#include <cstdint>

#include "weir/ops/cpu/simd/loop_tables.h"
#include "weir/ops/cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weir::cpu::HWY_NAMESPACE {

// Stores a vector, or a mask as bools, from element `i` of `y` on.
template <typename Result, typename D>
HWY_INLINE void StoreResult(Result result, D d, void* y, size_t i) {
  if constexpr (std::is_same_v<Result, hn::Vec<D>>) {
    hn::StoreU(result, d, static_cast<hn::TFromD<D>*>(y) + i);
  } else {
    const hn::RebindToUnsigned<D> bits;
    const hn::Rebind<uint8_t, D> bytes;
    const auto ones = hn::IfThenElseZero(hn::RebindMask(bits, result), hn::Set(bits, 1));
    if constexpr (sizeof(hn::TFromD<D>) == 1) {
      hn::StoreU(ones, bytes, static_cast<uint8_t*>(y) + i);
    } else {
      hn::StoreU(hn::TruncateTo(bytes, ones), bytes, static_cast<uint8_t*>(y) + i);
    }
  }
}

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
      StoreResult(Formula()(left, right), d, y, i);
    });
  }

  template <typename T>
  static BinaryLoops For() {
    using enum Repeated;
    return {&Run<T, kNeither>, &Run<T, kFirst>, &Run<T, kSecond>};
  }
};

template <const DTypeSet& kDTypes, template <typename> class Arity, typename Formula>
constexpr auto LoopsOf(Formula /*formula*/) {
  return &Instantiate<kDTypes, Arity<Formula>>;
}

// An op's loops, from its dtypes and its formula over the vectors `a` and `b`. Integers wrap
// around.
#undef WEIR_BINARY
#define WEIR_BINARY(dtypes, formula) \
  LoopsOf<dtypes, Binary>([](auto a, auto b) HWY_ATTR { return formula; })

}  // namespace weir::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // WEIR_OPS_CPU_SIMD_FORMULA_INL_H_
