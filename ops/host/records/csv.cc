#include <algorithm>
#include <functional>

#include "weir/ops/host/host_rows.h"
#include "weir/ops/host/records/families.h"
#include "weir/ops/host/text/numerals.h"

namespace weir::host {
namespace {

struct CsvFormat {
  char delimiter;
  bool has_quotes;
  std::string missing;
  Ints columns;  // Empty for all.
};

Params ParseCsvFormat(AttrReader& attrs) {
  const auto delimiter = attrs.Get<std::string>("field_delim");
  if (delimiter.size() != 1) attrs.Fail("field_delim", "must be one byte");
  CsvFormat format = {delimiter[0], attrs.Get<bool>("use_quote_delim"),
                      attrs.Get<std::string>("na_value"), attrs.Get<Ints>("select_cols")};
  if (!format.columns.empty() &&
      (format.columns[0] < 0 ||
       std::ranges::adjacent_find(format.columns, std::greater_equal()) != format.columns.end()))
    attrs.Fail("select_cols", "must rise from 0 or more");
  return Params::Of(std::move(format));
}

Status InferCsvFields(Inference& node) {
  const Ints& columns = node.params<CsvFormat>().columns;
  if (!columns.empty() && std::ssize(columns) != node.num_inputs() - 1)
    return InvalidArgument("it must have a default for each selected column");
  for (int i = 1; i < node.num_inputs(); ++i) {
    WEIR_RETURN_IF_ERROR(ExpectDType(node, i, kReadableNumbers | DTypeSet{kString}));
    if (node.shape(i).num_elements() > 1)
      return InvalidArgument("default ", i - 1, " has more than one value");
    node.AddOutput(node.dtype(i), node.shape(0));
  }
  return {};
}

// Takes a field from `line`, up to its delimiter.
Status TakeCsvField(const CsvFormat& format, std::string_view& line, std::string& field) {
  field.clear();
  if (!format.has_quotes || !line.starts_with('"')) {
    field = line.substr(0, line.find(format.delimiter));
    line.remove_prefix(field.size());
    if (field.find_first_of(format.has_quotes ? "\"\r\n" : "\r\n") == std::string::npos) return {};
    return InvalidArgument(Quoted(field), " has a quote or a line break, but is not in quotes");
  }
  for (;; field += '"') {  // Two quotes stand for one.
    const size_t end = line.find('"', 1);
    if (end == std::string_view::npos) return InvalidArgument("a quote is not closed");
    field += line.substr(1, end - 1);
    line.remove_prefix(end + 1);
    if (!line.starts_with('"')) break;
  }
  return line.empty() || line[0] == format.delimiter
             ? Status()
             : InvalidArgument("a field goes on after its closing quote");
}

Status ReadCsvLine(const HostCall& call, int64_t row, std::string& field) {
  const auto& format = call.params<CsvFormat>();
  std::string_view line = call.strings(0)[row];
  while (line.ends_with('\n') || line.ends_with('\r')) line.remove_suffix(1);
  int taken = 0;
  for (int64_t column = 0;; ++column, line.remove_prefix(1)) {
    WEIR_RETURN_IF_ERROR(TakeCsvField(format, line, field));
    if (format.columns.empty() || format.columns[taken] == column) {
      if (const int i = taken++; i >= call.num_outputs()) {
        // It is only counted, for the message.
      } else if (!field.empty() && field != format.missing) {
        if (const Status status = ReadElement(field, call.output(i), row); !status.ok())
          return status.WithContext(absl::StrCat("field ", column));
      } else if (call.input(i + 1).num_elements() == 1) {
        CopyRun(call.output(i), row, call.input(i + 1), 0, 1);
      } else {
        return InvalidArgument("field ", column, " is missing, and has no default");
      }
    }
    if (line.empty() || (!format.columns.empty() && taken == call.num_outputs())) break;
  }
  return taken == call.num_outputs()
             ? Status()
             : InvalidArgument("it has ", Counted(taken, "field"), ", not ", call.num_outputs());
}

Status ReadCsv(const HostCall& call) {
  std::string field;
  for (int64_t row = 0; row < call.input(0).num_elements(); ++row) {
    if (const Status status = ReadCsvLine(call, row, field); !status.ok())
      return status.WithContext(absl::StrCat("row ", row));
  }
  return {};
}

constexpr OpDef kCsvOps[] = {
    Computed<InferCsvFields, ReadCsv>(
        "DecodeCSV",
        "records: string, record_defaults: OUT_TYPE... -> output: OUT_TYPE...; field_delim: string "
        "= ',', use_quote_delim: bool = true, na_value: string = '', select_cols: [int] = []",
        ParseCsvFormat),
};

}  // namespace

std::span<const OpDef> CsvOps() { return kCsvOps; }

}  // namespace weir::host
