// How Weir's small types look in Python. Every file of the bindings includes this one, so that all
// agree on them.

#ifndef WEIR_PYTHON_BINDINGS_CASTERS_H_
#define WEIR_PYTHON_BINDINGS_CASTERS_H_

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "weir/weir.h"

namespace weir::python {

namespace nb = nanobind;
using namespace nb::literals;

inline bool IsAnything(PyObject* /*object*/) { return true; }

// Any object, under the name that the stubs give it. The function that takes one converts it, and
// so can say what is wrong with it.
#define WEIR_ANY_OBJECT(Type, name)                       \
  struct Type : nb::object {                              \
    NB_OBJECT_DEFAULT(Type, nb::object, name, IsAnything) \
  }

WEIR_ANY_OBJECT(Array, "numpy.typing.NDArray[typing.Any]");
WEIR_ANY_OBJECT(ArrayLike, "numpy.typing.ArrayLike | weir._core.GpuArray");
WEIR_ANY_OBJECT(OperandLike, "weir._core.Output | numpy.typing.ArrayLike");
WEIR_ANY_OBJECT(Mapping, "collections.abc.Mapping[typing.Any, typing.Any]");
WEIR_ANY_OBJECT(Anything, "typing.Any");

// A tensor of a graph, or its name.
using Ref = std::variant<Output, std::string>;

inline TensorRef RefOf(const Ref& ref) {
  return std::visit([](const auto& given) { return TensorRef(given); }, ref);
}

inline TensorRefs RefsOf(const std::vector<Ref>& refs) {
  TensorRefs all;
  for (const Ref& ref : refs) all.push_back(RefOf(ref));
  return all;
}

// What str() gives.
inline std::string TextOf(nb::handle value) { return nb::cast<std::string>(nb::str(value)); }

inline std::string_view ViewOf(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
inline nb::bytes BytesOf(std::string_view bytes) { return nb::bytes(bytes.data(), bytes.size()); }

// Python code gives one value as itself, and several as a sequence.
template <typename T>
using OneOrMore = std::variant<T, std::vector<T>>;

template <typename T>
std::vector<T> Listed(const OneOrMore<T>& given) {
  const T* one = std::get_if<T>(&given);
  return one != nullptr ? std::vector{*one} : std::get<std::vector<T>>(given);
}

// A copy, which the Python code that a conversion may call cannot change.
nb::dict DictOf(const Mapping& mapping);

enum class DeviceChoice : uint8_t { kOnCpu, kOnGpu, kOnEither };

// The position of a str among `words`, which are quoted, with ", " between them.
std::optional<int> FindWord(nb::handle given, std::string_view words);
nb::handle WordAt(int position, std::string_view words);

// These leave no Python error behind, but for the two that give a null handle.
std::optional<DType> DTypeFrom(nb::handle given);
nb::handle DTypeToPython(DType dtype);
std::optional<Shape> ShapeFrom(nb::handle given);
nb::handle ShapeToPython(const Shape& shape);

}  // namespace weir::python

namespace nanobind::detail {

#define WEIR_CASTER(Type, name, from, to)                                                       \
  template <>                                                                                   \
  struct type_caster<Type> {                                                                    \
    NB_TYPE_CASTER(Type, name)                                                                  \
    bool from_python(handle given, uint8_t, cleanup_list*) noexcept {                           \
      const auto found = from;                                                                  \
      if (found) value = static_cast<Type>(*found);                                             \
      return found.has_value();                                                                 \
    }                                                                                           \
    static handle from_cpp(const Type& given, rv_policy, cleanup_list*) noexcept { return to; } \
  }

// An enum is one of these words, which are in the order of its values.
#define WEIR_WORDS(Type, words)                                                                    \
  WEIR_CASTER(Type, const_name("typing.Literal[" words "]"), weir::python::FindWord(given, words), \
              weir::python::WordAt(static_cast<int>(given), words))

WEIR_WORDS(weir::DeviceType, "'cpu', 'gpu'");
WEIR_WORDS(weir::python::DeviceChoice, "'cpu', 'gpu', 'auto'");
WEIR_WORDS(weir::GraphFormat, "'pb', 'pbtxt', 'onnx'");
WEIR_WORDS(weir::PaddingRule, "'valid', 'same'");
WEIR_WORDS(weir::Phase, "'inference', 'training'");
WEIR_WORDS(weir::Precision, "'full', 'tf32', 'bf16', 'f16'");
WEIR_WORDS(weir::Tuning, "'predict', 'measure', 'off'");
WEIR_WORDS(weir::WeightType, "'int8', 'int4'");

WEIR_CASTER(weir::DType, io_name("numpy.typing.DTypeLike", "numpy.dtype[typing.Any] | None"),
            weir::python::DTypeFrom(given), weir::python::DTypeToPython(given));
WEIR_CASTER(weir::Shape,
            io_name("collections.abc.Sequence[int | None]", "tuple[int | None, ...] | None"),
            weir::python::ShapeFrom(given), weir::python::ShapeToPython(given));

}  // namespace nanobind::detail

#endif  // WEIR_PYTHON_BINDINGS_CASTERS_H_
