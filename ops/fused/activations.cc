#include "weir/ops/fused/activations.h"

#include "weir/ops/elementwise.h"
#include "weir/ops/elementwise_rows.h"
#include "weir/ops/fused/families.h"

namespace weir {
namespace {

Output SwishOf(const Output& x) { return x * Sigmoid(x); }
Output Clamped(const Output& x) { return Minimum(Maximum(x, 0), 1); }
Output HardSwishOf(const Output& x) { return x * Clamped(x * (1.0 / 6) + 0.5); }

constexpr OpDef kActivationsOps[] = {
    Decomposable<HardSwishOf>("_HardSwish"),
    Decomposable<Clamped>("_Saturate"),
    Decomposable<SwishOf>("_Swish"),
};

}  // namespace

std::span<const OpDef> ActivationOps() { return kActivationsOps; }

Output HardSwish(const Input& x) { return AddNode(OpNamed(kActivationsOps, "_HardSwish"), {x}); }
Output Saturate(const Input& x) { return AddNode(OpNamed(kActivationsOps, "_Saturate"), {x}); }
Output Swish(const Input& x) { return AddNode(OpNamed(kActivationsOps, "_Swish"), {x}); }

}  // namespace weir
