// Batched products and attention with each candidate in turn, and how a candidate is chosen.

#include <cstdlib>

#include "tests/ops/cuda/gpu_session.h"
#include "weir/tests/plans.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

class GpuProducts : public GpuSession {
 protected:
  // Once with Weir's kernels, and once with a library's wherever there is one. Returns
  // how many steps that is.
  int ExpectBothLikeCpu(const std::vector<Output>& fetches, Precision precision, float tolerance) {
    const std::vector<Tensor> expected = Must(Session(graph).Run(feeds, fetches));
    int calls = 0;
    for (const Session& session : BothSessions(graph, precision)) {
      const std::vector<Tensor> actual = Must(session.Run(feeds, fetches));
      for (size_t i = 0; i < fetches.size(); ++i) {
        SCOPED_TRACE(i);
        ExpectNear(actual[i], expected[i], tolerance);
      }
      calls =
          CountSteps(ViewFor(session, feeds, {.fetches = fetches}), {.kernel = StartsWith("cu")});
    }
    return calls;
  }

  static Output Attend(const Output& q, const Output& k, const Output& v,
                       const std::function<Output(const Output&)>& weigh) {
    return BatchMatMul(weigh(BatchMatMul(q, k, {.transpose_b = true}) * 0.25), v);
  }
};

TEST_F(GpuProducts, BatchesBroadcastAndEitherFactorIsTransposed) {
  std::vector<Output> products;
  for (const bool a : {false, true}) {
    for (const bool b : {false, true}) {
      const auto factors = [&](int64_t rows, int64_t depth, int64_t columns) {
        const Output first = Floats(a ? Shape{2, depth, rows} : Shape{2, rows, depth});
        return BatchMatMul(first, Floats(b ? Shape{2, columns, depth} : Shape{2, depth, columns}),
                           {a, b});
      };
      products.insert(products.end(), {factors(8, 24, 16), factors(1, 7, 3), factors(5, 2, 1)});
    }
  }
  products.push_back(
      Relu(BatchMatMul(Floats({3, 5, 8}), Floats({8, 8})) + Floats({8}) + Floats({3, 5, 8})));
  products.push_back(BatchMatMul(Floats({5, 8}), Floats({3, 8, 4})) + Floats({4}));
  const int with_one_stride = static_cast<int>(products.size());
  products.push_back(BatchMatMul(Floats({2, 1, 5, 8}), Floats({3, 8, 4})));
  products.push_back(BatchMatMul(Floats({2, 5, 0}), Floats({2, 0, 4})));
  EXPECT_EQ(ExpectBothLikeCpu(products, Precision::kFull, 1e-6F), with_one_stride);
  ExpectBothLikeCpu(products, Precision::kFloat16, 3e-3F);
}

TEST_F(GpuProducts, AttentionTakesEveryKindOfMask) {
  const Output q = Floats({2, 2, 16, 8}), k = Floats({2, 2, 24, 8}), v = Floats({2, 2, 24, 16});
  const Output added = Floats({2, 1, 1, 24}), seen = Less(Floats({16, 24}), 0.5);
  // The first query may attend to nothing.
  std::vector<float> rows(16);
  rows[0] = -INFINITY;
  const Output blind = Fed(Tensor::Of(rows, {16, 1}));
  const std::vector<Output> biased = {
      Attend(q, k, v, [](const Output& s) { return Softmax(s); }),
      Attend(q * 2, k, v, [&](const Output& s) { return Softmax(Select(seen, s + added, -1e9)); }),
      Attend(q * 3, k, v, [&](const Output& s) {
        const Output shares = Softmax(s + blind);
        return Select(IsNan(shares), 0, shares);
      })};
  ExpectBothLikeCpu(biased, Precision::kFull, 1e-5F);
  EXPECT_GE(ExpectBothLikeCpu(biased, Precision::kFloat16, 4e-3F), 2);

  const Output one = Floats({1, 1, 1, 8}), none = Floats({2, 2, 0, 8});
  ExpectBothLikeCpu(
      {Attend(q, k, v,
              [&](const Output& s) { return Select(seen, Softmax(s * added) * added, 0.5); }),
       Attend(one, k, v, [&](const Output& s) { return Softmax(s + Floats({16, 24})); }),
       Attend(q, one, v, [&](const Output& s) { return Softmax(s) * added; }),
       Attend(q, none, none, [](const Output& s) { return Softmax(s); })},
      Precision::kFull, 1e-5F);
}

TEST_F(GpuProducts, AttentionHasAGradient) {
  const Output x = Floats({2, 16, 16});
  const auto slopes = [&](const Output& y) {
    return Gradients({y}, {x}, {.seeds = {Floats(y.shape())}})[0];
  };
  const Output causal = slopes(nn::Attention("causal", 16, 2, {.causal = true})(x));
  // The second sequence is all padding.
  std::vector<bool> padding(2 * 16);
  std::fill_n(padding.begin(), 9, true);
  const Output mask = Cast(
      Fed(Tensor::Of(std::vector<int32_t>(padding.begin(), padding.end()), {2, 1, 1, 16})), kBool);
  const Output padded = slopes(nn::Attention("padded", 16, 2)(x, x, mask));
  ExpectBothLikeCpu({causal, padded}, Precision::kFull, 1e-5F);
  EXPECT_GE(ExpectBothLikeCpu({padded}, Precision::kFloat16, 5e-3F), 2);
  ExpectBothLikeCpu({causal}, Precision::kFloat16, 5e-3F);
}

TEST_F(GpuProducts, AQueryThatSeesNoKeyGetsTheMeanOfTheValues) {
  const Output q = Floats({2, 2, 16, 8}) * 4, k = Floats({2, 2, 16, 8}), v = Floats({2, 2, 16, 8});
  const Output seen = LogicalAnd(Less(Floats({2, 1, 16, 1}), 0), Less(Floats({16, 16}), 0.5));
  const Output added = Fed(Tensor::Of<float>({0, -3.4e38F}, {2, 1, 1, 1}));
  const std::vector<Output> results = {
      Attend(q, k, v, [&](const Output& s) { return Softmax(Select(seen, s, -6e4)); }),
      Attend(k * 4, q, v, [&](const Output& s) { return Softmax(s + added); })};
  EXPECT_EQ(ExpectBothLikeCpu(results, Precision::kFloat16, 5e-3F), 2);
}

// Only the emulation's libraries can be made to misbehave.
class GpuVetting : public GpuSession {
 protected:
  void SetUp() override {
    GpuSession::SetUp();
    if (!Emulated()) GTEST_SKIP() << "it needs the emulation";
    x = Floats({1, 6, 6, 16});
    const Output hidden =
        Relu(Conv2D(x, Random({3, 3, 16, 32}, -0.1, 0.1), {.padding = kSame}) + Random({32}));
    y = Relu(MatMul(Reshape(hidden, {36, 32}), Random({32, 64}, -0.2, 0.2)));
  }

  void TearDown() override { unsetenv("WEIR_EMULATED_FAULT"); }

  // Returns the steps that a library runs, and what was said on the way.
  std::pair<int, std::string> RunWith(const char* fault, const Session& session) {
    setenv("WEIR_EMULATED_FAULT", fault, /*overwrite=*/1);
    testing::internal::CaptureStderr();
    const Result<std::vector<Tensor>> actual = session.Run(feeds, {y});
    const std::string warnings = testing::internal::GetCapturedStderr();
    ExpectNear(Must(actual)[0], Must(Session(graph).Run(feeds, {y}))[0], 1e-5F);
    return {
        CountSteps(ViewFor(session, feeds, {.fetches = {y}}), {.kernel = HasSubstr("stand-in")}),
        warnings};
  }

  // No clock decides for a library then.
  Session WithNoRival() const {
    const auto drop_own = [](Candidates& offered) {
      std::erase_if(offered, std::not_fn(IsLibrarys));
    };
    return AmendedSession(graph, kOnlyGpu, drop_own, /*vetted=*/true);
  }

  Output x, y;
};

TEST_F(GpuVetting, ALibraryThatIsRightIsUsed) {
  const ScopedCache cache("right");
  EXPECT_THAT(RunWith("", WithNoRival()), testing::Pair(2, ""));
}

TEST_F(GpuVetting, OneThatRefusesOrFailsGivesWayInSilence) {
  for (const char* fault : {"refuse", "fail"}) {
    const ScopedCache cache(fault);
    EXPECT_THAT(RunWith(fault, Session(graph, kOnlyGpu)), testing::Pair(0, ""));
  }
}

TEST_F(GpuVetting, OneWithAWrongNumberIsPassedOverAndTheVerdictIsKept) {
  const ScopedCache cache("wrong");
  const auto [calls, warnings] = RunWith("wrong", Session(graph, kOnlyGpu));
  EXPECT_EQ(calls, 0);
  EXPECT_THAT(warnings, HasSubstr("is passed over for Conv2D: its results are wrong"));
  EXPECT_THAT(warnings, HasSubstr("is passed over for MatMul: its results are wrong"));
  EXPECT_EQ(std::ranges::distance(std::filesystem::directory_iterator(cache.path() / "winners")),
            2);
}

TEST_F(GpuVetting, AnActivationThatDropsNanIsLeftToWeir) {
  const ScopedCache cache("drop_nan");
  const Session session = WithNoRival();
  EXPECT_THAT(RunWith("drop_nan", session), testing::Pair(2, ""));
  const Tensor nans = Tensor::Of(std::vector<float>(x.shape().num_elements(), NAN), x.shape());
  const Tensor result = Must(session.Run({{x, nans}}, {y}))[0];
  EXPECT_THAT(*result.view<float>(), testing::Each(testing::IsNan()));
}

TEST_F(GpuVetting, WithNoTuningNoLibraryIsUsed) {
  EXPECT_THAT(RunWith("", Session(graph, {.device = kGpu, .tuning = Tuning::kOff})),
              testing::Pair(0, ""));
}

}  // namespace
}  // namespace weir
