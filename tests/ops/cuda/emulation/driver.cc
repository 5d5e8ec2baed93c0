#include "weir/tests/ops/cuda/emulation/driver.h"

#include <sys/mman.h>

#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "weir/core/errors.h"
#include "weir/ops/cuda/kernels/divisor.h"
#include "weir/tests/ops/cuda/emulation/compiler.h"
#include "weir/tests/ops/cuda/emulation/grid.h"

namespace weir::cuda {
namespace {

using Work = std::function<Status()>;

constexpr size_t kPageBytes = 4096;

size_t RoundUp(size_t bytes, size_t unit) { return CeilDiv(bytes, unit) * unit; }

class EmulatedDriver final : public Driver {
 public:
  const GpuProperties& properties() const override { return properties_; }
  size_t alignment() const override { return 16; }

  void* Allocate(size_t bytes) override {
    const size_t size = RoundUp(bytes, kPageBytes);
    void* pages = mmap(nullptr, size + kPageBytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) return nullptr;
    std::memset(pages, 0xff, size);
    mprotect(pages, size + kPageBytes, PROT_NONE);
    char* data = static_cast<char*>(pages) + size - RoundUp(bytes, alignment());
    const std::scoped_lock lock(mutex_);
    allocations_[data] = {bytes, pages, size};
    return data;
  }

  void Free(void* data) override {
    const std::scoped_lock lock(mutex_);
    const Allocation allocation = allocations_.extract(static_cast<char*>(data)).mapped();
    munmap(allocation.pages, allocation.page_bytes + kPageBytes);
  }

  Status CopyFromHost(void* to, const void* from, size_t bytes) override {
    return Execute({Copy(to, kGpu, from, kCpu, bytes)});
  }
  Status CopyToHost(void* to, const void* from, size_t bytes) override {
    return Execute({Copy(to, kCpu, from, kGpu, bytes)});
  }

  Result<std::unique_ptr<Stream>> NewStream() override;
  Result<std::string> Compile(const Program& program) override { return CompileForHost(program); }
  Result<std::unique_ptr<Function>> Load(const std::string& binary) override {
    return LoadOnHost(binary);
  }

  // Only while this runs can the device's memory be touched. It stops at the first error.
  Status Execute(const std::vector<Work>& queue) {
    const std::scoped_lock lock(mutex_);
    Protect(PROT_READ | PROT_WRITE);
    Status status;
    for (auto work = queue.begin(); work != queue.end() && status.ok(); ++work) status = (*work)();
    Protect(PROT_NONE);
    return status;
  }

  Work Copy(void* to, DeviceType to_side, const void* from, DeviceType from_side, size_t bytes) {
    return [=, this] {
      if (bytes == 0) return Status();
      if (SideOf(to, bytes) != to_side || SideOf(from, bytes) != from_side) {
        return Internal("a copy has an address on the wrong side");
      }
      std::memcpy(to, from, bytes);
      return Status();
    };
  }

  // For work that is being executed.
  DeviceType SideOf(const void* address, size_t bytes) const {
    const auto* first = static_cast<const char*>(address);
    auto found = allocations_.upper_bound(first);
    if (found == allocations_.begin()) return kCpu;
    --found;
    return first + bytes <= found->first + found->second.bytes ? kGpu : kCpu;
  }

 private:
  struct Allocation {
    size_t bytes;
    void* pages;
    size_t page_bytes;
  };

  void Protect(int access) {
    for (const auto& [_, allocation] : allocations_) {
      mprotect(allocation.pages, allocation.page_bytes, access);
    }
  }

  // With few multiprocessors, small problems already meet most of the cost rule's choices.
  const GpuProperties properties_ = {.name = "emulated GPU",
                                     .multiprocessors = 4,
                                     .max_shared_bytes = 163 << 10,
                                     .compiler = DescribeHostCompiler()};
  std::mutex mutex_;
  std::map<const char*, Allocation> allocations_;
};

class EmulatedRecording final : public Recording {
 public:
  EmulatedRecording(std::vector<Work> work, std::vector<Work>& queue)
      : work_(std::move(work)), queue_(queue) {}

  Status Replay() override {
    queue_.insert(queue_.end(), work_.begin(), work_.end());
    return {};
  }

 private:
  const std::vector<Work> work_;
  std::vector<Work>& queue_;
};

class EmulatedStream final : public Stream {
 public:
  explicit EmulatedStream(EmulatedDriver& driver) : driver_(driver) {
    std::ignore = EmulatedStream::Fill(state_, 0, kStateBytes);
  }
  ~EmulatedStream() override { driver_.Free(state_); }

  Status CopyFromHost(void* to, const void* from, size_t bytes) override {
    WEIR_RETURN_IF_ERROR(CheckNotRecording());
    return Enqueue(driver_.Copy(to, kGpu, from, kCpu, bytes));
  }
  Status CopyToHost(void* to, const void* from, size_t bytes) override {
    WEIR_RETURN_IF_ERROR(CheckNotRecording());
    return Enqueue(driver_.Copy(to, kCpu, from, kGpu, bytes));
  }
  Status Copy(void* to, const void* from, size_t bytes) override {
    return Enqueue(driver_.Copy(to, kGpu, from, kGpu, bytes));
  }

  Status Fill(void* to, int value, size_t bytes) override {
    return Enqueue([=, this] {
      if (driver_.SideOf(to, bytes) != kGpu) return Internal("a fill leaves the device's memory");
      std::memset(to, value, bytes);
      return Status();
    });
  }

  Status Synchronize() override {
    WEIR_RETURN_IF_ERROR(CheckNotRecording());
    return driver_.Execute(std::exchange(queue_, {}));
  }

  Result<std::unique_ptr<Recording>> Record(absl::FunctionRef<Status()> enqueue) override {
    std::vector<Work> work = std::exchange(queue_, {});
    recording_ = true;
    const Status status = enqueue();
    recording_ = false;
    std::swap(work, queue_);
    WEIR_RETURN_IF_ERROR(status);
    return std::make_unique<EmulatedRecording>(std::move(work), queue_);
  }

  Status Enqueue(Work work) {
    queue_.push_back(std::move(work));
    return {};
  }

  void* state() const override { return state_; }

 private:
  Status LaunchWith(const Function& function, const Grid& grid,
                    std::span<const Argument> arguments) override {
    if (grid.blocks_x < 1 || grid.blocks_y < 1 || grid.blocks_y > 65535 || grid.threads > 1024 ||
        grid.threads % EmulatedThread::kWarpSize != 0 ||
        grid.shared_bytes > driver_.properties().max_shared_bytes) {
      return Internal("a launch has an invalid grid");
    }
    const EmulatedKernel& kernel = *static_cast<const EmulatedFunction&>(function).kernel;
    if (std::ssize(arguments) != kernel.num_parameters) {
      return Internal("a launch has ", Counted(arguments.size(), "argument"), " for ",
                      Counted(kernel.num_parameters, "parameter"));
    }
    std::vector<std::string> values;
    for (const auto& [data, bytes] : arguments) {
      if (bytes != kernel.parameters[values.size()].bytes) {
        return Internal("argument ", values.size(), " of a launch has the wrong size");
      }
      values.emplace_back(static_cast<const char*>(data), bytes);
    }
    return Enqueue([this, &kernel, grid, values] { return Run(kernel, grid, values); });
  }

  Status Run(const EmulatedKernel& kernel, const Grid& grid,
             const std::vector<std::string>& values) const {
    std::vector<const void*> arguments;
    for (const std::string& value : values) {
      const void* address = nullptr;
      if (kernel.parameters[arguments.size()].is_pointer) {
        value.copy(reinterpret_cast<char*>(&address), sizeof(address));
      }
      if (address != nullptr && driver_.SideOf(address, 0) != kGpu) {
        return Internal("argument ", arguments.size(),
                        " of a kernel is not in the device's memory");
      }
      arguments.push_back(value.data());
    }
    return RunGrid(kernel, grid, arguments.data());
  }

  Status CheckNotRecording() const {
    return recording_ ? Internal("a recording cannot involve the host") : Status();
  }

  EmulatedDriver& driver_;
  void* const state_ = driver_.Allocate(kStateBytes);
  std::vector<Work> queue_;
  bool recording_ = false;
};

Result<std::unique_ptr<Stream>> EmulatedDriver::NewStream() {
  return std::make_unique<EmulatedStream>(*this);
}

}  // namespace

std::shared_ptr<Driver> NewEmulatedDriver() { return std::make_shared<EmulatedDriver>(); }

Status EnqueueStandIn(Stream& emulated, Work work) {
  return static_cast<EmulatedStream&>(emulated).Enqueue(std::move(work));
}

}  // namespace weir::cuda
