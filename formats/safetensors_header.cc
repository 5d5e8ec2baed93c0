#include "weir/formats/safetensors_header.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "absl/strings/str_join.h"
#include "google/protobuf/json/json.h"
#include "google/protobuf/struct.pb.h"
#include "weir/core/dtype_table.h"
#include "weir/core/errors.h"
#include "weir/core/memory.h"
#include "weir/formats/io/json.h"

namespace weir {
namespace {

using Entry = SafetensorsHeader::Entry;
using Json = google::protobuf::Value;

constexpr std::string_view kMetadataKey = "__metadata__";

const Json& Field(const Json& object, std::string_view name) {
  const auto& fields = object.struct_value().fields();
  const auto found = fields.find(name);
  return found == fields.end() ? Json::default_instance() : found->second;
}

Result<std::vector<int64_t>> Sizes(const Json& object, std::string_view name) {
  const auto is_size = [](const Json& item) {
    const double number = item.number_value();
    return item.has_number_value() && 0 <= number && number < 0x1p53 &&
           std::trunc(number) == number;
  };
  const Json& list = Field(object, name);
  if (!list.has_list_value() || !std::ranges::all_of(list.list_value().values(), is_size)) {
    return InvalidArgument("its \"", name, "\" is not a list of sizes");
  }
  std::vector<int64_t> sizes;
  for (const Json& item : list.list_value().values()) {
    sizes.push_back(static_cast<int64_t>(item.number_value()));
  }
  return sizes;
}

Result<Entry> ParseEntry(const std::string& name, const Json& json) {
  const std::string& dtype_name = Field(json, "dtype").string_value();
  const DTypeRow* named = FindDType(&DTypeRow::safetensors, dtype_name);
  if (named == nullptr) {
    return InvalidArgument("its dtype, \"", dtype_name, "\", is not one that Weir has");
  }
  WEIR_ASSIGN_OR_RETURN(const std::vector<int64_t> sizes, Sizes(json, "shape"));
  WEIR_ASSIGN_OR_RETURN(const std::vector<int64_t> offsets, Sizes(json, "data_offsets"));
  const Shape shape(sizes);
  WEIR_ASSIGN_OR_RETURN(const size_t bytes, ByteSize(named->dtype, shape));
  if (offsets.size() != 2 || !std::cmp_equal(offsets[1] - offsets[0], bytes)) {
    return InvalidArgument("its offsets do not span the ", Counted(bytes, "byte"), " of ",
                           named->dtype, shape);
  }
  return Entry{name, named->dtype, shape, static_cast<size_t>(offsets[0]),
               static_cast<size_t>(offsets[1])};
}

}  // namespace

std::string_view SafetensorsName(DType dtype) { return RowOf(dtype).safetensors; }

Result<SafetensorsHeader> SafetensorsHeader::Parse(std::string_view json) {
  google::protobuf::Struct object;
  if (const absl::Status status = google::protobuf::json::JsonStringToMessage(json, &object);
      !status.ok()) {
    return Error(StatusCode::kDataLoss, "its header is damaged: ", status.message());
  }
  SafetensorsHeader header;
  for (const auto& [name, value] : object.fields()) {
    if (name == kMetadataKey) {
      for (const auto& [key, text] : value.struct_value().fields()) {
        if (!text.has_string_value())
          return InvalidArgument("the metadata '", key, "' is not text");
        header.metadata.emplace(key, text.string_value());
      }
      continue;
    }
    Result<Entry> entry = ParseEntry(name, value);
    if (!entry.ok()) return entry.status().WithContext(absl::StrCat("the tensor '", name, "'"));
    header.entries.push_back(std::move(*entry));
  }
  std::ranges::sort(header.entries, {},
                    [](const Entry& entry) { return std::tie(entry.begin, entry.end); });
  return header;
}

// Protobuf would print the fields of an object in no fixed order.
Result<std::string> SafetensorsHeader::Format() const {
  std::vector<std::string> pairs;
  for (const auto& [key, text] : metadata) {
    WEIR_ASSIGN_OR_RETURN(const std::string quoted_key, Quoted(key));
    WEIR_ASSIGN_OR_RETURN(const std::string quoted_text, Quoted(text));
    pairs.push_back(absl::StrCat(quoted_key, ":", quoted_text));
  }
  std::string json = absl::StrCat("{\"", kMetadataKey, "\":{", absl::StrJoin(pairs, ","), "}");
  for (const auto& [name, dtype, shape, begin, end] : entries) {
    if (name == kMetadataKey) return InvalidArgument("no tensor may be named '", name, "'");
    WEIR_ASSIGN_OR_RETURN(const std::string quoted, Quoted(name));
    absl::StrAppend(&json, ",", quoted, R"(:{"dtype":")", SafetensorsName(dtype), R"(","shape":)",
                    shape, R"(,"data_offsets":[)", begin, ",", end, "]}");
  }
  return json + "}";
}

}  // namespace weir
