// A plan as plain data. Plan::Describe's text and the pictures are made from it, and tests read it.

#ifndef WEIR_SESSION_INSPECT_PLAN_VIEW_H_
#define WEIR_SESSION_INSPECT_PLAN_VIEW_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "weir/session/plan.h"

namespace weir {

struct Binding;
struct PlanView;
struct Program;

struct ResultView {
  DType dtype;
  Shape shape;
  std::string place;  // "arena+64", "fetch 0", "in place" or "pool". Empty until it is bound.
};

struct StepView {
  enum class Kind : uint8_t { kFeed, kWork, kFetch, kUpload, kDownload, kWait };

  Kind kind;
  std::string name;    // Of the tensor, or of the last op's node.
  std::string ops;     // "Conv2D+BiasAdd+Relu".
  std::string kernel;  // Empty if only a run chooses it, and there is no profile.
  DeviceType device = kCpu;
  std::vector<ResultView> results;
  std::vector<int> sources;  // The earlier feeds and work whose results it reads.
  std::optional<double> seconds;
  int segment = -1;                 // A feed or a fetch is in none.
  int branch = 0;                   // From 1, if it runs side by side with others.
  std::vector<PlanView> functions;  // Those that a call may run.
};

// Constants, variables, views and what Bind evaluates take no step.
struct PlanView {
  std::vector<StepView> steps;  // The feeds, what runs in its order, and the fetches.
  int segments = 0;
  // Only the first segment can be bound before a run, and only a bound one shows copies and waits.
  bool bound = false;
  size_t cpu_arena_bytes = 0;
  std::optional<size_t> gpu_arena_bytes;
  Status fault;  // Of a function that can only fail.
};

// `binding` is that of the first segment for feeds of these `shapes`, or null. `profile` is empty,
// or is of this program.
PlanView ViewProgram(const Program& program, const Binding* binding, std::span<const Shape> shapes,
                     const RunProfile& profile);

std::string Describe(const PlanView& plan);

struct [[gnu::visibility("hidden")]] PlanAccess {
  static Result<PlanView> View(const Plan& plan, const std::vector<Shape>& shapes,
                               const RunProfile& profile = {});
};

}  // namespace weir

#endif  // WEIR_SESSION_INSPECT_PLAN_VIEW_H_
