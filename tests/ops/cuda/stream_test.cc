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
const Program kIncrement = {"pack.cuh", "Increment", R"(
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

TEST_F(StreamTest, WorksAfterARecordingFails) {
  EXPECT_FALSE(stream
                   ->Record([&] {
                     const Status launched = Increment();
                     return launched.ok() ? stream->Wait() : launched;  // No recording may wait.
                   })
                   .ok());
  ASSERT_TRUE(Increment().ok());
  EXPECT_EQ(Read(), 1);
}

TEST_F(StreamTest, TellsWhereAnAddressIs) {
  const Tensor pinned = *Allocate(driver->pinned_memory(), kInt32, {32});
  const int plain = 0;
  EXPECT_EQ(driver->Locate(values.data()).gpu, driver->index());
  EXPECT_EQ(driver->Locate(static_cast<const int*>(values.data()) + 5).gpu, driver->index());
  EXPECT_TRUE(driver->Locate(static_cast<const int*>(pinned.data()) + 5).pinned);
  EXPECT_EQ(driver->Locate(pinned.data()).gpu, std::nullopt);
  EXPECT_FALSE(driver->Locate(&plain).pinned);
  EXPECT_EQ(driver->Locate(&plain).gpu, std::nullopt);
}

TEST_F(StreamTest, FollowsAndLeadsAnother) {
  const std::unique_ptr<Stream> other = *driver->NewStream();
  Tensor pinned = *CopyTo(driver->pinned_memory(), Tensor::Of(std::vector(32, 41), {32}));
  const size_t bytes = pinned.num_bytes();
  ASSERT_TRUE(other->CopyFromHost(values.mutable_data(), pinned.data(), bytes).ok());
  ASSERT_TRUE(stream->Follow(other->native()).ok());
  ASSERT_TRUE(Increment().ok());
  ASSERT_TRUE(stream->Lead(other->native()).ok());
  ASSERT_TRUE(other->CopyToHost(pinned.mutable_data(), values.data(), bytes).ok());
  ASSERT_TRUE(other->Wait().ok());
  EXPECT_THAT(*pinned.view<int>(), testing::Each(42));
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
