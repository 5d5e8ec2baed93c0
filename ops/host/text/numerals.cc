// Numbers as text.

#include <algorithm>
#include <concepts>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "weir/ops/host/host_rows.h"
#include "weir/ops/host/text/families.h"
#include "weir/ops/host/text/numerals.h"

namespace weir::host {
namespace {

Params ParseNumberType(AttrReader& attrs) {
  return Params::Of(ParseDType(attrs, "out_type", kReadableNumbers));
}

Status InferNumbers(Inference& node) {
  node.AddOutput(node.params<DType>(), node.shape(0));
  return {};
}

Status ReadNumbers(const HostCall& call) {
  for (int64_t i = 0; const std::string& text : call.strings(0)) {
    if (const Status status = ReadElement(text, call.output(0), i); !status.ok())
      return status.WithContext(absl::StrCat("string ", i));
    ++i;
  }
  return {};
}

struct Spelling {
  std::string flags;  // What printf has between the % and the letter.
  char float_letter;
  int64_t width;
};

Params ParseSpelling(AttrReader& attrs) {
  const int64_t width = ParseAtLeast(attrs, "width", -1),
                precision = ParseAtLeast(attrs, "precision", -1);
  const bool scientific = attrs.Get<bool>("scientific"), shortest = attrs.Get<bool>("shortest");
  std::string flags(1, "  +-0#"[ParseChoice(attrs, "fill", {"", " ", "+", "-", "0", "#"})]);
  if (attrs.Get<std::string>("fill").empty()) flags.clear();
  if (scientific && shortest) attrs.Fail("scientific", "cannot go with 'shortest'");
  if (width > 0) absl::StrAppend(&flags, width);
  if (precision >= 0) absl::StrAppend(&flags, ".", precision);
  return Params::Of(Spelling{flags,
                             shortest     ? 'g'
                             : scientific ? 'e'
                                          : 'f',
                             std::max({width, precision, int64_t{0}})});
}

Status InferSpelt(Inference& node) {
  const auto& spelling = node.params<Spelling>();
  if (!kFloats.contains(node.dtype(0)) &&
      (spelling.float_letter != 'f' || spelling.flags.find('.') != std::string::npos)) {
    return InvalidArgument("only floats have a precision, and a scientific or a shortest form");
  }
  return InferEach<kString>(node);
}

Status SpellNumbers(const HostCall& call) {
  const auto& [flags, float_letter, width] = call.params<Spelling>();
  WEIR_RETURN_IF_ERROR(TextAllowance().Add(
      std::min<double>(1e18, static_cast<double>(width) * call.input(0).num_elements())));
  return VisitDType<kOrdered>(call.input(0).dtype(), [&]<typename T>(std::type_identity<T>) {
    constexpr bool kIsFloat = kFloats.contains(kDTypeOf<T>);
    const std::string text = "%" + flags +
                             (kIsFloat                       ? float_letter
                              : std::same_as<T, std::string> ? 's'
                                                             : 'd');
    const absl::UntypedFormatSpec format(text);
    for (std::string* to = call.out<std::string>(0).data(); const T& value : call.in<T>(0)) {
      std::string& spelt = *to++;
      spelt.clear();
      if constexpr (std::same_as<T, bool>) {
        spelt = value ? "true" : "false";
      } else if constexpr (kIsFloat) {
        std::ignore =
            absl::FormatUntyped(&spelt, format, {absl::FormatArg(static_cast<double>(value))});
      } else if (flags.empty()) {
        absl::StrAppend(&spelt,
                        static_cast<std::conditional_t<sizeof(T) == 1, int, const T&>>(value));
      } else {
        std::ignore = absl::FormatUntyped(&spelt, format, {absl::FormatArg(value)});
      }
    }
  });
}

constexpr OpDef kNumeralOps[] = {
    Computed<InferSpelt, SpellNumbers>(
        "AsString",
        {"input: T -> output: string; precision: int = -1, scientific: bool = false, shortest: "
         "bool = false, width: int = -1, fill: string = ''",
         kOrdered},
        ParseSpelling),
    Computed<InferNumbers, ReadNumbers>(
        "StringToNumber", "string_tensor: string -> output: out_type; out_type: type = float32",
        ParseNumberType),
};

}  // namespace

std::span<const OpDef> NumeralOps() { return kNumeralOps; }

Status ReadElement(std::string_view text, Tensor& to, int64_t position) {
  return VisitDType<kReadableNumbers | DTypeSet{kString}>(
      to.dtype(), [&]<typename T>(std::type_identity<T>) {
        T* element = &ElementsToWrite<T>(to)[position];
        bool read = true;
        if constexpr (std::same_as<T, std::string>) {
          *element = text;
        } else if constexpr (std::integral<T>) {
          read = absl::SimpleAtoi(text, element);
        } else if constexpr (std::same_as<T, float>) {
          read = absl::SimpleAtof(text, element);
        } else {
          read = absl::SimpleAtod(text, element);
        }
        return read ? Status()
                    : InvalidArgument(Quoted(text), " is no number that ", to.dtype(), " can hold");
      });
}

}  // namespace weir::host
