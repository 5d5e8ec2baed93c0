#ifndef WEIR_OPS_TUNE_CANDIDATE_SET_H_
#define WEIR_OPS_TUNE_CANDIDATE_SET_H_

#include <optional>
#include <string>
#include <vector>

#include "weir/core/device.h"
#include "weir/core/search_space.h"
#include "weir/ops/tune/workload.h"

namespace weir::tune {

// A problem's ops and operands, but not their params.
std::string TextOf(const Problem& problem);

// One of a device's candidates, or one of its variants. The default is the cost rule's choice.
struct Choice {
  auto operator<=>(const Choice&) const = default;

  int candidate = 0;
  std::optional<Setting> setting;
};

// What a device offers for a problem. It refers to all three of Of's arguments.
class CandidateSet {
 public:
  // There is one if the problem has a workload, and the cost rule chose a kernel of Weir's own that
  // has variants, or its twin. A twin has none, and its name begins with that kernel's.
  static std::optional<CandidateSet> Of(const Chip& chip, const Problem& problem,
                                        const Candidates& offered);

  const Chip& chip() const { return chip_; }
  const Problem& problem() const { return problem_; }
  const Candidates& offered() const { return offered_; }
  const Workload& workload() const { return workload_; }

  // Not if it takes no longer than choosing would, nor if it is folded and so runs only once.
  bool WorthTuning() const;

  // Nor if the rule chose a twin. That keeps its weights in a form of its own, and a choice that
  // changed with the rows would keep both forms.
  bool WorthPredicting() const { return WorthTuning() && tunable_ == 0; }

  // That of the rule's choice, or of its twin.
  const SearchSpace& space() const { return SpaceOf({tunable_}); }

  // Every valid setting of every candidate that has variants.
  std::vector<Choice> AllChoices() const;

  const SearchSpace& SpaceOf(const Choice& choice) const {
    return offered_[choice.candidate].variants->space;
  }
  std::string NameOf(const Choice& choice) const;
  Candidate CandidateOf(const Choice& choice) const;

  // The workload, and the kernels with their versions. They determine the choices.
  std::string Summary() const;

  // The chip, the summary, every op and operand of the problem, and every candidate.
  std::string Key() const;

 private:
  CandidateSet(const Chip& chip, const Problem& problem, const Candidates& offered, int tunable,
               const Workload& workload)
      : chip_(chip), problem_(problem), offered_(offered), tunable_(tunable), workload_(workload) {}

  const Chip& chip_;
  const Problem& problem_;
  const Candidates& offered_;
  int tunable_;  // The rule's choice, or the candidate that it is a twin of.
  Workload workload_;
};

}  // namespace weir::tune

#endif  // WEIR_OPS_TUNE_CANDIDATE_SET_H_
