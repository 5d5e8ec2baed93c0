#include "weir/ops/host/tables/table.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "weir/core/memory.h"
#include "weir/ops/geometry/axes.h"
#include "weir/ops/host/host_call.h"

namespace weir::host {
namespace {

// An index takes about this much for each key.
constexpr size_t kIndexBytes = 48;

template <typename Rows>
auto KeysFor(const Rows& /*rows*/, const Tensor& keys) {
  if constexpr (std::same_as<typename Rows::key_type, int64_t>) {
    return Integers(keys);
  } else {
    return ElementsOf<std::string>(keys);
  }
}

std::string Shown(std::string_view key) { return Quoted(key); }
std::string Shown(int64_t key) { return absl::StrCat(key); }

}  // namespace

Status Table::Open(const Type& type, const ConstantPtr& first_keys,
                   const ConstantPtr& first_values) {
  if (const std::shared_lock lock(mutex_); type_ == type && (filled_ || first_keys == nullptr))
    return {};
  const std::scoped_lock lock(mutex_);
  if (type_.key == kUnknownDType) {
    type_ = type;
    width_ = type.value_shape.num_elements();
    if (type.key == kString) entries_.rows = Rows<std::string_view>();
  }
  if (type_ != type)
    return InvalidArgument("it shares its name with another kind of table, from ", type_.key,
                           " to ", type_.value, type_.value_shape);
  if (filled_ || first_keys == nullptr) return {};
  WEIR_ASSIGN_OR_RETURN(const auto keys, first_keys->Load());
  WEIR_ASSIGN_OR_RETURN(const auto values, first_values->Load());
  return Fill(*keys, *values);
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
  const auto find = [&](const auto& rows) {
    const auto wanted = KeysFor(rows, keys);
    for (int64_t i = 0; i < keys.num_elements(); ++i) {
      const auto entry = rows.find(wanted[i]);
      const Tensor& from = entry != rows.end() ? entries_.values : fallback;
      const int64_t row = entry != rows.end() ? entry->second : is_shared ? 0 : i;
      if (gives_ids) {
        ElementsToWrite<int64_t>(found)[i] = ElementsOf<int64_t>(from)[row];
      } else {
        CopyRun(found, i * width_, from, row * width_, width_);
      }
    }
  };
  std::visit(find, entries_.rows);
  return {};
}

int64_t Table::size() const {
  const std::shared_lock lock(mutex_);
  return Count();
}

Status Table::Export(Tensor& keys, Tensor& values) const {
  const std::shared_lock lock(mutex_);
  WEIR_RETURN_IF_ERROR(CheckFilled());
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
  const auto is_same = [&]<typename Map>(const Map& rows) {
    const Map& others = std::get<Map>(again.rows);
    return rows.size() == others.size() && std::ranges::all_of(rows, [&](const auto& entry) {
             const auto other = others.find(entry.first);
             return other != others.end() &&
                    SameValue(entries_.values, entry.second, values, other->second);
           });
  };
  return std::visit(is_same, entries_.rows)
             ? Status()
             : Error(StatusCode::kFailedPrecondition,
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
  const auto insert = [&](auto& rows) {
    for (int64_t i = 0; i < count; ++i) {
      CopyRun(entries_.keys, entries_.used, keys, i, 1);
      const auto [entry, added] =
          rows.emplace(KeysFor(rows, entries_.keys)[entries_.used], entries_.used);
      entries_.used += added;
      CopyRun(entries_.values, entry->second * width_, values, i * width_, width_);
    }
  };
  std::visit(insert, entries_.rows);
  filled_ = true;
  return {};
}

Status Table::Remove(const Tensor& keys) {
  WEIR_RETURN_IF_ERROR(CheckMutable());
  WEIR_RETURN_IF_ERROR(CheckKeys(keys));
  const std::scoped_lock lock(mutex_);
  const auto remove = [&](auto& rows) {
    for (int64_t i = 0; i < keys.num_elements(); ++i) rows.erase(KeysFor(rows, keys)[i]);
  };
  std::visit(remove, entries_.rows);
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

int64_t Table::Count() const {
  return std::visit([](const auto& rows) { return std::ssize(rows); }, entries_.rows);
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
  WEIR_ASSIGN_OR_RETURN(entries.charge, Charge::For(entries.keys.num_elements() * kIndexBytes));
  if (type_.key == kString) entries.rows = Rows<std::string_view>();
  const auto index = [&](auto& rows) -> Status {
    constexpr int64_t kAhead = 8;  // A large index is in no cache.
    rows.reserve(entries.keys.num_elements());
    const auto all = KeysFor(rows, entries.keys);
    for (int64_t i = 0; i < used; ++i) {
      if (i + kAhead < used) rows.prefetch(all[i + kAhead]);
      int64_t& row = rows.emplace(all[i], i).first->second;
      if (row != i && !type_.is_mutable && !SameValue(entries.values, row, entries.values, i)) {
        return InvalidArgument("the key ", Shown(all[i]), " has different values in entries ", row,
                               " and ", i);
      }
      row = i;
    }
    return {};
  };
  WEIR_RETURN_IF_ERROR(std::visit(index, entries.rows));
  return entries;
}

// In the order in which they came.
Status Table::CopyLiveRows(int64_t capacity, Tensor& keys, Tensor& values) const {
  WEIR_ASSIGN_OR_RETURN(keys, Allocate(HostMemory(), type_.key, {capacity}));
  WEIR_ASSIGN_OR_RETURN(values,
                        Allocate(HostMemory(), type_.value, Joined({capacity}, type_.value_shape)));
  Ints live;
  live.reserve(Count());
  const auto list = [&](const auto& rows) {
    for (const auto& [key, row] : rows) live.push_back(row);
  };
  std::visit(list, entries_.rows);
  std::ranges::sort(live);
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
