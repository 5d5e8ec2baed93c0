#ifndef WEIR_NN_SEED_H_
#define WEIR_NN_SEED_H_

#include <array>
#include <cstdint>
#include <string_view>

#include "weir/graph/graph.h"

namespace weir::nn {

// The seeds of the random numbers for whatever has this full name. They are never both zero.
std::array<int64_t, 2> SeedsFor(const Graph& graph, std::string_view name);

}  // namespace weir::nn

#endif  // WEIR_NN_SEED_H_
