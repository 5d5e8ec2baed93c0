// The CPU's search spaces, the three modes, and `weir tune`. Nothing here depends on which kernel
// is the fastest.

#include "weir/ops/tune/tuner.h"

#include <fstream>
#include <set>
#include <sstream>

#include "tests/ops/tune/fixture.h"
#include "weir/ops/tune/timing_harness.h"
#include "weir/tests/plans.h"
#include "weir/tools/cli.h"
#include "weir/tools/tuning/random_workload.h"

namespace weir::tune {
namespace {

namespace fs = std::filesystem;

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

Workload Convolution(int64_t side, int64_t channels, int64_t taps, int64_t filters,
                     int64_t stride = 1, int64_t groups = 1) {
  const Sweep axis{taps, stride, 1, taps / 2, taps / 2, side};
  return {.geometry = {2, channels, filters, groups, axis, axis}, .convolves = true};
}

Workload Fused(Workload workload, Activation activation) {
  workload.bias = workload.residual = true;
  workload.activation = activation;
  return workload;
}

std::vector<float> ResultsOf(TimingHarness& harness, const Candidate& candidate) {
  Must(harness.Time(Must(harness.Mount(candidate))));
  return Elements(harness.Output());
}

// An unfused problem is compared with the reference, and a fused one with the rule's choice.
void CheckEveryChoice(const Subject& subject, std::set<std::string>& words) {
  const CandidateSet& candidate_set = subject.candidate_set.value();
  TimingHarness harness = Must(TimingHarness::For(*subject.device, subject.problem));
  const bool fused = subject.problem.operations.size() > 1;
  const std::vector<float> expected =
      ResultsOf(harness, fused ? subject.offered.front() : subject.offered.back());
  for (const Choice& choice : candidate_set.AllChoices()) {
    if (candidate_set.SpaceOf(choice).is_library) continue;
    const std::vector<float> results = ResultsOf(harness, candidate_set.CandidateOf(choice));
    size_t wrong = 0;
    const float *got = results.data(), *wanted = expected.data();
    for (const float* end = got + results.size(); got != end; ++got, ++wanted) {
      wrong += !(-1e-3F < *got - *wanted && *got - *wanted < 1e-3F);
    }
    ASSERT_EQ(wrong, 0) << candidate_set.NameOf(choice) << " for "
                        << candidate_set.workload().ToString();
    std::istringstream name(candidate_set.NameOf(choice));
    words.insert(std::istream_iterator<std::string>(name), {});
  }
}

TEST_F(TuneTest, EverySettingGivesTheRightResults) {
  Workload transposed = Product(100, 300, 70), fed = Product(30, 530, 270),
           thin = Product(3, 900, 500);
  transposed.transpose_a = thin.transpose_b = true;
  fed.constant = thin.constant = false;
  Workload scaled = Fused(Convolution(6, 400, 1, 41), Activation::kRelu);
  scaled.prologue = true;
  const Workload workloads[] = {
      Product(205, 70, 40),
      Fused(Product(7, 2100, 300), Activation::kRelu),
      Fused(Product(26, 800, 67), Activation::kSigmoid),
      transposed,
      fed,
      thin,
      scaled,
      {.geometry = Workload::Matrices(2, 50, 140, 130), .constant = false},
      Convolution(11, 32, 3, 144),
      Fused(Convolution(23, 16, 3, 16), Activation::kRelu),
      Convolution(21, 3, 7, 70, 2),
      Convolution(9, 140, 5, 66, 2, 2)};
  std::set<std::string> words;
  ForEachInstructionSet([&](const std::string& instructions) {
    for (Workload workload : workloads) {
      workload.threads = instructions == "avx2" ? 3 : 2;
      CheckEveryChoice(*SubjectOf(workload), words);
    }
  });
  EXPECT_THAT(words, testing::IsSupersetOf({"order=rows", "a=copied", "split=rows", "split=columns",
                                            "split=depth", "depth=2048", "windows=tables",
                                            "weir:winograd_2x2", "weir:winograd_4x4"}));
}

TEST_F(TuneTest, ARandomWorkloadIsWhatItsProblemShows) {
  std::vector<size_t> counts;
  for (int i = 0; i < 200; ++i) {
    Workload workload = RandomWorkload(i, 8e7, 2);
    const std::unique_ptr<Subject> subject = SubjectOf(workload);
    EXPECT_EQ(Workload::Of(subject->problem, workload.threads)->ToString(), workload.ToString());
    if (subject->candidate_set && subject->candidate_set->WorthTuning())
      counts.push_back(subject->candidate_set->AllChoices().size());
  }
  EXPECT_GT(counts.size(), 100);
  EXPECT_GE(std::ranges::min(counts), 1);
}

// A device that counts what is prepared of its variants, and can spoil their results.
class Measuring : public TuneTest {
 protected:
  Choice Measure(const fs::path& cache, const Workload& workload = Product(150, 300, 280)) {
    const auto watch = [&](const Problem&, Candidates& offered) {
      std::erase_if(offered, [](const Candidate& one) { return one.name != "weir:gemm"; });
      Variants variants = *offered[0].variants;
      variants.prepare = [this, prepare = variants.prepare](
                             const Setting& setting) -> Result<std::unique_ptr<Kernel>> {
        ++prepared_;
        if (spoiled_) return std::make_unique<Idle>();
        return prepare(setting);
      };
      offered[0].variants = std::make_shared<Variants>(variants);
    };
    prepared_ = 0;
    const Subject subject(Amended(Must(OpenUntuned({.threads = workload.threads})), watch),
                          Must(ProblemOf(workload)));
    return Tuner(*subject.device, cache).Measure(*subject.candidate_set);
  }

  struct Idle : Kernel {
    Status Run(const KernelArgs&) const override { return {}; }
  };

  int prepared_ = 0;
  bool spoiled_ = false;
};

TEST_F(Measuring, SixteenAreTimedOnceForEachProblem) {
  const Choice winner = Measure(cache_);
  EXPECT_EQ(prepared_, 16);
  EXPECT_EQ(Measure(cache_), winner);
  EXPECT_EQ(prepared_, 0);
  for (const Workload& other : {Product(150, 300, 280, 3), Product(151, 300, 280),
                                Fused(Product(150, 300, 280), Activation::kNone)}) {
    Measure(cache_, other);
    EXPECT_EQ(prepared_, 16) << other.ToString();
  }
}

TEST_F(Measuring, AWinnerIsNotKeptForALayerThatHasOtherCandidates) {
  const std::shared_ptr<Device> device = Must(OpenUntuned({.threads = 2}));
  Problem problem = Must(ProblemOf(Product(64, 256, 256)));
  const Subject with_twin(device, problem);
  problem.keeps_ties = true;
  EXPECT_NE(with_twin.candidate_set->Key(), Subject(device, problem).candidate_set->Key());
}

TEST_F(Measuring, ADamagedOrStaleWinnerIsMeasuredAgain) {
  Measure(cache_);
  const fs::path file = fs::directory_iterator(cache_ / "winners")->path();
  const std::string contents = ContentsOf(file);
  std::ofstream(file) << contents.substr(0, contents.size() - 1);
  Measure(cache_);
  EXPECT_EQ(prepared_, 16);

  const std::string key = contents.substr(0, contents.rfind('\n') + 1);
  ASSERT_THAT(DiskCache(cache_ / "winners").Write(key, "weir:gemm rows=7"), IsOk());
  Measure(cache_);
  EXPECT_EQ(prepared_, 16);
  Measure(cache_);
  EXPECT_EQ(prepared_, 0);
}

TEST_F(Measuring, ACacheThatCannotBeWrittenGivesOneWarning) {
  std::ofstream(cache_ / "file") << "not a folder";
  testing::internal::CaptureStderr();
  Measure(cache_ / "file");
  Measure(cache_ / "file");
  EXPECT_EQ(Occurrences(testing::internal::GetCapturedStderr(), "cannot write in"), 1);
  EXPECT_EQ(prepared_, 16);
}

TEST_F(Measuring, AKernelWithWrongResultsNeverWins) {
  spoiled_ = true;
  testing::internal::CaptureStderr();
  EXPECT_EQ(Measure(cache_), Choice());
  EXPECT_EQ(Occurrences(testing::internal::GetCapturedStderr(), "its results are wrong"), 16);
}

class Commands : public TuneTest {
 protected:
  Commands() {
    const Output hidden = Relu(Conv2D(x_, RandomFloats({3, 3, 16, 32}), {.padding = kSame}) * 0.1);
    y_ = Identity(Conv2D(hidden, RandomFloats({1, 1, 32, 80})), "y");
    EXPECT_THAT(Save(graph_, model_), IsOk());
  }

  static std::string Weir(const std::vector<std::string_view>& words, int status = 0) {
    std::ostringstream out;
    EXPECT_EQ(cli::Main(words, out, out), status) << out.str();
    return out.str();
  }

  std::ptrdiff_t FilesIn(std::string_view folder) const {
    std::error_code absent;
    return std::ranges::distance(fs::directory_iterator(cache_ / folder, absent));
  }

  const Graph graph_;
  const Output x_ = Placeholder(graph_, "x", kFloat32, {1, 20, 20, 16});
  Output y_;
  const std::string model_ = cache_ / "model.pb";
};

TEST_F(Commands, EachModeGivesTheSameResultsAndOnlyOneWrites) {
  const Tensor image = RandomFloats(x_.shape());
  const auto run = [&](Tuning tuning) {
    return Must(Session(graph_, {.threads = 2, .tuning = tuning}).Run({{x_, image}}, {y_}))[0];
  };
  EXPECT_TRUE(Close(run(Tuning::kPredict), run(Tuning::kOff)));
  EXPECT_EQ(Elements(run(Tuning::kPredict)), Elements(run(Tuning::kPredict)));
  EXPECT_EQ(FilesIn("winners"), 0);
  const Tensor measured = run(Tuning::kMeasure);
  EXPECT_TRUE(Close(measured, run(Tuning::kOff)));
  EXPECT_EQ(FilesIn("winners"), 2);
  EXPECT_EQ(Elements(run(Tuning::kMeasure)), Elements(measured));
}

TEST_F(Commands, TuningAModelKeepsTheWinnersThatItsSessionsThenUse) {
  const std::string report = Weir({"tune", model_, "--threads", "2"});
  EXPECT_THAT(report, AllOf(HasSubstr("[1/2] 1x20x20x16 by 3x3x32, pad 1 1 1 1: "),
                            HasSubstr("--tuning off"), HasSubstr("--tuning measure")));
  const size_t name = report.find(": ", report.find("[2/2]")) + 2;
  EXPECT_THAT(Weir({"inspect", model_, "--plan", "--threads", "2", "--tuning", "measure"}),
              HasSubstr("[" + report.substr(name, report.find('\n', name) - name) + "]"));
  EXPECT_EQ(FilesIn("winners"), 2);
}

TEST_F(Commands, TrainingResumesAndItsProfilesAreThenUsed) {
  const std::vector<std::string_view> train = {"tune",  "--train",   "--minutes",
                                               "0.005", "--threads", "1"};
  EXPECT_THAT(Weir(train), AllOf(HasSubstr("100%"), HasSubstr(".product.pb"),
                                 HasSubstr(".convolution.pb"), HasSubstr("Held out")));
  const std::ptrdiff_t trials = FilesIn("trials");
  const fs::path profile = fs::directory_iterator(cache_ / "profiles")->path();
  const std::string first = ContentsOf(profile);
  fs::remove(profile);
  Weir(train);
  EXPECT_EQ(FilesIn("trials"), trials);
  EXPECT_TRUE(ContentsOf(profile) == first);

  const std::unique_ptr<Subject> subject = SubjectOf(Product(64, 256, 256, 1));
  ProfileDatabase database(subject->chip.architecture, cache_ / "profiles");
  EXPECT_EQ(database.For(*subject->candidate_set)->profile().command,
            "weir tune --train --threads 1 --minutes 0.005");
  EXPECT_THAT(Weir({"inspect", model_, "--plan", "--tuning", "off"}), Not(HasSubstr("split=")));
}

TEST_F(Commands, WrongOptionsAreNamed) {
  EXPECT_THAT(Weir({"tune"}, 2), HasSubstr("no model was given"));
  EXPECT_THAT(Weir({"tune", model_, "--train"}, 2), HasSubstr("--train takes no model"));
  EXPECT_THAT(Weir({"tune", model_, "--minutes", "1"}, 2), HasSubstr("requires --train"));
  EXPECT_THAT(Weir({"tune", "--train", "--minutes", "0"}, 2), HasSubstr("above 0"));
  EXPECT_THAT(Weir({"run", model_, "--tuning", "on"}, 2), HasSubstr("predict, measure or off"));
}

}  // namespace
}  // namespace weir::tune
