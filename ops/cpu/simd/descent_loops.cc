#include "weir/ops/cpu/simd/descent_loops.h"

#include <cmath>

#include "weir/core/intrinsics/processor.h"
#include "weir/ops/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd/descent_loops.cc"
#include "hwy/foreach_target.h"
#include "weir/ops/cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weir::cpu::HWY_NAMESPACE {
namespace {

// A product that is rounded before it is added to anything. Only some processors can leave that
// rounding out, and ranks that share a model must take the very same steps. The barrier keeps the
// compiler from fusing the two.
template <typename V>
HWY_INLINE V Times(V a, V b) {
  V product = hn::Mul(a, b);
  WEIR_HIDE_VECTOR(product.raw);
  return product;
}

template <typename T>
struct Operands {
  T scalar(int i) const { return *static_cast<const T*>(inputs[i]); }
  const T* in(int i) const { return static_cast<const T*>(inputs[i]) + first; }
  T* out(int i) const { return static_cast<T*>(outputs[i]) + first; }

  const void* const* inputs;
  void* const* outputs;
  size_t first;
};

template <typename T>
void GradientDescent(const Operands<T>& op, size_t count, bool /*nesterov*/) {
  const T *weight = op.in(0), *gradient = op.in(2);
  const T rate = op.scalar(1);
  T* next = op.out(0);
  ForEachVector<T>(count, [=](auto d, size_t i) HWY_ATTR {
    const auto g = hn::LoadU(d, gradient + i);
    hn::StoreU(hn::LoadU(d, weight + i) - Times(hn::Set(d, rate), g), d, next + i);
  });
}

template <typename T>
void Momentum(const Operands<T>& op, size_t count, bool nesterov) {
  const T *weight = op.in(0), *velocity = op.in(1), *gradient = op.in(3);
  const T rate = op.scalar(2), momentum = op.scalar(4);
  T *next_weight = op.out(0), *next_velocity = op.out(1);
  ForEachVector<T>(count, [=](auto d, size_t i) HWY_ATTR {
    const auto g = hn::LoadU(d, gradient + i), w = hn::LoadU(d, weight + i);
    const auto v = Times(hn::Set(d, momentum), hn::LoadU(d, velocity + i)) + g;
    const auto direction = nesterov ? Times(hn::Set(d, momentum), v) + g : v;
    hn::StoreU(v, d, next_velocity + i);
    hn::StoreU(w - Times(hn::Set(d, rate), direction), d, next_weight + i);
  });
}

template <typename T>
void Adam(const Operands<T>& op, size_t count, bool nesterov) {
  const T *weight = op.in(0), *mean = op.in(1), *square = op.in(2), *gradient = op.in(9);
  const T rate = op.scalar(5) * std::sqrt(1 - op.scalar(4)) / (1 - op.scalar(3));
  const T share1 = 1 - op.scalar(6), share2 = 1 - op.scalar(7), epsilon = op.scalar(8);
  T *next_weight = op.out(0), *next_mean = op.out(1), *next_square = op.out(2);
  ForEachVector<T>(count, [=](auto d, size_t i) HWY_ATTR {
    const auto toward = [d](auto from, auto to, T share)
                            HWY_ATTR { return from + Times(to - from, hn::Set(d, share)); };
    const auto g = hn::LoadU(d, gradient + i), w = hn::LoadU(d, weight + i);
    const auto m = toward(hn::LoadU(d, mean + i), g, share1);
    const auto v = toward(hn::LoadU(d, square + i), Times(g, g), share2);
    const auto direction =
        hn::Div(nesterov ? toward(m, g, share1) : m, hn::Add(hn::Sqrt(v), hn::Set(d, epsilon)));
    hn::StoreU(m, d, next_mean + i);
    hn::StoreU(v, d, next_square + i);
    hn::StoreU(w - Times(hn::Set(d, rate), direction), d, next_weight + i);
  });
}

template <typename T, void (*kRule)(const Operands<T>&, size_t, bool)>
void Loop(const void* const* inputs, void* const* outputs, size_t first, size_t count,
          bool nesterov) {
  kRule({inputs, outputs, first}, count, nesterov);
}

template <typename T>
DescentLoop LoopOf(std::string_view op) {
  return op == "ApplyAdam"       ? &Loop<T, Adam<T>>
         : op == "ApplyMomentum" ? &Loop<T, Momentum<T>>
                                 : &Loop<T, GradientDescent<T>>;
}

DescentLoop DescentLoopOf(std::string_view op, DType dtype) {
  return dtype == kFloat32 ? LoopOf<float>(op) : LoopOf<double>(op);
}

}  // namespace
}  // namespace weir::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::cpu {

HWY_EXPORT(DescentLoopOf);

DescentLoop FindDescentLoop(std::string_view op, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(DescentLoopOf)(op, dtype);
}

}  // namespace weir::cpu
#endif
