#ifndef WEIR_TOOLS_ESCAPING_STREAM_H_
#define WEIR_TOOLS_ESCAPING_STREAM_H_

#include <ostream>
#include <streambuf>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"

namespace weir::cli {

// Writes to another stream, with each control character but the newline as an escape such as \x1b.
// A model's names may hold any bytes, and a terminal would obey those.
class EscapingStream : private std::streambuf, public std::ostream {
 public:
  explicit EscapingStream(std::ostream& target) : std::ostream(this), target_(target) {}

 private:
  int overflow(int byte) override {
    constexpr int kFailed = std::char_traits<char>::eof();
    // In UTF-8, the controls from U+0080 to U+009F are 0xC2 and then their own number.
    const bool upper_control = std::exchange(last_, byte) == 0xC2 && byte >= 0x80 && byte < 0xA0;
    if (upper_control || (absl::ascii_iscntrl(byte) && byte != '\n')) {
      target_ << absl::StreamFormat("\\x%02x", byte);
    } else {
      target_.put(static_cast<char>(byte));
    }
    return target_ ? byte : kFailed;
  }

  int sync() override { return target_.flush() ? 0 : -1; }

  std::ostream& target_;
  int last_ = 0;
};

}  // namespace weir::cli

#endif  // WEIR_TOOLS_ESCAPING_STREAM_H_
