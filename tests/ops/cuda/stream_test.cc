// What a driver and its streams promise, and the cache of compiled kernels.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <numeric>
#include <vector>

#include "weir/tests/ops/cuda/test_gpu.h"

namespace weir::cuda {
namespace {

namespace fs = std::filesystem;

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): that would only fail the test.
const Program kIncrement = {"intrinsics.cuh", "Increment", R"(
    __global__ void Increment(int* values) {
      AwaitPreviousKernel();
      ++values[GlobalThread()];
    })"};

class StreamTest : public testing::Test {
 protected:
  int Read() {
    int value = -1;
    EXPECT_TRUE(stream->CopyToHost(&value, values.data(), sizeof(value)).ok());
    EXPECT_TRUE(stream->Wait().ok());
    return value;
  }

  Status Increment(Gpu& gpu = TestGpu()) {
    const Result<const Function*> function = gpu.FunctionFor(kIncrement);
    if (!function.ok()) return function.status();
    return stream->Launch(**function, {.threads = 32}, values.mutable_data());
  }

  const std::shared_ptr<Driver> driver = TestGpu().driver();
  const std::unique_ptr<Stream> stream = *driver->NewStream();
  Tensor values = *CopyTo(driver, Tensor::Zeros(kInt32, {32}));
};

TEST_F(StreamTest, CopiesMoreThanItCanStage) {
  std::vector<int> sent((9 << 20) / sizeof(int) + 1);
  std::iota(sent.begin(), sent.end(), 0);
  std::vector<int> received(sent.size());
  Tensor there = *Allocate(driver, kInt32, {std::ssize(sent)});
  ASSERT_TRUE(stream->CopyFromHost(there.mutable_data(), sent.data(), there.num_bytes()).ok());
  ASSERT_TRUE(stream->CopyToHost(received.data(), there.data(), there.num_bytes()).ok());
  ASSERT_TRUE(stream->Wait().ok());
  EXPECT_TRUE(received == sent);
}

TEST_F(StreamTest, ARecordingRunsOnlyWhenItIsReplayed) {
  ASSERT_TRUE(Increment().ok());
  const auto recording = stream->Record([&] {
    const Status first = Increment();
    return first.ok() ? Increment() : first;
  });
  ASSERT_TRUE(recording.ok()) << recording.status();
  EXPECT_EQ(Read(), 1);
  for (int i = 0; i < 3; ++i) ASSERT_TRUE((*recording)->Replay().ok());
  EXPECT_EQ(Read(), 7);
}

TEST_F(StreamTest, WorksAfterAnAllocationFails) {
  EXPECT_EQ(driver->Allocate(size_t{1} << 50), nullptr);
  ASSERT_TRUE(Increment().ok());
  EXPECT_EQ(Read(), 1);
}

TEST_F(StreamTest, AProgramThatDoesNotCompileSaysWhy) {
  const auto function =
      TestGpu().FunctionFor({"pack.cuh", "Broken", "__global__ void Broken(int*) { missing(); }"});
  EXPECT_THAT(function.status().message(), testing::HasSubstr("missing"));
}

TEST_F(StreamTest, TheDiskCacheIsReusedUnlessItIsDamaged) {
  const fs::path cache = fs::path(testing::TempDir()) / "weir_kernel_cache_test";
  fs::remove_all(cache);
  const auto run_in_new_process = [&] {
    Gpu gpu(driver, cache);
    EXPECT_TRUE(Increment(gpu).ok());
    return Read();
  };
  ASSERT_EQ(run_in_new_process(), 1);
  const fs::path file = fs::directory_iterator(cache)->path();
  const auto size = fs::file_size(file);

  const fs::file_time_type long_ago = fs::last_write_time(file) - std::chrono::hours(1);
  fs::last_write_time(file, long_ago);
  EXPECT_EQ(run_in_new_process(), 2);
  EXPECT_EQ(fs::last_write_time(file), long_ago);

  fs::resize_file(file, size / 2);
  EXPECT_EQ(run_in_new_process(), 3);
  EXPECT_GT(fs::file_size(file), size / 2);
}

}  // namespace
}  // namespace weir::cuda
