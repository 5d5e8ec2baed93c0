#ifndef WEIR_GENERATE_SAMPLER_H_
#define WEIR_GENERATE_SAMPLER_H_

#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include "weir/generate/generator.h"

namespace weir {

// Chooses the tokens of one continuation. It allocates nothing once it is made.
class Sampler {
 public:
  static Status Check(const GenerateOptions& options);

  Sampler(const GenerateOptions& options, int64_t vocabulary, std::span<const int64_t> prompt);

  // `likeliest` is the first of the greatest logits.
  Result<int64_t> Choose(std::span<const float> logits, int64_t likeliest);

 private:
  struct Candidate {
    float score;  // A logit, and later a weight.
    int64_t token;
  };

  bool is_plain() const { return options_.temperature == 0 && options_.repetition_penalty == 1; }
  int64_t Draw(std::span<Candidate> candidates);

  const GenerateOptions& options_;
  std::mt19937_64 random_;
  std::vector<bool> seen_;
  std::vector<Candidate> candidates_;
};

}  // namespace weir

#endif  // WEIR_GENERATE_SAMPLER_H_
