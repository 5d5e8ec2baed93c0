#include <algorithm>
#include <filesystem>
#include <fstream>

#include "weir/tests/generate/decoders.h"
#include "weir/tests/plans.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

using Tokens = std::vector<int64_t>;

// The whole sequence is run again for each token.
Tokens GreedyByHand(Tokens tokens, int count) {
  const Session session(LoadDecoder(Spelling::kPlain));
  for (int i = 0; i < count; ++i) {
    std::vector<Feed> feeds = {{"input_ids", TokenRow(tokens)},
                               {"attention_mask", TokenRow(Tokens(tokens.size(), 1))},
                               {"position_ids", Positions(0, std::ssize(tokens))}};
    for (const char* part : {"0.key", "0.value", "1.key", "1.value"})
      feeds.push_back(
          {std::string("past_key_values.") + part, Tensor::Zeros(kFloat32, {1, 2, 0, 16})});
    const std::vector<float> logits = Elements(Must(session.Run(feeds, {"logits"}))[0]);
    const auto last = logits.end() - kVocabulary;
    tokens.push_back(std::max_element(last, logits.end()) - last);
  }
  return {tokens.end() - count, tokens.end()};
}

TEST(Generator, IsGreedyByDefaultWhateverCameBefore) {
  Tokens long_prompt(300);
  for (size_t i = 0; i < long_prompt.size(); ++i)
    long_prompt[i] = static_cast<int64_t>(i * i % kVocabulary);
  const std::vector<Tokens> prompts = {{3, 1, 4}, {3, 1, 4}, {3, 1, 5, 9}, long_prompt, {2}};
  for (const Spelling spelling : {Spelling::kPlain, Spelling::kFused}) {
    Generator generator = Must(Generator::Create(LoadDecoder(spelling), {.capacity = 310}));
    for (const Tokens& prompt : prompts)
      EXPECT_EQ(Must(generator.Generate(prompt, {.max_tokens = 6})), GreedyByHand(prompt, 6));
    EXPECT_THAT(Must(generator.Describe()), testing::HasSubstr("[weir:few_queries]"));
  }
}

TEST(Generator, StopsAtAStopTokenOrWhenTold) {
  const Tokens prompt = {3, 1, 4}, expected = GreedyByHand(prompt, 8);
  Generator generator = Must(Generator::Create(LoadDecoder(Spelling::kFused), {.capacity = 11}));
  EXPECT_EQ(Must(generator.Generate(prompt, {.max_tokens = 8, .stop_tokens = {expected[3]}})),
            Tokens(expected.begin(), std::ranges::find(expected, expected[3]) + 1));
  Tokens heard;
  const auto listen = [&](int64_t token) { return heard.push_back(token), heard.size() < 2; };
  EXPECT_EQ(Must(generator.Generate(prompt, {.max_tokens = 8, .on_token = listen})),
            Tokens(expected.begin(), expected.begin() + 2));
  EXPECT_EQ(heard.size(), 2);

  EXPECT_THAT(generator.Generate(prompt, {.max_tokens = 9}),
              FailsWith("would pass the capacity of 11"));
  EXPECT_THAT(generator.Generate(Tokens(), {.max_tokens = 1}), FailsWith("no token"));
  EXPECT_THAT(generator.Generate(Tokens{3, -1}, {.max_tokens = 1}), FailsWith("the token -1"));
  EXPECT_THAT(generator.Generate(Tokens{3, kVocabulary}, {.max_tokens = 1}), FailsWith("80"));
  EXPECT_THAT(generator.Generate(prompt, {.max_tokens = 1, .top_p = 0}), FailsWith("top_p"));
  EXPECT_EQ(Must(generator.Generate(prompt, {.max_tokens = 8})), expected);
}

// Its chances are always 0.1, 0.4, 0.2 and 0.3, and it has no cache.
class Dice : public testing::Test {
 protected:
  static Generator Made() {
    const Graph graph;
    const Output ids = Placeholder(graph, "input_ids", kInt32, {1, kAny});
    Identity(Cast(ExpandDims(ids, 2), kFloat32) * 0 +
                 Log(Const(graph, Tensor::Of<float>({0.1F, 0.4F, 0.2F, 0.3F}, {4}))),
             "logits");
    return Must(Generator::Create(graph, {.session = {.threads = 1}}));
  }

  void ExpectShares(GenerateOptions options, const std::vector<double>& expected) {
    options.max_tokens = 1500;
    std::vector<double> shares(4);
    for (const int64_t token : Must(generator.Generate(Tokens{0}, options)))
      shares[token] += 1.0 / 1500;
    for (int i = 0; i < 4; ++i)
      EXPECT_NEAR(shares[i], expected[i], expected[i] == 0 ? 0 : 0.04) << i;
  }

  Generator generator = Made();
};

TEST_F(Dice, DrawsFollowTheChances) {
  ExpectShares({.temperature = 1}, {0.1, 0.4, 0.2, 0.3});
  ExpectShares({.temperature = 0.5F}, {1.0 / 30, 16.0 / 30, 4.0 / 30, 9.0 / 30});
  ExpectShares({.temperature = 1, .top_k = 3}, {0, 4.0 / 9, 2.0 / 9, 3.0 / 9});
  ExpectShares({.temperature = 1, .top_p = 0.65F}, {0, 4.0 / 7, 0, 3.0 / 7});
}

TEST_F(Dice, ASeedRepeatsAndAPenaltyAvoidsRepeats) {
  const auto draw = [&](uint64_t seed) {
    return Must(generator.Generate(Tokens{0}, {.max_tokens = 30, .temperature = 1, .seed = seed}));
  };
  EXPECT_EQ(draw(1), draw(1));
  EXPECT_NE(draw(1), draw(2));
  EXPECT_EQ(Must(generator.Generate(Tokens{3}, {.max_tokens = 4, .repetition_penalty = 9})),
            Tokens({1, 2, 0, 1}));
}

// The next token is the sum of all before it and of what the encoder gives, modulo 11.
TEST(Generator, RunsAnEncoderAndBothBranchesOfAMergedDecoder) {
  const Graph encoder, decoder;
  Placeholder(encoder, "features", kFloat32, {1, 1}) * 2;
  const Output ids = Cast(Placeholder(decoder, "input_ids", kInt64, {1, kAny}), kFloat32);
  const Output heard = Placeholder(decoder, "encoder_hidden_states", kFloat32, {1, 1});
  const Output own = Placeholder(decoder, "past.decoder", kFloat32, {1, kAny}),
               cross = Placeholder(decoder, "past.encoder", kFloat32, {1, kAny});
  const auto step = [](const Output& all, const Output& given, const Output& kept) {
    const Output next = FloorMod(Cast(Sum(all, 1) + Sum(given, 1), kInt32), 11);
    return std::vector{OneHot(next, 11, 1.0F, 0.0F), all, kept};
  };
  const std::vector<Output> results = If(
      Reshape(Placeholder(decoder, "use_cache_branch", kBool, {1}), std::vector<int64_t>()),
      [&] {
        return step(Concat({own, ids}, 1), cross, Const(decoder, Tensor::Zeros(kFloat32, {1, 0})));
      },
      [&] { return step(ids, heard + 1, heard + 1); });
  for (int i = 0; const char* name : {"logits", "present.decoder", "present.encoder"})
    Identity(results[i++], name);

  Generator generator = Must(Generator::Create(decoder, {.encoder = encoder}));
  EXPECT_THAT(generator.Generate(Tokens{1}),
              FailsWith("'encoder_hidden_states' has been given no value"));
  EXPECT_THAT(
      generator.SetContext({{"features", RandomFloats({1, 1})}, {"input_ids", TokenRow({1})}}),
      FailsWith("no input 'input_ids'"));
  ASSERT_THAT(generator.SetContext({{"features", Tensor::Of<float>({1}, {1, 1})}}), IsOk());
  for (int again = 0; again < 2; ++again)
    EXPECT_EQ(Must(generator.Generate(Tokens{1, 2}, {.max_tokens = 4})), Tokens({6, 1, 2, 4}));
  EXPECT_THAT(Must(generator.Describe()), testing::HasSubstr("[weir:write_at]"));
}

TEST(Generator, ALargeEmbeddingStaysInItsFileWhichMustNotChange) {
  constexpr int64_t kRows = 8200, kWidth = 1030;
  const Graph graph;
  Tensor table = Tensor::Zeros(kFloat32, {kRows, kWidth});
  for (int64_t row = 0; row < kRows; ++row)
    static_cast<float*>(table.mutable_data())[row * kWidth + (row * 7 + 1) % kWidth] = 1;
  Identity(Gather(table, Placeholder(graph, "input_ids", kInt64, {1, kAny})), "logits");
  const std::filesystem::path file = std::filesystem::path(testing::TempDir()) / "embedding.pb";
  ASSERT_THAT(Save(graph, file), IsOk());
  Generator copied = Must(Generator::Create(Must(Load(file)))),
            lazy = Must(Generator::Create(Must(Load(file, {.lazy_weights = true}))));
  const Tokens prompt = {kRows - 1}, expected = {744, 59};
  EXPECT_EQ(Must(lazy.Generate(prompt, {.max_tokens = 2})), expected);
  EXPECT_THAT(Must(lazy.Describe()), testing::HasSubstr("_GatherFromFile"));
  std::fstream(file, std::ios::in | std::ios::out).seekp(744 * kWidth * 4 + 2000) << "changed";
  EXPECT_THAT(lazy.Generate(prompt, {.max_tokens = 2}),
              FailsWith("has changed since it was loaded"));
  EXPECT_EQ(Must(copied.Generate(prompt, {.max_tokens = 2})), expected);
  std::filesystem::remove(file);
}

TEST(Generator, WeightsThatFitBFloat16AreKeptInItAndNoOthers) {
  for (const float last : {1.0F, 1.001F}) {
    const Graph graph;
    std::vector<float> weights(size_t{64} * 4000, 1);
    weights.back() = last;
    const Output rows = OneHot(Placeholder(graph, "input_ids", kInt64, {1, kAny}), 64, 1.0F, 0.0F);
    Identity(BatchMatMul(rows, Tensor::Of(weights, {64, 4000})), "logits");
    const std::filesystem::path file = std::filesystem::path(testing::TempDir()) / "weights.pb";
    ASSERT_THAT(Save(graph, file), IsOk());
    const Graph loaded = Must(Load(file));
    const auto in_use = [] { return mallinfo().uordblks + mallinfo().hblkhd; };
    const int before = in_use();
    Generator generator =
        Must(Generator::Create(loaded, {.session = {.threads = 1}, .capacity = 2}));
    EXPECT_EQ(Must(generator.Generate(Tokens{63}, {.max_tokens = 1})),
              Tokens{last == 1 ? 0 : 3999});
    EXPECT_EQ(in_use() - before < 3.5 * 64 * 4000, last == 1);
  }
}

}  // namespace
}  // namespace weir
