#include "weir/generate/sampler.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "weir/core/errors.h"

namespace weir {

Status Sampler::Check(const GenerateOptions& options) {
  if (options.max_tokens < 0 || options.top_k < 0)
    return InvalidArgument("max_tokens and top_k cannot be negative");
  if (!std::isfinite(options.temperature) || options.temperature < 0)
    return InvalidArgument("the temperature is ", options.temperature,
                           " but must be finite and not negative");
  if (std::isnan(options.top_p) || options.top_p <= 0 || options.top_p > 1)
    return InvalidArgument("top_p is ", options.top_p, " but must be in (0, 1]");
  if (!std::isfinite(options.repetition_penalty) || options.repetition_penalty <= 0)
    return InvalidArgument("the repetition penalty is ", options.repetition_penalty,
                           " but must be finite and above 0");
  return {};
}

Sampler::Sampler(const GenerateOptions& options, int64_t vocabulary,
                 std::span<const int64_t> prompt)
    : options_(options),
      random_(options.seed),
      seen_(vocabulary),
      candidates_(is_plain() ? 0 : vocabulary) {
  for (const int64_t token : prompt) {
    if (0 <= token && token < vocabulary) seen_[token] = true;
  }
}

Result<int64_t> Sampler::Choose(std::span<const float> logits, int64_t likeliest) {
  if (!std::isfinite(logits[likeliest]))
    return InvalidArgument("the model's greatest logit is ", logits[likeliest]);
  if (is_plain()) return likeliest;
  const float penalty = options_.repetition_penalty;
  for (int64_t token = 0; token < std::ssize(logits); ++token) {
    const float logit = logits[token];
    if (std::isnan(logit))
      return InvalidArgument("the model's logit for the token ", token, " is NaN");
    candidates_[token] = {!seen_[token] ? logit
                          : logit > 0   ? logit / penalty
                                        : logit * penalty,
                          token};
  }
  const int64_t token = options_.temperature == 0
                            ? std::ranges::max_element(candidates_, {}, &Candidate::score)->token
                            : Draw(candidates_);
  seen_[token] = true;
  return token;
}

int64_t Sampler::Draw(std::span<Candidate> candidates) {
  const auto likelier = [](const Candidate& a, const Candidate& b) {
    return std::tie(b.score, a.token) < std::tie(a.score, b.token);
  };
  if (0 < options_.top_k && options_.top_k < std::ssize(candidates)) {
    std::ranges::partial_sort(candidates, candidates.begin() + options_.top_k, likelier);
    candidates = candidates.first(options_.top_k);
  }
  const float top = std::ranges::max(candidates, {}, &Candidate::score).score;
  double total = 0;
  for (Candidate& candidate : candidates) {
    candidate.score = std::exp((candidate.score - top) / options_.temperature);
    total += candidate.score;
  }
  if (options_.top_p < 1) {
    // Those below this weight come to less than 1 - top_p together, so they need no sorting.
    const double least = total * (1 - options_.top_p) / static_cast<double>(candidates.size());
    const auto rest = std::ranges::partition(
        candidates, [&](const Candidate& candidate) { return candidate.score >= least; });
    std::sort(candidates.begin(), rest.begin(), likelier);
    const double wanted = total * options_.top_p;
    auto end = candidates.begin();
    for (total = 0; end != rest.begin() && total < wanted; ++end) total += end->score;
    candidates = {candidates.begin(), end};
  }
  // The standard leaves its own distributions to each library, and a seed must mean the same in
  // all.
  double left = std::ldexp(static_cast<double>(random_() >> 11), -53) * total;
  for (const Candidate& candidate : candidates) {
    left -= candidate.score;
    if (left < 0) return candidate.token;
  }
  return std::ranges::max(candidates, {}, &Candidate::score).token;
}

}  // namespace weir
