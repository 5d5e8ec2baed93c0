// The match starts at the second product, and follows the scores back to the first.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "weir/ops/fused/transformer.h"
#include "weir/ops/geometry/axes.h"
#include "weir/ops/logic.h"
#include "weir/ops/matmul.h"
#include "weir/ops/repeat.h"
#include "weir/ops/reshape.h"
#include "weir/ops/rewrites/algebra.h"
#include "weir/ops/rewrites/match.h"
#include "weir/ops/rewrites/positions.h"
#include "weir/ops/rewrites/recognise/rules.h"

namespace weir {
namespace {

using Axes = AttentionParams::Axes;
using Factor = AttentionParams::Factor;

constexpr size_t kMostSteps = 6;  // It bounds the search, which tries both sides of each sum.

// The axes in order, but with the last two swapped if `transposed`.
Axes MatrixAxes(int rank, bool transposed = false) {
  Axes axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  if (transposed) std::swap(axes[rank - 1], axes[rank - 2]);
  return axes;
}

// What `value` is a multiple of, which may be itself. The number goes into `scale`.
Value Unscaled(Value value, const Uses& uses, double& scale) {
  const Monomial monomial = AsMonomial(value, uses);
  if (monomial.factors.size() != 1 || !monomial.divisors.empty()) return value;
  scale *= monomial.scale;
  return monomial.factors[0];
}

// What Squeeze(SplitV(x)[i]) takes from x, if each part is one position, as in PyTorch's unbind.
std::optional<AttentionParams::Pick> UnboundPick(const Node& squeeze) {
  if (!squeeze.inputs[0].node->Is("SplitV")) return std::nullopt;
  const Node& split = *squeeze.inputs[0].node;
  const Shape& whole = split.inputs[0].shape();
  const auto& squeezed = squeeze.params.as<Axes>();
  if (squeezed.size() != 1 || IntegersOf(split.inputs[2]) != squeezed) return std::nullopt;
  const Result<int> axis = ResolveAxis(squeezed[0], whole.rank());
  const Axes ones(split.outputs.size(), 1);
  if (!axis.ok() || whole[*axis] != std::ssize(ones) || IntegersOf(split.inputs[1]) != ones) {
    return std::nullopt;
  }
  return AttentionParams::Pick{*axis, squeeze.inputs[0].index};
}

// What `value` is before any transposes and one pick, which go into `factor`, and with a `scale`
// before any multiplying.
Value Source(Value value, const Uses& uses, Factor& factor, double* scale) {
  for (;; value = value.node->inputs[0]) {
    if (scale != nullptr) value = Unscaled(value, uses, *scale);
    const Node& node = *value.node;
    if (node.inputs.empty() || !node.inputs[0].shape().has_rank()) return value;
    if (const std::optional<Axes> inner = PermutationOf(node)) {
      factor.axes = Permuted(*inner, factor.axes);
      if (factor.pick) factor.pick->axis = (*inner)[factor.pick->axis];
      continue;
    }
    const bool unbinds = node.Is("Squeeze");
    const std::optional<AttentionParams::Pick> pick = unbinds ? UnboundPick(node) : PickOf(node);
    if (!pick || factor.pick) return value;
    for (int64_t& axis : factor.axes) axis += axis >= pick->axis ? 1 : 0;
    factor.pick = pick;
    if (unbinds) value = node.inputs[0];
  }
}

// `term`, which broadcasts to `split`, for the same elements in the shape `merged`. It is repeated
// only along the first axes, in which those two differ.
Output Merged(Value term, const Shape& split, const Shape& merged) {
  std::vector<int64_t> repeated(split.begin(), split.end()), sizes(merged.begin(), merged.end());
  const Shape& own = term.shape();
  for (int back = 1; back <= std::min(split.rank(), merged.rank()); ++back) {
    if (split[split.rank() - back] != merged[merged.rank() - back]) break;
    repeated.end()[-back] = sizes.end()[-back] = back <= own.rank() ? own[own.rank() - back] : 1;
  }
  return Reshape(BroadcastTo(term.output(), repeated), sizes);
}

class Matcher {
 public:
  Matcher(const Node& second, const Uses& uses)
      : second_(second), uses_(uses), rank_(second.inputs[1].shape().rank()) {}

  Edit Match() {
    const auto [transposes_scores, transposes_values] = second_.params.as<MatMulOptions>();
    if (transposes_scores || rank_ == kAny || !Follow(second_.inputs[0])) return {};

    AttentionParams params{.output_axes = MatrixAxes(rank_),
                           .broadcasts = second_.Is("BatchMatMulV2")};
    std::vector<Input> inputs;
    const auto take = [&](Value value, bool transposed, double* scale) {
      Factor& factor = params.factors[inputs.size()] = {MatrixAxes(rank_, transposed)};
      inputs.emplace_back(Source(value, uses_, factor, scale).output());
    };
    // The transpose of a product is that of the transposes, the other way round.
    const auto [transpose_a, transpose_b] = first_->params.as<MatMulOptions>();
    for (const bool right : {flipped_, !flipped_}) {
      take(first_->inputs[right], (right ? transpose_b : transpose_a) != flipped_, &scale_);
    }
    take(second_.inputs[1], transposes_values, nullptr);
    params.scale = static_cast<float>(scale_);
    if (!std::isnormal(params.scale)) return {};

    for (const Link& link : std::views::reverse(links_)) {
      params.steps.push_back(link.step);
      if (link.step.reads_input()) inputs.emplace_back(link.Operand());
    }
    return {Attention(inputs, params)};
  }

 private:
  struct Link {
    Output Operand() const {
      if (split != nullptr) {
        return Merged(operand, split->outputs[0].shape, split->inputs[0].shape());
      }
      return inverted ? LogicalNot(operand.output()) : operand.output();
    }

    ScoreStep step;
    Value operand;
    bool inverted = false;        // Whether its bools mark the scores to be replaced.
    const Node* split = nullptr;  // The Reshape that the scores went through to meet it.
  };

  bool met_softmax() const {
    return std::ranges::any_of(
        links_, [](const Link& link) { return link.step.kind == ScoreStep::kSoftmax; });
  }

  // Whether `scores`, which must have that many readers, come from a product by known steps.
  bool Follow(Value scores, int readers = 1) {
    if (uses_.Count(scores) != readers) return false;
    if (met_softmax() && TakeProduct(scores)) return true;
    if (links_.size() == kMostSteps) return false;
    const Node& node = *scores.node;
    if (IsRoundTrip(node)) return Follow(node.inputs[0].node->inputs[0]);
    if (node.Is("Softmax")) return !met_softmax() && Via({{ScoreStep::kSoftmax}}, node.inputs[0]);
    if (node.Is("SelectV2")) return FollowSelect(node, 1) || FollowSelect(node, 2);
    if (node.Is("Reshape")) return FollowSplitSum(node, 0) || FollowSplitSum(node, 1);
    if (!node.Is("AddV2") && !node.Is("Mul")) return false;
    const ScoreStep step{node.Is("Mul") ? ScoreStep::kMultiply : ScoreStep::kAdd};
    return Via({step, node.inputs[1]}, node.inputs[0]) ||
           Via({step, node.inputs[0]}, node.inputs[1]);
  }

  // A model in halves takes its softmax in float32. The casts around that only round to the model's
  // own dtype, which attention need not do between its products.
  bool IsRoundTrip(const Node& node) const {
    const Node* narrow = node.Is("Cast") ? uses_.Sole(node.inputs[0], "Cast") : nullptr;
    return narrow != nullptr && narrow->inputs[0].dtype() == kFloat32 &&
           second_.source != nullptr && kHalves.contains(node.inputs[0].dtype()) &&
           second_.source->outputs[0].dtype == node.inputs[0].dtype();
  }

  bool Via(const Link& link, Value earlier, int readers = 1) {
    if (link.step.reads_input() && link.split == nullptr && !AddsNoAxis(link.operand)) return false;
    links_.push_back(link);
    if (Follow(earlier, readers)) return true;
    links_.pop_back();
    return false;
  }

  bool AddsNoAxis(Value operand) const {
    return operand.shape().has_rank() && operand.shape().rank() <= rank_;
  }

  // Input `kept` of the node has the scores, and the other choice is a number.
  bool FollowSelect(const Node& node, int kept) {
    const Value condition = node.inputs[0], scores = node.inputs[kept],
                other = node.inputs[3 - kept];
    if (other.shape().num_elements() != 1 || !AddsNoAxis(other)) return false;
    const std::optional<std::vector<double>> fill = RealsOf(other);
    if (!fill) return false;
    const Node* test = uses_.Sole(condition, "NotEqual");  // That is how IsNan is lowered.
    if (test != nullptr && test->inputs == std::vector{scores, scores} && kept == 2 &&
        fill->front() == 0) {
      return Via({{ScoreStep::kZeroNan}}, scores, /*readers=*/3);
    }
    return Via({{ScoreStep::kSelect, static_cast<float>(fill->front())}, condition, kept == 2},
               scores);
  }

  // Reshape(Reshape(scores) + mask), where the second undoes the first, as in Swin's windows.
  bool FollowSplitSum(const Node& merge, int side) {
    const Node* sum = uses_.Sole(merge.inputs[0], "AddV2");
    const Node* split = sum ? uses_.Sole(sum->inputs[side], "Reshape") : nullptr;
    if (split == nullptr) return false;
    const Value scores = split->inputs[0], mask = sum->inputs[1 - side];
    const Shape& wide = split->outputs[0].shape;
    return scores.shape().known() && wide.known() && mask.shape().known() &&
           merge.outputs[0].shape == scores.shape() && sum->outputs[0].shape == wide &&
           Via({.step = {ScoreStep::kAdd}, .operand = mask, .split = split}, scores);
  }

  bool TakeProduct(Value scores) {
    scale_ = 1;
    scores = Unscaled(scores, uses_, scale_);
    flipped_ = uses_.Count(scores) == 1 && PermutationOf(*scores.node) == MatrixAxes(rank_, true);
    if (flipped_) scores = Unscaled(scores.node->inputs[0], uses_, scale_);
    first_ = uses_.Sole(scores, second_.op_name);
    const auto has_rank = [&](const Value& factor) { return factor.shape().rank() == rank_; };
    return first_ != nullptr && std::ranges::all_of(first_->inputs, has_rank);
  }

  const Node& second_;
  const Uses& uses_;
  const int rank_;
  std::vector<Link> links_;  // The last step first.
  const Node* first_ = nullptr;
  bool flipped_ = false;  // Whether the scores are the transpose of `first_`.
  double scale_ = 1;
};

Edit TakeInTranspose(const Node& node, const Axes& axes, const Uses& uses) {
  const Node* attention = uses.Sole(node.inputs[0], "_Attention");
  if (attention == nullptr || axes.back() != std::ssize(axes) - 1) return {};
  AttentionParams params = attention->params.as<AttentionParams>();
  params.output_axes = Permuted(params.output_axes, axes);
  return {Attention(InputsOf(*attention), params)};
}

}  // namespace

Edit RecogniseAttention(const Node& node, const Uses& uses) {
  if (const std::optional<Axes> axes = PermutationOf(node)) {
    return TakeInTranspose(node, *axes, uses);
  }
  const bool multiplies = node.Is("BatchMatMulV2") || node.Is("BatchMatMul");
  return multiplies && node.outputs[0].dtype == kFloat32 ? Matcher(node, uses).Match() : Edit();
}

}  // namespace weir
