#include "weir/formats/npy_header.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "weir/core/errors.h"

namespace weir {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kLengthOffset = kMagic.size() + 2;  // After the major and the minor version.

// Reads the few kinds of Python literal that a header holds.
class LiteralReader {
 public:
  explicit LiteralReader(std::string_view text) : rest_(text) {}

  bool Take(std::string_view token) {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    return absl::ConsumePrefix(&rest_, token);
  }

  std::optional<std::string_view> String() {
    const char quote = Take("'") ? '\'' : Take("\"") ? '"' : '\0';
    const size_t end = rest_.find(quote);
    if (quote == '\0' || end == std::string_view::npos) return std::nullopt;
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  std::optional<bool> Bool() {
    if (Take("True")) return true;
    return Take("False") ? std::optional(false) : std::nullopt;
  }

  std::optional<Shape> Sizes() {
    Shape shape;
    const bool whole = Items("(", ")", [&] {
      int64_t size = -1;
      rest_.remove_prefix(std::from_chars(rest_.begin(), rest_.end(), size).ptr - rest_.begin());
      Take("L");  // Python 2 marks its long integers.
      shape.push_back(size);
      return size >= 0;
    });
    return whole ? std::optional(shape) : std::nullopt;
  }

  // Reads a list between brackets, which may end with a comma, calling `item` for each.
  template <typename Item>
  bool Items(std::string_view open, std::string_view close, const Item& item) {
    if (!Take(open)) return false;
    while (!Take(close)) {
      if (!item()) return false;
      if (!Take(",")) return Take(close);
    }
    return true;
  }

 private:
  std::string_view rest_;
};

Result<NpyHeader> Parse(std::string_view text) {
  LiteralReader reader(text);
  std::optional<std::string_view> descr;
  std::optional<bool> fortran_order;
  std::optional<Shape> shape;
  const bool whole = reader.Items("{", "}", [&] {
    const std::optional<std::string_view> key = reader.String();
    if (!reader.Take(":")) return false;
    if (key == "descr") return (descr = reader.String()).has_value();
    if (key == "fortran_order") return (fortran_order = reader.Bool()).has_value();
    return key == "shape" && (shape = reader.Sizes()).has_value();
  });
  if (!whole || !descr || !fortran_order || !shape) {
    constexpr size_t kMostShown = 200;
    return InvalidArgument(
        "its header does not describe an array of one plain type: ",
        absl::CHexEscape(absl::StripAsciiWhitespace(text).substr(0, kMostShown)));
  }
  return NpyHeader{std::string(*descr), *fortran_order, *shape};
}

}  // namespace

Result<NpyHeader> NpyHeader::Read(NpyStream& file) {
  WEIR_ASSIGN_OR_RETURN(const std::string start, file.Read(std::min(file.left(), kLengthOffset)));
  if (start.size() < kLengthOffset || !start.starts_with(kMagic)) {
    return InvalidArgument("it is not an .npy file");
  }
  const int version = static_cast<uint8_t>(start[kMagic.size()]);
  if (version < 1 || version > 3)
    return InvalidArgument("the .npy format has no version ", version);

  const size_t length_bytes = version == 1 ? 2 : 4;
  uint32_t length = 0;  // Little-endian, like the machine.
  WEIR_RETURN_IF_ERROR(file.Read(length_bytes, &length));
  WEIR_ASSIGN_OR_RETURN(const std::string text, file.Read(length));
  return Parse(text);
}

std::string NpyHeader::Format(std::string_view descr, const Shape& shape) {
  constexpr size_t kAlignment = 64;
  std::string text =
      absl::StrCat("{'descr': '", descr, "', 'fortran_order': False, 'shape': (",
                   absl::StrJoin(shape.sizes(), ", "), shape.rank() == 1 ? "," : "", "), }");
  const char version = text.size() + kAlignment <= UINT16_MAX ? 1 : 2;
  const size_t length_bytes = version == 1 ? 2 : 4;
  text.append(kAlignment - 1 - (kLengthOffset + length_bytes + text.size()) % kAlignment, ' ');
  text += '\n';

  std::string header = std::string(kMagic) + version + '\0';
  for (size_t i = 0; i < length_bytes; ++i) header += static_cast<char>(text.size() >> (8 * i));
  return header + text;
}

}  // namespace weir
