#ifndef WEIR_EXAMPLES_EMBEDDING_WORD_PIECES_H_
#define WEIR_EXAMPLES_EMBEDDING_WORD_PIECES_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "weir/core/status.h"

namespace examples {

// The tokeniser of an uncased BERT, for ASCII text. It leaves accents and other scripts as they
// are.
class WordPieces {
 public:
  // The file has a token on each line.
  static weir::Result<WordPieces> Read(const std::filesystem::path& vocabulary);

  // [CLS], the pieces of each word and each punctuation mark, and [SEP].
  std::vector<int64_t> Encode(std::string_view text) const;

 private:
  void AppendWord(std::string_view word, std::vector<int64_t>& tokens) const;

  absl::flat_hash_map<std::string, int64_t> ids_;
};

}  // namespace examples

#endif  // WEIR_EXAMPLES_EMBEDDING_WORD_PIECES_H_
