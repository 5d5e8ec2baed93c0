#include "weir/ops/host/records/example_reader.h"

#include <algorithm>
#include <cstring>

#include "weir/core/dtype_table.h"
#include "weir/core/memory.h"

namespace weir::host {
namespace {

// Protobuf's streams cost more to make than a feature's few bytes do to read.
enum WireType : uint8_t { kVarint = 0, kEightBytes = 1, kDelimited = 2, kFourBytes = 5 };

struct WireField {
  uint64_t number;
  uint64_t type;
  uint64_t integer = 0;
  std::string_view bytes;

  bool IsMessage(uint64_t wanted) const { return number == wanted && type == kDelimited; }
};

[[gnu::always_inline]] inline bool TakeVarint(std::string_view& bytes, uint64_t& value) {
  value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes[0]);
    bytes.remove_prefix(1);
    value |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) [[likely]]
      return true;
  }
  return false;
}

// False if the message is malformed, or `visit` gives false.
[[gnu::always_inline]] inline bool ForEachField(std::string_view message, const auto& visit) {
  for (uint64_t tag = 0; !message.empty();) {
    if (!TakeVarint(message, tag) || tag < 8) return false;
    WireField field = {tag / 8, tag % 8};
    const bool has_varint = field.type == kDelimited || field.type == kVarint;
    if (has_varint ? !TakeVarint(message, field.integer)
                   : field.type != kFourBytes && field.type != kEightBytes)
      return false;
    const uint64_t size = field.type == kDelimited   ? field.integer
                          : has_varint               ? 0
                          : field.type == kFourBytes ? 4
                                                     : 8;
    if (size > message.size()) return false;
    field.bytes = message.substr(0, size);
    message.remove_prefix(size);
    if (!visit(field)) return false;
  }
  return true;
}

// Numbers may be packed into one field, or have a field each.
bool AppendValues(const WireField& field, std::vector<std::string_view>& values) {
  values.push_back(field.bytes);
  return field.IsMessage(1);
}

bool AppendValues(const WireField& field, std::vector<float>& values) {
  for (size_t at = 0; at + sizeof(float) <= field.bytes.size(); at += sizeof(float))
    std::memcpy(&values.emplace_back(), &field.bytes[at], sizeof(float));
  return (field.type == kDelimited || field.type == kFourBytes) &&
         field.bytes.size() % sizeof(float) == 0;
}

bool AppendValues(const WireField& field, Ints& values) {
  if (field.type != kDelimited) {
    values.push_back(static_cast<int64_t>(field.integer));
    return field.type == kVarint;
  }
  uint64_t value = 0;
  for (std::string_view packed = field.bytes; !packed.empty();
       values.push_back(static_cast<int64_t>(value))) {
    if (!TakeVarint(packed, value)) return false;
  }
  return true;
}

template <typename T>
Status ReadColumnOf(std::span<const Found> features, FeatureColumn& column) {
  constexpr DType kByField[] = {kUnknownDType, kString, kFloat32, kInt64};
  std::vector<std::conditional_t<std::same_as<T, std::string>, std::string_view, T>> values;
  values.reserve(features.size());
  column.splits.reserve(features.size() + 1);
  for (const Found& feature : features) {
    DType given = kDTypeOf<T>;
    const bool whole = ForEachField(feature.value_or(""), [&](const WireField& list) {
      if (list.number >= std::size(kByField) || !list.IsMessage(list.number)) return true;
      given = kByField[list.number];
      return given == kDTypeOf<T> && ForEachField(list.bytes, [&](const WireField& field) {
               return field.number != 1 || AppendValues(field, values);
             });
    });
    if (given != kDTypeOf<T>) return InvalidArgument("it is ", given, " but must be ", kDTypeOf<T>);
    if (!whole) return InvalidArgument("it is malformed");
    column.splits.push_back(std::ssize(values));
  }
  WEIR_ASSIGN_OR_RETURN(column.values, Allocate(HostMemory(), kDTypeOf<T>, {std::ssize(values)}));
  if constexpr (std::same_as<T, std::string>) {
    FillStrings(column.values, values);
  } else {
    std::ranges::copy(values, ElementsToWrite<T>(column.values).begin());
  }
  return {};
}

}  // namespace

Result<FeatureIndex> FeatureIndex::Of(std::span<const std::string> records, Part part,
                                      std::span<const std::string_view> keys) {
  FeatureIndex index;
  index.rows_ = records.size();
  index.columns_.reserve(keys.size());
  for (const std::string_view key : keys) index.columns_.emplace(key, index.columns_.size());
  index.found_.resize(index.columns_.size() * records.size());
  const auto column_of = [&](std::string_view key) {
    const auto column = index.columns_.find(key);
    return column == index.columns_.end() ? nullptr
                                          : &index.found_[column->second * records.size()];
  };
  // One program has written them all, so a record's keys mostly come as the last one's did.
  std::vector<std::pair<std::string_view, Found*>> last_keys;
  last_keys.reserve(2 * keys.size());
  for (size_t row = 0; row < records.size(); ++row) {
    size_t place = 0;
    // As in any map, the last entry with a key is the one that counts.
    const auto note = [&](const WireField& entry) {
      if (!entry.IsMessage(1)) return true;
      std::string_view key, value;
      const bool whole = ForEachField(entry.bytes, [&](const WireField& field) {
        if (field.IsMessage(1)) key = field.bytes;
        if (field.IsMessage(2)) value = field.bytes;
        return true;
      });
      if (place == last_keys.size()) last_keys.emplace_back(key, column_of(key));
      auto& [last, column] = last_keys[place++];
      if (key != last) column = column_of(last = key);
      if (column != nullptr) column[row] = value;
      return whole;
    };
    if (!ForEachField(records[row], [&](const WireField& map) {
          return !map.IsMessage(part) || ForEachField(map.bytes, note);
        })) {
      return InvalidArgument("row ", row, " is no serialised example: ", Quoted(records[row]));
    }
  }
  return index;
}

Status AppendSteps(std::string_view list, std::vector<Found>& steps) {
  const bool whole = ForEachField(list, [&](const WireField& field) {
    if (field.IsMessage(1)) steps.emplace_back(field.bytes);
    return true;
  });
  return whole ? Status() : InvalidArgument("it is malformed");
}

Status ReadColumn(std::span<const Found> features, DType dtype, FeatureColumn& column) {
  return VisitDType<DTypeSet{kString, kFloat32, kInt64}>(
      dtype, [&]<typename T>(std::type_identity<T>) { return ReadColumnOf<T>(features, column); });
}

}  // namespace weir::host
