#include "weir/core/dtype.h"

#include <algorithm>
#include <ostream>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "weir/core/dtype_set.h"

namespace weir {
namespace {

struct NamedDType {
  DType dtype;
  std::string_view name;
};

constexpr NamedDType kNames[] = {
    {kFloat16, "float16"}, {kBFloat16, "bfloat16"}, {kFloat32, "float32"}, {kFloat64, "float64"},
    {kInt8, "int8"},       {kInt16, "int16"},       {kInt32, "int32"},     {kInt64, "int64"},
    {kUInt8, "uint8"},     {kUInt16, "uint16"},     {kUInt32, "uint32"},   {kUInt64, "uint64"},
    {kBool, "bool"},       {kString, "string"},     {kVariant, "variant"},
};

}  // namespace

std::string_view NameOf(DType dtype) {
  const auto* found = std::ranges::find(kNames, dtype, &NamedDType::dtype);
  return found == std::end(kNames) ? "unknown" : found->name;
}

size_t SizeOf(DType dtype) {
  return VisitDType(dtype, []<typename T>(std::type_identity<T>) { return sizeof(T); });
}

std::ostream& operator<<(std::ostream& stream, DType dtype) { return stream << NameOf(dtype); }

std::string DTypeSet::ToString() const {
  std::vector<std::string_view> names;
  for (const auto& [dtype, name] : kNames) {
    if (contains(dtype)) names.push_back(name);
  }
  if (names.size() < 2) return absl::StrJoin(names, "");
  return absl::StrCat(absl::StrJoin(names.begin(), names.end() - 1, ", "), " or ", names.back());
}

}  // namespace weir
