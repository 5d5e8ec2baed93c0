#ifndef WEIR_FORMATS_TENSORFLOW_BUNDLE_H_
#define WEIR_FORMATS_TENSORFLOW_BUNDLE_H_

#include <filesystem>
#include <memory>
#include <string_view>

#include "weir/core/constant.h"
#include "weir/formats/io/stored_constant.h"
#include "weir/formats/tensorflow/sorted_table.h"

namespace weir {

namespace proto {
class BundleEntry;
}  // namespace proto

// The variables of a SavedModel: an index, and files of data.
class Bundle {
 public:
  // The one in the folder of `model`, which is a saved_model.pb.
  static Result<Bundle> Beside(const std::filesystem::path& model);

  bool Has(std::string_view key) const { return index_.contains(key); }

  // `slice` is empty, or says which part of the tensor, as RestoreV2's input does. It need not be
  // one of the parts in which the tensor was saved.
  Result<ConstantPtr> Find(std::string_view key, std::string_view slice, WeightReader& weights);

 private:
  Result<ConstantPtr> ReadSlice(std::string_view key, std::string_view slice,
                                WeightReader& weights);
  Result<ConstantPtr> Read(const proto::BundleEntry& entry, WeightReader& weights);
  Status OpenShard(int number);

  std::filesystem::path model_;
  SortedTable index_;
  int num_shards_ = 0;
  // Only one is open at a time, as there may be one for each tensor.
  int shard_number_ = 0;
  std::shared_ptr<const InputFile> shard_;
};

}  // namespace weir

#endif  // WEIR_FORMATS_TENSORFLOW_BUNDLE_H_
