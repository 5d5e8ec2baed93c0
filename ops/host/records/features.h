// Features of examples, as sparse, dense and ragged tensors.

#ifndef WEIR_OPS_HOST_RECORDS_FEATURES_H_
#define WEIR_OPS_HOST_RECORDS_FEATURES_H_

#include <string_view>
#include <vector>

#include "weir/graph/op_def.h"
#include "weir/ops/host/host_call.h"

namespace weir::host {

// What an op wants of one map of features. Its outputs come in this order: the indices, the values
// and the shapes of the sparse ones, the dense ones, and the values and the splits of the ragged.
// Lists of features also have their lengths after the dense ones, and two levels of splits.
struct Features {
  std::vector<DType> sparse;
  std::vector<DType> dense;
  std::vector<Shape> dense_shapes;  // Of one example's, or one step's. The first size may be open.
  std::vector<DType> ragged;
  std::vector<DType> ragged_splits;
  bool are_lists = false;

  size_t size() const { return sparse.size() + dense.size() + ragged.size(); }
  int num_outputs() const {
    return static_cast<int>(3 * sparse.size() + (are_lists ? 2 : 1) * dense.size() +
                            (are_lists ? 3 : 2) * ragged.size());
  }
};

// Reads the attributes whose names start with `prefix`, but for the dtypes of the dense ones.
Features ParseFeatures(AttrReader& attrs, std::string_view prefix, std::string_view dense_types);

// Input 0 is one record, or a vector of them.
Status InferFeatures(const Features& features, Inference& node);

// Checks the default of each dense feature. They are the last inputs.
Status CheckDefaults(const Features& features, const Inference& node);

// `keys` has those of the sparse, the dense and the ragged ones.
Status GiveFeatures(const Features& features, std::span<const std::string_view> keys,
                    const HostCall& call);

// `may_lack` says for each dense list whether a record may be without it.
Status GiveFeatureLists(const Features& lists, std::span<const std::string_view> keys,
                        std::span<const bool> may_lack, const HostCall& call, int first_output);

}  // namespace weir::host

#endif  // WEIR_OPS_HOST_RECORDS_FEATURES_H_
