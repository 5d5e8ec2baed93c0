// Profiles: their format, their network, their database, and fitting them.

#include <google/protobuf/text_format.h>

#include <fstream>

#include "tests/ops/tune/fixture.h"
#include "weir/ops/tune/database.h"
#include "weir/proto/tuning.pb.h"
#include "weir/tools/tuning/fit.h"
#include "weir/tools/tuning/random_workload.h"

namespace weir::tune {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

constexpr int kSizes[] = {1, 2, 4};
constexpr int kSplits[] = {0, 1};
constexpr TuningParameter kParameters[] = {{"size", kSizes}, {"split", kSplits, {}, true}};
constexpr SearchSpace kToy = {"toy", 3, kParameters};
constexpr SearchSpace kLibrary = {.kernel = "library", .is_library = true};

// Format 1, which every later version must read. With r from -1 at 4 rows to 1 at 256, it gives
// 1 + relu(r + size 4) + relu(size 1 - r) + (split 1) / 4, and to the library 0.27 more than to a
// size of 2.
constexpr const char* kFormat1 = R"pb(
  format: 1
  chip: "Toy"
  threads: 2
  command: "by a test"
  features { name: "rows" low: 2 high: 8 }
  kernels {
    name: "toy"
    version: 3
    parameters {
      name: "size"
      values: [ 1, 2, 4 ]
    }
    parameters {
      name: "split"
      values: [ 0, 1 ]
    }
  }
  kernels { name: "library" version: 1 }
  candidates { setting: [ 1, 0 ] }
  candidates { setting: [ 2, 0 ] }
  candidates { setting: [ 2, 1 ] }
  candidates { setting: [ 4, 0 ] }
  candidates { kernel: 1 }
  layers {
    weights: [ 1, -1, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0.25, 0, 0, 0.27 ]
    bias: [ 0, 0, 0 ]
  }
  layers {
    weights: [ 1, 1, 1 ]
    bias: 1
  }
)pb";

proto::TuningProfile Format1() {
  proto::TuningProfile message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(kFormat1, &message));
  return message;
}

// A product, for which a device has the two spaces above.
struct ToyOffer {
  explicit ToyOffer(const Workload& workload, int largest_size = 4, const SearchSpace& space = kToy)
      : chip{.threads = workload.threads}, problem(Must(ProblemOf(workload))) {
    const auto takes = [=](const Setting& setting) { return setting[0] <= largest_size; };
    offered = {{"toy", nullptr, std::make_shared<Variants>(space, takes)},
               AsOnlyVariant(kLibrary, {"library"})};
  }

  CandidateSet candidate_set() const { return *CandidateSet::Of(chip, problem, offered); }

  std::vector<std::pair<std::string, float>> Ranked(const Predictor& predictor) const {
    std::vector<std::pair<std::string, float>> ranked;
    for (const auto& [choice, speed] : predictor.Best(candidate_set(), 16)) {
      ranked.emplace_back(candidate_set().NameOf(choice), std::round(100 * speed) / 100);
    }
    return ranked;
  }

  Chip chip;
  Problem problem;
  Candidates offered;
};

using Profiles = TuneTest;

TEST_F(Profiles, TheNetworkRanksTheValidCandidatesAndHandicapsALibrary) {
  const Predictor predictor(Must(Profile::Parse(Format1().SerializeAsString())));
  EXPECT_THAT(ToyOffer(Product(32, 8, 8), 2).Ranked(predictor),
              ElementsAre(Pair("toy size=1 split=0", 2), Pair("toy size=2 split=1", 1.25),
                          Pair("library", 1.27F), Pair("toy size=2 split=0", 1)));
  EXPECT_THAT(ToyOffer(Product(256, 8, 8)).Ranked(predictor)[0], Pair("toy size=4 split=0", 3));
}

TEST_F(Profiles, NothingIsGuessedBeyondWhatWasTrained) {
  const Predictor predictor(Must(Profile::Parse(Format1().SerializeAsString())));
  EXPECT_EQ(ToyOffer(Product(9000, 8, 8)).Ranked(predictor),
            ToyOffer(Product(256, 8, 8)).Ranked(predictor));
  EXPECT_THAT(ToyOffer(Product(32, 8, 8, /*threads=*/16), 2).Ranked(predictor),
              ElementsAre(Pair("toy size=1 split=0", 2), Pair("library", 1.27F),
                          Pair("toy size=2 split=0", 1)));
}

TEST_F(Profiles, WritingGivesWhatWasRead) {
  const std::string bytes = Format1().SerializeAsString();
  EXPECT_EQ(Must(Profile::Parse(bytes)).Serialize(), bytes);
}

TEST_F(Profiles, OneThatDoesNotHoldTogetherIsRefused) {
  using Message = proto::TuningProfile;
  const auto parse = [](void (*edit)(Message&)) {
    Message message = Format1();
    edit(message);
    return Profile::Parse(message.SerializeAsString());
  };
  EXPECT_THAT(parse([](Message& m) { m.set_format(2); }), FailsWith("format 2"));
  EXPECT_THAT(parse([](Message& m) { m.mutable_features(0)->set_name("x"); }), FailsWith("input"));
  EXPECT_THAT(parse([](Message& m) { m.mutable_features(0)->set_low(NAN); }), FailsWith("range"));
  EXPECT_THAT(parse([](Message& m) { m.mutable_candidates(0)->set_kernel(2); }),
              FailsWith("no kernel"));
  EXPECT_THAT(parse([](Message& m) { m.mutable_candidates(0)->set_setting(0, 0); }),
              FailsWith("setting"));
  EXPECT_THAT(parse([](Message& m) { m.mutable_layers(1)->add_weights(0); }), FailsWith("layer"));
  const std::string bytes = Format1().SerializeAsString();
  for (size_t length = 0; length < bytes.size(); ++length) {
    EXPECT_THAT(Profile::Parse(bytes.substr(0, length)), FailsWith("damaged")) << length;
  }
}

TEST_F(Profiles, AChipGetsTheNearestThatKnowsItsKernels) {
  const auto named = [](const char* chip) {
    proto::TuningProfile message = Format1();
    message.set_chip(chip);
    return message.SerializeAsString();
  };
  const std::string zen = named("zen"), lake = named("lake");
  const ProfileFile built_in[] = {{"cpu-avx2-amd-25-1.product.pb", zen},
                                  {"cpu-avx2-intel-6-85.product.pb", lake},
                                  {"cpu-sse2-amd-25-1.convolution.pb", zen}};
  const auto nearest = [&](const char* architecture, const SearchSpace& space = kToy) {
    ProfileDatabase database(architecture, cache_ / "profiles", built_in);
    const Predictor* found = database.For(ToyOffer(Product(8, 8, 8), 4, space).candidate_set());
    return found == nullptr ? "none" : found->profile().chip;
  };
  EXPECT_EQ(nearest("cpu-avx2-intel-6-94"), "lake");
  EXPECT_EQ(nearest("cpu-avx2-amd-23-49"), "zen");
  EXPECT_EQ(nearest("cpu-sse2-amd-25-1"), "none");
  EXPECT_EQ(nearest("cpu-avx2-amd-25-1", {"toy", 4, kParameters}), "none");

  const std::filesystem::path own = cache_ / "profiles/cpu-avx2-amd-25-1.product.pb";
  std::ofstream(own) << named("own");
  EXPECT_EQ(nearest("cpu-avx2-amd-25-1"), "own");
  std::filesystem::resize_file(own, 40);
  testing::internal::CaptureStderr();
  EXPECT_EQ(nearest("cpu-avx2-amd-25-1"), "zen");
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr(own.string() + " is not used"));
}

TEST_F(Profiles, ThoseThatAreBuiltInKnowTodaysKernels) {
  ASSERT_FALSE(BuiltInProfiles().empty());
  std::vector<const SearchSpace*> spaces;
  const Sweep axis = {3, 1, 1, 1, 1, 32};  // Only a large image has every size of tile.
  std::vector<Workload> workloads = {{.geometry = {1, 16, 16, 1, axis, axis}, .convolves = true}};
  for (int i = 0; i < 40; ++i) workloads.push_back(RandomWorkload(i, 1e7, 2));
  for (const Workload& workload : workloads) {
    const auto subject = SubjectOf(workload);
    for (const Candidate& candidate : subject->offered) {
      if (candidate.variants) spaces.push_back(&candidate.variants->space);
    }
  }
  for (const auto& [name, bytes] : BuiltInProfiles()) {
    const Profile profile = Must(Profile::Parse(bytes));
    EXPECT_THAT(profile.command, HasSubstr("weir tune --train"));
    if (!name.starts_with("cpu-")) continue;
    for (const Profile::Family& family : profile.families) {
      EXPECT_TRUE(
          std::ranges::any_of(spaces, [&](auto* space) { return family.Describes(*space); }))
          << name << " must be trained again for " << family.kernel;
    }
  }
}

TEST_F(Profiles, FittingLearnsWhichSettingSuitsWhichShape) {
  // The best size is 1 for few rows and 4 for many, on a machine whose speed drifts.
  std::vector<Trial> trials;
  for (int64_t rows = 5; rows < 3000; rows += rows / 8 + 1) {
    Trial& trial = trials.emplace_back(Product(rows, 64, 64));
    for (const Setting& setting : kToy.Settings()) {
      const double misfit = std::abs(std::log2(setting[0]) - (std::log2(rows) - 3) / 4);
      const double drift = rows % 3 == 0 ? 1.5 : 1;
      trial.timings.push_back(
          {&kToy, setting, 1e-7 * rows * drift * (1 + misfit + 0.3 * setting[1])});
    }
  }
  const Predictor predictor(Must(Fit(trials)));
  EXPECT_EQ(ToyOffer(Product(8, 64, 64)).Ranked(predictor)[0].first, "toy size=1 split=0");
  EXPECT_EQ(ToyOffer(Product(128, 64, 64)).Ranked(predictor)[0].first, "toy size=2 split=0");
  EXPECT_EQ(ToyOffer(Product(2048, 64, 64)).Ranked(predictor)[0].first, "toy size=4 split=0");
}

}  // namespace
}  // namespace weir::tune
