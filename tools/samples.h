#ifndef WEIR_TOOLS_SAMPLES_H_
#define WEIR_TOOLS_SAMPLES_H_

#include <filesystem>
#include <vector>

#include "weir/graph/graph.h"

namespace weir::cli {

// The samples in a folder, each with a tensor for each of the graph's inputs. A sample is a folder
// or an .npz file as --feeds takes, or an .npy file for a graph with one input. Or the folder
// itself has a NAME.npy for each input. Arrays that stack more examples than an input takes are
// split.
Result<std::vector<std::vector<Tensor>>> ReadSamples(const std::filesystem::path& folder,
                                                     const Graph& graph);

}  // namespace weir::cli

#endif  // WEIR_TOOLS_SAMPLES_H_
