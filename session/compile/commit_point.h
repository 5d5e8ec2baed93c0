// A run changes all its variables or none. Yet an update is fastest in place, where it cannot be
// undone. So a program has a commit point, after which nothing can fail, and only the updates from
// there on overwrite the store's values. Any before it write to new buffers.

#ifndef WEIR_SESSION_COMPILE_COMMIT_POINT_H_
#define WEIR_SESSION_COMPILE_COMMIT_POINT_H_

#include "weir/session/compile/program.h"

namespace weir {

// Whether the op's kernel succeeds whatever its inputs hold, when `result` is the dtype of its
// first output. An update leaves the check of its indices to an op before it.
bool CannotFail(const OpDef& op, DType result);

// The first update in the last segment after which nothing can fail, or kNone.
int FindCommitPoint(const Program& program);

}  // namespace weir

#endif  // WEIR_SESSION_COMPILE_COMMIT_POINT_H_
