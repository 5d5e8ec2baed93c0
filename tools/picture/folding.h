// Grouping nodes by the beginnings of their names.

#ifndef WEIR_TOOLS_PICTURE_FOLDING_H_
#define WEIR_TOOLS_PICTURE_FOLDING_H_

#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace weir::picture {

// For each name, the part that it shares with its group: its first `depth` scopes, or by default as
// much as leaves a few dozen groups. Each of the `links` goes from one name's position to
// another's.
//
// Keras has no scope for a block, but names its layers "conv2_block1_add" and so on. So by default
// a group may also end at a '_' or a '.' within a scope.
std::vector<std::string_view> Fold(std::span<const std::string_view> names,
                                   std::span<const std::pair<int, int>> links,
                                   std::optional<int> depth);

}  // namespace weir::picture

#endif  // WEIR_TOOLS_PICTURE_FOLDING_H_
