// Attention and its gradient as products, with a kernel for the scores between them. q, k and v are
// read where they lie.

#include <algorithm>

#include "absl/strings/substitute.h"
#include "weir/ops/cuda/families.h"
#include "weir/ops/cuda/formulas.h"
#include "weir/ops/cuda/gemm.h"
#include "weir/ops/cuda/reduce.h"
#include "weir/ops/cuda/rows.h"
#include "weir/ops/cuda/vendor/offers.h"
#include "weir/ops/geometry/attention.h"
#include "weir/ops/geometry/axes.h"

namespace weir::cuda {
namespace {

class AttentionBuilder {
 public:
  AttentionBuilder(Sequence& sequence, const Problem& problem, Math math)
      : sequence_(sequence),
        problem_(problem),
        params_(problem.params<AttentionParams>()),
        g_(problem),
        batch_(AxesOf(g_.sizes, 0, g_.sizes.rank() - 2)),
        math_(math) {}

  void AddForward() {
    const Scores weights = Weights();
    Multiply(weights.matrices(), Factor(2), At(Array::Output(problem_), g_.result), g_.queries,
             g_.keys, g_.columns);
  }

  void AddGradient() {
    const Scores weights = Weights();
    const Matrices dy =
        At(Converted(sequence_, Array::Input(problem_, 3), FactorsOf(math_)), g_.result);
    const Scores d_weights = NewScores(kFloat32, g_.keys);
    Multiply(dy, Factor(2).Transposed(), d_weights.matrices(), g_.queries, g_.columns, g_.keys);

    Chain chain(weights.shape);
    const std::string weight = weights.In(chain), slope = d_weights.In(chain);
    Chain terms = chain;
    terms.Let("float", absl::StrCat(weight, " * ", slope));
    std::vector<bool> keys(weights.shape.rank());
    keys.back() = true;
    const Scores means = NewScores(kFloat32, 1);
    AddReduction(sequence_, "SumReducer<float>", terms, keys, means.array);
    std::string value =
        chain.Let("float", absl::Substitute("($0 - $1) * $2 * $3", slope, means.In(chain), weight,
                                            chain.Number(params_.scale)));
    for (int i = g_.first_mask; i < problem_.num_inputs; ++i) {
      value = chain.Let("float", absl::Substitute("$0 ? $1 : 0", Mask(chain, i), value));
    }
    const Scores d_scores = NewScores(FactorsOf(math_), g_.keys);
    AddMap(sequence_, chain, d_scores.array);

    const auto slope_of = [&](int i) { return At(Array::Output(problem_, i), g_.factors[i]); };
    Multiply(d_scores.matrices(), Factor(1).Transposed(), slope_of(0), g_.queries, g_.keys,
             g_.depth);
    Multiply(d_scores.matrices().Transposed(), Factor(0), slope_of(1).Transposed(), g_.keys,
             g_.queries, g_.depth);
    Multiply(weights.matrices().Transposed(), dy, slope_of(2), g_.keys, g_.queries, g_.columns);
  }

 private:
  // Dense, with a row for each query.
  struct Scores {
    Matrices matrices() const { return At(array, {StridesOf(shape)}); }
    std::string In(Chain& chain) const { return chain.Read(array, shape); }

    Array array;
    Shape shape;
  };

  static Matrices At(const Array& array, const AttentionGeometry::Matrices& where) {
    const std::vector<int64_t>& strides = where.strides;
    return {array,
            strides.end()[-2],
            strides.back(),
            {strides.begin(), strides.end() - 2},
            where.start};
  }

  Matrices Factor(int i) {
    if (!factors_[i])
      factors_[i] = Converted(sequence_, Array::Input(problem_, i), FactorsOf(math_));
    return At(factors_[i], g_.factors[i]);
  }

  std::string Mask(Chain& chain, int input) const {
    return chain.Read(Array::Input(problem_, input), problem_.input(input).shape);
  }

  Shape ScoresShape(int64_t width) const { return Joined(batch_, {g_.queries, width}); }

  Scores NewScores(DType dtype, int64_t width) {
    const Shape shape = ScoresShape(width);
    return {sequence_.Scratch(dtype, shape.num_elements()), shape};
  }

  void Multiply(const Matrices& a, const Matrices& b, const Matrices& result, int64_t rows,
                int64_t depth, int64_t columns) {
    if (result.array.count == 0) return;
    AddGemm(sequence_, {math_, static_cast<int>(rows), static_cast<int>(depth),
                        static_cast<int>(columns), a, b, result, batch_});
  }

  // The scores after all their steps, as the second product reads them.
  Scores Weights() {
    const Scores scores = NewScores(kFloat32, g_.width);
    Multiply(Factor(0), Factor(1), scores.matrices(), g_.queries, g_.depth, g_.width);

    const auto softmax = std::ranges::find(params_.steps, ScoreStep::kSoftmax, &ScoreStep::kind);
    const std::span<const ScoreStep> before(params_.steps.begin(), softmax);
    std::span<const ScoreStep> after(softmax + 1, params_.steps.end());
    const bool zero_nan = !after.empty() && after[0].kind == ScoreStep::kZeroNan;
    if (zero_nan) after = after.subspan(1);

    int64_t width = g_.width;
    for (int i = 0; i < std::ranges::count_if(before, &ScoreStep::reads_input); ++i) {
      const Shape& mask = problem_.input(g_.first_mask + i).shape;
      if (mask.rank() > 0 && mask.sizes().back() != 1) width = g_.keys;
    }
    int input = g_.first_mask;
    Chain logits(ScoresShape(width));
    const std::string raw = scores.In(logits);
    Apply(before, logits,
          logits.Let("float", absl::Substitute("Times($0, $1)", raw, logits.Number(params_.scale))),
          input);
    Scores shares = NewScores(after.empty() ? FactorsOf(math_) : kFloat32, width);
    AddSoftmax(sequence_, logits, zero_nan, shares.array);
    if (after.empty()) return shares;

    Scores weights = NewScores(FactorsOf(math_), g_.keys);
    Chain rest(weights.shape);
    Apply(after, rest, shares.In(rest), input);
    AddMap(sequence_, rest, weights.array);
    return weights;
  }

  void Apply(std::span<const ScoreStep> steps, Chain& chain, std::string value, int& input) const {
    for (const ScoreStep& step : steps) {
      const std::string mask = step.reads_input() ? Mask(chain, input++) : "";
      const std::string_view formula = step.kind == ScoreStep::kAdd        ? "$0 + $1"
                                       : step.kind == ScoreStep::kMultiply ? "Times($0, $1)"
                                       : step.kind == ScoreStep::kSelect   ? "$1 ? $0 : $2"
                                                                           : "$0 != $0 ? 0 : $0";
      value = chain.Let("float", absl::Substitute(formula, value, mask, Literal(step.fill)));
    }
  }

  Sequence& sequence_;
  const Problem& problem_;
  const AttentionParams& params_;
  const AttentionGeometry g_;
  const Shape batch_;
  const Math math_;
  std::array<Array, 3> factors_;
};

template <void (AttentionBuilder::*kAdd)()>
Candidates OfferAttention(const Problem& problem, const GpuContext& context) {
  const AttentionGeometry g(problem);
  const bool has_terms = g.sizes.num_elements() > 0 && g.keys > 0;
  const int64_t scores =
      has_terms ? Shape{g.sizes.num_elements() / g.columns, g.keys}.num_elements() : 0;
  const auto build = [=, &problem, math = context.MathOf(problem)](Sequence& sequence) {
    if (scores == kAny || scores > kMaxElements)
      return sequence.Fail(TooLarge("attention's scores"));
    if (has_terms) return (AttentionBuilder(sequence, problem, math).*kAdd)();
    for (int i = 0; i < problem.num_outputs(); ++i) sequence.Clear(Array::Output(problem, i));
  };
  Candidates candidates = {CandidateOf("weir:attention", problem, context.gpu, build)};
  if (has_terms) OfferCudnnAttention(problem, context, candidates);
  return candidates;
}

// The products write only matrices whose columns are adjacent, and add up no batch.
bool WritesRowsOfHeads(const Problem& problem) {
  const auto& params = problem.params<AttentionParams>();
  const auto selects = [](const ScoreStep& step) { return step.kind == ScoreStep::kSelect; };
  if (params.broadcasts || !std::all_of(params.steps.begin(), params.steps.end() - 1, selects))
    return false;
  const auto& [q, k, v] = params.factors;
  const int64_t last = std::ssize(q.axes) - 1;
  return GivesSingles(problem) && q.axes.back() == last && k.axes.end()[-2] == last &&
         v.axes.back() == last;
}

constexpr GpuKernels kAttentionRows[] = {
    {"_Attention",
     GivesSingles,
     OfferAttention<&AttentionBuilder::AddForward>,
     false,
     {Narrowing::kRounds, 3}},
    {"_AttentionGrad",
     WritesRowsOfHeads,
     OfferAttention<&AttentionBuilder::AddGradient>,
     false,
     {Narrowing::kRounds, 4}},
};

}  // namespace

std::span<const GpuKernels> AttentionKernels() { return kAttentionRows; }

}  // namespace weir::cuda
