#ifndef WEIR_OPS_TUNE_STOPWATCH_H_
#define WEIR_OPS_TUNE_STOPWATCH_H_

#include <map>
#include <optional>
#include <random>
#include <span>
#include <vector>

#include "weir/ops/tune/candidate_set.h"
#include "weir/ops/tune/timing_harness.h"

namespace weir::tune {

// Times a candidate set's choices in turns, so that a machine's drift affects them alike.
class Stopwatch {
 public:
  // Both outlive it.
  static Result<Stopwatch> For(Device& device, const CandidateSet& candidate_set);

  // For each choice, the mean of the faster half of `rounds` runs, in seconds. It is infinite for
  // one that fails, and, with a warning, for one whose results are not those of the rule's choice.
  std::vector<double> Time(std::span<const Choice> choices, int rounds);

  // Fewer and fewer are timed more and more often. It is the rule's choice if all fail.
  Choice Fastest(std::vector<Choice> choices);

  // Whether a choice could not be timed for want of memory.
  bool starved() const { return starved_; }

 private:
  Stopwatch(const CandidateSet& candidate_set, TimingHarness harness)
      : candidate_set_(candidate_set), harness_(std::move(harness)) {}

  double TimeOnce(const Choice& choice);
  bool Agrees(const Tensor& output) const;

  const CandidateSet& candidate_set_;
  TimingHarness harness_;
  std::map<Choice, std::optional<TimingHarness::Mounted>>
      mounted_;  // Nothing for one that has failed.
  std::vector<float> expected_;
  float tolerance_ = 0;
  bool starved_ = false;
  std::minstd_rand random_;
};

// The `count` choices with the fewest seconds, the fastest first.
std::vector<Choice> Leaders(std::span<const Choice> choices, std::span<const double> seconds,
                            size_t count);

}  // namespace weir::tune

#endif  // WEIR_OPS_TUNE_STOPWATCH_H_
