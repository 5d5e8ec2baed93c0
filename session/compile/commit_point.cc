#include "weir/session/compile/commit_point.h"

#include <algorithm>
#include <span>

namespace weir {
namespace {

// A result that an earlier segment makes is checked before the last begins, and most of the last
// one's are checked against its binding. The rest could be refused only when they are there.
bool MayRefuseAResult(const Program& program) {
  for (const Program::Variable& variable : program.variables) {
    if (variable.after == kNone || !program.values[variable.after].made_last) continue;
    const Program::ValueInfo& after = program.values[variable.after];
    const Shape& declared = variable.source->outputs[0].shape;
    const bool may_need_a_copy = program.IsFed(variable.after) || program.values[after.root].handed;
    if (may_need_a_copy || EitherShape(declared, after.known.shape) != declared) return true;
  }
  for (int i = 0; i < std::ssize(program.fetches); ++i) {
    const Program::ValueInfo& fetch = program.values[program.fetches[i]];
    if (fetch.made_last && fetch.own_fetch != i) return true;
  }
  return std::ranges::any_of(
      std::span(program.instructions).subspan(program.segments.back().begin),
      [](const Program::Instruction& instruction) { return instruction.op->traits.dynamic; });
}

}  // namespace

bool CannotFail(const OpDef& op, DType result) {
  const OpTraits& traits = op.traits;
  if (traits.view || traits.shape_only) return true;
  // Integers may be divided by zero, and strings may find no memory.
  return traits.writes != 0 ? result != kString
                            : traits.elementwise && (kFloats.contains(result) || result == kBool);
}

int FindCommitPoint(const Program& program) {
  if (!program.writes || MayRefuseAResult(program)) return kNone;
  const Program::Segment& last = program.segments.back();
  int commit_point = kNone;
  for (int i = last.end - 1; i >= last.begin; --i) {
    const Program::Instruction& instruction = program.instructions[i];
    const DType result = instruction.outputs.empty()
                             ? kUnknownDType
                             : program.values[instruction.outputs[0]].known.dtype;
    if (!instruction.at_bind && !CannotFail(*instruction.op, result)) break;
    if (instruction.op->traits.writes != 0) commit_point = i;
  }
  return commit_point;
}

}  // namespace weir
