#include "weir/ops/tune/candidate_set.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace weir::tune {

std::string TextOf(const Problem& problem) {
  std::string text;
  for (const Operation& operation : problem.operations) {
    absl::StrAppend(&text, operation.op, "(", absl::StrJoin(operation.inputs, " "), ") ");
  }
  for (const Operand& operand : problem.operands) {
    absl::StrAppend(&text, operand.constant ? "const " : "", operand.dtype, operand.shape, " ");
  }
  return text;
}

std::optional<CandidateSet> CandidateSet::Of(const Chip& chip, const Problem& problem,
                                             const Candidates& offered) {
  if (offered.empty()) return std::nullopt;
  const bool is_twin =
      offered.size() > 1 && !offered[0].variants && offered[0].name.starts_with(offered[1].name);
  const int tunable = is_twin ? 1 : 0;
  const Variants* variants = offered[tunable].variants.get();
  if (variants == nullptr || variants->space.is_library) return std::nullopt;
  // Another candidate would widen them in memory.
  const auto is_encoded = [](const Operand& operand) {
    return operand.constant != nullptr && operand.constant->encoding() != nullptr;
  };
  if (std::ranges::any_of(problem.operands, is_encoded)) return std::nullopt;
  const std::optional<Workload> workload = Workload::Of(problem, chip.threads);
  if (!workload) return std::nullopt;
  return CandidateSet(chip, problem, offered, tunable, *workload);
}

bool CandidateSet::WorthTuning() const {
  constexpr double kLeastMultiplyAdds = 500'000;  // About 10 µs.
  const bool folded =
      problem_.input(0).constant != nullptr && problem_.input(1).constant != nullptr;
  return workload_.multiply_adds() >= kLeastMultiplyAdds && !folded;
}

std::vector<Choice> CandidateSet::AllChoices() const {
  std::vector<Choice> choices;
  for (int i = 0; i < std::ssize(offered_); ++i) {
    const Variants* variants = offered_[i].variants.get();
    if (variants == nullptr) continue;
    for (const Setting& setting : variants->space.Settings()) {
      if (variants->takes(setting)) choices.push_back({i, setting});
    }
  }
  return choices;
}

std::string CandidateSet::NameOf(const Choice& choice) const {
  return choice.setting ? SpaceOf(choice).NameOf(*choice.setting) : offered_[choice.candidate].name;
}

Candidate CandidateSet::CandidateOf(const Choice& choice) const {
  const Candidate& candidate = offered_[choice.candidate];
  if (!choice.setting) return candidate;
  return {NameOf(choice), [variants = candidate.variants, setting = *choice.setting] {
            return variants->prepare(setting);
          }};
}

std::string CandidateSet::Summary() const {
  std::string text = workload_.ToString();
  for (int i = 0; i < std::ssize(offered_); ++i) {
    if (const Variants* variants = offered_[i].variants.get()) {
      absl::StrAppend(&text, "\n", i, " ", variants->space.kernel, " ", variants->space.version);
    }
  }
  return text;
}

std::string CandidateSet::Key() const {
  std::string key =
      absl::StrCat(chip_.architecture, " ", chip_.name, "\n", Summary(), "\n", TextOf(problem_));
  absl::StrAppend(&key, "expiring ", absl::StrJoin(problem_.expiring, " "), "\n");
  for (const Candidate& candidate : offered_) absl::StrAppend(&key, candidate.name, "\n");
  return key;
}

}  // namespace weir::tune
