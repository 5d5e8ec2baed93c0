// Einsum's letters for axes, and the op that rearranges a tensor by them.

#ifndef WEIR_OPS_GEOMETRY_SUBSCRIPTS_H_
#define WEIR_OPS_GEOMETRY_SUBSCRIPTS_H_

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "weir/core/shape.h"
#include "weir/core/status.h"

namespace weir {

// In subscripts, this one character stands for "...".
inline constexpr char kEllipsis = '.';

// The sizes that subscripts have met.
class LabelSizes {
 public:
  // Fails if the shape does not fit the subscripts, or gives a letter a second size.
  Status Learn(std::string_view subscripts, const Shape& shape);

  Shape ShapeOf(std::string_view subscripts) const;

 private:
  std::array<std::optional<int64_t>, 128> letters_;
  Shape ellipsis_;
};

// The params of _Regroup. It takes the diagonal where a letter comes twice, puts the axes in the
// order of `groups`, and merges each group into one axis.
struct Regrouping {
  // As a group, the axes of the ellipsis left as they are.
  static constexpr std::string_view kSpread = "*";

  std::string subscripts;
  std::vector<std::string> groups;

  // The labels of all the groups.
  std::string Order() const;
};

}  // namespace weir

#endif  // WEIR_OPS_GEOMETRY_SUBSCRIPTS_H_
