// All that training needs to go on, in a safetensors file.

#ifndef WEIR_FORMATS_CHECKPOINT_H_
#define WEIR_FORMATS_CHECKPOINT_H_

#include <filesystem>
#include <optional>

#include "weir/formats/safetensors.h"
#include "weir/session/session.h"

namespace [[gnu::visibility("default")]] weir {

// Saves every variable in the session's store, which includes the optimiser's state, and how far
// each random stream has got. `metadata` is yours, for the position in the data, say. Other threads
// may go on training: the values are those from between two of their runs.
Status SaveCheckpoint(const Session& session, const std::filesystem::path& path,
                      const Metadata& metadata = {});

struct RestoreOptions {
  // Restores just these variables, and ignores the rest of the file. Without it, the file must have
  // all the graph's variables, and no others but those in the store.
  std::optional<TensorRefs> only;
};

// Returns the metadata. After an error, no variable has changed.
Result<Metadata> RestoreCheckpoint(const Session& session, const std::filesystem::path& path,
                                   const RestoreOptions& options = {});

}  // namespace weir

#endif  // WEIR_FORMATS_CHECKPOINT_H_
