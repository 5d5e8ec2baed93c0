#ifndef WEIR_FORMATS_BUNDLE_H_
#define WEIR_FORMATS_BUNDLE_H_

#include <filesystem>
#include <map>
#include <memory>
#include <string_view>

#include "weir/core/constant.h"
#include "weir/formats/file.h"
#include "weir/formats/sorted_table.h"

namespace weir {

// The variables of a SavedModel: an index, and files of data.
class Bundle {
 public:
  // The one in the folder of `model`, which is a saved_model.pb.
  static Result<Bundle> Beside(const std::filesystem::path& model);

  // `slice` is empty, or says which part of a partitioned variable, as RestoreV2's input does. A
  // large tensor is read, and its checksum checked, when it is needed.
  Result<ConstantPtr> Find(std::string_view key, std::string_view slice);

 private:
  Result<std::string_view> EntryOfSlice(std::string_view key, std::string_view whole,
                                        std::string_view slice) const;
  Result<std::shared_ptr<const InputFile>> Shard(int number);

  std::filesystem::path model_;
  SortedTable index_;
  int num_shards_ = 0;
  std::map<int, std::shared_ptr<const InputFile>> shards_;
};

}  // namespace weir

#endif  // WEIR_FORMATS_BUNDLE_H_
