#include "weir/session/inspect/describe.h"

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "weir/core/errors.h"

namespace weir {
namespace {

using Slot = Binding::Slot;
using Step = Binding::Step;

std::string DescribeSlot(const Slot& slot) {
  const std::string place = slot.kind == Slot::Kind::kArena ? absl::StrCat("arena+", slot.offset)
                            : slot.fetch != kNone           ? absl::StrCat("fetch ", slot.fetch)
                            : slot.reuses != kNone          ? "in place"
                                                            : "pool";
  const std::string size = slot.shape.known() ? absl::StrCat(slot.bytes, " B, ") : "";
  return absl::StrCat(slot.dtype, slot.shape, " (", size, place, ")");
}

std::string DescribeInstructions(std::span<const Program::Instruction> instructions) {
  return absl::StrCat(OpsOf(instructions), " '", instructions.back().source->name, "'");
}

std::string DescribeStep(const Program& program, const Binding& binding, const Step& step) {
  if (step.kind == Step::Kind::kWait) return "wait";
  std::string outputs;
  for (const int index : step.outputs) {
    Slot slot = binding.slots[index];
    if (outputs.empty() && step.in_place) {
      slot.dtype = step.in_place->dtype;
      slot.shape = step.in_place->shape;
    }
    absl::StrAppend(&outputs, outputs.empty() ? "" : ", ", DescribeSlot(slot));
  }
  if (step.kind == Step::Kind::kUpload) return "upload -> " + outputs;
  if (step.kind == Step::Kind::kDownload) return "download -> " + outputs;
  const auto instructions =
      std::span(program.instructions).subspan(step.first_instruction, step.num_instructions);
  const std::string branch = step.branch == 0 ? "" : absl::StrCat("branch ", step.branch, ": ");
  return absl::StrCat(branch, DescribeInstructions(instructions), " [", step.prepared->name,
                      "] -> ", outputs);
}

std::string DescribeCallees(std::span<const Program::Callee> callees) {
  std::string text;
  for (size_t i = 0; i < callees.size(); ++i) {
    const auto& [program, fault, arguments] = callees[i];
    std::string inner = program ? "" : absl::StrCat("fails: ", fault.message());
    for (int j = 0; program && j < std::ssize(program->segments); ++j) {
      inner += DescribeSegment(*program, j, nullptr);
    }
    absl::StrAppend(&text, "         function ", i, "\n");
    for (const std::string_view line : absl::StrSplit(inner, '\n', absl::SkipEmpty())) {
      absl::StrAppend(&text, "           ", line, "\n");
    }
  }
  return text;
}

}  // namespace

std::string DescribeSegment(const Program& program, int segment, const Binding* binding) {
  std::string text = absl::StrCat("segment ", segment, ": ");
  int line = 0;
  const auto add_line = [&](DeviceType device, std::string_view step) {
    absl::StrAppendFormat(&text, "%5d  %s  %s\n", line++, NameOf(device), step);
  };
  if (binding != nullptr) {
    absl::StrAppend(&text, Counted(binding->steps.size(), "step"), ", cpu arena ",
                    binding->arena_bytes[kCpu], " B");
    if (binding->uses_gpu) absl::StrAppend(&text, ", gpu arena ", binding->arena_bytes[kGpu], " B");
    text += '\n';
    for (const Step& step : binding->steps)
      add_line(step.device, DescribeStep(program, *binding, step));
    return text;
  }
  text += "bound during each run, as its shapes depend on values\n";
  const Program::Segment& range = program.segments[segment];
  for (const Program::HostStep& host_step : range.host_steps) {
    add_line(kCpu, absl::StrCat(host_step.op->name, " '", host_step.source->name, "'"));
    text += DescribeCallees(host_step.callees);
  }
  for (int i = range.begin; i < range.end; i = program.instructions[i].group_end) {
    const Program::Instruction& first = program.instructions[i];
    if (first.at_bind || first.op->traits.view) continue;
    add_line(first.device,
             DescribeInstructions(std::span(program.instructions).subspan(i, first.group_end - i)));
  }
  return text;
}

}  // namespace weir
