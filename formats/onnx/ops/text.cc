#include <algorithm>
#include <limits>

#include "absl/container/flat_hash_map.h"
#include "weir/core/errors.h"
#include "weir/formats/onnx/ops/arrays.h"
#include "weir/formats/onnx/ops/op_table.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/fused/classical.h"
#include "weir/ops/gather.h"
#include "weir/ops/logic.h"
#include "weir/ops/math.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/repeat.h"
#include "weir/ops/reshape.h"
#include "weir/ops/scatter.h"
#include "weir/ops/search.h"

namespace weir::onnx {
namespace {

// The n-grams of a pool, as a tree with a level for each length. A gram's key is made of the
// position of the gram that is one shorter and of its last token's.
struct GramLevel {
  Ints keys;
  Ints columns = {-1};  // Of the result, for no gram and then for each.
  absl::flat_hash_map<int64_t, int64_t> positions;
};

// `tokens` has for each item of the pool the position of the last equal one.
Result<std::vector<GramLevel>> GramLevels(const Ints& tokens, Ints starts, const Ints& columns) {
  std::vector<GramLevel> levels(starts.size());
  starts.push_back(std::ssize(tokens));
  if (!std::ranges::is_sorted(starts) || starts[0] < 0)
    return InvalidArgument("ngram_counts must rise within the pool");
  auto column = columns.begin();
  for (int64_t length = 1; length < std::ssize(starts); ++length) {
    for (int64_t first = starts[length - 1]; first < starts[length]; first += length) {
      if (first + length > starts[length] || column == columns.end() || *column < 0)
        return InvalidArgument("the pool, ngram_counts and ngram_indexes do not agree");
      int64_t position = 0;
      for (int64_t i = 0; i < length; ++i) {
        GramLevel& level = levels[i];
        const auto [entry, added] = level.positions.emplace(
            position * std::ssize(tokens) + tokens[first + i], level.keys.size());
        if (added) {
          level.keys.push_back(entry->first);
          level.columns.push_back(-1);
        }
        position = entry->second;
      }
      levels[length - 1].columns[position + 1] = *column++;
    }
  }
  return levels;
}

template <typename T>
Ints LastEqual(const std::vector<T>& pool) {
  absl::flat_hash_map<T, int64_t> last;
  for (int64_t i = 0; const T& item : pool) last[item] = i++;
  Ints positions(pool.size());
  std::ranges::transform(pool, positions.begin(), [&](const T& item) { return last.at(item); });
  return positions;
}

Lowered LowerTfIdfVectorizer(Call& call) {
  constexpr int64_t kMostPasses = 1024;
  const auto words = call.Optional<std::vector<std::string>>("pool_strings", {});
  const Ints numbers = call.List("pool_int64s"), columns = call.Required<Ints>("ngram_indexes"),
             tokens = words.empty() ? LastEqual(numbers) : LastEqual(words);
  WEIR_ASSIGN_OR_RETURN(const std::vector<GramLevel> levels,
                        GramLevels(tokens, call.Required<Ints>("ngram_counts"), columns));
  const int64_t shortest = call.Required<int64_t>("min_gram_length"),
                skips = call.Required<int64_t>("max_skip_count");
  const int64_t longest = std::min(call.Required<int64_t>("max_gram_length"), std::ssize(levels));
  if (columns.empty() || shortest < 1 || shortest > longest || skips < 0 ||
      std::ranges::max(columns) > std::numeric_limits<int32_t>::max()) {
    return InvalidArgument(
        "it needs a pool, lengths from 1 up that the pool has, and no negative skip");
  }
  if (longest > 1 && skips >= kMostPasses / longest)
    return Unimplemented("with so many lengths and skips");
  WEIR_ASSIGN_OR_RETURN(const int rank, KnownRank(call.input(0), 1));
  const Output x = Knowing(rank == 1 ? ExpandDims(call.input(0), 0) : call.input(0), {kAny, kAny}),
               rows = Dim(x, 0);
  const Output ids = words.empty()
                         ? FindKeys(CastTo(x, kInt64), call.Vector(numbers))
                         : FindKeys(x, Const(call.graph(), Tensor::Of(words, {std::ssize(words)})));

  std::vector<Input> hits;  // For each gram of the input, its column or -1.
  for (int64_t stride = 1; stride <= (longest > 1 ? skips + 1 : 1); ++stride) {
    Output grams = ZerosLike(ids);
    for (int64_t i = 0; i < longest; ++i) {
      const Output last = SliceAlong(Pad(ids, {{0, 0}, {0, i * stride}}, -1), 1, i * stride, kEnd);
      grams = FindKeys(Select(Less(Minimum(grams, last), 0), -1, grams * std::ssize(tokens) + last),
                       call.Vector(levels[i].keys));
      if (i + 1 >= shortest && (i > 0 || stride == 1))
        hits.emplace_back(Gather(call.Vector(levels[i].columns), grams + 1));
    }
  }
  const int64_t width = std::ranges::max(columns) + 1;
  const Output all = hits.size() == 1 ? *GraphAccess::OutputOf(hits[0]) : Concat(hits, 1);
  const Output cells = Select(Less(all, 0), -1, all + ExpandDims(Iota(call, rows), 1) * width);
  const Output sums = UnsortedSegmentSum(OnesLike(Cast(cells, kFloat32)), cells, rows * width);
  Output counts =
      rank == 1 ? Knowing(sums, {width}) : Reshaped(call, sums, Join({rows, call.Scalar(width)}));

  const std::string mode = call.Required<std::string>("mode");
  const auto weights = call.Optional<std::vector<float>>("weights", {});
  if (mode != "TF" && mode != "IDF" && mode != "TFIDF")
    return Unimplemented("with the mode '", mode, "'");
  if (mode == "IDF") counts = Minimum(counts, 1);
  if (mode == "TF" || weights.empty()) return counts;
  if (std::ssize(weights) != width)
    return InvalidArgument("it has ", Counted(weights.size(), "weight"), " for ",
                           Counted(width, "column"));
  return counts * Tensor::Of(weights, {width});
}

// The input is [words] or [1, words]. If every word is dropped, one empty string is left.
Lowered LowerStringNormalizer(Call& call) {
  call.Ignore("locale");
  const std::string action = call.String("case_change_action", "NONE");
  if (action != "NONE" && action != "LOWER" && action != "UPPER")
    return InvalidArgument("case_change_action is '", action, "'");
  WEIR_ASSIGN_OR_RETURN(const int rank, KnownRank(call.input(0), 1));
  Output words = Knowing(rank == 1 ? call.input(0) : Squeeze(call.input(0), {0}), {kAny});
  const auto recased = [&](std::string_view op, const Output& x) {
    return call.Add(op, {x}, {{"encoding", std::string("utf-8")}});
  };
  const bool exact = call.Flag("is_case_sensitive");
  if (const auto listed = call.Optional<std::vector<std::string>>("stopwords", {});
      !listed.empty()) {
    const Output stops = Const(call.graph(), Tensor::Of(listed, {std::ssize(listed)}));
    words = GatherNd(
        words,
        Where(Less(exact ? FindKeys(words, stops)
                         : FindKeys(recased("StringLower", words), recased("StringLower", stops)),
                   0)));
  }
  if (action != "NONE") words = recased(action == "LOWER" ? "StringLower" : "StringUpper", words);
  words = Concat({words, Fill(Maximum(1 - ShapeOf(words), 0), Tensor::Scalar(std::string()))}, 0);
  return rank == 1 ? words : ExpandDims(words, 0);
}

constexpr OpRow kTextRows[] = {
    {"RegexFullMatch", 1,
     [](Call& call) -> Lowered {
       return call.Add("StaticRegexFullMatch", {call.input(0)},
                       {{"pattern", call.String("pattern", "")}});
     }},
    {"StringConcat", 2, [](Call& call) -> Lowered { return call.input(0) + call.input(1); }},
    {"StringNormalizer", 1, LowerStringNormalizer},
    {"TfIdfVectorizer", 1, LowerTfIdfVectorizer},
};

}  // namespace

std::span<const OpRow> TextRows() { return kTextRows; }

}  // namespace weir::onnx
