#include <chrono>

#include "weir/tests/generate/decoders.h"
#include "weir/tests/plans.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using Ids = std::vector<int64_t>;

Ids SomeTokens(int64_t count, int64_t seed = 0) {
  Ids tokens(count);
  for (int64_t i = 0; i < count; ++i) tokens[i] = (i * i * 7 + seed * 13 + 3) % kVocabulary;
  return tokens;
}

// The same decoder with a runner, and as it was exported with its cache passed by hand.
class Stepper {
 public:
  explicit Stepper(Spelling spelling, const StateOptions& options = {.capacity = 400},
                   int threads = 2)
      : graph_(LoadDecoder(spelling)),
        names_{"input_ids", "attention_mask"},
        reference_(ReferenceSession(graph_)),
        runner(Made(spelling, options, threads)) {
    for (const char* part : {"0.key", "0.value", "1.key", "1.value"})
      past_.push_back(
          {std::string("past_key_values.") + part, Tensor::Zeros(kFloat32, {1, 2, 0, 16})});
  }

  std::vector<Tensor> Inputs(const Ids& tokens) const {
    std::vector<Tensor> inputs = {TokenRow(tokens), TokenRow(Ids(tokens.size(), 1)),
                                  Positions(runner.length(), std::ssize(tokens))};
    inputs.resize(names_.size());
    return inputs;
  }

  Tensor Step(const Ids& tokens) { return Must(runner.Run(Inputs(tokens)))[0]; }

  Tensor ByHand(const Ids& tokens) {
    const int64_t length = past_[0].value.shape()[2], count = std::ssize(tokens);
    std::vector<Feed> feeds = past_;
    const Tensor inputs[] = {TokenRow(tokens), TokenRow(Ids(length + count, 1)),
                             Positions(length, count)};
    for (size_t i = 0; i < names_.size(); ++i) feeds.push_back({names_[i], inputs[i]});
    const std::vector<Tensor> results = Must(reference_.Run(
        feeds, {"present.0.key", "present.0.value", "present.1.key", "present.1.value", "logits"}));
    for (size_t i = 0; i < past_.size(); ++i) past_[i].value = results[i];
    return results.back();
  }

  void ExpectSameSteps(const std::vector<int64_t>& counts) {
    for (const int64_t count : counts) {
      const Ids tokens = SomeTokens(count, runner.length());
      EXPECT_TRUE(Close(Step(tokens), ByHand(tokens))) << count << " up to " << runner.length();
    }
  }

  std::string Steps() const {
    return Must(runner.Describe(std::vector<Shape>(names_.size(), {1, 1})));
  }

 private:
  StatefulRunner Made(Spelling spelling, const StateOptions& options, int threads) {
    if (spelling != Spelling::kFused) names_.emplace_back("position_ids");
    return Must(StatefulRunner::Create(Session(graph_, {.threads = threads}), {names_, {"logits"}},
                                       options));
  }

  Graph graph_;
  std::vector<std::string> names_;
  Session reference_;
  std::vector<Feed> past_;

 public:
  StatefulRunner runner;
};

TEST(StatefulRunner, OneBindingServesEveryLengthOfAKnownDecoder) {
  for (const Spelling spelling :
       {Spelling::kPlain, Spelling::kWindow, Spelling::kOneAhead, Spelling::kFused}) {
    SCOPED_TRACE(static_cast<int>(spelling));
    Stepper decoder(spelling);
    decoder.ExpectSameSteps({1, 37, 1, 3, 1, 250, 1, 2});
    EXPECT_EQ(decoder.runner.length(), 296);
    const std::string steps = decoder.Steps();
    EXPECT_EQ(Occurrences(steps, "segment "), 1) << steps;
    EXPECT_THAT(steps, AllOf(Not(HasSubstr("bound during")), Not(HasSubstr("LayerNorm '")),
                             Not(HasSubstr("_Swish"))));
    EXPECT_EQ(Occurrences(steps, "[weir:few_queries]"), 2);
    EXPECT_EQ(Occurrences(steps, "[weir:rotary]"), 4);
    EXPECT_EQ(Occurrences(steps, "[weir:projections]"), 5);
  }
}

TEST(StatefulRunner, LookAlikesAreRightToo) {
  for (const Spelling spelling : {Spelling::kTiledHeads, Spelling::kSloped})
    Stepper(spelling).ExpectSameSteps({20, 1, 1, 6});
}

TEST(StatefulRunner, BothSpellingsOfOneModelAgree) {
  EXPECT_TRUE(Close(Stepper(Spelling::kFused).Step(SomeTokens(9)),
                    Stepper(Spelling::kPlain).ByHand(SomeTokens(9))));
}

TEST(StatefulRunner, ACacheInFloat16LosesOnlyItsRounding) {
  for (const Spelling spelling : {Spelling::kPlain, Spelling::kFused, Spelling::kTiledHeads}) {
    Stepper decoder(spelling, {.capacity = 64, .float16_cache = true});
    for (const int64_t count : {30, 1, 1}) {
      const std::vector<float> got = Elements(decoder.Step(SomeTokens(count))),
                               want = Elements(decoder.ByHand(SomeTokens(count)));
      EXPECT_THAT(got, testing::Pointwise(testing::FloatNear(0.02F), want));
    }
    EXPECT_THAT(decoder.Steps(), HasSubstr("float16[1,2,64,16]"));
    EXPECT_EQ(Must(decoder.runner.GetState())[0].dtype(), kFloat32);
  }
}

TEST(StatefulRunner, GoesBackAndForks) {
  for (const Spelling spelling : {Spelling::kPlain, Spelling::kFused}) {
    Stepper decoder(spelling);
    decoder.ExpectSameSteps({10});
    StatefulRunner fork = Must(decoder.runner.Fork());
    const std::vector<Tensor> next = decoder.Inputs({5});
    const Tensor expected = decoder.ByHand({5});
    decoder.Step(SomeTokens(7, 1));
    EXPECT_TRUE(Close(Must(fork.Run(next))[0], expected));
    EXPECT_THAT(decoder.runner.Truncate(18), FailsWith("not in [0, 17]"));
    ASSERT_THAT(decoder.runner.Truncate(10), IsOk());
    EXPECT_TRUE(Close(decoder.Step({5}), expected));
    ASSERT_THAT(decoder.runner.Reset(), IsOk());
    EXPECT_TRUE(Close(decoder.Step({1, 2}), Stepper(spelling).ByHand({1, 2})));
  }
}

TEST(StatefulRunner, ARunThatFailsLeavesTheCacheAsItWas) {
  for (const Spelling spelling : {Spelling::kPlain, Spelling::kFused}) {
    Stepper decoder(spelling, {.capacity = 12});
    EXPECT_THAT(decoder.runner.Run(decoder.Inputs(SomeTokens(13))),
                FailsWith("the capacity of 12"));
    decoder.ExpectSameSteps({9});
    EXPECT_THAT(decoder.runner.Run(decoder.Inputs(SomeTokens(4))),
                FailsWith("4 positions after 9"));
    EXPECT_THAT(decoder.runner.Run(decoder.Inputs({kVocabulary})), FailsWith("80"));
    std::vector<Tensor> whole_mask = decoder.Inputs({1});
    whole_mask[1] = TokenRow(Ids(10, 1));
    EXPECT_THAT(decoder.runner.Run(whole_mask), FailsWith("only the new ones"));
    decoder.ExpectSameSteps({1, 2});
  }
}

TEST(StatefulRunner, SequencesOfOneBatchMayDifferInLength) {
  for (const Spelling spelling : {Spelling::kPlain, Spelling::kFused}) {
    Stepper both(spelling, {.capacity = 32, .batch = 2}), longer(spelling), shorter(spelling);
    const auto run = [&](const Ids& tokens, const Ids& mask, const Ids& positions) {
      const Shape shape = {2, std::ssize(tokens) / 2};
      std::vector<Tensor> inputs = {Tensor::Of(tokens, shape), Tensor::Of(mask, shape),
                                    Tensor::Of(positions, shape)};
      inputs.resize(spelling == Spelling::kFused ? 2 : 3);
      return Must(both.runner.Run(inputs))[0];
    };
    run({3, 4, 5, 6, 7, 8, 0, 0}, {1, 1, 1, 1, 1, 1, 0, 0}, {0, 1, 2, 3, 0, 1, 0, 0});
    longer.ByHand({3, 4, 5, 6});
    shorter.ByHand({7, 8});
    for (int64_t i = 0; i < 3; ++i) {
      std::vector<float> expected = Elements(longer.ByHand({9 + i}));
      for (const float logit : Elements(shorter.ByHand({20 + i}))) expected.push_back(logit);
      EXPECT_TRUE(Close(run({9 + i, 20 + i}, {1, 1}, {4 + i, 2 + i}),
                        Tensor::Of(expected, {2, 1, kVocabulary})));
    }
  }
}

class AnyState : public testing::Test {
 protected:
  StatefulRunner Carrying(const Output& next, const Output& fetch, int64_t capacity = 4) const {
    return Must(StatefulRunner::Create(Session(graph), {{x}, {fetch}},
                                       {.carried = {{{next, past}}}, .capacity = capacity}));
  }

  static std::vector<float> Step(StatefulRunner& runner, const std::vector<float>& values) {
    return Elements(Must(runner.Run({Tensor::Of(values, {1, std::ssize(values)})}))[0]);
  }

  const Graph graph;
  const Output x = Placeholder(graph, "x", kFloat32, {1, kAny});
  const Output past = Placeholder(graph, "past", kFloat32, {1, kAny});
};

TEST_F(AnyState, ACacheMayHaveAnyReaders) {
  const Output all = Concat({past, x}, 1);
  StatefulRunner runner = Carrying(all, Concat({all * 2, past}, 1));
  EXPECT_THAT(Step(runner, {1, 2}), ElementsAre(2, 4));
  EXPECT_THAT(Step(runner, {3}), ElementsAre(2, 4, 6, 1, 2));
  EXPECT_THAT(runner.Run({RandomFloats({1, 2})}), FailsWith("would not fit a cache of 4"));
  EXPECT_THAT(Elements(Must(runner.GetState())[0]), ElementsAre(1, 2, 3));
  ASSERT_THAT(runner.SetState({{Tensor::Of<float>({7}, {1, 1})}}), IsOk());
  EXPECT_THAT(Step(runner, {8}), ElementsAre(14, 16, 7));
  EXPECT_THAT(runner.SetState({{RandomFloats({2, 1})}}), FailsWith("must be float32[1,?]"));
  EXPECT_THAT(runner.SetState({{RandomFloats({1, 5})}}), FailsWith("capacity"));
}

TEST_F(AnyState, ACancelledRunAddsNothingThoughItHasWritten) {
  const Output all = Concat({past, x}, 1);
  const auto forever = While(
      {all}, [](const std::vector<Output>& state) { return Greater(Max(state[0], {0, 1}), 5); },
      [](const std::vector<Output>& state) { return std::vector{state[0] + 1}; });
  StatefulRunner runner = Carrying(all, forever[0]);
  Step(runner, {1});
  {
    const CancelScope scope(std::chrono::milliseconds(20));
    EXPECT_EQ(runner.Run({Tensor::Of<float>({9}, {1, 1})}).status().code(),
              StatusCode::kDeadlineExceeded);
  }
  EXPECT_THAT(Step(runner, {2}), ElementsAre(1, 2));
}

TEST_F(AnyState, AHistoryThatIsTrimmedIsReplaced) {
  const Output all = Concat({past, x}, 1);
  StatefulRunner runner =
      Carrying(StridedSlice(all, {0, -2}, {0, 0}, {1, 1}, {.begin_mask = 1, .end_mask = 3}), all);
  EXPECT_THAT(Step(runner, {1}), ElementsAre(1));
  EXPECT_THAT(Step(runner, {2, 3}), ElementsAre(1, 2, 3));
  EXPECT_THAT(Step(runner, {4}), ElementsAre(2, 3, 4));
  EXPECT_THAT(runner.Truncate(0), FailsWith("replaces the state 'past'"));
  ASSERT_THAT(runner.Reset(), IsOk());
  EXPECT_THAT(Step(runner, {5}), ElementsAre(5));
}

TEST_F(AnyState, TheCallerSharesNoMemoryWithIt) {
  const Output frame = Placeholder(graph, "frame", kFloat32, {1}),
               fixed = Placeholder(graph, "fixed", kFloat32, {1});
  for (const auto& [input, state] : {std::pair(x, past), {frame, fixed}}) {
    StatefulRunner runner = Must(StatefulRunner::Create(Session(graph), {{input}, {state}},
                                                        {.carried = {{{input, state}}}}));
    float value = 0;
    const Tensor borrowed =
        Tensor::Borrow(&value, input.shape().rank() == 1 ? Shape{1} : Shape{1, 1});
    std::vector<Tensor> earlier;
    for (int i = 1; i < 5; ++i) {
      value = static_cast<float>(i);
      earlier.push_back(Must(runner.Run({borrowed}))[0]);
    }
    for (int i = 1; i < 4; ++i) EXPECT_THAT(Elements(earlier[i]), ElementsAre(i));
  }
}

TEST_F(AnyState, UsualNamesArePairedAndOthersAreAskedFor) {
  EXPECT_THAT(StatefulRunner::Create(Session(graph), {{x}, {x}}), FailsWith("no state to carry"));
  const Output sum = Identity(Placeholder(graph, "h0", kFloat32, {1}) + Sum(x, 1), "hn");
  StatefulRunner runner = Must(StatefulRunner::Create(Session(graph), {{x}, {sum}}));
  EXPECT_THAT(runner.state_names(), ElementsAre("h0"));
  EXPECT_THAT(Step(runner, {1, 2}), ElementsAre(3));
  EXPECT_THAT(Step(runner, {4}), ElementsAre(7));
  EXPECT_THAT(StatefulRunner::Create(Session(graph), {{x}, {x}}, {.carried = {{{sum, past}}}}),
              FailsWith("cannot be fed to 'past'"));
}

}  // namespace
}  // namespace weir
