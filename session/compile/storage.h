// Chooses the float32 values that a device keeps in 16 bits, for a model that was written in them
// or a session whose precision allows it. Kernels convert as they load and store, so this adds no
// cast.

#ifndef WEIR_SESSION_COMPILE_STORAGE_H_
#define WEIR_SESSION_COMPILE_STORAGE_H_

#include <span>

#include "absl/container/flat_hash_map.h"
#include "weir/session/compile/schedule.h"

namespace weir {

struct StorageChoice {
  absl::flat_hash_map<Value, DType> narrow;         // The values that are not in their own dtype.
  absl::flat_hash_map<const Node*, DType> factors;  // For Problem::factors, unless it is float32.
};

// A value is narrow if it loses nothing by that, or if all its readers would round it, or if it
// lies between two products and needs no more range than they have. So a norm's statistics, a loss
// and a weight's gradient stay wide. A cast that is left with nothing to do is turned into a view.
StorageChoice ChooseStorage(const WorkingGraph& working, std::span<const NodeGroup> groups,
                            Runtime& runtime);

}  // namespace weir

#endif  // WEIR_SESSION_COMPILE_STORAGE_H_
