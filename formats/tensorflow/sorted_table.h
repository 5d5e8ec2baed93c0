#ifndef WEIR_FORMATS_TENSORFLOW_SORTED_TABLE_H_
#define WEIR_FORMATS_TENSORFLOW_SORTED_TABLE_H_

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "weir/core/status.h"

namespace weir {

using SortedTable = std::map<std::string, std::string, std::less<>>;

// Reads a table in LevelDB's format, and checks its checksums.
Result<SortedTable> ParseSortedTable(std::string_view file);

}  // namespace weir

#endif  // WEIR_FORMATS_TENSORFLOW_SORTED_TABLE_H_
