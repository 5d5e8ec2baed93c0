#include "weir/ops/host/tables/vocabulary.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "weir/core/files/file.h"
#include "weir/core/memory.h"
#include "weir/graph/schema.h"
#include "weir/ops/host/host_call.h"
#include "weir/ops/host/text/numerals.h"

namespace weir::host {
namespace {

Status ReadEntry(std::string_view line, const VocabularyFormat& format, int64_t column, Tensor& to,
                 int64_t row) {
  if (line.empty()) return InvalidArgument("it is empty");
  if (column == VocabularyFormat::kWholeLine) return ReadElement(line, to, row);
  if (column == VocabularyFormat::kLineNumber) {
    if (to.dtype() != kInt64) return ReadElement(absl::StrCat(format.first_number + row), to, row);
    ElementsToWrite<int64_t>(to)[row] = format.first_number + row;
    return {};
  }
  for (int64_t i = 0; const std::string_view field : absl::StrSplit(line, format.delimiter)) {
    if (i++ == column) return ReadElement(field, to, row);
  }
  return InvalidArgument(Quoted(line), " has no column ", column);
}

}  // namespace

Result<Tensor> ReadVocabulary(std::string_view text, const VocabularyFormat& format, int64_t column,
                              DType dtype) {
  WEIR_RETURN_IF_ERROR(CheckNotLfsPointer(text));
  // Editors leave these. TensorFlow would make the mark a part of the first word, and refuse the
  // lines.
  absl::ConsumePrefix(&text, "\xEF\xBB\xBF");
  text = text.substr(0, text.find_last_not_of("\r\n") + 1);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    return InvalidArgument("it is UTF-16. Save it as UTF-8.");
  const int64_t lines = text.empty() ? 0 : std::ranges::count(text, '\n') + 1;
  if (lines < format.size)
    return InvalidArgument("it has ", Counted(lines, "line"), ", not ", format.size);
  WEIR_ASSIGN_OR_RETURN(Tensor entries,
                        Allocate(HostMemory(), dtype, {format.size < 0 ? lines : format.size}));
  for (int64_t row = 0; row < entries.num_elements(); ++row) {
    const Status status =
        ReadEntry(absl::StripSuffix(TakeUntil(text, "\n"), "\r"), format, column, entries, row);
    if (!status.ok()) return status.WithContext(absl::StrCat("line ", row + 1));
  }
  return entries;
}

}  // namespace weir::host
