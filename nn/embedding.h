#ifndef WEIR_NN_EMBEDDING_H_
#define WEIR_NN_EMBEDDING_H_

#include <cstdint>
#include <string_view>
#include <utility>

#include "weir/nn/layer.h"

namespace weir::nn {

struct EmbeddingOptions {
  // With more than one, id i is row i / shards of the variable "table_k", where k is i % shards.
  int shards = 1;
  DType dtype = kFloat32;
  Initializer initializer = Uniform(0.05);
};

// A vector of `size` for each id in [0, count), from the variable "table". Any other id is an
// error. The optimisers update only the rows that a step has used.
class Embedding : public Layer {
 public:
  Embedding(std::string_view name, int64_t count, int64_t size, EmbeddingOptions options = {})
      : Layer(name), count_(count), size_(size), options_(std::move(options)) {}

  // `ids` is int32 or int64. The result has one more axis.
  Output operator()(const Output& ids);

 private:
  Output FromShards(const Output& ids);

  int64_t count_;
  int64_t size_;
  EmbeddingOptions options_;
};

}  // namespace weir::nn

#endif  // WEIR_NN_EMBEDDING_H_
