// A plan as steps and the values that pass between them, for drawing.

#ifndef WEIR_SESSION_INSPECT_PLAN_VIEW_H_
#define WEIR_SESSION_INSPECT_PLAN_VIEW_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "weir/session/control/request.h"
#include "weir/session/runtime/runtime.h"

namespace weir {

struct StepView {
  enum class Kind : uint8_t { kFeed, kWork, kFetch };

  Kind kind;
  std::string name;    // Of the tensor, or of the last op's node.
  std::string ops;     // "Conv2D+BiasAdd+Relu".
  std::string kernel;  // Empty if only a run chooses it, and there is no profile.
  DeviceType device = kCpu;
  std::vector<std::string> results;  // "float32[1,56,56,64]".
  std::vector<int> sources;          // The earlier steps whose results it reads.
  std::optional<double> seconds;
};

// The plan that a session compiles for `request`, with host feeds of these shapes. Constants,
// variables and views are left out. `profile` is empty, or is of that same plan.
Result<std::vector<StepView>> ViewPlan(const std::shared_ptr<Runtime>& runtime,
                                       const Request& request, std::span<const Shape> shapes,
                                       const RunProfile& profile);

}  // namespace weir

#endif  // WEIR_SESSION_INSPECT_PLAN_VIEW_H_
