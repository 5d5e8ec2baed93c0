#ifndef WEIR_SESSION_BIND_FUSED_H_
#define WEIR_SESSION_BIND_FUSED_H_

#include <span>
#include <vector>

#include "weir/session/bind/operands.h"

namespace weir {

// Some instructions of a group as one problem. Setting it again reuses its memory.
struct Fused {
  // It leaves no input expiring.
  void Set(std::span<const Program::Instruction> members, const Operands& operands);

  Problem problem;
  std::vector<int> inputs;  // The value behind each of the problem's inputs,
  std::vector<int> made;    // and behind each of its other operands.
};

}  // namespace weir

#endif  // WEIR_SESSION_BIND_FUSED_H_
