// The linear models and the support vector machines of ai.onnx.ml.

#include <algorithm>
#include <numeric>

#include "weir/core/errors.h"
#include "weir/formats/onnx/ops/arrays.h"
#include "weir/formats/onnx/ops/op_table.h"
#include "weir/formats/onnx/ops/scores.h"
#include "weir/ops/control.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/gather.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/logic.h"
#include "weir/ops/math.h"
#include "weir/ops/matmul.h"
#include "weir/ops/positional.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reduce.h"
#include "weir/ops/repeat.h"
#include "weir/ops/reshape.h"
#include "weir/ops/scan.h"

namespace weir::onnx {
namespace {

using Singles = std::vector<float>;

// The attribute as a matrix with that many rows.
Result<Output> RowsIn(Call& call, std::string_view name, int64_t rows) {
  const auto all = call.Required<Singles>(name);
  if (rows < 1 || all.empty() || std::ssize(all) % rows != 0)
    return InvalidArgument("its ", all.size(), " ", name, " do not make ", Counted(rows, "row"));
  return Const(call.graph(), Tensor::Of(all, {rows, std::ssize(all) / rows}));
}

// x times the coefficients, plus `offsets`, of which there may be one for all or none.
Result<Output> LinearScores(Call& call, int64_t count, const Singles& offsets) {
  WEIR_ASSIGN_OR_RETURN(const Output x, FeatureMatrix(call, kFloat32));
  WEIR_ASSIGN_OR_RETURN(const Output coefficients, RowsIn(call, "coefficients", count));
  if (offsets.size() > 1 && std::ssize(offsets) != count)
    return InvalidArgument("it has ", offsets.size(), " intercepts for ", Counted(count, "score"));
  const Output products = MatMul(x, coefficients, {.transpose_b = true});
  return offsets.empty() ? products : products + Tensor::Of(offsets, {std::ssize(offsets)});
}

Lowered LowerLinearRegressor(Call& call) {
  WEIR_ASSIGN_OR_RETURN(const Transform transform, TransformOf(call));
  WEIR_ASSIGN_OR_RETURN(
      const Output scores,
      LinearScores(call, call.Int("targets", 1), call.Optional<Singles>("intercepts", {})));
  return Transformed(scores, transform);
}

Lowered LowerLinearClassifier(Call& call) {
  call.Ignore("multi_class");  // The transform says all that matters.
  WEIR_ASSIGN_OR_RETURN(const Transform transform, TransformOf(call));
  WEIR_ASSIGN_OR_RETURN(const Output labels, ClassLabels(call, "classlabels_ints"));
  const auto intercepts = call.Optional<Singles>("intercepts", {});
  const bool by_one = labels.shape()[0] == 2 && intercepts.size() == 1;
  WEIR_ASSIGN_OR_RETURN(const Output scores,
                        LinearScores(call, by_one ? 1 : labels.shape()[0], intercepts));
  return by_one ? ClassifiedByOne(labels, scores, /*is_probability=*/false, transform)
                : Classified(labels, scores, transform);
}

// Of each row with each of `count` support vectors.
Result<Output> KernelValues(Call& call, int64_t count) {
  const std::string kind = call.String("kernel_type", "LINEAR");
  Singles settings = call.Optional<Singles>("kernel_params", {});
  settings.resize(3);
  const double gamma = settings[0], offset = settings[1], degree = settings[2];
  WEIR_ASSIGN_OR_RETURN(const Output x, FeatureMatrix(call, kFloat32));
  WEIR_ASSIGN_OR_RETURN(const Output vectors, RowsIn(call, "support_vectors", count));
  if (kind == "RBF") {
    // In float32 the squares would swamp a small distance.
    const Output a = Cast(x, kFloat64), b = Cast(vectors, kFloat64);
    const Output distances =
        Sum(Square(a), 1, kKeepDims) + Sum(Square(b), 1) - MatMul(a, b, {.transpose_b = true}) * 2;
    return Exp(Cast(distances * -gamma, kFloat32));
  }
  Output products = MatMul(x, vectors, {.transpose_b = true});
  if (kind == "LINEAR") return products;
  if (kind == "POLY") return Pow(products * gamma + offset, degree);
  if (kind == "SIGMOID") return Tanh(products * gamma + offset);
  return Unimplemented("with the kernel '", kind, "'");
}

// With no support vectors the coefficients are a linear model's.
Result<Output> WithoutSupport(Call& call, int64_t count, const Singles& rho) {
  for (const char* unused : {"kernel_type", "kernel_params", "support_vectors", "prob_a", "prob_b"})
    call.Ignore(unused);
  return LinearScores(call, count, {rho.empty() ? 0 : rho[0]});
}

Lowered LowerSvmRegressor(Call& call) {
  const int64_t count = call.Int("n_supports", 0);
  const auto rho = call.Optional<Singles>("rho", {});
  WEIR_ASSIGN_OR_RETURN(const Transform transform, TransformOf(call));
  WEIR_ASSIGN_OR_RETURN(Output score,
                        count == 0 ? WithoutSupport(call, 1, rho) : KernelValues(call, count));
  if (count != 0) {
    WEIR_ASSIGN_OR_RETURN(const Output coefficients, RowsIn(call, "coefficients", count));
    score = MatMul(score, Knowing(coefficients, {count, 1})) + (rho.empty() ? 0 : rho[0]);
  }
  return call.Flag("one_class") ? Select(Greater(score, 0), 1.0, -1.0)
                                : Transformed(score, transform);
}

// Each pair of classes has a score, which is positive for the first.
struct ClassPairs {
  explicit ClassPairs(int64_t count) : classes(count) {
    for (int64_t i = 0; i < classes; ++i) {
      for (int64_t j = i + 1; j < classes; ++j) {
        firsts.push_back(i);
        seconds.push_back(j);
      }
    }
  }

  // [rows, classes, classes], with each pair's value at [first, second] and 1 less that opposite
  // it.
  Output Table(const Output& values) const {
    const int64_t pairs = std::ssize(firsts);
    Ints places(classes * classes, 2 * pairs);
    for (int64_t pair = 0; pair < pairs; ++pair) {
      places[firsts[pair] * classes + seconds[pair]] = pair;
      places[seconds[pair] * classes + firsts[pair]] = pairs + pair;
    }
    return Gather(Pad(Concat({values, 1 - values}, 1), {{0, 0}, {0, 1}}),
                  Tensor::Of(places, {classes, classes}), {.axis = 1});
  }

  int64_t classes;
  Ints firsts;
  Ints seconds;
};

// Wu, Lin and Weng's second method for the probabilities of classes from those of pairs. It
// improves one class at a time, and stops where LIBSVM does.
Output Coupled(const Output& table, int64_t classes) {
  const auto count = static_cast<int32_t>(classes);
  const Output turned = Transpose(table, {0, 2, 1}), diagonal = Sum(Square(turned), 2),
               all = Range(Const(GraphOf(table), 0), count);
  const Output matrix = ExpandDims(diagonal, 2) * OneHot(all, count) - table * turned;
  const auto goes_on = [&](const std::vector<Output>& now) {
    return LogicalAnd(Less(now[0], 100 * count), Any(now[2], {0, 1}));
  };
  const auto improve = [&](const std::vector<Output>& now) -> std::vector<Output> {
    const Output &p = now[1], turn = FloorMod(now[0], count),
                 products = Sum(matrix * ExpandDims(p, 1), 2);
    const Output errors = Sum(products * p, 1, kKeepDims) - products;
    const Output unsettled = LogicalAnd(
        now[2],
        LogicalOr(NotEqual(turn, 0), GreaterEqual(Max(Abs(errors), 1, kKeepDims), 0.005 / count)));
    const Output change = Select(LogicalAnd(unsettled, Equal(all, turn)), errors / diagonal, 0);
    return {now[0] + 1, (p + change) / (Sum(change, 1, kKeepDims) + 1), unsettled};
  };
  const Output even = ZerosLike(diagonal) + 1.0 / count;
  return While({Const(GraphOf(table), 0), even, Greater(Max(even, 1, kKeepDims), 0)}, goes_on,
               improve)[1];
}

// A class's vectors have a row of coefficients for each of the other classes.
Result<Output> PairScores(Call& call, const ClassPairs& pairs, const Ints& counts,
                          const Singles& rho) {
  const auto given = call.Required<Singles>("coefficients");
  const auto fits = [&](int64_t count) { return 0 <= count && count <= std::ssize(given); };
  const int64_t vectors =
      std::ranges::all_of(counts, fits) ? std::reduce(counts.begin(), counts.end()) : -1;
  if (std::ssize(given) != vectors * (pairs.classes - 1))
    return InvalidArgument("its coefficients do not go with vectors_per_class");
  WEIR_ASSIGN_OR_RETURN(const Output values, KernelValues(call, vectors));
  std::vector<Input> shares;  // Of each class, towards each other class.
  const Output coefficients = Const(call.graph(), Tensor::Of(given, {pairs.classes - 1, vectors}));
  for (int64_t first = 0; const int64_t count : counts) {
    shares.emplace_back(MatMul(SliceAlong(values, 1, first, first + count),
                               SliceAlong(coefficients, 1, first, first + count),
                               {.transpose_b = true}));
    first += count;
  }
  Ints of_firsts, of_seconds;
  for (size_t pair = 0; pair < rho.size(); ++pair) {
    of_firsts.push_back(pairs.firsts[pair] * (pairs.classes - 1) + pairs.seconds[pair] - 1);
    of_seconds.push_back(pairs.seconds[pair] * (pairs.classes - 1) + pairs.firsts[pair]);
  }
  const Output all = Concat(shares, 1);
  return Gather(all, call.Vector(of_firsts), {.axis = 1}) +
         Gather(all, call.Vector(of_seconds), {.axis = 1}) + Tensor::Of(rho, {std::ssize(rho)});
}

Lowered LowerSvmClassifier(Call& call) {
  WEIR_ASSIGN_OR_RETURN(const Transform transform, TransformOf(call));
  WEIR_ASSIGN_OR_RETURN(const Output labels, ClassLabels(call, "classlabels_ints"));
  const int64_t classes = labels.shape()[0];
  const Ints counts = call.List("vectors_per_class");
  const auto rho = call.Optional<Singles>("rho", {});
  if (counts.empty()) {
    WEIR_ASSIGN_OR_RETURN(const Output scores, WithoutSupport(call, classes, rho));
    return Classified(labels, scores, transform);
  }
  const auto slopes = call.Optional<Singles>("prob_a", {}),
             offsets = call.Optional<Singles>("prob_b", {});
  if (classes < 2 || std::ssize(counts) != classes ||
      std::ssize(rho) != classes * (classes - 1) / 2 || slopes.size() != offsets.size() ||
      (!slopes.empty() && slopes.size() != rho.size())) {
    return InvalidArgument("it needs vectors for each of its ", classes,
                           " classes, and a rho and any prob_a and prob_b for each pair of them");
  }
  const ClassPairs pairs(classes);
  WEIR_ASSIGN_OR_RETURN(Output scores, PairScores(call, pairs, counts, rho));
  const Output winners =
      Gather(labels, ArgMax(Sum(pairs.Table(Cast(Greater(scores, 0), kFloat32)), 2), 1));
  if (!slopes.empty()) {
    const Output chances = Sigmoid(-(scores * Tensor::Of(slopes, {std::ssize(slopes)}) +
                                     Tensor::Of(offsets, {std::ssize(offsets)})));
    scores = Coupled(pairs.Table(ClipByValue(chances, 1e-7, 1 - 1e-7)), classes);
  } else if (classes == 2) {
    scores = Concat({-scores, scores}, 1);
  }
  return Outputs{winners, Transformed(scores, transform)};
}

constexpr OpRow kLinearModelRows[] = {
    {"ai.onnx.ml.LinearClassifier", 1, LowerLinearClassifier},
    {"ai.onnx.ml.LinearRegressor", 1, LowerLinearRegressor},
    {"ai.onnx.ml.SVMClassifier", 1, LowerSvmClassifier},
    {"ai.onnx.ml.SVMRegressor", 1, LowerSvmRegressor},
};

}  // namespace

std::span<const OpRow> LinearModelRows() { return kLinearModelRows; }

}  // namespace weir::onnx
