// Asks a node's device whether it has a kernel for it, and says what must take the node's place if
// not. Whatever is still refused after that runs on the CPU.

#ifndef WEIR_SESSION_COMPILE_LEGALISE_H_
#define WEIR_SESSION_COMPILE_LEGALISE_H_

#include "weir/graph/rewrite.h"
#include "weir/session/runtime/runtime.h"

namespace weir {

// Whether the node needs no kernel, or the device has one for it at its dtypes.
bool Runs(Runtime& runtime, DeviceType device, const Node& node);

// Whether the device that the node asks for runs it.
bool IsLegal(Runtime& runtime, const Node& node);

// f(x) => Cast(f(Cast(x, float32)), half), if neither its device nor the CPU has arithmetic for the
// node's dtypes.
Edit Widen(Runtime& runtime, const Node& node);

// Whether the node is illegal, and has a decomposition.
bool MustDecompose(Runtime& runtime, const Node& node);

}  // namespace weir

#endif  // WEIR_SESSION_COMPILE_LEGALISE_H_
