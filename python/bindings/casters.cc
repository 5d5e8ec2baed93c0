#include "weir/python/bindings/casters.h"

#include "absl/strings/str_split.h"

namespace weir::python {
namespace {

std::string_view Unquoted(std::string_view word) { return word.substr(1, word.size() - 2); }

}  // namespace

nb::dict DictOf(const Mapping& mapping) {
  nb::dict copy;
  if (PyDict_Update(copy.ptr(), mapping.ptr()) == 0) return copy;
  nb::python_error error;
  if (!error.matches(PyExc_AttributeError)) throw std::move(error);
  throw nb::type_error("it takes a mapping from names to values, such as a dict");
}

std::optional<int> FindWord(nb::handle given, std::string_view words) {
  std::string word;
  if (!nb::try_cast(given, word)) return std::nullopt;
  for (int position = 0; const std::string_view quoted : absl::StrSplit(words, ", ")) {
    if (Unquoted(quoted) == word) return position;
    ++position;
  }
  return std::nullopt;
}

nb::handle WordAt(int position, std::string_view words) {
  const std::vector<std::string_view> quoted = absl::StrSplit(words, ", ");
  return nb::cast(Unquoted(quoted[position])).release();
}

std::optional<Shape> ShapeFrom(nb::handle given) {
  if (given.is_none()) return Shape::UnknownRank();
  std::vector<std::optional<int64_t>> sizes;
  if (!nb::try_cast(given, sizes)) return std::nullopt;
  Shape shape;
  for (const std::optional<int64_t> size : sizes) shape.push_back(size.value_or(kAny));
  return shape;
}

nb::handle ShapeToPython(const Shape& shape) {
  if (!shape.has_rank()) return nb::none().release();
  nb::list sizes;
  for (const int64_t size : shape) sizes.append(size == kAny ? nb::none() : nb::cast(size));
  return PyList_AsTuple(sizes.ptr());
}

}  // namespace weir::python
