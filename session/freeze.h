#ifndef WEIR_SESSION_FREEZE_H_
#define WEIR_SESSION_FREEZE_H_

#include <string>
#include <vector>

#include "weir/session/session.h"

namespace [[gnu::visibility("default")]] weir {

struct NamedTensor {
  std::string name;  // In the frozen graph.
  TensorRef tensor;  // In the session's.
};

struct FreezeSpec {
  std::vector<NamedTensor> inputs;
  std::vector<NamedTensor> outputs;
};

// A new graph for inference, to Save or to run. It has only what leads from the inputs to the
// outputs, with the variables' present values as constants, and dropout and batch norm in their
// inference form. The outputs may write no variable.
Result<Graph> Freeze(const Session& session, const FreezeSpec& spec);

}  // namespace weir

#endif  // WEIR_SESSION_FREEZE_H_
