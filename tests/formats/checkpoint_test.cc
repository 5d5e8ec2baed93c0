#include <sys/resource.h>

#include <csignal>
#include <fstream>
#include <sstream>
#include <thread>

#include "weir/tests/testing.h"

namespace weir {
namespace {

using testing::ElementsAre;
using testing::Pair;
using namespace std::string_literals;

std::string CheckpointPath(const char* name = "model") {
  return testing::TempDir() + name + ".safetensors";
}

std::string BytesAt(const std::string& path) {
  return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
}

Result<TensorFile> LoadBytes(const std::string& bytes) {
  std::ofstream(CheckpointPath("bytes")) << bytes;
  return LoadSafetensors(CheckpointPath("bytes"));
}

std::string File(const std::string& json, const std::string& data) {
  const uint64_t length = json.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + json + data;
}

TEST(Safetensors, KeepsEveryDTypeShapeAndName) {
  TensorFile saved{.metadata = {{"a \"key\"\n", "naïve\\"}}};
  for (const DType dtype : {kFloat64, kFloat32, kFloat16, kBFloat16, kInt64, kInt32, kInt16, kInt8,
                            kUInt64, kUInt32, kUInt16, kUInt8, kBool}) {
    const Graph graph;
    const Output value = Cast(Const(graph, Tensor::Of({0, 1, 2}, {3, 1})), dtype);
    saved.tensors[std::string(NameOf(dtype))] = Must(Session(graph).Run({}, {value}))[0];
  }
  saved.tensors["名前"] = Tensor::Scalar(3.F);
  saved.tensors[""] = Tensor::Zeros(kInt32, {2, 0});
  ASSERT_THAT(SaveSafetensors(saved, CheckpointPath()), IsOk());
  TensorFile loaded = Must(LoadSafetensors(CheckpointPath()));
  EXPECT_EQ(loaded.metadata, saved.metadata);
  ASSERT_EQ(loaded.tensors.size(), saved.tensors.size());
  for (const auto& [name, tensor] : saved.tensors) {
    EXPECT_EQ(loaded.tensors[name].ToString(), tensor.ToString());
  }
}

// Files of version 1 must open for good.
TEST(Safetensors, WritesAndReadsVersionOne) {
  const std::string bytes =
      File(R"({"__metadata__":{"epoch":"3","weir.crc32c":"c59b6b89","weir.version":"1"},)"
           R"("w":{"dtype":"F32","shape":[1,2],"data_offsets":[0,8]}}       )",
           "\0\0\x80\x3f\0\0\0\xc0"s);
  ASSERT_THAT(SaveSafetensors({{{"w", Tensor::Of({1.F, -2.F}, {1, 2})}}, {{"epoch", "3"}}},
                              CheckpointPath()),
              IsOk());
  EXPECT_EQ(BytesAt(CheckpointPath()), bytes);
  EXPECT_THAT(Elements(Must(LoadBytes(bytes)).tensors["w"]), ElementsAre(1, -2));
}

TEST(Safetensors, ReadsOtherToolsFilesAndSaysWhatIsWrongWithBadOnes) {
  const auto load = [](const std::string& entry, const std::string& data = "\1\2") {
    return LoadBytes(File("{ \"\\u0078\": {" + entry + "} }", data));
  };
  const std::string good = R"("data_offsets": [0, 2], "shape": [2], "dtype": "U8")";
  EXPECT_THAT(Elements<uint8_t>(Must(load(good)).tensors["x"]), ElementsAre(1, 2));
  EXPECT_THAT(load(good, "\1"), FailsWith("truncated"));
  EXPECT_THAT(load(good, "\1\2\3"), FailsWith("1 byte after its tensors"));
  EXPECT_THAT(load(R"("data_offsets":[0,2],"shape":[2],"dtype":"F8_E4M3")"), FailsWith("F8_E4M3"));
  EXPECT_THAT(load(R"("data_offsets":[0,2],"shape":[2],"dtype":"BOOL")"), FailsWith("not 0 or 1"));
  EXPECT_THAT(load(R"("data_offsets":[0,2],"shape":[-2],"dtype":"U8")"), FailsWith("\"shape\""));
  EXPECT_THAT(load(R"("data_offsets":[0,2],"shape":[3],"dtype":"U8")"), FailsWith("do not span"));
  EXPECT_THAT(load(R"("data_offsets":[1,2],"shape":[1],"dtype":"U8")"), FailsWith("not follow"));
  EXPECT_THAT(LoadBytes(File(R"({"__metadata__":{"weir.version":"2"}})", "")),
              FailsWith("version is '2'"));
  EXPECT_THAT(LoadBytes("PK\3\4 a zip, such as PyTorch saves"),
              FailsWith("not a safetensors file"));
  EXPECT_THAT(LoadBytes(""), FailsWith("not a safetensors file"));
  EXPECT_THAT(SaveSafetensors({{{"s", Tensor::Scalar("a"s)}}}, CheckpointPath()),
              FailsWith("holds strings"));
  EXPECT_THAT(SaveSafetensors({.metadata = {{"k", "\xff"}}}, CheckpointPath()),
              FailsWith("not UTF-8"));
}

TEST(Safetensors, NoticesAnyFlippedBitAndAnyTruncation) {
  ASSERT_THAT(SaveSafetensors({{{"w", RandomFloats({2})}}, {{"epoch", "3"}}}, CheckpointPath()),
              IsOk());
  const std::string bytes = BytesAt(CheckpointPath());
  for (size_t i = 0; i < bytes.size(); ++i) {
    EXPECT_FALSE(LoadBytes(bytes.substr(0, i)).ok()) << i;
    for (int bit = 0; bit < 8; ++bit) {
      std::string damaged = bytes;
      damaged[i] = static_cast<char>(damaged[i] ^ 1 << bit);
      EXPECT_FALSE(LoadBytes(damaged).ok()) << damaged;
    }
  }
}

// A network with all the kinds of state: moving statistics, dropout, noise with no seed, and Adam.
struct Training {
  explicit Training(int64_t classes = 3) {
    const Output noisy = x + RandomStandardNormal(graph, {8, 4});
    const Output hidden =
        nn::Dropout("dropout", 0.5)(nn::BatchNorm("norm")(nn::Dense("a", 6)(noisy)));
    step = nn::Minimize(Sum(Square(nn::Dense("b", classes)(hidden)), {0, 1}),
                        nn::Adam{.rate = nn::CosineDecay(0.1, 10)});
  }

  void Run(int steps) const {
    for (int i = 0; i < steps; ++i) Must(session.Run({}, {}, {step}));
  }
  std::string State() const {
    EXPECT_THAT(SaveCheckpoint(session, CheckpointPath("state")), IsOk());
    return BytesAt(CheckpointPath("state"));
  }

  Graph graph;
  Output x = Const(graph, Tensor::Of({1.F, 2.F, 3.F, 4.F}, {4}));
  Output step;
  Session session{graph};
};

TEST(Checkpoint, ResumingGivesTheSameBitsAsGoingOn) {
  const Training first;
  first.Run(3);
  ASSERT_THAT(SaveCheckpoint(first.session, CheckpointPath(), {{"batch", "3"}}), IsOk());
  first.Run(4);
  const std::string end = first.State();

  for (const Training& resumed : {Training(), first}) {
    EXPECT_THAT(Must(RestoreCheckpoint(resumed.session, CheckpointPath())),
                ElementsAre(Pair("batch", "3")));
    resumed.Run(4);
    EXPECT_TRUE(resumed.State() == end);
  }
}

TEST(Checkpoint, AMismatchIsNamedAndChangesNothing) {
  const Training training;
  training.Run(1);
  ASSERT_THAT(SaveCheckpoint(training.session, CheckpointPath()), IsOk());
  const TensorFile saved = Must(LoadSafetensors(CheckpointPath()));
  training.Run(1);
  const std::string before = training.State();
  const auto restore_with = [&](const std::string& name, const Tensor& value) {
    TensorFile file = saved;
    file.tensors.erase(name);
    if (value.ok()) file.tensors[name] = value;
    EXPECT_THAT(SaveSafetensors(file, CheckpointPath()), IsOk());
    return RestoreCheckpoint(training.session, CheckpointPath());
  };
  EXPECT_THAT(restore_with("norm/mean", Tensor()), FailsWith("no value for 'norm/mean'"));
  EXPECT_THAT(restore_with("other", Tensor::Scalar(1)), FailsWith("it has 'other', but the graph"));
  EXPECT_THAT(restore_with("b/bias", RandomFloats({4})),
              FailsWith("it has float32[4] for 'b/bias', which is float32[3]"));
  EXPECT_THAT(restore_with("optimizer/step", Tensor::Scalar(1)), FailsWith("int32[] for"));
  EXPECT_THAT(restore_with("random:x", Tensor::Scalar(1)), FailsWith("which is int64[]"));
  EXPECT_TRUE(training.State() == before);
}

TEST(Checkpoint, APartCanBeRestoredIntoAnotherNetwork) {
  const Training source, target(5);
  source.Run(2);
  ASSERT_THAT(SaveCheckpoint(source.session, CheckpointPath()), IsOk());
  EXPECT_THAT(
      RestoreCheckpoint(target.session, CheckpointPath(), {.only = {{"a/kernel", "a/bias"}}}),
      IsOk());
  EXPECT_THAT(target.session.store().names(), ElementsAre("a/bias", "a/kernel"));
  EXPECT_EQ(Elements(Must(target.session.Run({}, {"a/kernel"}))[0]),
            Elements(Must(source.session.store().Get("a/kernel"))));
  EXPECT_THAT(RestoreCheckpoint(target.session, CheckpointPath(), {.only = {{target.x}}}),
              FailsWith("not a variable"));
}

TEST(Safetensors, AHeaderThatNoReaderWouldTakeIsNotWritten) {
  // JSON takes six bytes for each of these.
  const Metadata metadata = {{"blob", std::string(17'000'000, '\1')}};
  EXPECT_THAT(SaveSafetensors({.metadata = metadata}, CheckpointPath()),
              FailsWith("the format allows"));
}

// The system kills a process that writes past its limit on the size of a file.
TEST(CheckpointDeathTest, AKillDuringASaveLeavesTheLastOneWhole) {
  const auto save = [](float value) {
    return SaveSafetensors({{{"w", Tensor::Of(std::vector(10'000, value), {10'000})}}},
                           CheckpointPath());
  };
  ASSERT_THAT(save(1), IsOk());
  const auto save_with_limit = [&] {
    const rlimit size{20'000, 20'000}, core{0, 0};
    setrlimit(RLIMIT_FSIZE, &size);
    setrlimit(RLIMIT_CORE, &core);
    std::signal(SIGXFSZ, SIG_DFL);
    std::ignore = save(2);
  };
  EXPECT_EXIT(save_with_limit(), testing::KilledBySignal(SIGXFSZ), "");
  EXPECT_THAT(Elements(Must(LoadSafetensors(CheckpointPath())).tensors["w"]), testing::Each(1));
}

class SavingTest : public testing::Test {
 protected:
  SavingTest() { std::filesystem::create_directory(folder_); }
  ~SavingTest() override { std::filesystem::remove_all(folder_); }

  Status SaveZeros() const {
    return SaveSafetensors({{{"w", Tensor::Zeros(kFloat32, {10'000})}}}, path_);
  }
  auto CountFiles() const {
    return std::distance(std::filesystem::directory_iterator(folder_), {});
  }

  const std::filesystem::path folder_ = std::filesystem::path(testing::TempDir()) / "saving";
  const std::filesystem::path path_ = folder_ / "model";
};

TEST_F(SavingTest, KeepsThePermissionsOfTheOldFile) {
  ASSERT_THAT(SaveZeros(), IsOk());
  for (const int mode : {0600, 0666, 0440}) {
    std::filesystem::permissions(path_, static_cast<std::filesystem::perms>(mode));
    ASSERT_THAT(SaveZeros(), IsOk());
    ASSERT_THAT(SaveNpy(Tensor::Scalar(1), path_), IsOk());
    EXPECT_EQ(static_cast<int>(std::filesystem::status(path_).permissions()), mode);
  }
}

TEST_F(SavingTest, RemovesTheDraftOfAWriterThatDied) {
  std::ofstream(folder_ / ".model.weir0.tmp") << "half";
  ASSERT_THAT(SaveZeros(), IsOk());
  EXPECT_EQ(CountFiles(), 1);
}

TEST_F(SavingTest, ManyThreadsMaySaveToOnePath) {
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 50; ++i) EXPECT_THAT(SaveNpy(Tensor::Scalar(i), path_), IsOk());
    });
  }
  threads.clear();
  EXPECT_THAT(Elements<int32_t>(Must(LoadNpy(path_))), testing::ElementsAre(49));
  EXPECT_EQ(CountFiles(), 1);
}

using SavingDeathTest = SavingTest;

TEST_F(SavingDeathTest, KillsLeaveNoFilesBehind) {
  const auto save_with_limit = [&] {
    const rlimit size{20'000, 20'000}, core{0, 0};
    setrlimit(RLIMIT_FSIZE, &size);
    setrlimit(RLIMIT_CORE, &core);
    std::signal(SIGXFSZ, SIG_DFL);
    std::ignore = SaveZeros();
  };
  for (int i = 0; i < 2; ++i) EXPECT_EXIT(save_with_limit(), testing::KilledBySignal(SIGXFSZ), "");
  ASSERT_THAT(SaveZeros(), IsOk());
  EXPECT_EQ(CountFiles(), 1);
}

TEST(RestoreCheckpoint, KeepsTheOptimisersStateOfAWeightThatIsFrozenNow) {
  const auto trainer = [](bool trainable) {
    const Graph graph;
    const Output variance = Variable(graph, "norm/variance", 2.F, {.trainable = trainable});
    nn::Minimize(Variable(graph, "w", 1.F) * variance, nn::Adam{});
    return Session(graph);
  };
  const std::string path = testing::TempDir() + "thawed.safetensors";
  ASSERT_THAT(SaveCheckpoint(trainer(true), path), IsOk());
  const Session session = trainer(false);
  ASSERT_THAT(RestoreCheckpoint(session, path), IsOk());
  EXPECT_THAT(session.store().Get("optimizer/norm/variance/m"), IsOk());
}

}  // namespace
}  // namespace weir
