#include "weir/tests/ops/cuda/emulation/driver.h"

#include <cstring>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "weir/core/errors.h"
#include "weir/tests/ops/cuda/emulation/address_space.h"
#include "weir/tests/ops/cuda/emulation/compiler.h"
#include "weir/tests/ops/cuda/emulation/grid.h"

namespace weir::cuda {
namespace {

using Work = std::function<Status()>;

thread_local int current_gpu = -1;

AddressSpace& Space() { return AddressSpace::Get(); }
std::scoped_lock<std::mutex> Lock() { return std::scoped_lock(Space().mutex()); }

// Each side is a GPU, or the host if it is empty.
Work Copying(void* to, std::optional<int> to_side, const void* from, std::optional<int> from_side,
             size_t bytes) {
  return [=] {
    if (bytes == 0) return Status();
    if (Space().Locate(to, bytes).gpu != to_side || Space().Locate(from, bytes).gpu != from_side) {
      return Internal("a copy has an address on the wrong side");
    }
    std::memcpy(to, from, bytes);
    return Status();
  };
}

// What a stream has yet to do. It lasts while another follows it, and is used under the lock.
struct Lane {
  // Work, or else a wait until `leader` has got that far.
  struct Item {
    Work work;
    std::shared_ptr<Lane> leader;
    size_t position = 0;
  };

  size_t end() const { return done + items.size(); }

  // After an error it skips the work, until the error has been reported.
  void AdvanceTo(size_t position) {
    while (done < position && !items.empty()) {
      const Item item = std::move(items.front());
      items.pop_front();
      ++done;
      if (item.leader != nullptr) {
        item.leader->AdvanceTo(item.position);
      } else if (error.ok()) {
        error = item.work();
      }
    }
  }

  std::deque<Item> items;
  size_t done = 0;
  Status error;
};

class EmulatedPinnedMemory final : public Memory {
 public:
  DeviceType type() const override { return kCpu; }
  size_t alignment() const override { return HostMemory()->alignment(); }

  void* Allocate(size_t bytes) override {
    const auto lock = Lock();
    return Space().Allocate(std::nullopt, bytes);
  }
  void Free(void* data) override {
    const auto lock = Lock();
    Space().Free(data);
  }
  Status CopyFromHost(void* to, const void* from, size_t bytes) override {
    return HostMemory()->CopyFromHost(to, from, bytes);
  }
  Status CopyToHost(void* to, const void* from, size_t bytes) override {
    return HostMemory()->CopyToHost(to, from, bytes);
  }
};

class EmulatedDriver final : public EmulatedGpu {
 public:
  // With few multiprocessors, small problems already meet most of the cost rule's choices.
  explicit EmulatedDriver(int index)
      : properties_{.name = "emulated GPU",
                    .multiprocessors = 4,
                    .max_shared_bytes = 163 << 10,
                    .compiler = DescribeHostCompiler(),
                    .index = index} {}

  const GpuProperties& properties() const override { return properties_; }
  const std::shared_ptr<Memory>& pinned_memory() const override { return pinned_; }
  size_t alignment() const override { return AddressSpace::kAlignment; }

  void* Allocate(size_t bytes) override {
    const auto lock = Lock();
    return Space().Allocate(index(), bytes);
  }
  void Free(void* data) override {
    const auto lock = Lock();
    Space().Free(data);
  }
  Whereabouts Locate(const void* address) const override {
    const auto lock = Lock();
    return Space().Locate(address, 0);
  }

  Status CopyFromHost(void* to, const void* from, size_t bytes) override {
    return Execute(Copying(to, index(), from, std::nullopt, bytes));
  }
  Status CopyToHost(void* to, const void* from, size_t bytes) override {
    return Execute(Copying(to, std::nullopt, from, index(), bytes));
  }

  Result<std::unique_ptr<Stream>> NewStream() override;
  Result<std::string> Compile(const Program& program) override { return CompileForHost(program); }
  Result<std::unique_ptr<Function>> Load(const std::string& binary) override {
    return LoadOnHost(binary);
  }

  Tally TakeTally() override {
    const auto lock = Lock();
    return std::exchange(tally_, {});
  }
  void SpoilRecordings(int count) override {
    const auto lock = Lock();
    to_spoil_ = count;
  }
  int CurrentGpu() const override { return current_gpu; }

  // Only while this runs can the device's memory be touched.
  Status Execute(const Work& work) const {
    const auto lock = Lock();
    Space().Open(index());
    Status status = work();
    Space().Close(index());
    return status;
  }

  void Count(int Tally::* what) {
    const auto lock = Lock();
    ++(tally_.*what);
  }

  bool SpoilsNextRecording() {
    const auto lock = Lock();
    if (to_spoil_ == 0) return false;
    --to_spoil_;
    return true;
  }

  // What a null handle names.
  const std::shared_ptr<Lane>& default_lane() const { return default_lane_; }

 private:
  int Enter() const override { return std::exchange(current_gpu, index()); }
  void Leave(int previous) const override { current_gpu = previous; }

  const GpuProperties properties_;
  const std::shared_ptr<Memory> pinned_ = std::make_shared<EmulatedPinnedMemory>();
  const std::shared_ptr<Lane> default_lane_ = std::make_shared<Lane>();
  Tally tally_;
  int to_spoil_ = 0;
};

class EmulatedStream final : public Stream {
 public:
  explicit EmulatedStream(EmulatedDriver& driver) : driver_(driver) {
    std::ignore = driver_.Execute(Filling(state_, 0, kStateBytes));
  }
  ~EmulatedStream() override {
    const auto lock = Lock();
    lane_->items.clear();
    Space().Free(state_);
  }

  Status CopyFromHost(void* to, const void* from, size_t bytes) override {
    if (busy_) driver_.Count(&Tally::delayed_uploads);
    return Transfer(from, Copying(to, gpu_, from, std::nullopt, bytes));
  }
  Status CopyToHost(void* to, const void* from, size_t bytes) override {
    return Transfer(to, Copying(to, std::nullopt, from, gpu_, bytes));
  }
  Status Copy(void* to, const void* from, size_t bytes) override {
    return Enqueue(Copying(to, gpu_, from, gpu_, bytes));
  }
  Status Fill(void* to, int value, size_t bytes) override {
    return Enqueue(Filling(to, value, bytes));
  }

  void* native() override { return this; }

  Status Follow(void* stream) override {
    WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<Lane> other, LaneOf(stream));
    busy_ = true;
    return Order(other, *lane_);
  }
  Status Lead(void* stream) override {
    WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<Lane> other, LaneOf(stream));
    return Order(lane_, *other);
  }

  Status Synchronize() override {
    WEIR_RETURN_IF_ERROR(CheckNotRecording());
    driver_.Count(&Tally::waits);
    busy_ = false;
    return driver_.Execute([&] {
      lane_->AdvanceTo(lane_->end());
      return std::exchange(lane_->error, {});
    });
  }

  // A spoilt recording takes one piece of work and refuses the rest.
  Result<std::unique_ptr<Recording>> Capture(absl::FunctionRef<Status()> enqueue) override {
    WEIR_RETURN_IF_ERROR(CheckNotRecording());
    driver_.Count(&Tally::recordings);
    spoilt_ = driver_.SpoilsNextRecording();
    recorded_.emplace();
    const Status status = enqueue();
    std::vector<Work> work = *std::exchange(recorded_, std::nullopt);
    WEIR_RETURN_IF_ERROR(status);
    if (spoilt_) return Spoilt();
    return std::make_unique<Tape>(*this, std::move(work));
  }

  Status Enqueue(Work work) {
    if (recorded_) {
      if (spoilt_ && !recorded_->empty()) return Spoilt();
      recorded_->push_back(std::move(work));
      return {};
    }
    busy_ = true;
    Push(std::move(work));
    return {};
  }

  void* state() const override { return state_; }

 private:
  class Tape final : public Recording {
   public:
    Tape(EmulatedStream& stream, std::vector<Work> work)
        : stream_(stream), work_(std::move(work)) {}

    Status Replay() override {
      WEIR_RETURN_IF_ERROR(stream_.CheckNotRecording());
      stream_.driver_.Count(&Tally::replays);
      for (const Work& work : work_) WEIR_RETURN_IF_ERROR(stream_.Enqueue(work));
      return {};
    }

   private:
    EmulatedStream& stream_;
    const std::vector<Work> work_;
  };

  static Status Spoilt() { return Internal("the recording has been spoilt"); }

  void Push(Work work) {
    const auto lock = Lock();
    lane_->items.push_back({std::move(work)});
  }

  Status Transfer(const void* host, Work copy) {
    WEIR_RETURN_IF_ERROR(CheckNotRecording());
    if (!driver_.Locate(host).pinned) driver_.Count(&Tally::staged_copies);
    Push(std::move(copy));
    return {};
  }

  Work Filling(void* to, int value, size_t bytes) const {
    return [=, gpu = gpu_] {
      if (Space().Locate(to, bytes).gpu != gpu)
        return Internal("a fill leaves the device's memory");
      std::memset(to, value, bytes);
      return Status();
    };
  }

  Result<std::shared_ptr<Lane>> LaneOf(void* stream) const {
    WEIR_RETURN_IF_ERROR(CheckNotRecording());
    // cudaStreamLegacy, which is 1, is another name for it.
    if (reinterpret_cast<uintptr_t>(stream) <= 1) return driver_.default_lane();
    const auto& other = *static_cast<const EmulatedStream*>(stream);
    if (other.gpu_ != gpu_) return Internal("the caller's stream must be on the session's GPU");
    return other.lane_;
  }

  static Status Order(const std::shared_ptr<Lane>& first, Lane& second) {
    const auto lock = Lock();
    if (!first->items.empty()) second.items.push_back({nullptr, first, first->end()});
    return {};
  }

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
    driver_.Count(&Tally::launches);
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
      if (address != nullptr && Space().Locate(address, 0).gpu != gpu_) {
        return Internal("argument ", arguments.size(),
                        " of a kernel is not in the device's memory");
      }
      arguments.push_back(value.data());
    }
    return RunGrid(kernel, grid, arguments.data());
  }

  Status CheckNotRecording() const {
    return recorded_ ? Internal("a recording cannot involve the host") : Status();
  }

  EmulatedDriver& driver_;
  const int gpu_ = driver_.index();
  void* const state_ = driver_.Allocate(kStateBytes);
  const std::shared_ptr<Lane> lane_ = std::make_shared<Lane>();
  std::optional<std::vector<Work>> recorded_;  // While it records.
  bool spoilt_ = false;
  bool busy_ = false;  // Whether it has been given more than transfers since it was waited for.
};

Result<std::unique_ptr<Stream>> EmulatedDriver::NewStream() {
  return std::make_unique<EmulatedStream>(*this);
}

}  // namespace

std::shared_ptr<EmulatedGpu> NewEmulatedDriver(int index) {
  return std::make_shared<EmulatedDriver>(index);
}

Status EnqueueStandIn(Stream& emulated, Work work) {
  return static_cast<EmulatedStream&>(emulated).Enqueue(std::move(work));
}

}  // namespace weir::cuda
