#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "weir/session/bind/binding.h"

namespace weir {
namespace {

using Step = Binding::Step;

// The host gets through this much in about the time that it costs to stop the GPU. A heavier step
// stays where it is, and so runs beside the kernels that were queued before it.
constexpr double kLightBytes = 256 << 10;

class StepSorter {
 public:
  explicit StepSorter(Binding& binding)
      : binding_(binding), steps_(binding.steps), phases_(steps_.size(), kMiddle) {}

  void Run() && {
    FindDependencies();
    FindEarly();
    FindLate();
    Reorder();
    SetLifetimes();
  }

 private:
  enum Phase : uint8_t { kEarly, kMiddle, kLate };

  static bool IsKernelOn(DeviceType device, const Step& step) {
    return step.prepared != nullptr && step.device == device;
  }

  static bool IsLight(const Step& step) {
    return step.kind == Step::Kind::kKernel && step.device == kCpu &&
           step.cost.bytes <= kLightBytes;
  }

  bool Committed(int step) const {
    return binding_.commit_step != kNone && step >= binding_.commit_step;
  }

  // A step follows those that wrote its slots, those that read what it overwrites, and the effect
  // before its own. An update has none but on its slots.
  void FindDependencies() {
    follows_.resize(steps_.size());
    std::vector<int> writers(binding_.slots.size(), kNone);
    std::vector<Step::Slots> readers(binding_.slots.size());
    int last_effect = kNone;
    for (int i = 0; i < std::ssize(steps_); ++i) {
      const auto follow = [&](int earlier) {
        if (earlier != kNone && earlier != i) follows_[i].push_back(earlier);
      };
      for (const int slot : steps_[i].inputs) {
        if (slot == kNone) continue;
        follow(writers[slot]);
        readers[slot].push_back(i);
      }
      for (const int output : steps_[i].outputs) {
        for (const int slot : {output, binding_.slots[output].reuses}) {
          if (slot == kNone) continue;
          follow(std::exchange(writers[slot], i));
          std::ranges::for_each(readers[slot], follow);
          readers[slot].clear();
        }
      }
      if (steps_[i].has_effect && !steps_[i].updates) follow(std::exchange(last_effect, i));
    }
  }

  // What the GPU's first kernel comes after already, and what can join that.
  void FindEarly() {
    bool gpu_started = false;
    for (int i = 0; i < std::ssize(steps_); ++i) {
      const Step& step = steps_[i];
      gpu_started |= IsKernelOn(kGpu, step);
      const bool movable = !step.prepared || (IsLight(step) && !(step.updates && Committed(i)));
      const auto is_early = [&](int earlier) { return phases_[earlier] == kEarly; };
      if (!gpu_started || (movable && std::ranges::all_of(follows_[i], is_early))) {
        phases_[i] = kEarly;
      }
    }
  }

  // What no kernel of the GPU needs. A step that may fail must stay before the commit step.
  void FindLate() {
    std::vector<bool> needed(steps_.size());
    for (int i = static_cast<int>(steps_.size()) - 1; i >= 0; --i) {
      if (phases_[i] == kEarly) continue;
      const bool may_wait = binding_.commit_step == kNone || Committed(i);
      const bool movable =
          steps_[i].kind == Step::Kind::kDownload || (IsLight(steps_[i]) && may_wait);
      if (movable && !needed[i]) {
        phases_[i] = kLate;
      } else {
        for (const int earlier : follows_[i]) needed[earlier] = true;
      }
    }
  }

  void Reorder() {
    std::vector<int> order(steps_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](int step) { return phases_[step]; });
    std::vector<Step> sorted;
    sorted.reserve(steps_.size() + 1);
    int commit_step = kNone;
    bool downloading = false, unchecked = false;
    for (const int i : order) {
      Step& step = steps_[i];
      // The host updates nothing while the GPU may yet find a bad value.
      if (IsKernelOn(kCpu, step) && (downloading || (unchecked && step.updates))) {
        sorted.push_back({.kind = Step::Kind::kWait});
        downloading = unchecked = false;
      }
      downloading |= step.kind == Step::Kind::kDownload;
      unchecked |= IsKernelOn(kGpu, step);
      if (commit_step == kNone && step.updates && Committed(i)) {
        commit_step = static_cast<int>(sorted.size());
      }
      sorted.push_back(std::move(step));
    }
    steps_ = std::move(sorted);
    binding_.commit_step = commit_step;
  }

  void SetLifetimes() {
    std::vector<bool> seen(binding_.slots.size());
    for (Binding::Slot& slot : binding_.slots) slot.first_step = slot.last_step = 0;
    for (int i = 0; i < std::ssize(steps_); ++i) {
      const auto use = [&](int number) {
        if (number == kNone) return;
        Binding::Slot& slot = binding_.slots[number];
        if (!seen[number]) slot.first_step = i;
        seen[number] = true;
        slot.last_step = std::max(slot.last_step, i);
      };
      std::ranges::for_each(steps_[i].inputs, use);
      std::ranges::for_each(steps_[i].outputs, use);
      use(steps_[i].scratch);
      if (steps_[i].kind == Step::Kind::kUpload) {
        binding_.slots[steps_[i].inputs[0]].last_step = Binding::Slot::kUntilTheEnd;
      }
    }
  }

  Binding& binding_;
  std::vector<Step>& steps_;
  std::vector<Phase> phases_;
  std::vector<Step::Slots> follows_;  // By step, those that must have come before it.
};

}  // namespace

void GatherGpuKernels(Binding& binding) { StepSorter(binding).Run(); }

}  // namespace weir
