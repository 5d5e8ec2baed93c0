#include "weir/core/dtype.h"

#include <array>
#include <ostream>
#include <vector>

#include "absl/strings/str_join.h"
#include "weir/core/dtype_table.h"
#include "weir/core/errors.h"

namespace weir {
namespace {

constexpr DTypeRow kUnknown = {kUnknownDType, "unknown", 8, DTypeKind::kOpaque};

constexpr auto kRowsByNumber = [] {
  std::array<const DTypeRow*, 256> rows{};
  rows.fill(&kUnknown);
  for (const DTypeRow& row : kDTypeTable) rows[static_cast<int>(row.dtype)] = &row;
  return rows;
}();

}  // namespace

const DTypeRow& RowOf(DType dtype) { return *kRowsByNumber[static_cast<int>(dtype)]; }

std::string_view NameOf(DType dtype) { return RowOf(dtype).name; }

size_t SizeOf(DType dtype) { return RowOf(dtype).bits / 8; }

std::ostream& operator<<(std::ostream& stream, DType dtype) { return stream << NameOf(dtype); }

std::string DTypeSet::ToString() const {
  std::vector<std::string_view> names;
  for (const DTypeRow& row : kDTypeTable) {
    if (contains(row.dtype)) names.push_back(row.name);
  }
  if (names.size() < 2) return absl::StrJoin(names, "");
  return absl::StrCat(absl::StrJoin(names.begin(), names.end() - 1, ", "), " or ", names.back());
}

Status DTypeSet::Lacks(DType dtype) const {
  return InvalidArgument("it needs ", ToString(), ", not ", dtype);
}

}  // namespace weir
