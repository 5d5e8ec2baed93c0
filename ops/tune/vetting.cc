#include "weir/ops/tune/vetting.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <unordered_map>

#include "absl/strings/str_join.h"
#include "weir/core/errors.h"
#include "weir/ops/fused/flops.h"
#include "weir/ops/geometry/attention.h"
#include "weir/ops/geometry/product.h"
#include "weir/ops/geometry/window_signature.h"
#include "weir/ops/tune/trial.h"
#include "weir/ops/tune/tuner.h"
#include "weir/ops/tune/warning.h"

namespace weir::tune {
namespace {

// A smaller problem takes no longer than its launch, whoever's kernel it is.
constexpr double kLeastFlops = 100'000;

// Each further setting of Weir's own kernel may take a second to compile.
constexpr int kOwnContenders = 3;

bool IsLibrary(const Candidate& candidate) { return candidate.cost == Cost::kLibrary; }

// What the shapes do not show.
std::string ParamsText(const Problem& problem) {
  std::string text;
  if (SignatureOf(problem.op()) != nullptr) {
    const WindowGeometry geometry = GeometryOf(problem);
    for (const Sweep& axis : {geometry.height, geometry.width}) {
      absl::StrAppend(&text, axis.stride, " ", axis.dilation, " ", axis.pad_before, " ");
    }
  } else if (problem.op().starts_with("_Attention")) {
    const AttentionGeometry geometry(problem);
    for (const auto& factor : geometry.factors)
      absl::StrAppend(&text, absl::StrJoin(factor.strides, ","), " ");
    absl::StrAppend(&text, absl::StrJoin(geometry.result.strides, ","));
    for (const auto [kind, fill] : problem.params<AttentionParams>().steps)
      absl::StrAppend(&text, " ", int{kind}, " ", fill);
  } else {
    const auto [transpose_a, transpose_b] = problem.params<MatMulOptions>();
    absl::StrAppend(&text, transpose_a, transpose_b);
  }
  return text;
}

class Vetter {
 public:
  Vetter(Device& device, std::shared_ptr<Device> judge, Precision precision)
      : device_(device), judge_(std::move(judge)), precision_(precision) {}

  // Empty if no candidate could be shown to be right.
  std::string Winner(const Problem& problem, const Candidates& offered) {
    const std::string key = KeyOf(problem, offered);
    // Two races at once would slow each other, and the second may find the first's winner.
    static std::mutex one_at_a_time;
    const std::scoped_lock lock(one_at_a_time);
    if (const auto found = known_.find(key); found != known_.end()) return found->second;
    std::optional<std::string> winner = winners_.Read(key);
    if (!winner) {
      const Result<std::string> raced = Race(problem, offered);
      if (!raced.ok()) return {};  // With more memory or more time it may go better.
      winner = *raced;
      if (const Status kept = winners_.Write(key, *winner); !kept.ok()) {
        WarnOnce(
            absl::StrCat("the fastest kernels will be measured again next time: ", kept.message()));
      }
    }
    constexpr size_t kMostKnown = 4096;
    if (known_.size() == kMostKnown) known_.clear();
    return known_[key] = *winner;
  }

 private:
  std::string KeyOf(const Problem& problem, const Candidates& offered) const {
    std::string key = absl::StrCat(device_.chip().architecture, " ", problem.factors, "\n",
                                   TextOf(problem), ParamsText(problem));
    for (const Candidate* contender : Contenders(offered))
      absl::StrAppend(&key, "\n", contender->name);
    return key;
  }

  // The libraries come first, as a slower rival is then timed only roughly.
  static std::vector<const Candidate*> Contenders(const Candidates& offered) {
    std::vector<const Candidate*> contenders;
    for (int own = 0; const Candidate& candidate : offered) {
      if (IsLibrary(candidate) || ++own <= kOwnContenders) contenders.push_back(&candidate);
    }
    std::ranges::stable_partition(contenders,
                                  [](const Candidate* each) { return IsLibrary(*each); });
    return contenders;
  }

  Result<std::string> Race(const Problem& problem, const Candidates& offered) const {
    WEIR_ASSIGN_OR_RETURN(Trial trial,
                          Trial::For(device_, *judge_, problem, offered.front(), precision_));
    std::string winner;
    double best = INFINITY;
    for (const Candidate* contender : Contenders(offered)) {
      const Result<double> seconds = trial.Time(*contender, best);
      if (IsTemporary(seconds.status())) return seconds.status();
      if (seconds.status().code() == StatusCode::kDataLoss) {
        WarnOnce(absl::StrCat(contender->name, " is passed over for ", problem.op(), ": ",
                              seconds.status().message()));
      }
      if (!seconds.ok() || *seconds >= best) continue;
      best = *seconds;
      winner = contender->name;
    }
    return winner;
  }

  Device& device_;
  const std::shared_ptr<Device> judge_;
  const Precision precision_;
  const DiskCache winners_{CacheFolder("winners")};
  std::unordered_map<std::string, std::string> known_;
};

}  // namespace

std::shared_ptr<Device> Vetted(std::shared_ptr<Device> device, std::shared_ptr<Device> judge,
                               Precision precision, Tuning tuning) {
  auto vetter = std::make_shared<Vetter>(*device, std::move(judge), precision);
  return Amended(std::move(device), [vetter, tuning](const Problem& problem, Candidates& offered) {
    if (std::ranges::none_of(offered, IsLibrary)) return;
    const bool races = tuning != Tuning::kOff && CountFlops(problem) >= kLeastFlops;
    const std::string winner = races ? vetter->Winner(problem, offered) : "";
    std::erase_if(offered,
                  [&](const Candidate& each) { return IsLibrary(each) && each.name != winner; });
    std::ranges::stable_partition(offered,
                                  [&](const Candidate& each) { return each.name == winner; });
  });
}

}  // namespace weir::tune
