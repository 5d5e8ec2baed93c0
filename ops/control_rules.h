// Between the builders of If, Case and While and their gradient rules.

#ifndef WEIR_OPS_CONTROL_RULES_H_
#define WEIR_OPS_CONTROL_RULES_H_

#include <vector>

#include "weir/graph/backward.h"

namespace weir {

std::vector<Output> BranchGradient(const Backward& op);
std::vector<Output> LoopGradient(const Backward& op);

}  // namespace weir

#endif  // WEIR_OPS_CONTROL_RULES_H_
