#ifndef WEIR_SESSION_BIND_PARALLEL_BRANCHES_H_
#define WEIR_SESSION_BIND_PARALLEL_BRANCHES_H_

#include "absl/functional/function_ref.h"
#include "weir/session/bind/binding.h"

namespace weir {

// Finds independent branches that should finish sooner on a thread each than one after another with
// every step split over all `threads`. It sets the binding's parallel sections and its steps'
// branches, and keeps the slots of a parallel section in use until it ends, so it comes before the
// arena is laid out.
//
// `flops_of` is asked only about steps that are in such branches.
void FindParallelBranches(Binding& binding, int threads,
                          absl::FunctionRef<double(const Binding::Step&)> flops_of);

}  // namespace weir

#endif  // WEIR_SESSION_BIND_PARALLEL_BRANCHES_H_
