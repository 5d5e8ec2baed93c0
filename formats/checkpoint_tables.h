// The mutable lookup tables in a checkpoint. See docs/checkpoints.md.

#ifndef WEIR_FORMATS_CHECKPOINT_TABLES_H_
#define WEIR_FORMATS_CHECKPOINT_TABLES_H_

#include <utility>
#include <vector>

#include "weir/formats/safetensors.h"
#include "weir/graph/node.h"
#include "weir/session/store/store_state.h"

namespace weir {

Status AddTables(StoreState& store, TensorFile& file);

using SavedTables = std::vector<std::pair<const Node*, StoredTable::Contents>>;

// Takes out of the file the tensors of the tables that `graph` names.
Result<SavedTables> TakeTables(const Graph& graph, TensorFile& file);

// For a caller that holds the store's mutex.
void RestoreTables(SavedTables tables, StoreState& store);

}  // namespace weir

#endif  // WEIR_FORMATS_CHECKPOINT_TABLES_H_
