// A text file with one entry of a table on each line.

#ifndef WEIR_OPS_HOST_TABLES_VOCABULARY_H_
#define WEIR_OPS_HOST_TABLES_VOCABULARY_H_

#include <cstdint>
#include <string_view>

#include "weir/core/status.h"
#include "weir/core/tensor.h"

namespace weir::host {

struct VocabularyFormat {
  static constexpr int64_t kWholeLine = -2, kLineNumber = -1;

  // Each is a column, or one of the above.
  int64_t key;
  int64_t value;
  int64_t size;  // The lines to take, or -1 for all.
  char delimiter;
  int64_t first_number;
};

// The keys or the values, of which `column` says where they are.
Result<Tensor> ReadVocabulary(std::string_view text, const VocabularyFormat& format, int64_t column,
                              DType dtype);

}  // namespace weir::host

#endif  // WEIR_OPS_HOST_TABLES_VOCABULARY_H_
