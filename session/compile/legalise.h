// Asks a node's device whether it has a kernel for it, and says what must take the node's place if
// not. Whatever is still refused after that runs on the CPU.

#ifndef WEIR_SESSION_COMPILE_LEGALISE_H_
#define WEIR_SESSION_COMPILE_LEGALISE_H_

#include <optional>

#include "weir/graph/rewrite.h"
#include "weir/session/runtime/runtime.h"

namespace weir {

// Whether the node needs no kernel, or the device has one for it at its dtypes.
bool Runs(Runtime& runtime, DeviceType device, const Node& node);

// Whether the device that the node asks for runs it.
bool IsLegal(Runtime& runtime, const Node& node);

// The 16-bit float in which the user's graph has the op that `node` stands for.
std::optional<DType> DeclaredHalf(const Node& node);

// f(x) => Cast(f(Cast(x, float32)), half), if neither its device nor the CPU has arithmetic for the
// node's dtypes. A device that can store float32 values in 16 bits has that done to all its ops,
// and the casts between two of them are dropped, so the rules see a float32 graph. See storage.h.
Edit Widen(Runtime& runtime, const Node& node);

// Whether the node is illegal, and has a decomposition.
bool MustDecompose(Runtime& runtime, const Node& node);

}  // namespace weir

#endif  // WEIR_SESSION_COMPILE_LEGALISE_H_
