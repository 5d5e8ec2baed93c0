// Convolution, pooling and batch norm, and the ops that compute their gradients.

#include "weir/ops/fused/classical.h"
#include "weir/tests/ops/gradient_cases.h"

namespace weir::gradient_testing {
namespace {

using List = std::vector<int64_t>;

Tensor SizesOf(const Shape& shape) { return Ints({shape.begin(), shape.end()}); }

Attrs With(Attrs attrs, Attrs more) {
  more.merge(attrs);
  return more;
}

Attrs Sliding(List strides, std::string padding, Attrs more = {}) {
  return With({{"strides", std::move(strides)}, {"padding", std::move(padding)}}, std::move(more));
}

// `suffix` is that of the gradients' names.
void AddConvolution(std::vector<Case>& cases, const std::string& op, const std::string& suffix,
                    const Shape& image, const Shape& filter, const Shape& result,
                    const Attrs& attrs) {
  cases.push_back(Applying(op, {Reals(image), Reals(filter)}, attrs));
  cases.push_back(Applying(op + "BackpropInput" + suffix,
                           {SizesOf(image), Reals(filter), Reals(result)}, attrs));
  cases.push_back(Applying(op + "BackpropFilter" + suffix,
                           {Reals(image), SizesOf(filter), Reals(result)}, attrs));
}

void AddAveragePool(std::vector<Case>& cases, const std::string& op, const Shape& image,
                    const Shape& result, const Attrs& attrs) {
  cases.push_back(Applying(op, {Reals(image)}, attrs));
  cases.push_back(Applying(op + "Grad", {SizesOf(image), Reals(result)}, attrs));
}

// The second version has its `settings` as inputs.
void AddMaxPool(std::vector<Case>& cases, const std::string& op, const Shape& image,
                const Shape& result, const Attrs& attrs, const std::vector<Tensor>& settings = {}) {
  const auto add = [&](const std::string& suffix, std::vector<Tensor> inputs) {
    inputs.insert(inputs.end(), settings.begin(), settings.end());
    cases.push_back(Applying(op + suffix + (settings.empty() ? "" : "V2"), inputs, attrs));
  };
  add("", {Reals(image)});
  add("Grad", {Reals(image), Reals(result), Reals(result)});
  add("GradGrad", {Reals(image), Reals(result), Reals(image)});
}

void AddBatchNorm(std::vector<Case>& cases, const std::string& version, const Shape& image,
                  const Attrs& attrs) {
  const auto vector = [] { return Reals({2}, 0.5, 1.5); };
  cases.push_back(Applying("FusedBatchNorm" + version,
                           {Reals(image), vector(), vector(), vector(), vector()}, attrs));
  std::vector<Tensor> inputs = {Reals(image), Reals(image), vector(), vector(), vector()};
  if (version == "V3") inputs.push_back(Reals({}));
  cases.push_back(Applying("FusedBatchNormGrad" + version, inputs, attrs));
}

}  // namespace

std::vector<Case> LayerCases() {
  const Attrs nchw = {{"data_format", std::string("NCHW")}};
  const Attrs ncdhw = {{"data_format", std::string("NCDHW")}};
  const Attrs padded = {{"explicit_paddings", List{0, 0, 0, 0, 1, 0, 1, 1}}};
  std::vector<Case> cases;

  AddConvolution(cases, "Conv2D", "", {2, 3, 3, 2}, {2, 2, 2, 3}, {2, 2, 3, 3},
                 Sliding({1, 2, 1, 1}, "SAME"));
  AddConvolution(cases, "Conv2D", "", {1, 4, 3, 2}, {2, 2, 2, 2}, {1, 2, 2, 2},
                 Sliding({1, 1, 1, 2}, "EXPLICIT",
                         With(With(nchw, padded), {{"dilations", List{1, 1, 2, 1}}})));
  AddConvolution(cases, "DepthwiseConv2dNative", "", {1, 3, 4, 2}, {2, 2, 2, 2}, {1, 2, 2, 4},
                 Sliding({1, 2, 2, 1}, "SAME"));
  AddConvolution(cases, "Conv3D", "V2", {1, 2, 3, 2, 2}, {2, 1, 2, 2, 2}, {1, 2, 2, 1, 1},
                 Sliding({1, 1, 1, 2, 1}, "VALID", ncdhw));

  const Attrs plane = Sliding({1, 2, 1, 1}, "SAME", {{"ksize", List{1, 2, 3, 1}}});
  const Attrs volume =
      Sliding({1, 1, 2, 1, 1}, "SAME", With(ncdhw, {{"ksize", List{1, 1, 2, 2, 2}}}));
  AddAveragePool(cases, "AvgPool", {2, 3, 3, 2}, {2, 2, 3, 2}, plane);
  AddAveragePool(cases, "AvgPool3D", {1, 2, 3, 2, 2}, {1, 2, 2, 2, 2}, volume);
  AddMaxPool(cases, "MaxPool", {2, 3, 3, 2}, {2, 2, 3, 2}, plane);
  AddMaxPool(
      cases, "MaxPool", {1, 2, 3, 2}, {1, 2, 3, 2},
      Sliding({1, 1, 1, 2}, "EXPLICIT", With(With(nchw, padded), {{"ksize", List{1, 1, 2, 2}}})));
  AddMaxPool(cases, "MaxPool3D", {1, 2, 3, 2, 2}, {1, 2, 2, 2, 2}, volume);
  AddMaxPool(cases, "MaxPool", {1, 2, 3, 4}, {1, 2, 2, 2},
             With(nchw, {{"padding", std::string("VALID")}}),
             {Ints({1, 1, 2, 2}), Ints({1, 1, 1, 2})});

  AddBatchNorm(cases, "", {2, 1, 3, 2}, {});
  AddBatchNorm(cases, "V2", {2, 2, 1, 3}, With(nchw, {{"is_training", false}}));
  AddBatchNorm(cases, "V3", {2, 2, 2, 1, 2}, With(ncdhw, {{"exponential_avg_factor", 0.25F}}));
  cases.push_back(
      {"FusedBatchNormV3",
       {Reals({2, 4, 4, 1}), Reals({2, 2, 1, 2}), Reals({2}), Reals({2})},
       WEIR_FUNCTION(
           MaxPool(Tanh(BatchNormTraining(Conv2D(x[0], x[1]), x[2], x[3]).normalized), {{2, 2}}))});
  cases.push_back(Applying("WeirFourier", {Reals({2, 5, 1})}, {{"one_sided", true}}));
  static constexpr int32_t kRoot = 0;
  static constexpr Trees::Split kSplit = {.if_true = ~0, .if_false = ~1};
  static constexpr Trees::Vote kVote = {};
  static constexpr double kFar = 9;
  cases.push_back(
      {"WeirTrees",
       {Reals({2, 1})},
       WEIR_FUNCTION(
           x[0] *
           TreeEnsemble(
               x[0],
               {{&kRoot, 1}, {&kSplit, 1}, {&kFar, 1}, {&kVote, 1}, {&kFar, 1}, 1, Trees::kSum}))});
  const Tensor square = Tensor::Of({3.0, 1.0, -0.5, 2.0}, {1, 2, 2});
  for (const bool adjoint : {false, true})
    cases.push_back(Applying("MatrixInverse", {square}, {{"adjoint", adjoint}}));
  cases.push_back(Applying("MatrixDeterminant", {square}));
  cases.push_back(Applying("WeirFourier", {Reals({4, 2})}, {{"inverse", true}}));
  return cases;
}

}  // namespace weir::gradient_testing
