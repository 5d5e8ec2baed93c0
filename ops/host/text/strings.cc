// Ops that make one string, or one number, of each string.

#include <algorithm>
#include <functional>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "weir/ops/geometry/loop_nest.h"
#include "weir/ops/host/host_rows.h"
#include "weir/ops/host/text/families.h"
#include "weir/ops/host/text/utf8.h"

namespace weir::host {
namespace {

// The params of each of these say whether the strings are UTF-8, and not just bytes.
Params ParseEncoding(AttrReader& attrs) {
  return Params::Of(ParseChoice(attrs, "encoding", {"", "utf-8"}) == 1);
}
Params ParseUnit(AttrReader& attrs) {
  return Params::Of(ParseChoice(attrs, "unit", {"BYTE", "UTF8_CHAR"}) == 1);
}

template <bool kUpper>
Status ChangeCase(const HostCall& call) {
  const bool utf8 = call.params<bool>();
  for (std::string* to = call.out<std::string>(0).data();
       const std::string& text : call.strings(0)) {
    if (utf8 && std::reduce(text.begin(), text.end(), char{0}, std::bit_or()) < 0) {
      (kUpper ? ToUpperCase : ToLowerCase)(text, *to++);
    } else if (kUpper) {
      absl::AsciiStrToUpper(&(*to++ = text));
    } else {
      absl::AsciiStrToLower(&(*to++ = text));
    }
  }
  return {};
}

Status StripSpaces(const HostCall& call) {
  std::ranges::transform(call.strings(0), call.out<std::string>(0).begin(),
                         [](std::string_view text) { return absl::StripAsciiWhitespace(text); });
  return {};
}

bool StartsCharacter(char byte) { return (byte & 0xC0) != 0x80; }

int64_t LengthOf(std::string_view text, bool utf8) {
  return utf8 ? std::ranges::count_if(text, StartsCharacter) : std::ssize(text);
}

Status MeasureStrings(const HostCall& call) {
  std::ranges::transform(call.strings(0), call.out<int32_t>(0).begin(), [&](std::string_view text) {
    return LengthOf(text, call.params<bool>());
  });
  return {};
}

// The bytes in the first `count` units, or in all if there are fewer.
size_t BytesIn(std::string_view text, size_t count, bool utf8) {
  if (!utf8) return std::min(count, text.size());
  size_t end = 0;
  for (; count > 0 && end < text.size(); --count)
    end = std::find_if(text.begin() + end + 1, text.end(), StartsCharacter) - text.begin();
  return end;
}

Result<Shape> SubstringsShape(const Inference& node) {
  WEIR_ASSIGN_OR_RETURN(const Shape places, Expect(node, 2, "the lengths", node.shape(1)));
  return Broadcast(node.shape(0), places);
}

Status CutSubstrings(const HostCall& call) {
  const bool utf8 = call.params<bool>();
  const Shape& shape = call.output(0).shape();
  const LoopNest nest(shape, StridesOf(call.shape(0), shape.rank()),
                      StridesOf(call.shape(1), shape.rank()));
  Status status;
  TextAllowance allowance;
  nest.ForEachRun(0, nest.size(), [&](int64_t first, Offsets at, int64_t count) {
    for (int64_t i = 0; i < count && status.ok(); ++i) {
      std::string_view text = call.strings(0)[at[0] + i * nest.inner().strides[0]];
      const int64_t place = at[1] + i * nest.inner().strides[1], start = call.integers(1)[place],
                    length = LengthOf(text, utf8);
      if (start < -length || start > length) {
        status =
            InvalidArgument("string ", first + i, ", ", Quoted(text), ", has no position ", start);
        return;
      }
      text.remove_prefix(BytesIn(text, start < 0 ? start + length : start, utf8));
      // In TensorFlow a negative length takes all the bytes that are left, but no characters.
      const int64_t wanted = call.integers(2)[place];
      text = text.substr(0, BytesIn(text, wanted >= 0 ? wanted : utf8 ? 0 : length, utf8));
      status = allowance.Add(text.size());
      call.out<std::string>(0)[first + i] = text;
    }
  });
  return status;
}

Params ParsePad(AttrReader& attrs) { return Params::Of(attrs.Get<bool>("pad")); }

Status EncodeBase64(const HostCall& call) {
  for (std::string* to = call.out<std::string>(0).data();
       const std::string& bytes : call.strings(0)) {
    std::string& text = *to++ = absl::WebSafeBase64Escape(bytes);
    if (call.params<bool>()) text.append(-text.size() % 4, '=');
  }
  return {};
}

Status DecodeBase64(const HostCall& call) {
  for (int64_t i = 0; const std::string& text : call.strings(0)) {
    if (!absl::WebSafeBase64Unescape(text, &call.out<std::string>(0)[i])) {
      return InvalidArgument("string ", i, ", ", Quoted(text),
                             ", is not base 64 with '-' and '_' as its last digits");
    }
    ++i;
  }
  return {};
}

constexpr OpDef kStringOps[] = {
    Computed<InferLikeInput, DecodeBase64>("DecodeBase64", "input: string -> output: string"),
    Computed<InferLikeInput, EncodeBase64>(
        "EncodeBase64", "input: string -> output: string; pad: bool = false", ParsePad),
    Computed<InferEach<kInt32>, MeasureStrings>(
        "StringLength", "input: string -> output: int32; unit: string = 'BYTE'", ParseUnit),
    Computed<InferLikeInput, ChangeCase<false>>(
        "StringLower", "input: string -> output: string; encoding: string = ''", ParseEncoding),
    Computed<InferLikeInput, StripSpaces>("StringStrip", "input: string -> output: string"),
    Computed<InferLikeInput, ChangeCase<true>>(
        "StringUpper", "input: string -> output: string; encoding: string = ''", ParseEncoding),
    Computed<InferWithShape<SubstringsShape>, CutSubstrings>(
        "Substr", "input: string, pos: T, len: T -> output: string; unit: string = 'BYTE'",
        ParseUnit),
};

}  // namespace

std::span<const OpDef> StringOps() { return kStringOps; }

}  // namespace weir::host
