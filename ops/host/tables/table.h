#ifndef WEIR_OPS_HOST_TABLES_TABLE_H_
#define WEIR_OPS_HOST_TABLES_TABLE_H_

#include <atomic>
#include <optional>
#include <shared_mutex>

#include "weir/core/constant.h"
#include "weir/core/os/fork_safety.h"
#include "weir/core/resource.h"
#include "weir/core/tensor.h"
#include "weir/ops/host/tables/key_index.h"

namespace weir::host {

// A map from strings or integers to tensors of one shape. Each call is all or nothing, and any
// number of threads may find keys at once.
class Table final : public StoredTable {
 public:
  struct Type {
    DType key = kUnknownDType;
    DType value = kUnknownDType;
    Shape value_shape;
    bool is_mutable = false;

    bool operator==(const Type&) const = default;
  };

  // The first call sets the type. The constants, unless they are null, are what it holds at first.
  Status Open(const Type& type, const ConstantPtr& first_keys, const ConstantPtr& first_values);

  Result<std::optional<Contents>> Snapshot() const override;
  void Restore(Contents contents) override;

  // These need an open table.
  const Type& type() const { return type_; }

  // `fallback` is one value, or one for each key. `found` has its dtype, and room for all.
  Status Find(const Tensor& keys, const Tensor& fallback, Tensor& found) const;
  int64_t size() const;
  Status Export(Tensor& keys, Tensor& values) const;

  // Takes the place of all that it holds. Nobody else may change the tensors. A table that is not
  // mutable accepts only what it has already.
  Status Import(const Tensor& keys, const Tensor& values);
  Status Insert(const Tensor& keys, const Tensor& values);
  Status Remove(const Tensor& keys);

 private:
  // The first `used` rows of the two tensors. A row whose key is not in the index is dead.
  struct Entries {
    Tensor keys;
    Tensor values;
    int64_t used = 0;
    KeyIndex index;
  };

  Status ExportLocked(Tensor& keys, Tensor& values) const;
  Status CheckKeys(const Tensor& keys) const;
  Status CheckPairs(const Tensor& keys, const Tensor& values) const;
  Status CheckMutable() const;
  Status CheckFilled() const;
  int64_t Count() const { return entries_.index.size(); }
  bool SameValue(const Tensor& a, int64_t row_a, const Tensor& b, int64_t row_b) const;
  Result<Entries> Indexed(Tensor keys, Tensor values, int64_t used) const;
  Status IndexRows(Entries& entries, int64_t first) const;
  Status CopyLiveRows(int64_t capacity, Tensor& keys, Tensor& values) const;
  Status Fill(const Tensor& keys, const Tensor& values);

  mutable ForkSafe<std::shared_mutex> mutex_;
  std::atomic<bool> open_ = false;  // Whether Open has nothing left to do.
  Type type_;                       // It never changes once it is set.
  int64_t width_ = 1;               // The elements of a value.
  bool filled_ = false;
  Entries entries_;
  std::optional<Contents> restored_;  // Until Open has checked them against the type.
};

}  // namespace weir::host

#endif  // WEIR_OPS_HOST_TABLES_TABLE_H_
