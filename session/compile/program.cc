#include "weir/session/compile/program.h"

#include <algorithm>
#include <mutex>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_join.h"
#include "weir/core/cancel.h"
#include "weir/core/errors.h"
#include "weir/core/variant.h"
#include "weir/graph/hints.h"
#include "weir/session/compile/commit_point.h"
#include "weir/session/compile/schedule.h"
#include "weir/session/compile/simplify.h"
#include "weir/session/compile/storage.h"

namespace weir {
namespace {

// Numbers the values of a scheduled working graph, and works out which of them pass between
// segments.
class ProgramWriter {
 public:
  ProgramWriter(Program& program, StorageChoice storage)
      : program_(program), storage_(std::move(storage)) {
    program_.segments.emplace_back();
  }

  void AddFeed(Value feed) {
    GivePort(Number(feed));
    program_.feed_names.push_back(feed.name());
  }

  Status AddGroup(const NodeGroup& group) {
    const int begin = static_cast<int>(program_.instructions.size());
    const int end = begin + static_cast<int>(group.nodes.size());
    while (segment() < group.segment) {
      program_.segments.push_back({begin, begin});
      incoming_.clear();
    }
    if (IsHostStep(*group.nodes[0])) return AddHostStep(*group.nodes[0]);
    for (const Node* node : group.nodes) AddInstruction(*node, group, end);
    program_.segments.back().end = end;
    return {};
  }

  // These come last, once it is known which of them are read.
  void AddVariables(std::span<const WorkingGraph::Variable> variables) {
    const auto if_read = [&](Value value) {
      const auto found = numbers_.find(value);
      if (found != numbers_.end()) GivePort(found->second);
      return found == numbers_.end() ? kNone : found->second;
    };
    for (const auto& [source, before, has_value, after] : variables) {
      const std::scoped_lock lock(store().mutex);
      program_.variables.push_back(
          {.source = source,
           .cell = &store().Locked<VariableCell>(InfoOf(*source).name).value,
           .after = after.node == nullptr ? kNone : AddResult(after)});
    }
    for (size_t i = 0; i < variables.size(); ++i) {
      Program::Variable& variable = program_.variables[i];
      program_.writes |= variable.after != kNone;
      variable.before = if_read(variables[i].before);
      variable.has_value = if_read(variables[i].has_value);
      for (const int value : {variable.before, variable.after}) {
        if (value == kNone) continue;
        RootOf(value).stored = true;
        RootOf(value).fetch = kNone;  // The store cannot keep the caller's buffer.
      }
    }
  }

  // A value that is computed only in case that fails.
  void AddKept(Value kept) {
    if (kept.node->op == &kPlaceholderOp) Number(kept);
  }

  void AddFetch(Value fetch) {
    const int value = AddResult(fetch);
    for (int* first : {&RootOf(value).fetch, &program_.values[value].own_fetch}) {
      if (*first == kNone) *first = static_cast<int>(program_.fetches.size());
    }
    program_.fetches.push_back(value);
  }

  void Finish() {
    for (size_t value = 0; value < last_segment_.size(); ++value) {
      const int port = program_.values[value].port;
      if (port == kNone || last_segment_[value] == kNone) continue;
      Program::Segment& last = program_.segments[last_segment_[value]];
      if (const auto taker = takers_.find(value); taker != takers_.end()) {
        last.host_steps[taker->second.first].inputs[taker->second.second].last_use = true;
      } else {
        last.spent_ports.push_back(port);
      }
    }
    for (const int value : program_.segments.back().outgoing) {
      program_.values[value].made_last = true;
    }
    program_.commit_point = FindCommitPoint(program_);
  }

 private:
  int segment() const { return static_cast<int>(program_.segments.size()) - 1; }

  StoreState& store() const { return StoreState::Of(program_.runtime->store()); }

  Program::ValueInfo& RootOf(int value) { return program_.values[program_.values[value].root]; }

  int AddResult(Value result) {
    const int value = Number(result);
    GivePort(value);
    last_segment_[value] = kNone;
    RootOf(value).outlives_run = true;
    return value;
  }

  int Number(Value value) {
    const auto [entry, added] = numbers_.emplace(value, program_.values.size());
    if (added) {
      const auto narrow = storage_.narrow.find(value);
      program_.values.push_back(
          {.known = value.operand(),
           .stored_as = narrow == storage_.narrow.end() ? value.dtype() : narrow->second,
           .root = entry->second});
      const bool has_slot = value.node->op != &kPlaceholderOp && !IsHostStep(*value.node);
      made_in_.push_back(has_slot ? segment() : kNone);
      last_segment_.push_back(segment());
    }
    return entry->second;
  }

  void GivePort(int value) {
    Program::ValueInfo& info = program_.values[value];
    if (info.port != kNone) return;
    info.port = program_.num_ports++;
    program_.values[info.root].escapes = true;
    if (made_in_[value] != kNone) program_.segments[made_in_[value]].outgoing.push_back(value);
  }

  void Use(int value, bool read_at_bind) {
    const int instruction = static_cast<int>(program_.instructions.size());
    RootOf(value).last_reader = instruction;
    last_segment_[value] = segment();
    takers_.erase(value);
    if (program_.values[value].known.constant || made_in_[value] == segment()) return;
    GivePort(value);
    std::vector<Program::Incoming>& incoming = program_.segments.back().incoming;
    const auto [entry, added] = incoming_.emplace(value, incoming.size());
    if (added) incoming.push_back({value, false});
    incoming[entry->second].read |= read_at_bind;
  }

  std::shared_ptr<Resource> ResourceOf(const Node& node) const {
    ResourceId id = node.op->resource;
    if (id.make == nullptr) return nullptr;
    const std::string own = ResourceNameOf(node.source->name, node.attrs);
    if (id.name.empty()) id.name = own;
    const std::scoped_lock lock(store().mutex);
    return store().Locked(id);
  }

  void AddInstruction(const Node& node, const NodeGroup& group, int group_end) {
    const OpDef& op = *node.op;
    Program::Instruction instruction{&op,          node.params,   {},       {}, node.source,
                                     group.device, group.at_bind, group_end};
    instruction.side_by_side = group.side_by_side;
    instruction.keeps_ties = node.attrs.contains(kKeepsTiesHint);
    if (const auto found = storage_.factors.find(&node); found != storage_.factors.end()) {
      instruction.factors = found->second;
    }
    instruction.resource = ResourceOf(node);
    if (group.at_bind) {
      std::string identity = node.op_name + "(";
      AppendIdentity(node.attrs, identity);
      instruction.kind = kinds_.emplace(std::move(identity), kinds_.size()).first->second;
    }
    const int count = static_cast<int>(node.inputs.size());
    for (int i = 0; i < count; ++i) {
      const int value = instruction.inputs.emplace_back(Number(node.inputs[i]));
      RootOf(value).read_on_gpu |= group.device == kGpu && !op.shape_inputs.contains(i, count);
      Use(value, op.shape_inputs.contains(i, count) || (group.at_bind && !op.traits.shape_only));
    }
    for (int i = 0; i < std::ssize(node.outputs); ++i) {
      const int value = instruction.outputs.emplace_back(Number({&node, i}));
      if (op.traits.view && !group.at_bind) {
        program_.values[value].root = program_.values[instruction.inputs[i]].root;
      }
    }
    program_.instructions.push_back(std::move(instruction));
  }

  Status AddHostStep(const Node& node) {
    Program::HostStep host_step{node.op, node.params, node.source};
    std::vector<bool> read(node.inputs.size(), node.op->apply != nullptr);
    std::vector<bool> read_on_gpu(read.size());
    if (const Control* control = ControlOf(node)) {
      WEIR_RETURN_IF_ERROR(node.Blame(CompileCallees(program_.runtime, node, host_step)));
      host_step
          .params = {};  // They hold the working graphs, and all the constants that led to others.
      if (!control->is_loop()) read[0] = true;
      for (const int position : host_step.carried) read[position] = true;
      for (const auto& [callee, fault, arguments] : host_step.callees) {
        for (size_t feed = 0; feed < arguments.size(); ++feed) {
          read[arguments[feed]] = true;
          if (callee->values[feed].read_on_gpu) read_on_gpu[arguments[feed]] = true;
        }
      }
    }

    std::vector<Program::HostStep>& host_steps = program_.segments.back().host_steps;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      Program::HostStep::Argument& input = host_step.inputs.emplace_back();
      if (!read[i]) continue;
      if (const ConstantPtr& constant = node.inputs[i].constant()) {
        WEIR_ASSIGN_OR_RETURN(input.constant, constant->Load());
        continue;
      }
      input.value = Number(node.inputs[i]);
      GivePort(input.value);
      RootOf(input.value).handed = true;
      RootOf(input.value).read_on_gpu |= read_on_gpu[i];
      last_segment_[input.value] = segment();
      takers_[input.value] = {static_cast<int>(host_steps.size()), i};
    }
    if (std::shared_ptr<Resource> resource = ResourceOf(node)) {
      host_step.inputs.emplace_back().constant = std::make_shared<const Tensor>(
          Box(std::make_shared<ResourceHandle>(std::move(resource))));
    }
    for (int i = 0; i < std::ssize(node.outputs); ++i) {
      RootOf(host_step.outputs.emplace_back(Number({&node, i}))).handed = true;
    }
    host_steps.push_back(std::move(host_step));
    return {};
  }

  Program& program_;
  const StorageChoice storage_;
  absl::flat_hash_map<std::string, int> kinds_;
  absl::flat_hash_map<Value, int> numbers_;
  std::vector<int> made_in_;       // By value: its segment, or kNone if no segment exports it.
  std::vector<int> last_segment_;  // By value: kNone for a fetch, which outlasts them all.
  absl::flat_hash_map<int, size_t> incoming_;  // Positions in the last segment's list.
  // For a value that a host step was the last to read: its position in the segment, and the
  // input's.
  absl::flat_hash_map<int, std::pair<int, int>> takers_;
};

// About what it takes, but for its constants.
size_t BytesOf(const Program& program) {
  constexpr size_t kListBytes = 96;  // The small lists that each has on the heap.
  return program.values.capacity() * sizeof(Program::ValueInfo) +
         program.instructions.capacity() * (sizeof(Program::Instruction) + kListBytes) +
         program.segments.capacity() * (sizeof(Program::Segment) + kListBytes);
}

}  // namespace

int Program::CountGroups(int begin, int end) const {
  int count = 0;
  for (int i = begin; i < end; i = instructions[i].group_end) {
    count += !instructions[i].at_bind && !instructions[i].op->traits.view;
  }
  return count;
}

std::string OpsOf(std::span<const Program::Instruction> instructions) {
  if (instructions.size() > 1 && instructions[0].side_by_side) {
    return absl::StrCat(instructions[0].op->name, "*", instructions.size());
  }
  return absl::StrJoin(instructions, "+", [](std::string* out, const auto& instruction) {
    absl::StrAppend(out, instruction.op->name);
  });
}

Status MissingValue(std::string_view what) {
  return Error(StatusCode::kFailedPrecondition, what,
               " has no value: it is from a branch that was not taken, or from a variable that was "
               "not initialised");
}

Result<Program> WriteProgram(std::shared_ptr<Runtime> runtime, const WorkingGraph& working) {
  Program program{.runtime = std::move(runtime)};
  WEIR_ASSIGN_OR_RETURN(const std::vector<NodeGroup> groups, Schedule(working, *program.runtime));
  ProgramWriter writer(program, ChooseStorage(working, groups, *program.runtime));
  for (const Value& feed : working.feeds) writer.AddFeed(feed);
  for (const NodeGroup& group : groups) WEIR_RETURN_IF_ERROR(writer.AddGroup(group));
  for (const Value& fetch : working.fetches) writer.AddFetch(fetch);
  for (const Value& kept : working.kept) writer.AddKept(kept);
  writer.AddVariables(working.variables);
  writer.Finish();
  WEIR_ASSIGN_OR_RETURN(program.charge, Charge::For(BytesOf(program)));
  return program;
}

Result<std::shared_ptr<const Program>> CompileProgram(std::shared_ptr<Runtime> runtime,
                                                      const Request& request) {
  const NoFork no_fork;  // Compiling may be the first to set some statics.
  WEIR_RETURN_IF_ERROR(runtime->Check());
  ConstantFolder& folder = runtime->folder();
  Program program;
  {
    WEIR_ASSIGN_OR_RETURN(WorkingGraph working, MakeWorkingGraph(request));
    WEIR_ASSIGN_OR_RETURN(std::vector<FoldedVariable> folded,
                          FoldVariables(working, request, StoreState::Of(runtime->store())));
    if (request.edit) WEIR_RETURN_IF_ERROR(request.edit(working));
    WEIR_RETURN_IF_ERROR(Simplify(working, *runtime));
    WEIR_ASSIGN_OR_RETURN(program, WriteProgram(std::move(runtime), working));
    program.folded = std::move(folded);
  }
  // A branch may have taken the cancellation for a fault of its own, which must not be kept.
  WEIR_RETURN_IF_ERROR(CancelScope::Check());
  folder.Prune();  // The working graph is gone, and with it the constants that only led to others.
  for (const Value& fetch : request.fetches) program.fetch_names.push_back(fetch.name());
  program.fetch_names.resize(program.fetches.size());
  return std::make_shared<const Program>(std::move(program));
}

}  // namespace weir
