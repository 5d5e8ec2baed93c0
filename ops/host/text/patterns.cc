// Regular expressions, in RE2's syntax. A match takes time in proportion to the text.

#include <re2/re2.h>
#include <algorithm>
#include <array>
#include <memory>
#include <optional>

#include "weir/graph/node.h"
#include "weir/ops/host/host_rows.h"
#include "weir/ops/host/text/families.h"

namespace weir::host {
namespace {

class Pattern {
 public:
  static Result<Pattern> Of(std::string_view text, std::string_view replacement,
                            bool replaces_all) {
    Pattern pattern;
    pattern.regex_ = std::make_shared<RE2>(text, RE2::Quiet);
    if (!pattern.regex_->ok())
      return InvalidArgument("the pattern ", Quoted(text),
                             " is malformed: ", pattern.regex_->error());
    if (std::string error; !pattern.regex_->CheckRewriteString(replacement, &error))
      return InvalidArgument("the replacement ", Quoted(replacement), " is malformed: ", error);
    pattern.replacement_ = replacement;
    pattern.replaces_all_ = replaces_all;
    if (replaces_all && replacement.size() <= 1 && IsListOfAscii(text)) {
      std::array<bool, 256>& listed = pattern.listed_.emplace();
      for (int byte = 0; byte < 128; ++byte)
        listed[byte] = pattern.Matches(std::string(1, static_cast<char>(byte)));
    }
    return pattern;
  }

  bool Matches(std::string_view text) const { return RE2::FullMatch(text, *regex_); }

  // The most bytes that Replace can add.
  size_t GrowthOf(std::string_view text) const {
    const size_t groups = std::ranges::count(replacement_, '\\');
    return (replaces_all_ ? text.size() + 1 : 1) * replacement_.size() + groups * text.size();
  }

  void Replace(std::string_view text, std::string& result) const {
    if (!listed_) {
      result = text;
      std::ignore = replaces_all_ ? RE2::GlobalReplace(&result, *regex_, replacement_) != 0
                                  : RE2::Replace(&result, *regex_, replacement_);
      return;
    }
    result.resize(text.size());
    char* to = result.data();
    const char other = replacement_[0];
    const size_t length = replacement_.size();
    const std::array<bool, 256>& table = *listed_;
    for (const char byte : text) {
      const bool listed = table[static_cast<uint8_t>(byte)];
      *to = listed ? other : byte;
      to += listed ? length : 1;
    }
    result.resize(to - result.data());
  }

 private:
  // Such as Keras's list of punctuation, for which a table is several times as fast as a search.
  static bool IsListOfAscii(std::string_view text) {
    static constexpr LazyRE2 kList = {
        R"(\[(?:[ -Z_-~]|\\[[:punct:]])(?:[ -Z^-~]|\\[[:punct:]])*\])"};
    return RE2::FullMatch(text, *kList);
  }

  std::shared_ptr<const RE2> regex_;
  std::string replacement_;
  bool replaces_all_ = false;
  std::optional<std::array<bool, 256>> listed_;
};

// The params are a Result<Pattern>, so that the shape rule reports a fault in its own words.
Params ParsePattern(AttrReader& attrs) {
  return Params::Of(Pattern::Of(attrs.Get<std::string>("pattern"),
                                attrs.Optional<std::string>("rewrite", ""),
                                attrs.Optional("replace_global", true)));
}

template <DType kResult>
Status InferWithPattern(Inference& node) {
  WEIR_RETURN_IF_ERROR(node.params<Result<Pattern>>().status());
  return InferEach<kResult>(node);
}

Params ParseReplacesAll(AttrReader& attrs) {
  return Params::Of(attrs.Optional("replace_global", true));
}

template <DType kResult>
Status InferWithPatternInput(Inference& node) {
  WEIR_RETURN_IF_ERROR(ExpectScalars(node, {1, node.num_inputs() - 1}));
  return InferEach<kResult>(node);
}

Status ApplyPattern(const Pattern& pattern, const HostCall& call) {
  TextAllowance allowance;
  for (int64_t i = 0; const std::string& text : call.strings(0)) {
    if (call.output_dtype(0) == kBool) {
      call.out<bool>(0)[i++] = pattern.Matches(text);
    } else {
      WEIR_RETURN_IF_ERROR(allowance.Add(pattern.GrowthOf(text)));
      pattern.Replace(text, call.out<std::string>(0)[i++]);
    }
  }
  return {};
}

Status ApplyOwnPattern(const HostCall& call) {
  return ApplyPattern(*call.params<Result<Pattern>>(), call);
}

Status ApplyGivenPattern(const HostCall& call) {
  WEIR_ASSIGN_OR_RETURN(
      const Pattern pattern,
      Pattern::Of(call.strings(1)[0], call.num_inputs() == 3 ? call.strings(2)[0] : "",
                  call.params<bool>()));
  return ApplyPattern(pattern, call);
}

constexpr OpDef kStaticMatch = Computed<InferWithPattern<kBool>, ApplyOwnPattern>(
    "StaticRegexFullMatch", "input: string -> output: bool; pattern: string", ParsePattern);
constexpr OpDef kStaticReplace = Computed<InferWithPattern<kString>, ApplyOwnPattern>(
    "StaticRegexReplace",
    "input: string -> output: string; pattern: string, rewrite: string, replace_global: bool = "
    "true",
    ParsePattern);

// A pattern that is a constant is compiled once.
std::vector<Output> LowerConstantPattern(const Node& node) {
  Attrs attrs;
  for (int i = 1; i < std::ssize(node.inputs); ++i) {
    const ConstantPtr& text = node.inputs[i].constant();
    if (text == nullptr || text->held() == nullptr) return {};
    attrs[i == 1 ? "pattern" : "rewrite"] = ElementsOf<std::string>(*text->held())[0];
  }
  if (node.inputs.size() == 3) attrs["replace_global"] = node.params.as<bool>();
  return {AddNode(node.inputs.size() == 3 ? kStaticReplace : kStaticMatch, {node.input(0)},
                  std::move(attrs))};
}

template <DType kResult>
constexpr OpDef WithPatternInput(std::string_view name, const Schema& schema) {
  OpDef op =
      Computed<InferWithPatternInput<kResult>, ApplyGivenPattern>(name, schema, ParseReplacesAll);
  op.lower = LowerConstantPattern;
  return op;
}

constexpr OpDef kPatternOps[] = {
    WithPatternInput<kBool>("RegexFullMatch", "input: string, pattern: string -> output: bool"),
    WithPatternInput<kString>("RegexReplace",
                              "input: string, pattern: string, rewrite: string -> output: string; "
                              "replace_global: bool = true"),
    kStaticMatch,
    kStaticReplace,
};

}  // namespace

std::span<const OpDef> PatternOps() { return kPatternOps; }

}  // namespace weir::host
