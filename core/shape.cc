#include "weir/core/shape.h"

#include <ostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace weir {

Shape Shape::UnknownRank() {
  Shape shape;
  shape.rank_ = kAny;
  return shape;
}

Shape Shape::UnknownSizes(int rank) {
  if (rank < 0) return UnknownRank();
  Shape shape;
  while (shape.rank_ < rank) shape.push_back(kAny);
  return shape;
}

void Shape::Spill(int64_t size) {
  if (rank_ == kInline) spilled_.assign(inline_.begin(), inline_.end());
  spilled_.push_back(size);
  ++rank_;
}

int64_t Shape::num_elements() const {
  if (!known()) return kAny;
  // Zeros are left out of the check, so that no product of some of the sizes can overflow either.
  int64_t product = 1;
  bool empty = false;
  for (const int64_t size : *this) {
    empty |= size == 0;
    if (size != 0 && __builtin_mul_overflow(product, size, &product)) return kAny;
  }
  return empty ? 0 : product;
}

bool Shape::CompatibleWith(const Shape& other) const {
  return !has_rank() || !other.has_rank() ||
         std::ranges::equal(*this, other,
                            [](int64_t a, int64_t b) { return a == b || a == kAny || b == kAny; });
}

std::string Shape::ToString() const {
  if (!has_rank()) return "[...]";
  const auto format = [](std::string* out, int64_t size) {
    absl::StrAppend(out, size == kAny ? "?" : absl::StrCat(size));
  };
  return absl::StrCat("[", absl::StrJoin(sizes(), ",", format), "]");
}

std::ostream& operator<<(std::ostream& stream, const Shape& shape) {
  return stream << shape.ToString();
}

}  // namespace weir
