#include "weir/nn/embedding.h"

#include "weir/core/errors.h"
#include "weir/graph/hints.h"
#include "weir/nn/shapes.h"
#include "weir/nn/weight_gradient.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/gather.h"
#include "weir/ops/math.h"
#include "weir/ops/partition.h"
#include "weir/ops/positional.h"
#include "weir/ops/reshape.h"

namespace weir::nn {

Output Embedding::operator()(const Output& ids) {
  return Scoped(ids, [&] {
    if (options_.shards == 1) return Gather(Table("table", count_), ids);
    if (options_.shards < 1 || options_.shards > count_) {
      return Fail(absl::StrCat(count_, " ids cannot be in ", options_.shards, " shards"));
    }
    if (!ids.shape().has_rank()) return Fail("with shards, the ids need a known rank");
    return ReshapeAfter(FromShards(Reshape(ids, {-1})), ids, ids.shape().rank(), {size_});
  });
}

Output Embedding::Table(std::string_view name, int64_t rows) {
  const Output table = Weight(name, options_.dtype, {rows, size_}, options_.initializer);
  return options_.sparse_updates ? WithHint(table, kSparseUpdatesHint) : table;
}

Output Embedding::FromShards(const Output& ids) {
  const int shards = options_.shards;
  const Output shard = Cast(FloorMod(ids, shards), kInt32);
  const std::vector<Output> positions =
      DynamicPartition(Range(0, NumElementsOf(ids)), shard, shards);
  std::vector<Output> rows = DynamicPartition(FloorDiv(ids, shards), shard, shards);
  for (int k = 0; k < std::ssize(rows); ++k) {
    rows[k] = Gather(Table(absl::StrCat("table_", k), (count_ - k + shards - 1) / shards), rows[k]);
  }
  return DynamicStitch(positions, rows);
}

}  // namespace weir::nn
