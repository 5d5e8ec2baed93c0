#include "weir/examples/finetuning/byte_pairs.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "google/protobuf/struct.pb.h"
#include "google/protobuf/util/json_util.h"

namespace examples {
namespace {

// The files spell each byte as a character that shows: itself, or else the next from U+0100 on.
std::string BytesOf(std::string_view spelt) {
  static const auto* const hidden = [] {
    auto* bytes = new std::string;
    for (int byte = 0; byte < 256; ++byte) {
      if (byte <= ' ' || (0x7f <= byte && byte <= 0xa0) || byte == 0xad)
        bytes->push_back(static_cast<char>(byte));
    }
    return bytes;
  }();
  std::string bytes;
  for (size_t i = 0; i < spelt.size(); ++i) {
    size_t code = static_cast<uint8_t>(spelt[i]);
    if (code >= 0x80 && i + 1 < spelt.size()) code = (code & 0x1f) << 6 | (spelt[++i] & 0x3f);
    bytes.push_back(code - 256 < hidden->size() ? (*hidden)[code - 256] : static_cast<char>(code));
  }
  return bytes;
}

enum class Kind : uint8_t { kSpace, kLetter, kDigit, kMark };

Kind KindOf(char c) {
  if (absl::ascii_isalpha(c) || !absl::ascii_isascii(c)) return Kind::kLetter;
  return absl::ascii_isspace(c)   ? Kind::kSpace
         : absl::ascii_isdigit(c) ? Kind::kDigit
                                  : Kind::kMark;
}

// A word is a run of one kind with the space before it, or an English ending. A digit stands alone.
size_t FirstWordIn(std::string_view text) {
  for (const std::string_view ending : {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"}) {
    if (text.starts_with(ending)) return ending.size();
  }
  const size_t start = text.size() > 1 && text[0] == ' ' && KindOf(text[1]) != Kind::kDigit ? 1 : 0;
  const Kind kind = KindOf(text[start]);
  if (kind == Kind::kDigit) return 1;
  size_t end = start;
  while (end < text.size() && KindOf(text[end]) == kind) ++end;
  const bool leaves_one =
      kind == Kind::kSpace && end > 1 && end < text.size() && KindOf(text[end]) != Kind::kDigit;
  return leaves_one ? end - 1 : end;
}

}  // namespace

weir::Result<BytePairs> BytePairs::Parse(const std::string& vocabulary, std::string_view merges) {
  google::protobuf::Struct ids;
  if (!google::protobuf::util::JsonStringToMessage(vocabulary, &ids).ok())
    return weir::Status(weir::StatusCode::kInvalidArgument, "the vocabulary is not a JSON object");
  BytePairs pairs;
  for (const auto& [spelt, id] : ids.fields()) {
    const auto number = static_cast<int64_t>(id.number_value());
    pairs.ids_[pairs.texts_[number] = BytesOf(spelt)] = number;
  }
  for (const std::string_view line :
       absl::StrSplit(merges, absl::ByAnyChar("\r\n"), absl::SkipEmpty())) {
    const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(line, ' ');
    pairs.ranks_.try_emplace({BytesOf(parts.first), BytesOf(parts.second)}, pairs.ranks_.size());
  }
  return pairs;
}

std::vector<int64_t> BytePairs::Encode(std::string_view text) const {
  std::vector<int64_t> tokens;
  while (!text.empty()) {
    const size_t length = FirstWordIn(text);
    AppendWord(text.substr(0, length), tokens);
    text.remove_prefix(length);
  }
  return tokens;
}

std::string BytePairs::Decode(int64_t token) const {
  return texts_.contains(token) ? texts_.at(token) : "";
}

// The two neighbours whose merge is listed first are joined, until no two have one.
void BytePairs::AppendWord(std::string_view word, std::vector<int64_t>& tokens) const {
  std::vector<std::string> parts;
  for (const char byte : word) parts.emplace_back(1, byte);
  for (;;) {
    std::pair<size_t, size_t> best = {ranks_.size(), 0};
    for (size_t i = 1; i < parts.size(); ++i) {
      if (const auto rank = ranks_.find({parts[i - 1], parts[i]}); rank != ranks_.end())
        best = std::min(best, {rank->second, i});
    }
    if (best.second == 0) break;
    parts[best.second - 1] += parts[best.second];
    parts.erase(parts.begin() + static_cast<ptrdiff_t>(best.second));
  }
  for (const std::string& part : parts) {
    if (ids_.contains(part)) tokens.push_back(ids_.at(part));
  }
}

}  // namespace examples
