#ifndef WEIR_SESSION_FORKS_H_
#define WEIR_SESSION_FORKS_H_

#include "absl/functional/function_ref.h"
#include "weir/session/binding.h"

namespace weir {

// Finds independent branches that should finish sooner on a thread each than one after another with
// every step split over all `threads`. It sets the binding's forks and its steps' branches, and
// keeps the slots of a fork in use until it ends, so it comes before the arena is laid out.
//
// `flops_of` is asked only about steps that are in such branches.
void FindForks(Binding& binding, int threads,
               absl::FunctionRef<double(const Binding::Step&)> flops_of);

}  // namespace weir

#endif  // WEIR_SESSION_FORKS_H_
