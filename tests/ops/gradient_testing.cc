#include "weir/tests/ops/gradient_testing.h"

#include <cmath>
#include <numeric>

#include "weir/built_in.h"
#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/graph/node.h"
#include "weir/tests/ops/kernel_testing.h"

namespace weir::gradient_testing {
namespace {

using kernel_testing::At;
using kernel_testing::ForEachIndex;
using kernel_testing::Index;

std::vector<double> ElementsOf(const Tensor& tensor) {
  std::vector<double> elements;
  ForEachIndex(tensor.shape(), [&](const Index& index) { elements.push_back(At(tensor, index)); });
  return elements;
}

Tensor Moved(const Tensor& tensor, const Index& place, double step) {
  return kernel_testing::Generate(tensor.dtype(), tensor.shape(), [&](const Index& index) {
    return At(tensor, index) + (index == place ? step : 0);
  });
}

// Each derivative is that of the ys' sum under random weights. The weights are fed too, so that the
// next derivative is also checked with respect to them.
class Checker {
 public:
  explicit Checker(const CheckOptions& options) : options_(options) {}

  Output Feed(Tensor value, const Shape& declared) {
    values_.push_back(std::move(value));
    return feeds_.emplace_back(Placeholder(graph_, "", values_.back().dtype(), declared));
  }

  // Checks the gradients of `ys`, and returns them.
  Result<Outputs> Differentiate(Outputs ys) {
    for (const Output& y : ys) WEIR_RETURN_IF_ERROR(y.status());
    std::erase_if(ys, [](const Output& y) { return !kFloats.contains(y.dtype()); });
    Outputs xs, seeds;
    std::vector<size_t> positions;
    for (size_t i = 0; i < feeds_.size(); ++i) {
      if (!kFloats.contains(feeds_[i].dtype())) continue;
      xs.push_back(feeds_[i]);
      positions.push_back(i);
    }
    WEIR_ASSIGN_OR_RETURN(const std::vector<Tensor> results, Run(ys));
    for (size_t i = 0; i < ys.size(); ++i) {
      const int seed = static_cast<int>(feeds_.size());
      seeds.push_back(Feed(kernel_testing::Random(ys[i].dtype(), results[i].shape(), -1, 1, seed),
                           ys[i].shape()));
    }

    Outputs dxs = Gradients(ys, xs, {.seeds = seeds, .zeros_if_unreached = true});
    WEIR_ASSIGN_OR_RETURN(const std::vector<Tensor> gradients, Run(dxs));
    WEIR_ASSIGN_OR_RETURN(const Plan plan, session_.Compile({feeds_, ys}));
    for (size_t i = 0; i < xs.size(); ++i) {
      const Status status = CheckShapes(dxs[i], gradients[i], positions[i]);
      WEIR_RETURN_IF_ERROR((status.ok() ? CheckElements(plan, gradients[i], positions[i]) : status)
                               .WithContext(absl::StrCat("input ", positions[i])));
    }
    return dxs;
  }

 private:
  Result<std::vector<Tensor>> Run(const Outputs& fetches) const {
    WEIR_ASSIGN_OR_RETURN(const Plan plan, session_.Compile({feeds_, fetches}));
    return plan.Run(values_);
  }

  Status CheckShapes(const Output& dx, const Tensor& gradient, size_t feed) const {
    const Shape declared = feeds_[feed].shape();
    bool as_known = !declared.has_rank() || dx.shape().rank() == declared.rank();
    for (int axis = 0; as_known && axis < declared.rank(); ++axis) {
      as_known = declared[axis] == kAny || dx.shape()[axis] == declared[axis];
    }
    if (as_known && gradient.shape() == values_[feed].shape()) return {};
    return Internal("the gradient is ", dx.shape(), " and then ", gradient.shape());
  }

  // The weighted sum of the plan's fetches, with one element of a feed moved.
  Result<double> SumAfterMove(const Plan& plan, size_t feed, const Index& place,
                              double step) const {
    std::vector<Tensor> values = values_;
    values[feed] = Moved(values[feed], place, step);
    WEIR_ASSIGN_OR_RETURN(const std::vector<Tensor> ys, plan.Run(values));
    double sum = 0;
    for (size_t i = 0; i < ys.size(); ++i) {
      const std::vector<double> y = ElementsOf(ys[i]);
      const std::vector<double> weights = ElementsOf(values[values.size() - ys.size() + i]);
      if (y.size() != weights.size()) return Internal("a small step changed a result's shape");
      sum = std::inner_product(y.begin(), y.end(), weights.begin(), sum);
    }
    return sum;
  }

  Status CheckElements(const Plan& plan, const Tensor& gradient, size_t feed) const {
    std::vector<Index> places;
    ForEachIndex(gradient.shape(), [&](const Index& index) { places.push_back(index); });
    for (const Index& place : places) {
      WEIR_ASSIGN_OR_RETURN(const double above, SumAfterMove(plan, feed, place, options_.step));
      WEIR_ASSIGN_OR_RETURN(const double below, SumAfterMove(plan, feed, place, -options_.step));
      const double slope = (above - below) / (2 * options_.step), found = At(gradient, place);
      if (std::abs(found - slope) <= options_.tolerance * (1 + std::abs(slope))) continue;
      return Internal("the gradient at ", Shape(place), " is ", found, " but the slope is ", slope);
    }
    return {};
  }

  CheckOptions options_;
  Graph graph_;
  Session session_{graph_, {.threads = 1}};
  Outputs feeds_;
  std::vector<Tensor> values_;
};

}  // namespace

testing::AssertionResult Differentiates(const Function& function, const std::vector<Tensor>& inputs,
                                        const CheckOptions& options) {
  constexpr std::string_view kKnown[] = {"shapes", "ranks", "nothing"};
  for (int level = 0; level < (options.unknown_ranks ? 3 : 2); ++level) {
    Checker checker(options);
    Outputs xs;
    for (const Tensor& input : inputs) {
      const Shape declared[] = {input.shape(), Shape::UnknownSizes(input.shape().rank()),
                                Shape::UnknownRank()};
      xs.push_back(checker.Feed(input, declared[level]));
    }
    Result<Outputs> ys = function(xs).outputs;
    for (int order = 1; order <= options.order; ++order) {
      ys = checker.Differentiate(*ys);
      if (ys.ok()) continue;
      return testing::AssertionFailure()
             << "derivative " << order << ", with " << kKnown[level] << " known: " << ys.status();
    }
  }
  return testing::AssertionSuccess();
}

Tensor Reals(const Shape& shape, double low, double high) {
  static int seed = 1000;  // Apart from those of the weights.
  return kernel_testing::Random(kFloat64, shape, low, high, ++seed);
}

Outputs Apply(std::string_view op, const std::vector<Input>& inputs, Attrs attrs) {
  const Output first = AddNode(*BuiltInOps().Find(op), inputs, std::move(attrs));
  return AllOutputs(
      first, first.ok() ? static_cast<int>(GraphAccess::ValueOf(first).node->outputs.size()) : 1);
}

}  // namespace weir::gradient_testing
