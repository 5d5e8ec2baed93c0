#ifndef WEIR_EXAMPLES_FINETUNING_BYTE_PAIRS_H_
#define WEIR_EXAMPLES_FINETUNING_BYTE_PAIRS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "weir/weir.h"

namespace examples {

// The tokeniser of GPT-2 and its kin, such as SmolLM2. It counts all that is not ASCII as letters.
class BytePairs {
 public:
  // From the text of vocab.json and of merges.txt.
  static weir::Result<BytePairs> Parse(const std::string& vocabulary, std::string_view merges);

  std::vector<int64_t> Encode(std::string_view text) const;
  std::string Decode(int64_t token) const;

 private:
  void AppendWord(std::string_view word, std::vector<int64_t>& tokens) const;

  absl::flat_hash_map<std::string, int64_t> ids_;
  absl::flat_hash_map<int64_t, std::string> texts_;
  absl::flat_hash_map<std::pair<std::string, std::string>, size_t> ranks_;
};

}  // namespace examples

#endif  // WEIR_EXAMPLES_FINETUNING_BYTE_PAIRS_H_
