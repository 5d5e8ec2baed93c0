#include "weir/session/bind/parallel_branches.h"

#include <algorithm>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace weir {
namespace {

using Parallel = Binding::Parallel;
using Step = Binding::Step;

// Rough figures for one core, in microseconds. They decide only whether a parallel section is
// clearly faster.
constexpr double kFlopsPerMicrosecond = 80e3;
constexpr double kBytesPerMicrosecond = 30e3;
constexpr double kGrain = 4;  // Kernels give no thread less work than this.
constexpr double kSplit = 1;  // What it costs to share out a loop and wait for it.
constexpr double kStartSection =
    4;                           // That, and bringing the branches' values to other cores and back.
constexpr double kMargin = 1.2;  // For the roughness.

// The steps that a parallel section may have on each side of its first cut. It bounds the search,
// and the slots that cannot be reused.
constexpr int kReach = 64;

class BranchFinder {
 public:
  BranchFinder(Binding& binding, int threads, absl::FunctionRef<double(const Step&)> flops_of)
      : binding_(binding), steps_(binding.steps), threads_(threads), flops_of_(flops_of) {}

  void Run() && {
    FindDependencies();
    int floor = 0;  // No parallel section can begin earlier.
    for (int cut = 0; cut < std::ssize(steps_); ++cut) {
      if (!IsFree(steps_[cut])) floor = cut + 1;
      int begin = std::max(floor, cut - kReach);
      for (const int earlier : facts_[cut].follows) begin = std::max(begin, earlier + 1);
      if (begin >= cut) continue;
      Parallel section = Grow(begin, cut);
      if (!Pays(section)) continue;
      floor = section.end();
      cut = floor - 1;
      Add(std::move(section));
    }
  }

 private:
  struct Facts {
    absl::InlinedVector<int, 4> follows;  // The steps that must have finished before this begins.
    std::optional<double> time;           // On one thread.
  };

  static bool IsFree(const Step& step) {
    return step.kind == Step::Kind::kKernel && step.device == kCpu && !step.has_effect;
  }

  // A step follows those that wrote its slots, and those that read what it overwrites.
  void FindDependencies() {
    facts_.resize(steps_.size());
    std::vector<int> writers(binding_.slots.size(), kNone);
    for (int i = 0; i < std::ssize(steps_); ++i) {
      auto& follows = facts_[i].follows;
      for (const int slot : steps_[i].inputs) {
        if (slot != kNone && writers[slot] != kNone) follows.push_back(writers[slot]);
      }
      for (const int slot : steps_[i].outputs) {
        const int writer = std::exchange(writers[slot], i);
        if (writer == kNone) continue;
        follows.push_back(writer);
        for (int other = std::max(writer + 1, i - 2 * kReach); other < i; ++other) {
          if (std::ranges::count(steps_[other].inputs, slot) != 0) follows.push_back(other);
        }
      }
    }
  }

  // The schedule is depth first, so a branch is consecutive steps. One that follows nothing in the
  // parallel section starts a new branch. Any other joins the branches from the first that it
  // follows to the last into one, and the parallel section ends where that would leave no other.
  Parallel Grow(int begin, int cut) const {
    Parallel section{{begin}};
    int end = cut;
    for (; end < std::min<int64_t>(cut + kReach, std::ssize(steps_)); ++end) {
      if (!IsFree(steps_[end])) break;
      int first = end;
      for (const int earlier : facts_[end].follows) {
        if (earlier >= begin) first = std::min(first, earlier);
      }
      if (first < cut) break;
      while (section.bounds.back() > first) section.bounds.pop_back();
      if (first == end) section.bounds.push_back(end);
    }
    section.bounds.push_back(end);
    return section;
  }

  bool Pays(const Parallel& section) {
    // Bytes are known already, and often show that every step can keep all the threads busy.
    const auto is_wide = [&](const Step& step) {
      return WidthOf(step, step.cost.bytes / kBytesPerMicrosecond) == threads_;
    };
    const auto steps = steps_.subspan(section.begin(), section.end() - section.begin());
    if (std::ranges::all_of(steps, is_wide)) return false;

    double in_turn = 0;
    absl::InlinedVector<double, 8> loads(std::min(threads_, section.num_branches()), 0.0);
    for (int branch = 0; branch < section.num_branches(); ++branch) {
      double& load = *std::ranges::min_element(loads);
      for (int i = section.bounds[branch]; i < section.bounds[branch + 1]; ++i) {
        const double time = TimeOf(i);
        const int width = WidthOf(steps_[i], time);
        load += time;
        in_turn += width == 1 ? time : time / width + kSplit * steps_[i].cost.rounds;
      }
    }
    return kMargin * std::ranges::max(loads) + kStartSection < in_turn;
  }

  double TimeOf(int step) {
    std::optional<double>& time = facts_[step].time;
    if (!time) {
      time = std::max(flops_of_(steps_[step]) / kFlopsPerMicrosecond,
                      steps_[step].cost.bytes / kBytesPerMicrosecond);
    }
    return *time;
  }

  // The threads that a step can use, if it takes `time` on one.
  int WidthOf(const Step& step, double time) const {
    return static_cast<int>(std::clamp<double>(time / step.cost.rounds / kGrain, 1, threads_));
  }

  void Add(Parallel section) {
    const auto keep = [&](int slot) {
      if (slot == kNone) return;
      int& last_step = binding_.slots[slot].last_step;
      last_step = std::max(last_step, section.end() - 1);
    };
    for (int branch = 0; branch < section.num_branches(); ++branch) {
      for (int i = section.bounds[branch]; i < section.bounds[branch + 1]; ++i) {
        steps_[i].branch = branch + 1;
        std::ranges::for_each(steps_[i].inputs, keep);
        std::ranges::for_each(steps_[i].outputs, keep);
        keep(steps_[i].scratch);
      }
    }
    binding_.sections.push_back(std::move(section));
  }

  Binding& binding_;
  const std::span<Step> steps_;
  const int threads_;
  const absl::FunctionRef<double(const Step&)> flops_of_;
  std::vector<Facts> facts_;  // By step.
};

}  // namespace

void FindParallelBranches(Binding& binding, int threads,
                          absl::FunctionRef<double(const Step&)> flops_of) {
  if (threads > 1 && binding.steps.size() > 1) BranchFinder(binding, threads, flops_of).Run();
}

}  // namespace weir
