// Between UTF-8 and code points.

#include <utf8proc.h>

#include "absl/strings/match.h"
#include "weir/ops/host/host_rows.h"
#include "weir/ops/host/text/families.h"
#include "weir/ops/host/text/utf8.h"

namespace weir::host {
namespace {

struct Coding {
  enum OnError : uint8_t { kStrict, kReplace, kIgnore };

  OnError errors;
  int32_t replacement;
  bool replaces_controls;
  DType splits;
};

Params ParseCoding(AttrReader& attrs) {
  const std::string_view name =
      attrs.op() == "UnicodeEncode" ? "output_encoding" : "input_encoding";
  const auto encoding = attrs.Get<std::string>(name);
  if (!absl::EqualsIgnoreCase(encoding, "UTF-8") && !absl::EqualsIgnoreCase(encoding, "UTF8"))
    attrs.Fail(name, absl::StrCat("is ", Quoted(encoding), ", and only UTF-8 is implemented"));
  const auto replacement = static_cast<int32_t>(ParseAtLeast(attrs, "replacement_char", 0));
  if (!utf8proc_codepoint_valid(replacement)) attrs.Fail("replacement_char", "is no code point");
  return Params::Of(Coding{
      static_cast<Coding::OnError>(ParseChoice(attrs, "errors", {"strict", "replace", "ignore"})),
      replacement, attrs.Optional("replace_control_characters", false),
      ParseDType(attrs, "Tsplits", kIndices)});
}

template <bool kOffsets>
Status InferCodePoints(Inference& node) {
  const int64_t rows = node.shape(0).num_elements();
  node.AddOutput(node.params<Coding>().splits, {rows == kAny ? kAny : rows + 1});
  node.AddOutput(kInt32, {kAny});
  if (kOffsets) node.AddOutput(kInt64, {kAny});
  return {};
}

Status DecodeUnicode(const HostCall& call) {
  const auto& coding = call.params<Coding>();
  Ints splits = {0}, codes, offsets;
  for (const std::string& text : call.strings(0)) {
    for (std::string_view rest = text; !rest.empty();) {
      const int64_t offset = std::ssize(text) - std::ssize(rest);
      const int32_t code = TakeCodePoint(rest);
      if (code == kMalformed && coding.errors == Coding::kStrict)
        return InvalidArgument("string ", splits.size() - 1, " is not UTF-8 at byte ", offset);
      const bool replaced = code == kMalformed || (coding.replaces_controls && code < ' ');
      if (replaced && coding.errors == Coding::kIgnore) continue;
      codes.push_back(replaced ? coding.replacement : code);
      offsets.push_back(offset);
    }
    splits.push_back(std::ssize(codes));
  }
  WEIR_RETURN_IF_ERROR(call.GiveIntegers(0, splits));
  WEIR_RETURN_IF_ERROR(call.GiveIntegers(1, codes));
  return call.num_outputs() == 3 ? call.GiveIntegers(2, offsets) : Status();
}

Status InferEncodedRows(Inference& node) {
  WEIR_RETURN_IF_ERROR(Expect(node, 0, "the code points", {kAny}).status());
  WEIR_ASSIGN_OR_RETURN(const Shape splits, Expect(node, 1, "the row splits", {kAny}));
  node.AddOutput(kString, {splits[0] > 0 ? splits[0] - 1 : kAny});
  return {};
}

Status EncodeUnicode(const HostCall& call) {
  const auto& coding = call.params<Coding>();
  const std::span codes = call.in<int32_t>(0);
  const Integers splits = call.integers(1);
  WEIR_RETURN_IF_ERROR(CheckSplits(splits, std::ssize(codes)));
  for (int64_t row = 0; std::string& text : call.out<std::string>(0)) {
    for (int64_t i = splits[row]; i < splits[row + 1]; ++i) {
      const bool valid = utf8proc_codepoint_valid(codes[i]);
      if (!valid && coding.errors == Coding::kStrict)
        return InvalidArgument("row ", row, " has ", codes[i], ", which is no character");
      if (valid || coding.errors == Coding::kReplace)
        AppendCodePoint(valid ? codes[i] : coding.replacement, text);
    }
    ++row;
  }
  return {};
}

constexpr OpDef kUnicodeOps[] = {
    Measured<InferCodePoints<false>, DecodeUnicode>(
        "UnicodeDecode",
        "input: string -> row_splits: Tsplits, char_values: int32; input_encoding: string, errors: "
        "string = 'replace', replacement_char: int = 65533, replace_control_characters: bool = "
        "false, Tsplits: type = int64",
        ParseCoding),
    Measured<InferCodePoints<true>, DecodeUnicode>(
        "UnicodeDecodeWithOffsets",
        "input: string -> row_splits: Tsplits, char_values: int32, char_to_byte_starts: int64; "
        "input_encoding: string, errors: string = 'replace', replacement_char: int = 65533, "
        "replace_control_characters: bool = false, Tsplits: type = int64",
        ParseCoding),
    Measured<InferEncodedRows, EncodeUnicode>(
        "UnicodeEncode",
        "input_values: int32, input_splits: Tsplits -> output: string; errors: string = 'replace', "
        "output_encoding: string, replacement_char: int = 65533, Tsplits: type = int64",
        ParseCoding),
};

}  // namespace

std::span<const OpDef> UnicodeOps() { return kUnicodeOps; }

}  // namespace weir::host
