#include "weir/examples/embedding/word_pieces.h"

#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace examples {

weir::Result<WordPieces> WordPieces::Read(const std::filesystem::path& vocabulary) {
  std::ifstream file(vocabulary);
  if (!file) return weir::Status(weir::StatusCode::kNotFound, "Cannot open " + vocabulary.string());
  WordPieces pieces;
  int64_t id = 0;
  for (std::string line; std::getline(file, line); ++id) {
    pieces.ids_.emplace(absl::StripTrailingAsciiWhitespace(line), id);
  }
  for (const std::string_view token : {"[CLS]", "[SEP]", "[UNK]"}) {
    if (pieces.ids_.contains(token)) continue;
    return weir::Status(weir::StatusCode::kInvalidArgument,
                        absl::StrCat(vocabulary.string(), " has no token ", token));
  }
  return pieces;
}

std::vector<int64_t> WordPieces::Encode(std::string_view text) const {
  std::string spaced;
  for (const char c : absl::AsciiStrToLower(text)) {
    spaced += absl::ascii_ispunct(c) ? std::string{' ', c, ' '} : std::string{c};
  }
  std::vector<int64_t> tokens = {ids_.at("[CLS]")};
  for (const std::string_view word :
       absl::StrSplit(spaced, absl::ByAsciiWhitespace(), absl::SkipEmpty())) {
    AppendWord(word, tokens);
  }
  tokens.push_back(ids_.at("[SEP]"));
  return tokens;
}

// Takes the longest piece that fits, again and again. All but the first start with "##".
void WordPieces::AppendWord(std::string_view word, std::vector<int64_t>& tokens) const {
  constexpr size_t kLongestWord = 100;
  const size_t before = tokens.size();
  size_t length = word.size() > kLongestWord ? 0 : word.size();
  while (length > 0) {
    const auto found =
        ids_.find(absl::StrCat(tokens.size() > before ? "##" : "", word.substr(0, length)));
    if (found == ids_.end()) {
      --length;
      continue;
    }
    tokens.push_back(found->second);
    word.remove_prefix(length);
    length = word.size();
  }
  if (word.empty()) return;
  tokens.resize(before);
  tokens.push_back(ids_.at("[UNK]"));
}

}  // namespace examples
