#include "weir/formats/io/text_proto.h"

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/text_format.h"
#include "weir/core/errors.h"

namespace weir {
namespace {

namespace io = google::protobuf::io;

constexpr size_t kStartBytes = 1024;

class FirstError final : public io::ErrorCollector {
 public:
  void RecordError(int line, io::ColumnNumber column, std::string_view message) override {
    if (text.empty())
      text = absl::StrCat("line ", line + 1, ", column ", column + 1, ": ", message);
  }

  std::string text;
};

bool IsUtf16(std::string_view text) {
  return text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF");
}

}  // namespace

Status ParseText(std::string_view text, std::string_view kind, google::protobuf::Message& message,
                 UnknownFields unknown) {
  if (IsUtf16(text)) return InvalidArgument("it is text in UTF-16. Save it as UTF-8.");
  absl::ConsumePrefix(&text, "\xEF\xBB\xBF");
  // The parser ends a comment only at a line feed.
  std::string with_line_feeds;
  if (text.find('\r') != std::string_view::npos) {
    text = with_line_feeds = absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}});
  }
  FirstError error;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.SetRecursionLimit(io::CodedInputStream::GetDefaultRecursionLimit());
  parser.AllowUnknownField(unknown == UnknownFields::kSkip);
  if (parser.ParseFromString(text, &message)) return {};
  return InvalidArgument("it is not ", kind, ": ", error.text);
}

bool IsText(std::string_view bytes) {
  const auto is_binary = [](char c) { return absl::ascii_iscntrl(c) && !absl::ascii_isspace(c); };
  // A binary GraphDef that is cut short may be only a line feed, a length and a name.
  const std::string_view start = bytes.substr(0, kStartBytes);
  return IsUtf16(start) || (std::ranges::none_of(start, is_binary) &&
                            start.find_first_of("{#") != std::string_view::npos);
}

bool IsText(const InputFile& file) {
  const Result<std::string> start = file.Read(0, std::min(file.size(), kStartBytes));
  return start.ok() && IsText(*start);
}

}  // namespace weir
