#include "weir/formats/onnx/ops/scores.h"

#include <algorithm>
#include <numbers>

#include "weir/core/errors.h"
#include "weir/formats/onnx/ops/arrays.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/gather.h"
#include "weir/ops/logic.h"
#include "weir/ops/math.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reduce.h"
#include "weir/ops/reshape.h"
#include "weir/ops/scan.h"

namespace weir::onnx {
namespace {

// The inverse of the normal distribution: Winitzki's estimate, and then steps of Newton's method.
Output Probit(const Output& probabilities) {
  using std::numbers::pi;
  const Output wanted = Cast(probabilities, kFloat64) * 2 - 1,
               logarithm = Log((1 - wanted) * (1 + wanted));
  const Output middle = logarithm / 2 + 2 / (pi * 0.147),
               estimate = Sign(wanted) * Sqrt(Sqrt(Square(middle) - logarithm / 0.147) - middle);
  Output x = estimate;
  for (int step = 0; step < 3; ++step)
    x = x - (Erf(x) - wanted) * Exp(Square(x)) * (0.5 / std::numbers::inv_sqrtpi);
  return Cast(Select(IsFinite(estimate), x, estimate) * std::numbers::sqrt2, probabilities.dtype());
}

// Scores that are zero take no part, and stay so.
Output SoftmaxOfOthers(const Output& scores) {
  const Output idle = LessEqual(Abs(scores), 1e-7);
  return Select(idle, 0, Softmax(Select(idle, Lowest(scores.dtype()), scores)));
}

}  // namespace

Result<Output> FeatureMatrix(const Call& call, DType dtype) {
  const Output x = CastTo(call.input(0), dtype);
  WEIR_ASSIGN_OR_RETURN(const int rank, KnownRank(x, 1));
  if (rank > 2) return InvalidArgument("the input is ", x.shape(), " but must be [rows, features]");
  return rank == 1 ? ExpandDims(x, 0) : x;
}

Result<std::vector<double>> NumbersIn(Call& call, const std::string& name) {
  const std::string held = call.has(name + "_as_tensor") ? name + "_as_tensor" : name;
  const auto given = call.PlainAttributes().find(held);
  if (given == call.PlainAttributes().end() ||
      !std::holds_alternative<ConstantPtr>(given->second)) {
    const auto list = call.Optional<std::vector<float>>(held, {});
    return std::vector<double>(list.begin(), list.end());
  }
  call.Ignore(name);
  WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<const Tensor> tensor,
                        call.Required<ConstantPtr>(held)->Load());
  return VisitDType<kNumbers>(tensor->dtype(), [&]<typename T>(std::type_identity<T>) {
    std::vector<double> numbers(tensor->num_elements());
    std::ranges::transform(std::span(static_cast<const T*>(tensor->data()), numbers.size()),
                           numbers.begin(), [](T number) { return static_cast<double>(number); });
    return numbers;
  });
}

Result<Output> ClassLabels(Call& call, std::string_view integers) {
  const Ints numbers = call.List(integers);
  const auto names = call.Optional<std::vector<std::string>>("classlabels_strings", {});
  if (numbers.empty() == names.empty())
    return InvalidArgument("it needs either ", integers, " or classlabels_strings");
  return names.empty() ? call.Vector(numbers)
                       : Const(call.graph(), Tensor::Of(names, {std::ssize(names)}));
}

Result<Transform> TransformOf(Call& call) {
  constexpr std::string_view kNames[] = {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"};
  const int64_t number =
      call.op().ends_with("TreeEnsemble")
          ? call.Int("post_transform", 0)
          : std::ranges::find(kNames, call.String("post_transform", "NONE")) - kNames;
  if (number < 0 || number >= std::ssize(kNames)) return Unimplemented("with that post_transform");
  return static_cast<Transform>(number);
}

Output Transformed(const Output& scores, Transform transform) {
  // clang-format off
  switch (transform) {
    case Transform::kNone:        break;
    case Transform::kSoftmax:     return Softmax(scores);
    case Transform::kLogistic:    return Sigmoid(scores);
    case Transform::kSoftmaxZero: return SoftmaxOfOthers(scores);
    case Transform::kProbit:      return Probit(scores);
  }
  // clang-format on
  return scores;
}

Outputs Classified(const Output& labels, const Output& scores, Transform transform) {
  return {Gather(labels, ArgMax(scores, 1)), CastTo(Transformed(scores, transform), kFloat32)};
}

Outputs ClassifiedByOne(const Output& labels, const Output& score, bool is_probability,
                        Transform transform) {
  is_probability =
      transform == Transform::kProbit || (is_probability && transform == Transform::kNone);
  return Classified(labels, Concat({is_probability ? 1 - score : -score, score}, 1), transform);
}

}  // namespace weir::onnx
