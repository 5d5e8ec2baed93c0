#include "weir/session/run/execution.h"

#include <algorithm>
#include <cstring>

#include "absl/cleanup/cleanup.h"
#include "weir/core/cancel.h"
#include "weir/core/errors.h"
#include "weir/core/gpu/gpu_memory.h"
#include "weir/core/overlap.h"
#include "weir/session/run/host_step.h"
#include "weir/session/run/other_gpus.h"
#include "weir/session/run/transaction.h"

namespace weir {
namespace {

constexpr size_t kFramesPerSegment = 8;

// A segment of a few steps on a request's tokens has a shape for each number of them, and making
// its frame would take longer than running it.
constexpr size_t kSmallFramesPerSegment = 64;
constexpr size_t kSmallFrameBytes = 8 << 10;

// Whether the caller gave an output that the result is not in yet, and that it fits.
bool AwaitsCopy(const Tensor& output, const Tensor& result) {
  return output.ok() && result.ok() && output.data() != result.data() &&
         output.num_elements() != 0 && output.shape() == result.shape();
}

}  // namespace

Execution::Execution(std::shared_ptr<Binder> binder, Profiler* profiler)
    : binder_(std::move(binder)),
      program_(binder_->program()),
      profiler_(profiler),
      ports_(program_.num_ports),
      frames_(program_.segments.size()) {
  for (const Program::Segment& segment : program_.segments) {
    for (const Program::HostStep& host_step : segment.host_steps) {
      host_steps_.emplace_back(*binder_, host_step, profiler);
    }
  }
  if (std::ranges::count(program_.instructions, kGpu, &Program::Instruction::device) != 0 &&
      program_.runtime->OpenGpu().ok()) {
    gpu_ = GpuMemory::Of(*program_.runtime->device(kGpu));
  }
}

Execution::~Execution() { FinishBacklog(); }

Status Execution::Run(std::span<const Tensor> inputs, std::span<Tensor> outputs) {
  return RunInPlace(inputs, outputs, outputs.size());
}

Status Execution::RunInPlace(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                             size_t checked) {
  WEIR_RETURN_IF_ERROR(CheckCounts(inputs.size(), outputs.size()));
  WEIR_RETURN_IF_ERROR(CheckArguments(inputs, outputs.first(checked)));
  return RunChecked(inputs, outputs);
}

Status Execution::Enqueue(std::span<const Tensor> inputs, std::span<Tensor> outputs, void* stream) {
  WEIR_RETURN_IF_ERROR(CheckCounts(inputs.size(), outputs.size()));
  WEIR_RETURN_IF_ERROR(CheckArguments(inputs, outputs));
  if (!InvolvesGpu(inputs, outputs)) return RunChecked(inputs, outputs);
  WEIR_RETURN_IF_ERROR(OpenQueue());
  if (backlog_.full()) FinishBacklog();
  stream_ = stream;
  const absl::Cleanup forget = [&] { stream_.reset(); };
  if (!MayReturnEarly(inputs, outputs)) WEIR_RETURN_IF_ERROR(CatchUp());
  return RunChecked(inputs, outputs);
}

Status Execution::Wait() {
  FinishBacklog();
  return backlog_.TakeError();
}

bool Execution::InvolvesGpu(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  const auto on_gpu = [](const Tensor& tensor) { return tensor.device() == kGpu; };
  return gpu_ != nullptr || queue_ != nullptr || std::ranges::any_of(inputs, on_gpu) ||
         std::ranges::any_of(outputs, on_gpu) ||
         (program_.runtime->options().device != kCpu && program_.runtime->OpenGpu().ok());
}

// As far as can be told without a frame. The store shows only finished values, and whatever the
// host reads or writes for itself must have waited for the GPU.
bool Execution::MayReturnEarly(std::span<const Tensor> inputs,
                               std::span<const Tensor> outputs) const {
  const Program::Segment& first = program_.segments[0];
  if (gpu_ == nullptr || program_.writes || program_.segments.size() > 1 ||
      !first.host_steps.empty() || first.begin == first.end) {
    return false;
  }
  for (const auto& [value, read] : first.incoming) {
    if (read && value < std::ssize(inputs) && inputs[value].device() == kGpu) return false;
  }
  for (const Tensor& input : inputs) {
    if (!CheckOwnGpu(input, *program_.runtime).ok()) return false;
  }
  return std::ranges::all_of(outputs, [&](const Tensor& output) {
    return output.device() == kGpu || output.num_elements() == 0 ||
           gpu_->Locate(output.data()).pinned;
  });
}

// Waits for the caller's stream, after which an enqueued run is an ordinary one.
Status Execution::CatchUp() {
  if (!stream_) return {};
  void* const stream = *std::exchange(stream_, std::nullopt);
  FinishBacklog();
  WEIR_RETURN_IF_ERROR(queue_->Follow(stream));
  return queue_->Wait();
}

void Execution::FinishBacklog() {
  if (!backlog_.empty()) backlog_.Finish(*queue_);
}

Status Execution::RunChecked(std::span<const Tensor> inputs, std::span<Tensor> outputs) {
  WEIR_RETURN_IF_ERROR(CancelScope::Check());
  const FlushDenormals flush(program_.runtime->options().flush_denormals);
  Transaction transaction(program_, ports_);
  const absl::Cleanup clear = [&] { ClearPorts(); };
  copies_queued_ = false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    ports_[i] = inputs[i];
    if (inputs[i].device() == kCpu) continue;
    if (const Status taken = TakeFromOtherGpu(ports_[i], *program_.runtime); !taken.ok()) {
      return taken.WithContext(absl::StrCat("the feed '", program_.feed_names[i], "'"));
    }
  }
  WEIR_RETURN_IF_ERROR(transaction.Begin(outdated_));
  WEIR_RETURN_IF_ERROR(RunSegments(outputs, &transaction));
  WEIR_RETURN_IF_ERROR(Settle(outputs, transaction, /*made_last=*/true));
  transaction.Commit();
  return Deliver(outputs);
}

Status Execution::Call(std::span<Tensor> results) {
  Status status = UnlessOutOfMemory([&] { return RunSegments(results, nullptr); });
  for (size_t i = 0; i < results.size(); ++i) results[i] = ResultOf(i);
  ClearPorts();
  return status;
}

const Tensor& Execution::ResultOf(size_t fetch) const {
  return ports_[program_.values[program_.fetches[fetch]].port];
}

void Execution::ClearPorts() {
  for (Tensor& port : ports_) {
    if (port.ok()) port = Tensor();
  }
}

Result<const Binding*> Execution::Prepare(std::span<const Shape> shapes) {
  WEIR_RETURN_IF_ERROR(CheckCounts(shapes.size(), program_.fetches.size()));
  for (int i = 0; i < std::ssize(shapes); ++i) {
    const DType dtype = program_.values[i].known.dtype;
    WEIR_RETURN_IF_ERROR(CheckFeed(i, dtype, shapes[i]));
    WEIR_RETURN_IF_ERROR(ByteSize(dtype, shapes[i])
                             .status()
                             .WithContext(absl::StrCat("the feed '", program_.feed_names[i], "'")));
    ports_[i] = TensorAccess::Wrap(nullptr, nullptr, kCpu, dtype, shapes[i]);
  }
  const absl::Cleanup clear = [&] { ClearPorts(); };
  WEIR_RETURN_IF_ERROR(Transaction(program_, ports_).Begin(outdated_));
  const Program::Segment& first = program_.segments[0];
  if (!first.host_steps.empty() || std::ranges::any_of(first.incoming, &Program::Incoming::read)) {
    return nullptr;
  }
  const GpuScope scope(gpu_);
  WEIR_ASSIGN_OR_RETURN(const Frame* frame, FrameFor(0));
  return &frame->binding();
}

void Execution::TouchArena() {
  Tensor& arena = arenas_[kCpu];
  if (arena.ok()) std::memset(arena.mutable_data(), 0, arena.num_bytes());
}

Status Execution::CheckCounts(size_t inputs, size_t outputs) const {
  if (inputs != program_.feed_names.size()) {
    return InvalidArgument("the plan takes ", Counted(program_.feed_names.size(), "input"),
                           " but was given ", inputs);
  }
  if (outputs != program_.fetches.size()) {
    return InvalidArgument("the plan has ", Counted(program_.fetches.size(), "output"),
                           " but was given ", outputs);
  }
  return {};
}

Status Execution::CheckFeed(int feed, DType dtype, const Shape& shape) const {
  const Operand& wanted = program_.values[feed].known;
  if (dtype == wanted.dtype && shape.CompatibleWith(wanted.shape)) return {};
  return InvalidArgument("'", program_.feed_names[feed], "' must be fed with ", wanted.dtype,
                         wanted.shape, ", not ", dtype, shape);
}

Status Execution::CheckArguments(std::span<const Tensor> inputs,
                                 std::span<const Tensor> outputs) const {
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (!inputs[i].ok()) {
      return inputs[i].status().WithContext(
          absl::StrCat("the feed '", program_.feed_names[i], "'"));
    }
    WEIR_RETURN_IF_ERROR(CheckFeed(i, inputs[i].dtype(), inputs[i].shape()));
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& output = outputs[i];
    const auto fail = [&](const auto&... problem) {
      return InvalidArgument("the output for '", program_.fetch_names[i], "' ", problem...);
    };
    if (TensorAccess::Unset(output)) continue;
    if (!output.ok()) return fail("is not valid: ", output.status().message());
    const DType dtype = program_.values[program_.fetches[i]].known.dtype;
    if (output.dtype() != dtype) return fail("is ", output.dtype(), " but must be ", dtype);
    if (!output.writable()) return fail("is read-only");
    if (const Status own = CheckOwnGpu(output, *program_.runtime); !own.ok()) {
      return fail("cannot be written: ", own.message());
    }
    for (size_t j = 0; j < inputs.size(); ++j) {
      if (Overlap(output, inputs[j]))
        return fail("overlaps the feed '", program_.feed_names[j], "'");
    }
    for (size_t j = 0; j < i; ++j) {
      if (Overlap(output, outputs[j]))
        return fail("overlaps that for '", program_.fetch_names[j], "'");
    }
  }
  return {};
}

Status Execution::CheckOutputShape(int fetch, const Tensor& output, const Shape& shape) const {
  if (!output.ok() || output.shape().CompatibleWith(shape)) return {};
  return InvalidArgument("the output for '", program_.fetch_names[fetch], "' has the shape ",
                         output.shape(), " but must have ", shape);
}

Status Execution::Settle(std::span<const Tensor> outputs, Transaction& transaction,
                         bool made_last) {
  for (int i = 0; i < std::ssize(outputs); ++i) {
    if (program_.values[program_.fetches[i]].made_last != made_last) continue;
    if (!ResultOf(i).ok())
      return MissingValue(absl::StrCat("the fetch '", program_.fetch_names[i], "'"));
    WEIR_RETURN_IF_ERROR(CheckOutputShape(i, outputs[i], ResultOf(i).shape()));
  }
  return program_.writes ? transaction.Settle(made_last) : Status();
}

Status Execution::RunSegments(std::span<Tensor> outputs, Transaction* transaction) {
  auto host_step = host_steps_.begin();
  for (int i = 0; i < std::ssize(program_.segments); ++i) {
    const Program::Segment& segment = program_.segments[i];
    for (const auto end = host_step + std::ssize(segment.host_steps); host_step != end;
         ++host_step) {
      WEIR_RETURN_IF_ERROR(host_step->Run(ports_));
    }
    // Whatever can be refused must be before the commit point.
    if (transaction != nullptr && &segment == &program_.segments.back()) {
      WEIR_RETURN_IF_ERROR(Settle(outputs, *transaction, /*made_last=*/false));
    }
    if (segment.begin != segment.end || !segment.outgoing.empty()) {
      WEIR_RETURN_IF_ERROR(RunKernels(i, outputs, transaction));
    }
    for (const int port : segment.spent_ports) ports_[port] = Tensor();
  }
  return {};
}

Status Execution::RunKernels(int segment, std::span<Tensor> outputs, Transaction* transaction) {
  for (const auto& [value, read] : program_.segments[segment].incoming) {
    Tensor& port = ports_[program_.values[value].port];
    if (!read || port.device() == kCpu) continue;
    port = port.CopyToHost();
    WEIR_RETURN_IF_ERROR(port.status());
  }
  const GpuScope scope(gpu_);
  WEIR_ASSIGN_OR_RETURN(Frame * frame, FrameFor(segment));
  for (const auto& [port, slot, shape, fetch] : frame->binding().exports) {
    if (transaction == nullptr || fetch == kNone) continue;
    WEIR_RETURN_IF_ERROR(CheckOutputShape(fetch, outputs[fetch], shape));
  }
  if (!frame->only_queues()) WEIR_RETURN_IF_ERROR(CatchUp());
  const bool last = transaction != nullptr && segment + 1 == std::ssize(program_.segments);
  return RunFrame(*frame, last && frame->binding().uses_gpu, outputs, transaction);
}

// If it `delivers`, the copies into the caller's outputs share the frame's wait.
Status Execution::RunFrame(Frame& frame, bool delivers, std::span<Tensor> outputs,
                           Transaction* transaction) {
  const absl::Cleanup release = [&] { frame.Release(); };
  Status status = UnlessOutOfMemory([&]() -> Status {
    WEIR_RETURN_IF_ERROR(frame.Start(ports_, outputs, transaction, stream_));
    if (delivers) WEIR_RETURN_IF_ERROR(QueueCopies(outputs));
    if (!stream_) return {};
    WEIR_RETURN_IF_ERROR(queue_->Lead(*stream_));
    backlog_.Add(ports_, frame.held(), outputs);
    return {};
  });
  if (!frame.binding().uses_gpu) return status;
  if (status.ok() && (stream_ || (frame.ends_idle() && !copies_queued_))) return {};
  FinishBacklog();
  const Status finished = queue_->Wait();
  return status.ok() ? finished : status;
}

Status Execution::Deliver(std::span<Tensor> outputs) {
  if (!copies_queued_) {
    const Status queued = QueueCopies(outputs);
    if (copies_queued_) WEIR_RETURN_IF_ERROR(queue_->Wait());
    WEIR_RETURN_IF_ERROR(queued);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& result = ResultOf(i);
    if (!outputs[i].ok()) {
      outputs[i] = result;
      if (program_.values[program_.values[program_.fetches[i]].root].stored) {
        outputs[i] = TensorAccess::ReadOnly(std::move(outputs[i]));
      }
    } else if (AwaitsCopy(outputs[i], result) && outputs[i].device() == kCpu &&
               result.device() == kCpu) {
      CopyElements(outputs[i].mutable_data(), result);
    }
  }
  return {};
}

// Those into the caller's outputs that involve the GPU.
Status Execution::QueueCopies(std::span<Tensor> outputs) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    Tensor& to = outputs[i];
    const Tensor& from = ResultOf(i);
    if ((to.device() == kCpu && from.device() == kCpu) || !AwaitsCopy(to, from)) continue;
    WEIR_RETURN_IF_ERROR(OpenQueue());
    copies_queued_ = true;
    const bool crosses = to.device() != from.device();
    (crosses ? CountTransfer : CountCopy)(from.num_bytes());
    const auto copy = !crosses              ? &Queue::Copy
                      : to.device() == kGpu ? &Queue::CopyFromHost
                                            : &Queue::CopyToHost;
    WEIR_RETURN_IF_ERROR((*queue_.*copy)(to.mutable_data(), from.data(), from.num_bytes()));
  }
  return {};
}

Result<Frame*> Execution::FrameFor(int segment) {
  binder_->MakeKey(segment, ports_, key_);
  std::vector<KeyedFrame>& frames = frames_[segment];
  const auto found = std::ranges::find(frames, key_, &KeyedFrame::key);
  if (found != frames.end()) {
    spare_bytes_ += frames.front().frame->bytes() - found->frame->bytes();
    std::rotate(frames.begin(), found, found + 1);
    return frames.front().frame.get();
  }

  FinishBacklog();  // It may be using a frame or an arena that has to go.
  Result<std::unique_ptr<Frame>> frame = MakeFrame(segment);
  if (IsOutOfMemory(frame.status())) {
    // The frames of other shapes keep their kernels from being reclaimed, and so their weights.
    DropFrames();
    arenas_ = {};
    frame = MakeFrame(segment);
  }
  WEIR_RETURN_IF_ERROR(frame.status());
  frames.insert(frames.begin(), {key_, std::move(*frame)});
  if (frames.size() > 1) spare_bytes_ += frames[1].frame->bytes();
  DropSpareFrames(segment);
  return frames.front().frame.get();
}

Result<std::unique_ptr<Frame>> Execution::MakeFrame(int segment) {
  WEIR_ASSIGN_OR_RETURN(std::shared_ptr<const Binding> binding,
                        binder_->Bind(segment, ports_, key_, /*with_flops=*/profiler_ != nullptr));
  WEIR_RETURN_IF_ERROR(Reserve(*binding));
  PerDevice<std::byte*> arenas;
  for (const DeviceType device : {kCpu, kGpu}) {
    arenas[device] = static_cast<std::byte*>(arenas_[device].mutable_data());
  }
  return Frame::Make(program_, std::move(binding), arenas, queue_.get(), profiler_);
}

// One spare stays whatever its size, so two shapes can always take turns.
void Execution::DropSpareFrames(int segment) {
  std::vector<KeyedFrame>& frames = frames_[segment];
  const size_t room = program_.runtime->cache().capacity();
  const size_t most = frames.front().frame->bytes() <= kSmallFrameBytes ? kSmallFramesPerSegment
                                                                        : kFramesPerSegment;
  while (frames.size() > most || (frames.size() > 2 && spare_bytes_ > room)) {
    spare_bytes_ -= frames.back().frame->bytes();
    frames.pop_back();
  }
}

void Execution::DropFrames() {
  for (std::vector<KeyedFrame>& frames : frames_) frames.clear();
  spare_bytes_ = 0;
}

Status Execution::Reserve(const Binding& binding) {
  if (binding.uses_gpu) WEIR_RETURN_IF_ERROR(OpenQueue());
  for (const DeviceType device : {kCpu, kGpu}) {
    const auto needed = static_cast<int64_t>(binding.arena_bytes[device]);
    const int64_t present = arenas_[device].num_elements();
    if (needed <= present) continue;
    DropFrames();  // They point into the old arena.
    arenas_[device] = Tensor();
    // Room to spare, so that sizes that creep upwards seldom need a new one, unless that is scarce.
    const int64_t spacious = std::min(present + present / 4, CurrentLimits().memory_bytes / 8);
    const int64_t bytes = std::max(needed, spacious);
    WEIR_ASSIGN_OR_RETURN(arenas_[device],
                          Allocate(program_.runtime->device(device)->memory(), kUInt8, {bytes}));
  }
  return {};
}

Status Execution::OpenQueue() {
  if (queue_ != nullptr) return {};
  WEIR_RETURN_IF_ERROR(program_.runtime->OpenGpu());
  WEIR_ASSIGN_OR_RETURN(queue_, program_.runtime->device(kGpu)->NewQueue());
  return {};
}

}  // namespace weir
