// Ops that cut strings into tokens, and give them as a sparse matrix.

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_split.h"
#include "weir/graph/node.h"
#include "weir/ops/host/host_rows.h"
#include "weir/ops/host/text/families.h"

namespace weir::host {
namespace {

using Tokens = std::vector<std::string_view>;

Status InferTokens(Inference& node) {
  WEIR_RETURN_IF_ERROR(Expect(node, 0, "the strings", {kAny}).status());
  node.AddOutput(kString, {kAny});
  node.AddOutput(kInt64, {node.shape(0)[0] == kAny ? kAny : node.shape(0)[0] + 1});
  return ExpectScalars(node, {1});
}

// `kCut` appends the tokens of one string.
template <auto kCut>
Status SplitEach(const HostCall& call) {
  const std::span texts = call.strings(0);
  Tokens tokens;
  tokens.reserve(64 * std::min<size_t>(texts.size(), 1024));
  const std::span splits = call.out<int64_t>(1);
  splits[0] = 0;
  for (size_t row = 0; row < texts.size(); ++row) {
    kCut(call, texts[row], call.strings(1)[0], tokens);
    splits[row + 1] = std::ssize(tokens);
  }
  return call.GiveStrings(0, tokens);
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

// Where words start and end cannot be predicted, so it finds a block's edges with no branch.
void CutAtSpaces(std::string_view text, Tokens& tokens) {
  constexpr size_t kBlock = 256;
  std::array<const char*, kBlock + 2> edges;
  size_t count = 0;
  for (size_t first = 0; first < text.size(); first += kBlock) {
    bool in_word = count == 1;
    for (const char& byte : text.substr(first, kBlock)) {
      edges[count] = &byte;
      const bool is_letter =
          int{byte != ' '} & int{static_cast<uint8_t>(byte - '\t') > '\r' - '\t'};
      count += is_letter != std::exchange(in_word, is_letter);
    }
    for (size_t i = 0; i + 1 < count; i += 2) tokens.emplace_back(edges[i], edges[i + 1]);
    if (count % 2 == 1) edges[0] = edges[count - 1];
    count %= 2;
  }
  if (count == 1) tokens.emplace_back(edges[0], text.data() + text.size());
}

// As Python's split does.
void CutAtSeparator(const HostCall& call, std::string_view text, std::string_view separator,
                    Tokens& tokens) {
  uint64_t cuts = call.params<int64_t>();  // A negative number is huge.
  if (separator.empty() && cuts != 0) {
    const size_t before = tokens.size();
    CutAtSpaces(text, tokens);
    const size_t found = tokens.size() - before;
    if (found < cuts) return;
    // What is left is one more token, even if that is nothing.
    const char* const end = text.data() + text.size();
    text = {found > cuts ? tokens[before + cuts].data() : end, end};
    tokens.resize(before + std::exchange(cuts, 0));
  }
  for (size_t end = 0; cuts != 0 && (end = text.find(separator)) != std::string_view::npos;
       --cuts) {
    tokens.push_back(text.substr(0, end));
    text.remove_prefix(end + separator.size());
  }
  tokens.push_back(text);
}

Status InferSparseRows(Inference& node) {
  node.AddOutput(kInt64, {kAny, 2});
  node.AddOutput(kInt64, {2});
  return {};
}

Status ListSparseRows(const HostCall& call) {
  const Ints splits = ToIntegers(call.input(0));
  WEIR_RETURN_IF_ERROR(GiveIndices(call, 0, splits));
  return call.GiveIntegers(1, Ints{std::ssize(splits) - 1, LongestRow(splits)});
}

constexpr OpDef kCutAtBytes = Measured<InferTokens, SplitEach<CutAtBytes>>(
    "_CutAtBytes",
    "input: string, delimiter: string -> values: string, splits: int64; skip_empty: bool = true",
    ParseSkipEmpty);
constexpr OpDef kCutAtSeparator = Measured<InferTokens, SplitEach<CutAtSeparator>>(
    "_CutAtSeparator",
    "input: string, sep: string -> values: string, splits: int64; maxsplit: int = -1",
    ParseMostCuts);
constexpr OpDef kSparseRows = Measured<InferSparseRows, ListSparseRows>(
    "_SparseRows", "splits: int64 -> indices: int64, shape: int64");

Status InferSparseTokens(Inference& node) {
  WEIR_RETURN_IF_ERROR(Expect(node, 0, "the strings", {kAny}).status());
  node.AddOutput(kInt64, {kAny, 2});
  node.AddOutput(kString, {kAny});
  node.AddOutput(kInt64, {2});
  return ExpectScalars(node, {1});
}

// Most models turn the indices straight back into rows, and then they are never made.
template <const OpDef& kCut>
std::vector<Output> LowerToRows(const Node& node) {
  const std::vector<Output> rows =
      AllOutputs(AddNode(kCut, {node.input(0), node.input(1)}, node.attrs), 2);
  const std::vector<Output> sparse = AllOutputs(AddNode(kSparseRows, {rows[1]}), 2);
  return {sparse[0], rows[0], sparse[1]};
}

constexpr OpDef kSplittingOps[] = {
    Lowered("StringSplit",
            "input: string, delimiter: string -> indices: int64, values: string, shape: int64; "
            "skip_empty: bool = true",
            InferSparseTokens, LowerToRows<kCutAtBytes>, ParseSkipEmpty),
    Lowered("StringSplitV2",
            "input: string, sep: string -> indices: int64, values: string, shape: int64; maxsplit: "
            "int = -1",
            InferSparseTokens, LowerToRows<kCutAtSeparator>, ParseMostCuts),
};

}  // namespace

std::span<const OpDef> SplittingOps() { return kSplittingOps; }

}  // namespace weir::host
