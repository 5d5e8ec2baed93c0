#include "weir/session/bind/binding.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "weir/core/cancel.h"
#include "weir/core/errors.h"
#include "weir/session/bind/fused.h"
#include "weir/session/bind/operands.h"
#include "weir/session/bind/parallel_branches.h"
#include "weir/session/runtime/key.h"

namespace weir {
namespace {

// Only a step's first inputs may be overwritten, as asking takes a look at all the others.
constexpr int kMostExpiring = 32;

using Slot = Binding::Slot;
using Step = Binding::Step;

// Binds one segment, an instruction at a time.
class SegmentBinder {
 public:
  SegmentBinder(const Program& program, Cache::Shelf& kernels, bool with_flops)
      : program_(program),
        runtime_(*program.runtime),
        kernels_(kernels),
        with_flops_(with_flops),
        operands_(program) {}

  Result<Binding> Bind(const Program::Segment& segment, std::span<const Tensor> ports) && {
    const int size = segment.end - segment.begin;
    operands_.Reserve(size + segment.incoming.size());
    const int steps = program_.CountGroups(segment.begin, segment.end);
    storage_.reserve(2 * steps);
    binding_.slots.reserve(2 * steps);
    binding_.steps.reserve(steps);
    for (const Program::Incoming& incoming : segment.incoming) {
      WEIR_RETURN_IF_ERROR(AddIncoming(incoming, ports));
    }
    for (int i = segment.begin; i < segment.end; ++i) {
      WEIR_RETURN_IF_ERROR(Blame(i, operands_.Derive(program_.instructions[i])));
    }
    for (int i = segment.begin; i < segment.end;) {
      WEIR_RETURN_IF_ERROR(CancelScope::Check());
      const Result<int> taken = AddSteps(i);
      if (!taken.ok()) return Blame(i, taken.status());
      i += *taken;
    }
    for (const int value : segment.outgoing) {
      WEIR_ASSIGN_OR_RETURN(const int slot, HomeSlot(value));
      const Program::ValueInfo& info = program_.values[value];
      binding_.exports.push_back({info.port, slot, operands_[value].shape, info.own_fetch});
    }
    binding_.sources = operands_.TakeSources();
    if (binding_.uses_gpu) GatherGpuKernels(binding_);
    FindParallelBranches(binding_, runtime_.thread_pool().threads(), [&](const Step& step) {
      return runtime_.backend().count_flops(
          Fuse(step.first_instruction, step.num_instructions).problem);
    });
    for (const DeviceType device : {kCpu, kGpu}) {
      if (device == kGpu && !binding_.uses_gpu) continue;
      LayOutArena(binding_, device, runtime_.device(device)->memory()->alignment());
    }
    binding_.slots.shrink_to_fit();
    binding_.bytes = binding_.slots.capacity() * sizeof(Slot) +
                     binding_.steps.capacity() * sizeof(Step) +
                     binding_.exports.capacity() * sizeof(Binding::Export);
    return std::move(binding_);
  }

 private:
  // Where the bytes of a value and its views are. A copy on the other device is made when needed.
  struct Storage {
    PerDevice<int> slots{{kNone, kNone}};
    DeviceType home = kCpu;
  };

  Status Blame(int instruction, const Status& status) const {
    return status.ok() ? status : program_.instructions[instruction].source->Blame(status);
  }

  Status BlameReader(int value, const Tensor& tensor) const {
    const auto reader = std::ranges::find_if(program_.instructions, [&](const auto& instruction) {
      return std::ranges::count(instruction.inputs, value) != 0;
    });
    return reader->source->Blame(tensor.ok() ? InvalidArgument("it cannot take a list")
                                             : MissingValue("an input"));
  }

  Storage& StorageOf(int value) { return storage_[program_.values[value].root]; }

  int AddSlot(Slot slot) {
    if (slot.shape.known()) slot.bytes = slot.shape.num_elements() * SizeOf(slot.dtype);
    slot.first_step = slot.last_step = static_cast<int>(binding_.steps.size());
    binding_.slots.push_back(std::move(slot));
    return static_cast<int>(binding_.slots.size()) - 1;
  }

  void AddStep(Step step) {
    for (const Step::Slots* slots : {&step.inputs, &step.outputs}) {
      for (const int slot : *slots) {
        if (slot == kNone) continue;
        int& last_step = binding_.slots[slot].last_step;
        last_step = std::max(last_step, static_cast<int>(binding_.steps.size()));
      }
    }
    binding_.uses_gpu |= step.device == kGpu;
    binding_.steps.push_back(std::move(step));
  }

  Status AddIncoming(const Program::Incoming& incoming, std::span<const Tensor> ports) {
    const int port = program_.values[incoming.value].port;
    const Tensor& tensor = ports[port];
    if (!kAllDTypes.contains(tensor.dtype())) return BlameReader(incoming.value, tensor);
    Operand operand{tensor.dtype(), tensor.shape()};
    if (incoming.read) {
      WEIR_ASSIGN_OR_RETURN(Tensor copy, CopyTo(HostMemory(), tensor));
      operand.constant = Constant::Of(std::move(copy));
    }
    operands_.Set(incoming.value, std::move(operand));
    Storage& storage = StorageOf(incoming.value);
    if (storage.slots[tensor.device()] != kNone) return {};  // Another view of it came first.
    storage.home = tensor.device();
    storage.slots[storage.home] = AddSlot({.kind = Slot::Kind::kIncoming,
                                           .device = tensor.device(),
                                           .dtype = tensor.dtype(),
                                           .shape = tensor.shape(),
                                           .port = port});
    return {};
  }

  // Binds as much of the group that goes on from instruction `first` as one kernel will take, and
  // returns how many instructions that is.
  Result<int> AddSteps(int first) {
    const Program::Instruction& instruction = program_.instructions[first];
    if (instruction.at_bind || instruction.op->traits.view) return 1;
    for (int count = instruction.group_end - first;; --count) {
      const Fused& fused = Fuse(first, count);
      Step step{.kind = instruction.op->traits.dynamic ? Step::Kind::kMeasuredKernel
                                                       : Step::Kind::kKernel,
                .device = instruction.device,
                .first_instruction = first,
                .num_instructions = count};
      if (!HasWork(fused.problem, instruction.op->traits)) {
        AddOutputs(step, kNone);
        return count;
      }
      WEIR_ASSIGN_OR_RETURN(step.prepared, KernelFor(fused, first));
      if (step.prepared->kernel == nullptr) continue;
      step.cost = CostOf(fused, step.prepared->kernel->needs());
      step.has_effect = HasEffect(step);
      WEIR_RETURN_IF_ERROR(AddKernelStep(std::move(step), fused.inputs));
      return count;
    }
  }

  Step::Cost CostOf(const Fused& fused, const KernelNeeds& needs) const {
    const Problem& problem = fused.problem;
    const Backend& backend = runtime_.backend();
    Step::Cost cost{.flops = with_flops_ ? backend.count_flops(problem) : 0,
                    .rounds = backend.count_rounds(problem)};
    const auto add = [&](const Operand& operand) {
      if (operand.shape.known()) cost.bytes += operand.shape.num_elements() * SizeOf(operand.dtype);
    };
    for (int i = 0; i < problem.num_inputs; ++i) {
      // An unread constant has been packed, and that copy is read.
      const bool read = problem.input(i).constant || !std::ranges::count(needs.unread_inputs, i);
      // As when attention takes q, k and v out of one tensor.
      const auto earlier = std::span(fused.inputs).first(std::min(i, kMostExpiring));
      if (read && std::ranges::count(earlier, fused.inputs[i]) == 0) add(problem.input(i));
    }
    for (int i = 0; i < problem.num_outputs(); ++i) add(problem.output(i));
    cost.bytes = std::max(cost.bytes - backend.count_skipped_bytes(problem, needs), 0.0);
    return cost;
  }

  std::span<const Program::Instruction> InstructionsOf(const Step& step) const {
    return std::span(program_.instructions).subspan(step.first_instruction, step.num_instructions);
  }

  bool HasEffect(const Step& step) const {
    return std::ranges::any_of(InstructionsOf(step), [](const auto& member) {
      return member.op->traits.stateful || member.op->traits.writes != 0;
    });
  }

  static bool HasWork(const Problem& problem, const OpTraits& traits) {
    for (int i = 0; i < problem.num_outputs(); ++i) {
      if (problem.output(i).shape.num_elements() != 0) return true;
    }
    return traits.stateful || traits.dynamic;
  }

  // The result lasts until the next call.
  const Fused& Fuse(int first, int count) {
    fused_.Set(std::span(program_.instructions).subspan(first, count), operands_);
    for (int i = 0; i < std::min(fused_.problem.num_inputs, kMostExpiring); ++i) {
      if (Expires(fused_.inputs, i, first + count - 1)) fused_.problem.expiring.push_back(i);
    }
    return fused_;
  }

  // The slot of an input of the step that ends with instruction `last`, if nothing else will read
  // it.
  int DyingSlot(std::span<const int> inputs, int position, int last) {
    const auto root_of = [&](int value) { return program_.values[value].root; };
    const int root = root_of(inputs[position]);
    const Program::ValueInfo& info = program_.values[root];
    if (info.last_reader > last || info.outlives_run || info.handed || program_.IsFed(root)) {
      return kNone;
    }
    const int slot = StorageOf(root).slots[program_.instructions[last].device];
    const bool dies = slot != kNone && binding_.slots[slot].last_step != Slot::kUntilTheEnd &&
                      std::ranges::count(inputs, root, root_of) == 1;
    return dies ? slot : kNone;
  }

  // Whether the first output of such a step can take over an input.
  bool Expires(std::span<const int> inputs, int position, int last) {
    const Program::Instruction& instruction = program_.instructions[last];
    const int slot = DyingSlot(inputs, position, last);
    if (instruction.outputs.empty() || slot == kNone) return false;
    const Operand& output = fused_.problem.output(0);
    return binding_.slots[slot].kind == Slot::Kind::kArena &&
           KindOf(instruction.outputs[0], *instruction.op) == Slot::Kind::kArena &&
           binding_.slots[slot].bytes == output.shape.num_elements() * SizeOf(output.dtype);
  }

  // Its kernel is null if the device does not take this group whole.
  Result<std::shared_ptr<const PreparedKernel>> KernelFor(const Fused& fused, int first) {
    const Problem& problem = fused.problem;
    key_.clear();
    AppendToKey(key_, {{first, std::ssize(problem.operations)}});
    for (int i = 0; i < problem.num_inputs; ++i) {
      const Operand& input = problem.input(i);
      AppendToKey(key_, {{input.shape.rank(), std::ranges::count(problem.expiring, i)}});
      AppendToKey(key_, input.shape.sizes());
      const bool same_in_every_binding = program_.values[fused.inputs[i]].known.constant != nullptr;
      if (input.constant && !same_in_every_binding) input.constant->AppendIdentity(key_);
    }
    return kernels_.Get<PreparedKernel>(key_, [&]() -> Result<PreparedKernel> {
      Result<PreparedKernel> kernel =
          Prepare(*runtime_.device(program_.instructions[first].device), problem);
      const bool may_split = problem.operations.size() > 1 && !IsTemporary(kernel.status());
      return kernel.ok() || !may_split ? kernel : PreparedKernel();
    });
  }

  Status AddKernelStep(Step step, std::span<const int> inputs) {
    const KernelNeeds& needs = step.prepared->kernel->needs();
    step.inputs.assign(inputs.size(), kNone);
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (std::ranges::count(needs.unread_inputs, i) != 0) continue;
      WEIR_ASSIGN_OR_RETURN(step.inputs[i], SlotOn(step.device, inputs[i]));
    }
    step.updates = program_.instructions[step.first_instruction].op->traits.writes != 0;
    AddOutputs(step, needs.overwritten_input ? step.inputs[*needs.overwritten_input] : kNone);
    if (step.updates) ReuseOldValues(step, inputs);
    if (needs.scratch_bytes != 0) {
      const Shape shape{static_cast<int64_t>(needs.scratch_bytes)};
      step.scratch = AddSlot({Slot::Kind::kArena, step.device, kUInt8, shape});
    }
    AddStep(std::move(step));
    return {};
  }

  // For an update that is about to become the next step.
  void ReuseOldValues(const Step& update, std::span<const int> inputs) {
    const int first = update.first_instruction, last = first + update.num_instructions - 1;
    const bool commits = program_.commit_point != kNone && first >= program_.commit_point;
    if (commits && binding_.commit_step == kNone) {
      binding_.commit_step = static_cast<int>(binding_.steps.size());
    }
    int input = 0, output = 0;
    for (const Program::Instruction& member : InstructionsOf(update)) {
      for (int i = 0; i < member.op->traits.writes; ++i) {
        const int old = DyingSlot(inputs, input + i, last);
        if (old == kNone || binding_.slots[old].kind == Slot::Kind::kArena) continue;
        if (commits || !program_.values[program_.values[member.inputs[i]].root].stored) {
          binding_.slots[update.outputs[output + i]].reuses = old;
        }
      }
      input += static_cast<int>(member.inputs.size());
      output += static_cast<int>(member.outputs.size());
    }
  }

  Slot::Kind KindOf(int value, const OpDef& producer) const {
    const Program::ValueInfo& info = program_.values[value];
    if (producer.traits.dynamic) return Slot::Kind::kMeasured;
    const bool owned = info.escapes || info.known.dtype == kString || producer.traits.writes != 0;
    return owned ? Slot::Kind::kOwned : Slot::Kind::kArena;
  }

  // For the step that was fused last.
  void AddOutputs(Step& step, int overwritten) {
    const Program::Instruction& last = InstructionsOf(step).back();
    binding_.uses_gpu |= step.device == kGpu;
    if (overwritten != kNone) step.in_place = fused_.problem.output(0);
    for (const int value : last.side_by_side ? fused_.made : last.outputs) {
      const Operand& operand = fused_.problem.output(static_cast<int>(step.outputs.size()));
      const int slot = step.outputs.empty() && overwritten != kNone
                           ? overwritten
                           : AddSlot({.kind = KindOf(value, *last.op),
                                      .device = step.device,
                                      .dtype = operand.dtype,
                                      .shape = operand.shape,
                                      .fetch = program_.values[value].fetch});
      step.outputs.push_back(slot);
      Storage& storage = StorageOf(value);
      storage.home = step.device;
      storage.slots[step.device] = slot;
    }
  }

  Result<int> HomeSlot(int value) { return SlotOn(StorageOf(value).home, value); }

  // The value's slot on `device`, after the steps that bring it there.
  Result<int> SlotOn(DeviceType device, int value) {
    Storage& storage = StorageOf(value);
    if (storage.slots[device] != kNone) return storage.slots[device];
    const int source = storage.slots[storage.home];
    if (source == kNone) {
      const Operand operand = operands_.Stored(program_.values[value].root);
      Slot slot{Slot::Kind::kConstant, device, operand.dtype, operand.shape};
      WEIR_ASSIGN_OR_RETURN(slot.constant, Resident(operand, runtime_.device(device)->memory()));
      return storage.slots[device] = AddSlot(std::move(slot));
    }
    WEIR_RETURN_IF_ERROR(runtime_.OpenGpu());  // Only a feed can be there without that.
    const int copy = AddSlot(
        {Slot::Kind::kArena, device, binding_.slots[source].dtype, binding_.slots[source].shape});
    const Step::Kind kind = device == kGpu ? Step::Kind::kUpload : Step::Kind::kDownload;
    AddStep({.kind = kind, .inputs = {source}, .outputs = {copy}});
    // The host does not wait for an upload, so it must leave the source alone.
    if (device == kGpu) binding_.slots[source].last_step = Slot::kUntilTheEnd;
    return storage.slots[device] = copy;
  }

  const Program& program_;
  Runtime& runtime_;
  Cache::Shelf& kernels_;
  const bool with_flops_;
  Binding binding_;
  Operands operands_;
  absl::flat_hash_map<int, Storage> storage_;  // By root.

  // These are reused from one instruction to the next, which saves most of Bind's allocations.
  std::string key_;
  Fused fused_;
};

}  // namespace

Result<Binding> BindSegment(const Program& program, int segment, std::span<const Tensor> ports,
                            Cache::Shelf& kernels, bool with_flops) {
  return SegmentBinder(program, kernels, with_flops).Bind(program.segments[segment], ports);
}

}  // namespace weir
