#ifndef WEIR_TOOLS_TUNING_SUBJECT_H_
#define WEIR_TOOLS_TUNING_SUBJECT_H_

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "weir/ops/tune/candidate_set.h"
#include "weir/session/runtime/backend.h"

namespace weir::tune {

// A problem on a device that has no tuner, with all that its candidate set refers to.
struct Subject {
  Subject(std::shared_ptr<Device> untuned, Problem given)
      : device(std::move(untuned)), problem(std::move(given)) {}
  Subject(const Subject&) = delete;

  const std::shared_ptr<Device> device;
  const Problem problem;
  const Chip chip = device->chip();
  const Candidates offered = device->CandidatesFor(problem);
  const std::optional<CandidateSet> candidate_set = CandidateSet::Of(chip, problem, offered);
};

// A problem with that workload. Its constants are random, and are made when they are needed.
Result<Problem> ProblemOf(const Workload& workload);

// The device of `options`, with no tuner.
Result<std::shared_ptr<Device>> OpenUntuned(SessionOptions options);

// A session with no tuner that adds to `layers` each new problem that is worth tuning, as it is
// bound. One thread may use it.
Session RecordingSession(const Graph& graph, SessionOptions options,
                         std::vector<std::unique_ptr<Subject>>& layers);

}  // namespace weir::tune

#endif  // WEIR_TOOLS_TUNING_SUBJECT_H_
