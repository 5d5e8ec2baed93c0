// Tensors as text, laid out as NumPy does it.

#include <charconv>
#include <cmath>
#include <ostream>
#include <string>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "weir/core/dtype_table.h"
#include "weir/core/tensor.h"

namespace weir {
namespace {

constexpr int64_t kMostShownWhole = 1000;
constexpr int64_t kShownAtEachEnd = 3;

template <typename T>
std::string Format(const T& value) {
  if constexpr (std::same_as<T, std::string>) {
    return absl::StrCat("\"", absl::Utf8SafeCHexEscape(value), "\"");
  } else if constexpr (std::same_as<T, bool>) {
    return value ? "true" : "false";
  } else if constexpr (std::same_as<T, Complex64>) {
    return absl::StrCat(Format(value.real()), std::signbit(value.imag()) ? "" : "+",
                        Format(value.imag()), "j");
  } else if constexpr (std::is_arithmetic_v<T>) {
    char text[32];  // The shortest text that reads back as the same value.
    return {text, std::to_chars(text, std::end(text), value).ptr};
  } else {
    return absl::StrCat(static_cast<float>(value));
  }
}

// Appends the slice of `tensor` that has the flat index `position` among the axes before `axis`.
void AppendSlice(const Tensor& tensor, int axis, int64_t position, std::string& text) {
  const Shape& shape = tensor.shape();
  if (axis == shape.rank()) {
    const Result<std::string> element =
        VisitDType(tensor.dtype(), [&]<typename T>(std::type_identity<T>) {
          return Format(static_cast<const T*>(tensor.data())[position]);
        });
    text += element.ok() ? *element : "?";
    return;
  }
  const std::string separator =
      axis + 1 == shape.rank() ? ", " : ",\n" + std::string(axis + 1, ' ');
  const int64_t size = shape[axis];
  const bool elide = tensor.num_elements() > kMostShownWhole && size > 2 * kShownAtEachEnd;
  text += '[';
  for (int64_t i = 0; i < size; ++i) {
    if (i > 0) text += separator;
    if (elide && i == kShownAtEachEnd) {
      absl::StrAppend(&text, "...", separator);
      i = size - kShownAtEachEnd;
    }
    AppendSlice(tensor, axis + 1, position * size + i, text);
  }
  text += ']';
}

}  // namespace

std::string Tensor::ToString() const {
  const Tensor host = Readable(dtype_);
  if (!host.ok()) return absl::StrCat("<", host.status().message(), ">");
  if (num_elements_ == 0) return absl::StrCat(dtype_, shape_, " []");
  std::string text = absl::StrCat(dtype_, shape_, shape_.rank() > 1 ? "\n" : " ");
  AppendSlice(host, 0, 0, text);
  return text;
}

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) {
  return stream << tensor.ToString();
}

}  // namespace weir
