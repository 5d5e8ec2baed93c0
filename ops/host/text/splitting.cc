// Ops that cut strings into tokens, and give them as a sparse matrix.

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "weir/ops/host/host_rows.h"
#include "weir/ops/host/text/families.h"

namespace weir::host {
namespace {

using Tokens = std::vector<std::string_view>;

Status InferTokens(Inference& node) {
  WEIR_RETURN_IF_ERROR(Expect(node, 0, "the strings", {kAny}).status());
  WEIR_RETURN_IF_ERROR(ExpectScalars(node, {1}));
  node.AddOutput(kInt64, {kAny, 2});
  node.AddOutput(kString, {kAny});
  node.AddOutput(kInt64, {2});
  return {};
}

// `kCut` appends the tokens of one string.
template <auto kCut>
Status SplitEach(const HostCall& call) {
  const std::span texts = call.strings(0);
  Tokens tokens;
  Ints splits(texts.size() + 1);
  for (size_t row = 0; row < texts.size(); ++row) {
    kCut(call, texts[row], call.strings(1)[0], tokens);
    splits[row + 1] = std::ssize(tokens);
  }
  WEIR_RETURN_IF_ERROR(GiveIndices(call, 0, splits));
  WEIR_RETURN_IF_ERROR(call.GiveStrings(1, tokens));
  return call.GiveIntegers(2, Ints{std::ssize(texts), LongestRow(splits)});
}

Params ParseSkipEmpty(AttrReader& attrs) { return Params::Of(attrs.Get<bool>("skip_empty")); }

// At any of the delimiter's bytes, or without one between all bytes.
void CutAtBytes(const HostCall& call, std::string_view text, std::string_view delimiter,
                Tokens& tokens) {
  if (text.empty()) return;
  for (const std::string_view token : absl::StrSplit(text, absl::ByAnyChar(delimiter))) {
    if (!token.empty() || !call.params<bool>()) tokens.push_back(token);
  }
}

Params ParseMostCuts(AttrReader& attrs) { return Params::Of(attrs.Get<int64_t>("maxsplit")); }

// As Python's split does.
void CutAtSeparator(const HostCall& call, std::string_view text, std::string_view separator,
                    Tokens& tokens) {
  uint64_t cuts = call.params<int64_t>();  // A negative number is huge.
  if (separator.empty() && cuts != 0) text = absl::StripLeadingAsciiWhitespace(text);
  for (; cuts != 0; --cuts) {
    if (separator.empty()) {
      if (text.empty()) return;
      tokens.emplace_back(text.begin(), std::ranges::find_if(text, [](char byte) {
                            return absl::ascii_isspace(byte);
                          }));
      text = absl::StripLeadingAsciiWhitespace(text.substr(tokens.back().size()));
    } else {
      const size_t end = text.find(separator);
      if (end == std::string_view::npos) break;
      tokens.push_back(text.substr(0, end));
      text.remove_prefix(end + separator.size());
    }
  }
  tokens.push_back(text);
}

constexpr OpDef kSplittingOps[] = {
    Measured<InferTokens, SplitEach<CutAtBytes>>(
        "StringSplit",
        "input: string, delimiter: string -> indices: int64, values: string, shape: int64; "
        "skip_empty: bool = true",
        ParseSkipEmpty),
    Measured<InferTokens, SplitEach<CutAtSeparator>>(
        "StringSplitV2",
        "input: string, sep: string -> indices: int64, values: string, shape: int64; maxsplit: int "
        "= -1",
        ParseMostCuts),
};

}  // namespace

std::span<const OpDef> SplittingOps() { return kSplittingOps; }

}  // namespace weir::host
