#include "weir/session/run/frame.h"

#include <algorithm>
#include <utility>

#include "weir/core/cancel.h"
#include "weir/core/errors.h"
#include "weir/core/os/poison.h"
#include "weir/session/run/profiler.h"
#include "weir/session/run/transaction.h"

namespace weir {
namespace {

using Slot = Binding::Slot;
using Step = Binding::Step;

// Pooled fetches take turns among a few addresses, and each combination needs its own recording.
constexpr size_t kMostReplays = 16;

// After each failure to record, a frame lets twice as many runs pass, up to 2 to this power.
constexpr int kMostDoublings = 12;

// A GPU's kernels move 16 bytes at a time.
bool IsAligned(const Tensor& tensor) {
  return tensor.device() == kCpu || tensor.num_elements() == 0 ||
         reinterpret_cast<uintptr_t>(tensor.data()) % 16 == 0;
}

// Whether a step that is in no parallel section can share a stretch with the one before it.
bool RunsOnFrom(const Step& before, const Step& step) {
  return step.kind == Step::Kind::kKernel && before.kind == step.kind &&
         before.device == step.device && before.branch == 0;
}

// Whether AddressSanitizer is to see each step reach outside its own slots. A GPU's queue uses the
// host's arena at times of its own.
bool Guarded(const Binding& binding) { return kPoisons && !binding.uses_gpu; }

// Applies Poison or Unpoison to the arena slots of some steps.
void MarkSlots(const Binding& binding, std::byte* arena, int begin, int end,
               void (*mark)(const void*, size_t)) {
  const auto mark_slot = [&](int number) {
    if (number == kNone) return;
    const Slot& slot = binding.slots[number];
    if (slot.kind == Slot::Kind::kArena) mark(arena + slot.offset, slot.bytes);
  };
  for (const Step& step : std::span(binding.steps).first(end).subspan(begin)) {
    std::ranges::for_each(step.inputs, mark_slot);
    std::ranges::for_each(step.outputs, mark_slot);
    mark_slot(step.scratch);
  }
}

}  // namespace

Result<std::unique_ptr<Frame>> Frame::Make(const Program& program,
                                           std::shared_ptr<const Binding> binding,
                                           const PerDevice<std::byte*>& arenas, Queue* queue,
                                           Profiler* profiler) {
  std::unique_ptr<Frame> frame(new Frame(program, std::move(binding), queue));
  WEIR_RETURN_IF_ERROR(frame->Resolve(arenas));
  WEIR_RETURN_IF_ERROR(frame->ChargeForItself());
  if (profiler != nullptr) frame->TimeWith(*profiler);
  return frame;
}

Status Frame::ChargeForItself() {
  constexpr size_t kStateBytes = 4096;  // That of oneDNN's kernels, whose states are the largest.
  const size_t own = held_.size() * (sizeof(Tensor) + sizeof(void*)) +
                     addresses_.size() * (sizeof(void*) + sizeof(Patch)) +
                     calls_.size() * sizeof(Call) + states_.size() * kStateBytes;
  WEIR_ASSIGN_OR_RETURN(charge_, Charge::For(own));
  bytes_ = own + binding_->bytes;
  for (const Step& step : binding_->steps) bytes_ += step.prepared ? step.prepared->bytes : 0;
  return {};
}

void Frame::TimeWith(Profiler& profiler) {
  for (size_t i = 0; i < calls_.size(); ++i) {
    if (calls_[i].kernel == nullptr) continue;
    calls_[i].kernel =
        timed_kernels_.emplace_back(profiler.Timed(program_, binding_->steps[i])).get();
  }
  for (Stretch& stretch : stretches_) stretch.recordable = false;
}

Status Frame::Resolve(const PerDevice<std::byte*>& arenas) {
  const std::vector<Slot>& slots = binding_->slots;
  const std::vector<Step>& steps = binding_->steps;
  host_arena_ = arenas[kCpu];
  tensors_.resize(slots.size());
  held_.resize(slots.size());
  for (int i = 0; i < std::ssize(slots); ++i) {
    if (slots[i].kind == Slot::Kind::kArena) continue;
    tensors_[i] = slots[i].constant ? slots[i].constant.get() : &held_[i];
    if (!slots[i].constant) changing_slots_.push_back(i);
    if (slots[i].kind != Slot::Kind::kOwned) continue;
    const bool committed = slots[i].reuses != kNone && binding_->commit_step != kNone &&
                           slots[i].first_step >= binding_->commit_step;
    (committed ? committed_slots_ : early_slots_).push_back(i);
  }

  // Calls and stretches point into these two, so they must never move.
  size_t num_addresses = 0;
  for (const Step& step : steps) num_addresses += step.inputs.size() + step.outputs.size();
  addresses_.reserve(num_addresses);
  patches_.reserve(num_addresses);
  calls_.reserve(steps.size());

  const auto fixed_address = [&](int slot) -> void* {
    if (slot == kNone) return nullptr;
    if (slots[slot].constant) return const_cast<void*>(slots[slot].constant->data());
    const bool in_arena = slots[slot].kind == Slot::Kind::kArena;
    return in_arena ? arenas[slots[slot].device] + slots[slot].offset : nullptr;
  };
  const auto add_addresses = [&](std::span<const int> arguments) {
    void** first = addresses_.data() + addresses_.size();
    for (const int slot : arguments) {
      void* address = fixed_address(slot);
      if (slot != kNone && address == nullptr) {
        patches_.push_back({static_cast<int>(addresses_.size()), slot});
      }
      addresses_.push_back(address);
    }
    return first;
  };

  const Binding::Parallel* next_section = binding_->sections.data();
  only_queues_ = binding_->uses_gpu;
  for (int i = 0; i < std::ssize(steps); ++i) {
    const Step& step = steps[i];
    only_queues_ &= step.kind == Step::Kind::kUpload ||
                    (step.kind == Step::Kind::kKernel && step.device == kGpu);
    if (step.device == kGpu) ends_idle_ = step.kind == Step::Kind::kWait;
    // A GPU's kernels are only queued, so there the store is locked a stretch early at no cost.
    const bool commits = i == binding_->commit_step && step.device == kCpu;
    const bool in_last_section =
        i > 0 && stretches_.back().section && i < stretches_.back().section->end();
    if (step.branch != 0 && !in_last_section) {
      outcomes_.resize(std::max<size_t>(outcomes_.size(), next_section->num_branches()));
      stretches_.push_back({i, i, std::span(patches_).last(0), next_section++});
    } else if (step.branch == 0 &&
               (i == 0 || commits || Guarded(*binding_) || !RunsOnFrom(steps[i - 1], step))) {
      stretches_.push_back({i, i, std::span(patches_).last(0)});
    }
    Call& call = calls_.emplace_back(step.prepared ? step.prepared->kernel.get() : nullptr);
    call.args.inputs = add_addresses(step.inputs);
    call.args.outputs = add_addresses(step.outputs);
    call.args.scratch = fixed_address(step.scratch);
    call.args.queue = step.device == kGpu ? queue_ : nullptr;
    if (call.kernel != nullptr) {
      Result<std::unique_ptr<KernelState>> state = call.kernel->NewState();
      if (!state.ok()) return Blame(i, state.status());
      if (*state != nullptr) call.args.state = states_.emplace_back(std::move(*state)).get();
    }
    Stretch& stretch = stretches_.back();
    stretch.end = i + 1;
    stretch.patches = {stretch.patches.data(), patches_.data() + patches_.size()};
    stretch.recordable = step.device == kGpu && stretch.end - stretch.begin > 1;
  }
  return {};
}

Status Frame::Start(std::span<Tensor> ports, std::span<Tensor> outputs, Transaction* transaction,
                    std::optional<void*> stream) {
  stream_ = stream;
  if (Guarded(*binding_)) Poison(host_arena_, binding_->arena_bytes[kCpu]);
  const Status status = UnlessOutOfMemory([&] { return RunSteps(ports, outputs, transaction); });
  if (Guarded(*binding_)) Unpoison(host_arena_, binding_->arena_bytes[kCpu]);
  WEIR_RETURN_IF_ERROR(status);
  for (const auto& [port, slot, shape, fetch] : binding_->exports) {
    ports[port] = *tensors_[slot];
    if (shape.known()) TensorAccess::SetShape(ports[port], shape);
  }
  return {};
}

void Frame::Release() {
  for (const int slot : changing_slots_) {
    if (held_[slot].ok()) held_[slot] = Tensor();
  }
}

Status Frame::Hold(int slot, const Shape& shape, std::span<Tensor> outputs) {
  const Slot& info = binding_->slots[slot];
  if (info.fetch != kNone) {
    const Tensor& given = outputs[info.fetch];
    if (given.ok() && given.device() == info.device && IsAligned(given) &&
        given.num_elements() == shape.num_elements()) {
      held_[slot] = given;
      TensorAccess::SetShape(held_[slot], shape);
      return {};
    }
    if (stream_ && given.ok() && given.device() == kCpu) return HoldRelay(slot, shape);
  }
  if (info.reuses != kNone && tensors_[info.reuses]->writable()) {
    held_[slot] = *tensors_[info.reuses];
    TensorAccess::SetShape(held_[slot], shape);
    return {};
  }
  WEIR_ASSIGN_OR_RETURN(held_[slot],
                        program_.runtime->pool(info.device).Allocate(info.dtype, shape));
  return {};
}

Status Frame::HoldAlignedCopy(int slot) {
  const Tensor& given = *std::exchange(tensors_[slot], &held_[slot]);
  WEIR_ASSIGN_OR_RETURN(held_[slot],
                        program_.runtime->pool(kGpu).Allocate(given.dtype(), given.shape()));
  if (stream_) WEIR_RETURN_IF_ERROR(queue_->Follow(*stream_));
  CountCopy(given.num_bytes());
  return queue_->Copy(held_[slot].mutable_data(), given.data(), given.num_bytes());
}

Status Frame::HoldRelay(int slot, const Shape& shape) {
  if (const auto found = relays_.find(slot); found != relays_.end()) {
    held_[slot] = found->second;
    return {};
  }
  const Slot& info = binding_->slots[slot];
  WEIR_ASSIGN_OR_RETURN(held_[slot],
                        program_.runtime->pool(info.device).Allocate(info.dtype, shape));
  // A second fetch of the same bytes may hand the buffer to the caller.
  const auto first_fetch = [&](int value) {
    return program_.values[program_.values[value].root].fetch;
  };
  if (std::ranges::count(program_.fetches, info.fetch, first_fetch) == 1) {
    relays_[slot] = held_[slot];
  }
  return {};
}

Status Frame::HoldAndPatch(std::span<const int> slots, std::span<Tensor> outputs) {
  for (const int slot : slots) {
    WEIR_RETURN_IF_ERROR(Hold(slot, binding_->slots[slot].shape, outputs));
  }
  for (const auto [position, slot] : patches_) {
    addresses_[position] = const_cast<void*>(tensors_[slot]->data());
  }
  return {};
}

Status Frame::RunSteps(std::span<const Tensor> ports, std::span<Tensor> outputs,
                       Transaction* transaction) {
  for (const int slot : changing_slots_) {
    const Slot& info = binding_->slots[slot];
    if (info.kind != Slot::Kind::kIncoming) continue;
    tensors_[slot] = &ports[info.port];
    if (binding_->uses_gpu && !IsAligned(ports[info.port]))
      WEIR_RETURN_IF_ERROR(HoldAlignedCopy(slot));
  }
  WEIR_RETURN_IF_ERROR(HoldAndPatch(early_slots_, outputs));
  const bool watched = CancelScope::Active();
  // The uploads come first and need not follow the caller's stream, so they overlap its work.
  bool follows = !stream_;
  for (Stretch& stretch : stretches_) {
    if (!follows && binding_->steps[stretch.begin].kind != Step::Kind::kUpload) {
      WEIR_RETURN_IF_ERROR(queue_->Follow(*stream_));
      follows = true;
    }
    if (stretch.begin <= binding_->commit_step && binding_->commit_step < stretch.end) {
      transaction->AllowUpdatesInPlace();
      WEIR_RETURN_IF_ERROR(HoldAndPatch(committed_slots_, outputs));
    }
    if (Guarded(*binding_)) MarkSlots(*binding_, host_arena_, stretch.begin, stretch.end, Unpoison);
    WEIR_RETURN_IF_ERROR(RunStretch(stretch, outputs, watched));
    if (Guarded(*binding_)) MarkSlots(*binding_, host_arena_, stretch.begin, stretch.end, Poison);
  }
  return follows ? Status() : queue_->Follow(*stream_);
}

Status Frame::RunStretch(Stretch& stretch, std::span<Tensor> outputs, bool watched) {
  if (watched) WEIR_RETURN_IF_ERROR(CheckCancelled(stretch.begin));
  if (stretch.section != nullptr) return RunParallel(*stretch.section);
  const Step& step = binding_->steps[stretch.begin];
  if (step.kind == Step::Kind::kKernel) {
    if (stretch.recordable) return RunOrReplay(stretch);
    return watched ? RunWatched(stretch.begin, stretch.end)
                   : RunKernels(stretch.begin, stretch.end);
  }
  if (step.kind == Step::Kind::kMeasuredKernel) {
    return Blame(stretch.begin, RunMeasured(stretch.begin, outputs));
  }
  if (step.kind == Step::Kind::kWait) return queue_->Wait();

  const KernelArgs& args = calls_[stretch.begin].args;
  const size_t bytes = binding_->slots[step.outputs[0]].bytes;
  if (bytes == 0) return {};
  CountTransfer(bytes);
  return step.kind == Step::Kind::kUpload
             ? queue_->CopyFromHost(args.outputs[0], args.inputs[0], bytes)
             : queue_->CopyToHost(args.outputs[0], args.inputs[0], bytes);
}

Status Frame::RunKernels(int begin, int end) {
  for (int i = begin; i < end; ++i) {
    const Status status = calls_[i].kernel->Run(calls_[i].args);
    if (!status.ok()) return Blame(i, status);
  }
  return {};
}

Status Frame::RunWatched(int begin, int end) {
  for (int i = begin; i < end; ++i) {
    if (i != begin) WEIR_RETURN_IF_ERROR(CheckCancelled(i));
    WEIR_RETURN_IF_ERROR(RunKernels(i, i + 1));
  }
  return {};
}

Status Frame::CheckCancelled(int step) const {
  const bool committed = binding_->commit_step != kNone && step > binding_->commit_step;
  return committed ? Status() : CancelScope::Check();
}

// A kernel's own loops run inline, split as ever. The error is that of the first branch to have
// one, as it would be if they ran in turn.
Status Frame::RunParallel(const Binding::Parallel& section) {
  const Turn* const turns = Turn::Innermost();
  program_.runtime->thread_pool().ParallelFor(section.num_branches(), [&](int branch) {
    const Turn::Borrowed borrowed(turns);
    outcomes_[branch] = RunKernels(section.bounds[branch], section.bounds[branch + 1]);
  });
  for (int branch = 0; branch < section.num_branches(); ++branch) {
    WEIR_RETURN_IF_ERROR(outcomes_[branch]);
  }
  return {};
}

Status Frame::RunOrReplay(Stretch& stretch) {
  const auto current = [&](const Patch& patch) { return addresses_[patch.position]; };
  const auto replay = std::ranges::find_if(stretch.replays, [&](const Replay& known) {
    return std::ranges::equal(known.addresses, stretch.patches, {}, {}, current);
  });
  if (replay == stretch.replays.end()) {
    if (stretch.replays.size() == kMostReplays) stretch.replays.erase(stretch.replays.begin());
    std::vector<void*>& addresses = stretch.replays.emplace_back().addresses;
    for (const Patch& patch : stretch.patches) addresses.push_back(current(patch));
    return RunKernels(stretch.begin, stretch.end);
  }
  if (replay->recording == nullptr) TryRecording(stretch, *replay);
  return replay->recording ? replay->recording->Replay() : RunKernels(stretch.begin, stretch.end);
}

// Another thread spoils a recording by waiting for the whole device. A kernel's own error needs no
// report here, as it comes again when the kernel is launched.
void Frame::TryRecording(Stretch& stretch, Replay& replay) {
  if (replay.pause > 0) {
    --replay.pause;
    return;
  }
  Result<std::unique_ptr<Recording>> recording = queue_->Record(
      [&] { return UnlessOutOfMemory([&] { return RunKernels(stretch.begin, stretch.end); }); });
  if (recording.ok()) {
    replay.recording = *std::move(recording);
    stretch.recordable = replay.recording != nullptr;
  } else {
    replay.pause = (1 << std::min(replay.failures++, kMostDoublings)) - 1;
  }
}

Status Frame::RunMeasured(int step, std::span<Tensor> outputs) {
  const auto& [kernel, args] = calls_[step];
  const Step::Slots& slots = binding_->steps[step].outputs;
  measured_.clear();
  for (const int slot : slots) measured_.push_back(binding_->slots[slot].shape);
  WEIR_RETURN_IF_ERROR(kernel->Measure(args, measured_));
  const auto first = args.outputs - addresses_.data();
  for (size_t i = 0; i < slots.size(); ++i) {
    WEIR_RETURN_IF_ERROR(CheckTensor(binding_->slots[slots[i]].dtype, measured_[i]));
    WEIR_RETURN_IF_ERROR(Hold(slots[i], measured_[i], outputs));
    addresses_[first + i] = held_[slots[i]].mutable_data();
  }
  return kernel->Run(args);
}

Status Frame::Blame(int step, const Status& status) const {
  if (status.ok()) return status;
  return program_.instructions[binding_->steps[step].first_instruction].source->Blame(status);
}

}  // namespace weir
