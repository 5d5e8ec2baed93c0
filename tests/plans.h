// What a plan's steps are, and the ways to run a graph that it can be compared with.

#ifndef WEIR_TESTS_PLANS_H_
#define WEIR_TESTS_PLANS_H_

#include <gmock/gmock.h>

#include <functional>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "weir/session/inspect/plan_view.h"
#include "weir/session/session.h"

namespace weir {

// It throws if the plan does not take feeds of these shapes.
PlanView ViewOf(const Plan& plan, const std::vector<Shape>& shapes);
void PrintTo(const PlanView& plan, std::ostream* out);

// The ops of each kernel or host step, in order. Those of a call's functions follow the call.
std::vector<std::string> OpsIn(const PlanView& plan);

struct StepPattern {
  testing::Matcher<const std::string&> op = testing::_;      // One of its ops, or all as "A+B".
  testing::Matcher<const std::string&> kernel = testing::_;  // With or without its settings.
  std::optional<DeviceType> device;
  std::optional<int> branch;
  StepView::Kind kind = StepView::Kind::kWork;
};

// These look in functions too.
int CountSteps(const PlanView& plan, const StepPattern& pattern);
testing::Matcher<const PlanView&> HasStep(const StepPattern& pattern);
testing::Matcher<const PlanView&> HasNoStep(const StepPattern& pattern);
testing::Matcher<const PlanView&> HasSteps(int count, const StepPattern& pattern = {});

// It runs one op at a time on one thread, each with its last candidate, which is plain loops where
// the op has those. No kernel takes NCHW, so that one rule stays. It has no other.
Session ReferenceSession(const Graph& graph);

// Its CPU has no op that has a decomposition, so what rules recognise is taken apart again.
Session DecomposingSession(const Graph& graph);

// Calls `run` with the kernels confined to "sse2", "avx2" and "avx512" in turn, as far as this
// machine has them. It throws if that is none. Only kernels for bytes have a use for VNNI.
void ForEachInstructionSet(const std::function<void(const std::string& name)>& run,
                           bool with_vnni = false);

}  // namespace weir

#endif  // WEIR_TESTS_PLANS_H_
