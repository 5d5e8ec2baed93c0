#include "weir/ops/host/records/example_reader.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/wire_format_lite.h"
#include "weir/core/dtype_table.h"
#include "weir/core/memory.h"

namespace weir::host {
namespace {

using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;

struct WireField {
  int number;
  WireFormatLite::WireType type;
  uint64_t integer = 0;
  std::string_view bytes;

  bool IsMessage(int wanted) const {
    return number == wanted && type == WireFormatLite::WIRETYPE_LENGTH_DELIMITED;
  }
};

CodedInputStream StreamOf(std::string_view bytes) {
  return CodedInputStream(reinterpret_cast<const uint8_t*>(bytes.data()),
                          static_cast<int>(bytes.size()));
}

// False if the message is malformed, or `visit` gives false.
bool ForEachField(std::string_view message, const auto& visit) {
  if (!std::in_range<int>(message.size())) return false;
  for (CodedInputStream input = StreamOf(message); input.CurrentPosition() < std::ssize(message);) {
    const uint32_t tag = input.ReadTag();
    WireField field = {WireFormatLite::GetTagFieldNumber(tag), WireFormatLite::GetTagWireType(tag)};
    int size = 0;
    uint32_t bits = 0;
    if (field.number == 0) return false;
    if (field.type == WireFormatLite::WIRETYPE_LENGTH_DELIMITED) {
      if (!input.ReadVarintSizeAsInt(&size) || !input.Skip(size)) return false;
      field.bytes = message.substr(input.CurrentPosition() - size, size);
    } else if (field.type == WireFormatLite::WIRETYPE_FIXED32) {
      if (!input.ReadLittleEndian32(&bits)) return false;
      field.integer = bits;
    } else if (field.type == WireFormatLite::WIRETYPE_VARINT
                   ? !input.ReadVarint64(&field.integer)
                   : !WireFormatLite::SkipField(&input, tag)) {
      return false;
    }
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
  if (!field.IsMessage(1)) {
    values.push_back(std::bit_cast<float>(static_cast<uint32_t>(field.integer)));
    return field.type == WireFormatLite::WIRETYPE_FIXED32;
  }
  for (size_t at = 0; at + sizeof(float) <= field.bytes.size(); at += sizeof(float))
    std::memcpy(&values.emplace_back(), &field.bytes[at], sizeof(float));
  return field.bytes.size() % sizeof(float) == 0;
}

bool AppendValues(const WireField& field, Ints& values) {
  if (!field.IsMessage(1)) {
    values.push_back(static_cast<int64_t>(field.integer));
    return field.type == WireFormatLite::WIRETYPE_VARINT;
  }
  for (CodedInputStream input = StreamOf(field.bytes);
       input.CurrentPosition() < std::ssize(field.bytes);) {
    uint64_t value = 0;
    if (!input.ReadVarint64(&value)) return false;
    values.push_back(static_cast<int64_t>(value));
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
      if (list.number >= std::ssize(kByField) || !list.IsMessage(list.number)) return true;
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
  std::ranges::copy(values, ElementsToWrite<T>(column.values).begin());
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
  for (size_t row = 0; row < records.size(); ++row) {
    // As in any map, the last entry with a key is the one that counts.
    const auto note = [&](const WireField& entry) {
      if (!entry.IsMessage(1)) return true;
      std::string_view key, value;
      const bool whole = ForEachField(entry.bytes, [&](const WireField& field) {
        if (field.IsMessage(1)) key = field.bytes;
        if (field.IsMessage(2)) value = field.bytes;
        return true;
      });
      if (const auto column = index.columns_.find(key); column != index.columns_.end())
        index.found_[column->second * records.size() + row] = value;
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
