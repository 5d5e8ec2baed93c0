#include "absl/strings/str_cat.h"
#include "weir/tests/ops/gradient_cases.h"

namespace weir::gradient_testing {
namespace {

using Cases = std::vector<Case>;

void AddScatters(Cases& cases) {
  const Tensor rows = Ints({2, 0, 2}, {3, 1});
  cases.push_back(Applying("ScatterNd", {rows, Reals({3, 2}), Ints({4, 2})}));
  for (const std::string combine : {"Add", "Max", "Min", "Sub", "Update"}) {
    cases.push_back(Applying("TensorScatter" + combine, {Reals({4, 2}), rows, Reals({3, 2})}));
  }
}

void AddSegments(Cases& cases) {
  const Tensor sorted = Ints({0, 0, 0, 2});
  for (const std::string combine : {"Max", "Mean", "Min", "Prod", "Sum"}) {
    cases.push_back(Applying("Segment" + combine, {Reals({4, 2}), sorted}));
  }
  // An empty segment's extreme is so large that it would swamp the differences.
  for (const std::string combine : {"Max", "Min", "Prod", "Sum"}) {
    cases.push_back(Applying("UnsortedSegment" + combine,
                             {Reals({2, 2, 2}), Ints({1, -1, 0, 1}, {2, 2}), Ints({2}, {})}));
  }
  cases.push_back(Applying("UnsortedSegmentSum", {Reals({2}), Ints({-1, -3}), Ints({0}, {})}));
  cases.push_back(Applying("SegmentProd", {Tensor::Of({2., 0., 3., 0.}, {4}), sorted}));
  for (const std::string combine : {"Mean", "SqrtN", "Sum"}) {
    cases.push_back(
        Applying("SparseSegment" + combine, {Reals({3, 2}), Ints({2, 0, 2, 0}), sorted}));
    cases.push_back(Applying(absl::StrCat("SparseSegment", combine, "WithNumSegments"),
                             {Reals({3, 2}), Ints({2, 0, 2, 0}), sorted, Tensor::Scalar(5)}));
  }
}

void AddScans(Cases& cases) {
  const Tensor zeros = Tensor::Of({2., 0., 3., 4., 5., 0., 0., 6.}, {2, 4});
  for (const bool exclusive : {false, true}) {
    for (const bool reverse : {false, true}) {
      const Attrs attrs = {{"exclusive", exclusive}, {"reverse", reverse}};
      cases.push_back(Applying("Cumsum", {Reals({3, 2}), Ints({0}, {})}, attrs));
      cases.push_back(Applying("Cumprod", {Reals({3, 2}), Ints({0}, {})}, attrs));
      cases.push_back(Applying("Cumprod", {zeros, Ints({-1}, {})}, attrs));
    }
  }
}

void AddPositional(Cases& cases) {
  cases.insert(
      cases.end(),
      {
          Applying("TopKV2", {Reals({2, 2, 4}), Ints({2}, {})}),
          Applying("TopKV2", {Reals({3}), Ints({1}, {})}),
          Applying("MatrixBandPart", {Reals({2, 3, 3}), Ints({1}, {}), Ints({0}, {})}),
          Applying("OneHot", {Ints({1, -1, 0}), Ints({2}, {}), Reals({}), Reals({})},
                   {{"axis", int64_t{0}}}),
          Applying("Range", {Tensor::Scalar(0.5), Tensor::Scalar(3.0), Tensor::Scalar(0.7)}),
          {"ReverseSequence",
           {Reals({3, 2}), Ints({2, 3})},
           WEIR_FUNCTION(ReverseSequence(x[0], x[1], {.sequence_axis = 0, .batch_axis = 1}))},
          {"CheckNumerics", {Reals({2})}, WEIR_FUNCTION(CheckNumerics(x[0], "x"))},
      });
}

void AddEinsums(Cases& cases) {
  const auto add = [&](const std::string& equation, std::vector<Tensor> inputs) {
    cases.push_back({"Einsum", std::move(inputs), WEIR_FUNCTION(Einsum(equation, x))});
  };
  add("bij,bkj->bki", {Reals({2, 2, 3}), Reals({2, 1, 3})});
  add("ij,jk->", {Reals({2, 3}), Reals({3, 2})});
  add("...i,ij->...j", {Reals({2, 2, 3}), Reals({3, 2})});
  add("...ij,...jk->...ik", {Reals({2, 1, 2, 2}), Reals({3, 2, 1})});
  add("i...j,j...->...i", {Reals({2, 1, 3}), Reals({3, 2, 2})});
  add("iji,jk->k", {Reals({2, 3, 2}), Reals({3, 2})});
  add("ijk->ki", {Reals({2, 3, 2})});
  add("i...ii->...", {Reals({2, 3, 2, 2})});
}

}  // namespace

std::vector<Case> IndexingCases() {
  Cases cases;
  for (const auto add : {AddScatters, AddSegments, AddScans, AddPositional, AddEinsums}) add(cases);
  return cases;
}

}  // namespace weir::gradient_testing
