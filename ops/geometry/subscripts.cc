#include "weir/ops/geometry/subscripts.h"

#include "weir/core/errors.h"
#include "weir/ops/geometry/axes.h"

namespace weir {

Status LabelSizes::Learn(std::string_view subscripts, const Shape& shape) {
  const bool stretches = subscripts.find(kEllipsis) != std::string_view::npos;
  if (!shape.has_rank()) {
    if (stretches) ellipsis_ = shape;
    return {};
  }
  const int spare = shape.rank() - static_cast<int>(subscripts.size()) + stretches;
  if (spare < 0 || (spare > 0 && !stretches)) {
    return InvalidArgument("the equation gives ", shape.rank() - spare, " letters to the shape ",
                           shape);
  }
  int axis = 0;
  for (const char label : subscripts) {
    if (label == kEllipsis) {
      WEIR_ASSIGN_OR_RETURN(ellipsis_, Broadcast(ellipsis_, AxesOf(shape, axis, axis + spare)));
      axis += spare;
    } else if (const int64_t size = shape[axis++]; size != kAny) {
      std::optional<int64_t>& known = letters_[label];
      if (known.value_or(size) != size) {
        return InvalidArgument("'", std::string(1, label), "' has both size ", known.value_or(0),
                               " and size ", size);
      }
      known = size;
    }
  }
  return {};
}

Shape LabelSizes::ShapeOf(std::string_view subscripts) const {
  Shape shape;
  for (const char label : subscripts) {
    shape = Joined(shape, label == kEllipsis ? ellipsis_ : Shape{letters_[label].value_or(kAny)});
  }
  return shape;
}

std::string Regrouping::Order() const {
  std::string order;
  for (const std::string& group : groups)
    order += group == kSpread ? std::string(1, kEllipsis) : group;
  return order;
}

}  // namespace weir
