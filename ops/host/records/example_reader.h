// Finds features in serialised tf.Example and SequenceExample messages, without copying them.

#ifndef WEIR_OPS_HOST_RECORDS_EXAMPLE_READER_H_
#define WEIR_OPS_HOST_RECORDS_EXAMPLE_READER_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "weir/core/status.h"
#include "weir/ops/host/host_call.h"

namespace weir::host {

// The bytes of a Feature or a FeatureList message, or nothing if it is missing.
using Found = std::optional<std::string_view>;

// Some of the features of a batch.
class FeatureIndex {
 public:
  enum Part : uint8_t {
    kFeatures = 1,
    kFeatureLists = 2
  };  // Their fields. An Example has only the first.

  static Result<FeatureIndex> Of(std::span<const std::string> records, Part part,
                                 std::span<const std::string_view> keys);

  // For each record. The key is one of those that it was made with.
  std::span<const Found> operator[](std::string_view key) const {
    return std::span(found_).subspan(columns_.at(key) * rows_, rows_);
  }

 private:
  size_t rows_ = 0;
  absl::flat_hash_map<std::string_view, size_t> columns_;
  std::vector<Found, ChargedAllocator<Found>> found_;
};

// Appends the features that a FeatureList has.
Status AppendSteps(std::string_view list, std::vector<Found>& steps);

// The values of many features, end to end.
struct FeatureColumn {
  Tensor values;
  Ints splits = {0};

  int64_t count(int64_t row) const { return splits[row + 1] - splits[row]; }
};

// `dtype` is string, float32 or int64. A feature with no kind of list has no values. On an error,
// column.splits has one entry more than there were good features.
Status ReadColumn(std::span<const Found> features, DType dtype, FeatureColumn& column);

}  // namespace weir::host

#endif  // WEIR_OPS_HOST_RECORDS_EXAMPLE_READER_H_
