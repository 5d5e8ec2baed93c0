#include "weir/ops/host/tables/table.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>

#include "weir/core/memory.h"
#include "weir/ops/geometry/axes.h"
#include "weir/ops/host/host_call.h"

namespace weir::host {
namespace {

std::string Shown(const Tensor& keys, int64_t i) {
  return keys.dtype() == kString ? Quoted(ElementsOf<std::string>(keys)[i])
                                 : absl::StrCat(Integers(keys)[i]);
}

}  // namespace

Status Table::Open(const Type& type, const ConstantPtr& first_keys,
                   const ConstantPtr& first_values) {
  if (open_.load(std::memory_order_acquire) && type_ == type) return {};
  const std::scoped_lock lock(mutex_);
  if (type_.key == kUnknownDType) {
    type_ = type;
    width_ = type.value_shape.num_elements();
  }
  if (type_ != type)
    return InvalidArgument("it shares its name with another kind of table, from ", type_.key,
                           " to ", type_.value, type_.value_shape);
  if (restored_) {
    WEIR_RETURN_IF_ERROR(Fill(restored_->keys, restored_->values).WithContext("its checkpoint"));
    restored_.reset();
  }
  if (!filled_ && first_keys != nullptr) {
    WEIR_ASSIGN_OR_RETURN(const auto keys, first_keys->Load());
    WEIR_ASSIGN_OR_RETURN(const auto values, first_values->Load());
    WEIR_RETURN_IF_ERROR(Fill(*keys, TensorAccess::ReadOnly(*values)));
  }
  open_ = filled_;
  return {};
}

Result<std::optional<Table::Contents>> Table::Snapshot() const {
  const std::shared_lock lock(mutex_);
  if (restored_ || !filled_) return restored_;
  Contents contents = {.is_mutable = type_.is_mutable};
  WEIR_RETURN_IF_ERROR(ExportLocked(contents.keys, contents.values));
  return std::optional(std::move(contents));
}

void Table::Restore(Contents contents) {
  const std::scoped_lock lock(mutex_);
  restored_ = std::move(contents);
  open_ = false;
}

Status Table::Find(const Tensor& keys, const Tensor& fallback, Tensor& found) const {
  WEIR_RETURN_IF_ERROR(CheckKeys(keys));
  const Shape shape = Joined(keys.shape(), type_.value_shape);
  const bool is_shared = fallback.shape() == type_.value_shape;
  if (fallback.dtype() != type_.value || (!is_shared && fallback.shape() != shape)) {
    return InvalidArgument("the default is ", fallback.dtype(), fallback.shape(),
                           ", but the table's values are ", type_.value, type_.value_shape);
  }
  const std::shared_lock lock(mutex_);
  WEIR_RETURN_IF_ERROR(CheckFilled());
  const bool gives_ids = type_.value == kInt64 && width_ == 1;
  TextAllowance allowance;
  std::array<int64_t, 256> block;
  for (int64_t first = 0; first < keys.num_elements(); first += std::ssize(block)) {
    const std::span rows =
        std::span(block).first(std::min(std::ssize(block), keys.num_elements() - first));
    entries_.index.Find(keys, first, rows);
    for (int64_t i = first; const int64_t given : rows) {
      const Tensor& from = given != KeyIndex::kNoRow ? entries_.values : fallback;
      const int64_t row = given != KeyIndex::kNoRow ? given : is_shared ? 0 : i;
      if (gives_ids) {
        ElementsToWrite<int64_t>(found)[i++] = ElementsOf<int64_t>(from)[row];
      } else {
        WEIR_RETURN_IF_ERROR(allowance.AddRun(from, row * width_, width_));
        CopyRun(found, i++ * width_, from, row * width_, width_);
      }
    }
  }
  return {};
}

int64_t Table::size() const {
  const std::shared_lock lock(mutex_);
  return Count();
}

Status Table::Export(Tensor& keys, Tensor& values) const {
  const std::shared_lock lock(mutex_);
  WEIR_RETURN_IF_ERROR(CheckFilled());
  return ExportLocked(keys, values);
}

Status Table::ExportLocked(Tensor& keys, Tensor& values) const {
  if (type_.is_mutable || Count() != entries_.used) return CopyLiveRows(Count(), keys, values);
  keys = TensorAccess::ReadOnly(entries_.keys.Reshaped({Count()}));
  values = TensorAccess::ReadOnly(entries_.values.Reshaped({Count()}));
  return {};
}

Status Table::Import(const Tensor& keys, const Tensor& values) {
  const std::scoped_lock lock(mutex_);
  if (type_.is_mutable || !filled_) return Fill(keys, values);
  WEIR_RETURN_IF_ERROR(CheckPairs(keys, values));
  WEIR_ASSIGN_OR_RETURN(const Entries again, Indexed(keys, values, keys.num_elements()));
  Ints rows(keys.num_elements());
  entries_.index.Find(keys, 0, rows);
  const auto is_kept = [&](const int64_t& row) {
    return row != KeyIndex::kNoRow && SameValue(entries_.values, row, values, &row - rows.data());
  };
  if (again.index.size() == Count() && std::ranges::all_of(rows, is_kept)) return {};
  return Error(StatusCode::kFailedPrecondition,
               "the table has been initialised, with other entries");
}

Status Table::Insert(const Tensor& keys, const Tensor& values) {
  WEIR_RETURN_IF_ERROR(CheckMutable());
  WEIR_RETURN_IF_ERROR(CheckPairs(keys, values));
  const std::scoped_lock lock(mutex_);
  const int64_t count = keys.num_elements();
  // What was imported is shared, and has no room, so the first change also comes here.
  if (count != 0 && entries_.used + count > entries_.keys.num_elements()) {
    Tensor more_keys, more_values;
    WEIR_RETURN_IF_ERROR(CopyLiveRows(2 * (Count() + count), more_keys, more_values));
    WEIR_ASSIGN_OR_RETURN(entries_, Indexed(std::move(more_keys), std::move(more_values), Count()));
  }
  filled_ = true;
  if (count == 0) return {};
  CopyRun(entries_.keys, entries_.used, keys, 0, count);
  CopyRun(entries_.values, entries_.used * width_, values, 0, count * width_);
  entries_.used += count;
  return IndexRows(entries_, entries_.used - count);
}

Status Table::Remove(const Tensor& keys) {
  WEIR_RETURN_IF_ERROR(CheckMutable());
  WEIR_RETURN_IF_ERROR(CheckKeys(keys));
  const std::scoped_lock lock(mutex_);
  entries_.index.Remove(keys);
  return {};
}

Status Table::CheckKeys(const Tensor& keys) const {
  if (keys.dtype() == type_.key) return {};
  return InvalidArgument("the keys are ", keys.dtype(), ", but the table's are ", type_.key);
}

Status Table::CheckPairs(const Tensor& keys, const Tensor& values) const {
  WEIR_RETURN_IF_ERROR(CheckKeys(keys));
  const Shape shape = Joined(keys.shape(), type_.value_shape);
  if (values.dtype() == type_.value && values.shape() == shape) return {};
  return InvalidArgument("the values are ", values.dtype(), values.shape(), " but must be ",
                         type_.value, shape);
}

Status Table::CheckMutable() const {
  return type_.is_mutable ? Status() : InvalidArgument("the table is not mutable");
}

Status Table::CheckFilled() const {
  if (filled_ || type_.is_mutable) return {};
  return Error(StatusCode::kFailedPrecondition,
               "the table is empty, as its initialiser has not been run");
}

// Only for a table that is not mutable, whose values are scalars.
bool Table::SameValue(const Tensor& a, int64_t row_a, const Tensor& b, int64_t row_b) const {
  if (type_.value == kString)
    return ElementsOf<std::string>(a)[row_a] == ElementsOf<std::string>(b)[row_b];
  const size_t size = SizeOf(type_.value);
  return std::memcmp(static_cast<const char*>(a.data()) + row_a * size,
                     static_cast<const char*>(b.data()) + row_b * size, size) == 0;
}

Result<Table::Entries> Table::Indexed(Tensor keys, Tensor values, int64_t used) const {
  Entries entries = {std::move(keys), std::move(values), used};
  WEIR_ASSIGN_OR_RETURN(entries.index, KeyIndex::WithRoomFor(entries.keys.num_elements()));
  WEIR_RETURN_IF_ERROR(IndexRows(entries, 0));
  return entries;
}

// In a mutable table the last of a key's values counts.
Status Table::IndexRows(Entries& entries, int64_t first) const {
  return entries.index.Add(entries.keys, first, entries.used, [&](int64_t row, int64_t again) {
    if (type_.is_mutable) {
      if (!entries.values.writable()) entries.values = entries.values.CopyToHost();
      if (entries.values.ok())
        CopyRun(entries.values, row * width_, entries.values, again * width_, width_);
      return entries.values.status();
    }
    if (SameValue(entries.values, row, entries.values, again)) return Status();
    return InvalidArgument("the key ", Shown(entries.keys, row),
                           " has different values in entries ", row, " and ", again);
  });
}

// In the order in which they came.
Status Table::CopyLiveRows(int64_t capacity, Tensor& keys, Tensor& values) const {
  WEIR_ASSIGN_OR_RETURN(keys, Allocate(HostMemory(), type_.key, {capacity}));
  WEIR_ASSIGN_OR_RETURN(values,
                        Allocate(HostMemory(), type_.value, Joined({capacity}, type_.value_shape)));
  const Ints live = entries_.index.Rows();
  for (int64_t i = 0; i < std::ssize(live); ++i) {
    CopyRun(keys, i, entries_.keys, live[i], 1);
    CopyRun(values, i * width_, entries_.values, live[i] * width_, width_);
  }
  return {};
}

Status Table::Fill(const Tensor& keys, const Tensor& values) {
  WEIR_RETURN_IF_ERROR(CheckPairs(keys, values));
  WEIR_ASSIGN_OR_RETURN(entries_, Indexed(keys, values, keys.num_elements()));
  filled_ = true;
  return {};
}

}  // namespace weir::host
