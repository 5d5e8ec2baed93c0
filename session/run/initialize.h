// Gives variables their initial values.

#ifndef WEIR_SESSION_RUN_INITIALIZE_H_
#define WEIR_SESSION_RUN_INITIALIZE_H_

#include <memory>

#include "weir/session/compile/program.h"

namespace weir {

// These leave alone a variable that has a value, and one that does not initialise itself.
Status InitializeVariablesOf(const Program& program);
Status InitializeAllVariables(const std::shared_ptr<Runtime>& runtime);

}  // namespace weir

#endif  // WEIR_SESSION_RUN_INITIALIZE_H_
