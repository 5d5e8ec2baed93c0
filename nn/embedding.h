#ifndef WEIR_NN_EMBEDDING_H_
#define WEIR_NN_EMBEDDING_H_

#include <cstdint>
#include <string_view>
#include <utility>

#include "weir/nn/layer.h"

namespace weir {
namespace [[gnu::visibility("default")]] nn {

struct EmbeddingOptions {
  // With more than one, id i is row i / shards of the variable "table_k", where k is i % shards.
  int shards = 1;
  DType dtype = kFloat32;
  Initializer initializer = Uniform(0.05);
  // Whether a step updates only the rows that it has used, which is far faster for a large table.
  // The other rows are then not decayed, and do not move with their momentum.
  bool sparse_updates = false;
};

// A vector of `size` for each id in [0, count), from the variable "table". Any other id is an
// error.
class Embedding : public Layer {
 public:
  Embedding(std::string_view name, int64_t count, int64_t size, EmbeddingOptions options = {})
      : Layer(name), count_(count), size_(size), options_(std::move(options)) {}

  // `ids` is int32 or int64. The result has one more axis.
  Output operator()(const Output& ids);

 private:
  Output Table(std::string_view name, int64_t rows);
  Output FromShards(const Output& ids);

  int64_t count_;
  int64_t size_;
  EmbeddingOptions options_;
};

}  // namespace nn
}  // namespace weir

#endif  // WEIR_NN_EMBEDDING_H_
