#include "weir/c/string_format.h"

#include <algorithm>
#include <concepts>
#include <limits>
#include <string>

#include "absl/strings/charconv.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "weir/core/dtype_table.h"
#include "weir/core/errors.h"

namespace weir::c_api {
namespace {

// The type's sure digits if they read back as the same number, and otherwise all that it takes.
template <std::floating_point T>
std::string Text(T number) {
  std::string text = absl::StrFormat("%.*g", std::numeric_limits<T>::digits10, number);
  T read = 0;
  absl::from_chars(text.data(), text.data() + text.size(), read);
  if (read == number) return text;
  return absl::StrFormat("%.*g", std::numeric_limits<T>::max_digits10, number);
}

std::string Text(std::integral auto number) { return absl::StrCat(+number); }
std::string Text(Float16 number) { return Text(static_cast<float>(number)); }
std::string Text(BFloat16 number) { return Text(static_cast<float>(number)); }
std::string Text(const std::string& bytes) { return "\"" + absl::Utf8SafeCEscape(bytes) + "\""; }

// Appends the block of `sizes` at `first`, with only `ends` items at each end of a longer axis.
template <typename T>
void AppendBlock(const T* first, std::span<const int64_t> sizes, size_t depth, int64_t ends,
                 std::string& text) {
  if (sizes.empty()) {
    text += Text(*first);
    return;
  }
  const std::span inner = sizes.subspan(1);
  const int64_t stride = Shape(inner).num_elements();
  const std::string gap =
      inner.empty() ? " " : std::string(inner.size(), '\n') + std::string(depth + 1, ' ');
  text += "[";
  for (int64_t i = 0; i < sizes[0]; ++i) {
    if (i == ends && sizes[0] - ends > ends) {
      text += gap + "...";
      i = sizes[0] - ends - 1;
      continue;
    }
    if (i != 0) text += gap;
    AppendBlock(first + i * stride, inner, depth + 1, ends, text);
  }
  text += "]";
}

}  // namespace

Result<std::vector<Tensor>> StringFormat(const Attrs& attrs, std::span<const Tensor> inputs) {
  constexpr int kHighestRank = 254;  // As in TensorFlow. It bounds the recursion.
  AttrReader reader(attrs);
  const auto pattern = reader.Get<std::string>("template");
  const auto placeholder = reader.Get<std::string>("placeholder");
  const auto ends = reader.Get<int64_t>("summarize");
  WEIR_RETURN_IF_ERROR(reader.status().WithContext("StringFormat"));
  const std::vector<std::string_view> parts = absl::StrSplit(pattern, placeholder);
  if (parts.size() != inputs.size() + 1) {
    return InvalidArgument("StringFormat: the template has ", Counted(parts.size() - 1, "place"),
                           " for ", Counted(inputs.size(), "input"));
  }
  std::string text(parts[0]);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Shape& shape = inputs[i].shape();
    if (shape.rank() > kHighestRank) {
      return InvalidArgument("StringFormat: input ", i, " has over ", kHighestRank, " axes");
    }
    const int64_t count = inputs[i].num_elements();
    WEIR_RETURN_IF_ERROR(
        VisitDType<kOrdered>(inputs[i].dtype(), [&]<typename T>(std::type_identity<T>) {
          AppendBlock(static_cast<const T*>(inputs[i].data()), shape.sizes(), 0,
                      ends < 0 ? count : std::min(ends, count), text);
        }));
    text += parts[i + 1];
  }
  return std::vector{Tensor::Scalar(text)};
}

}  // namespace weir::c_api
