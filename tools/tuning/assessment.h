#ifndef WEIR_TOOLS_TUNING_ASSESSMENT_H_
#define WEIR_TOOLS_TUNING_ASSESSMENT_H_

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "weir/ops/tune/predictor.h"
#include "weir/tools/tuning/subject.h"

namespace weir::tune {

// How well a predictor does on one problem.
struct Assessment {
  // The subject has a candidate set, which the predictor knows. A `search` times every choice.
  static Result<Assessment> Of(const Subject& subject, const Predictor& predictor, bool search);

  Workload workload;
  size_t choices = 0;
  std::string prediction;
  double seconds_to_predict = 0;  // With the predictor in whatever cache it was.

  // The seconds of a run. These are timed afresh, so that no lucky run counts for a winner.
  double predicted = 0;
  double ruled = 0;
  std::optional<double> library;
  std::optional<double> measured;  // The best of the shortlist, and of all, if there was a search.
  std::optional<double> searched;

  struct Speeds {
    double predicted;
    double measured;
  };
  std::vector<Speeds> gflops;  // Of each choice in the search.
};

// The geometric mean of the values that `of` gives. NaN if there are none.
double GeometricMean(std::span<const Assessment> assessments,
                     absl::FunctionRef<std::optional<double>(const Assessment&)> of);

// A few lines on the prediction, the shortlist and the rule, beside the search.
std::string Summary(std::span<const Assessment> assessments);

}  // namespace weir::tune

#endif  // WEIR_TOOLS_TUNING_ASSESSMENT_H_
