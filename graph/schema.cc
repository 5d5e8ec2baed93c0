#include "weir/graph/schema.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace weir {
namespace {

std::vector<ArgumentSchema> ArgumentsIn(std::string_view list) {
  std::vector<ArgumentSchema> arguments;
  while (!list.empty()) arguments.emplace_back(TakeUntil(list, ", "));
  return arguments;
}

}  // namespace

std::optional<int64_t> ArgumentSchema::LengthIn(const Attrs& attrs) const {
  if (!is_list()) return 1;
  AttrReader reader(attrs);
  const int64_t given = count == Count::kByLength
                            ? reader.Get<int64_t>(length)
                            : std::ssize(reader.Get<std::vector<DType>>(type));
  return reader.status().ok() && given >= 0 && std::in_range<int32_t>(given) ? std::optional(given)
                                                                             : std::nullopt;
}

std::optional<Attr> AttrSchema::Default() const {
  if (default_text.empty()) return std::nullopt;
  const std::string_view inside = default_text.substr(1, default_text.size() - 2);
  if (kind == "bool") return default_text == "true";
  if (kind == "string") return std::string(inside);
  if (kind == "shape") return Shape::UnknownRank();
  if (kind == "type") return FindDType(&DTypeRow::name, default_text)->dtype;
  if (float real = 0; kind == "float" && absl::SimpleAtof(default_text, &real)) return real;
  if (int64_t integer = 0; absl::SimpleAtoi(default_text, &integer)) return integer;
  std::vector<int64_t> list;
  for (const std::string_view item : absl::StrSplit(inside, ' ', absl::SkipEmpty())) {
    if (!absl::SimpleAtoi(item, &list.emplace_back())) return std::nullopt;
  }
  return list;
}

const InputTypes* Schema::TypesOf(int input, int count) const {
  const int length = num_lists_ == 0 ? 0 : ListLength(count);
  for (const Slot& slot : std::span(inputs_).first(num_inputs_)) {
    input -= slot.is_list ? length : 1;
    if (input < 0) return slot.types == kUnchecked ? nullptr : &types_[slot.types];
  }
  return nullptr;
}

std::vector<ArgumentSchema> Schema::Inputs() const { return ArgumentsIn(InputText()); }

std::vector<ArgumentSchema> Schema::Outputs() const {
  std::string_view text = text_;
  TakeUntil(text, "->");
  return ArgumentsIn(absl::StripAsciiWhitespace(TakeUntil(text, ";")));
}

std::vector<AttrSchema> Schema::Attributes() const {
  std::vector<AttrSchema> attributes;
  std::string_view list = text_;
  for (TakeUntil(list, "; "); !list.empty();) {
    std::string_view text = TakeUntil(list, ", ");
    attributes.push_back({TakeUntil(text, ": "), TakeUntil(text, " = "), text});
  }
  const auto imply = [&](std::string_view name, std::string_view kind) {
    if (std::ranges::count(attributes, name, &AttrSchema::name) == 0)
      attributes.push_back({name, kind});
  };
  for (const std::vector<ArgumentSchema>& arguments : {Inputs(), Outputs()}) {
    for (const ArgumentSchema& argument : arguments) {
      const bool several = argument.count == ArgumentSchema::Count::kByTypes;
      if (argument.dtype == kUnknownDType) imply(argument.type, several ? "[type]" : "type");
      if (!argument.length.empty()) imply(argument.length, "int");
    }
  }
  return attributes;
}

}  // namespace weir
