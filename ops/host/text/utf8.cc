#include "weir/ops/host/text/utf8.h"

#include <utf8proc.h>
#include <algorithm>
#include <array>
#include <vector>

namespace weir::host {
namespace {

int64_t Decode(std::string_view text, int32_t& code) {
  return utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code);
}

int32_t TakeCharacter(std::string_view& text) {
  const int32_t code = TakeCodePoint(text);
  return code == kMalformed ? kReplacementCharacter : code;
}

// Whether the first of these that is not passed over, as a mark or an apostrophe is, has a case.
bool LeadsToLetter(const auto& first, const auto& last) {
  const auto found = std::find_if_not(first, last, [](int32_t code) {
    const utf8proc_category_t category = utf8proc_category(code);
    return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_ME ||
           category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_LM ||
           category == UTF8PROC_CATEGORY_SK ||
           std::u32string_view(U"'.:·‘’").find(code) != std::u32string_view::npos;
  });
  if (found == last) return false;
  const utf8proc_category_t category = utf8proc_category(*found);
  return category == UTF8PROC_CATEGORY_LU || category == UTF8PROC_CATEGORY_LL ||
         category == UTF8PROC_CATEGORY_LT;
}

}  // namespace

int32_t TakeCodePoint(std::string_view& text) {
  int32_t code = 0;
  if (const int64_t length = Decode(text, code); length > 0) {
    text.remove_prefix(length);
    return code;
  }
  size_t length = 1;
  while (length < text.size() && Decode(std::string(text.substr(0, length + 1)) + "\x80\x80",
                                        code) > static_cast<int64_t>(length + 1))
    ++length;
  text.remove_prefix(length);
  return kMalformed;
}

void AppendCodePoint(int32_t code, std::string& text) {
  std::array<uint8_t, 4> bytes;
  text.append(reinterpret_cast<const char*>(bytes.data()),
              utf8proc_encode_char(code, bytes.data()));
}

// utf8proc maps one character to one. Those that become several are the ones that fold to several.
void ToUpperCase(std::string_view text, std::string& upper) {
  upper.clear();
  while (!text.empty()) {
    const int32_t code = TakeCharacter(text);
    std::array<int32_t, 4> parts;
    int64_t count =
        utf8proc_decompose_char(code, parts.data(), parts.size(), UTF8PROC_CASEFOLD, nullptr);
    if (count < 2 || count > std::ssize(parts) || utf8proc_category(code) == UTF8PROC_CATEGORY_LU) {
      parts[0] = code;
      count = 1;
    }
    for (int64_t i = 0; i < count; ++i) AppendCodePoint(utf8proc_toupper(parts[i]), upper);
  }
}

void ToLowerCase(std::string_view text, std::string& lower) {
  std::vector<int32_t> codes;
  while (!text.empty()) codes.push_back(TakeCharacter(text));
  lower.clear();
  for (auto code = codes.begin(); code != codes.end(); ++code) {
    if (*code == U'İ') {
      lower += "i\u0307";
    } else if (*code == U'Σ' && LeadsToLetter(std::make_reverse_iterator(code), codes.rend()) &&
               !LeadsToLetter(code + 1, codes.end())) {
      lower += "ς";  // It ends a word.
    } else {
      AppendCodePoint(utf8proc_tolower(*code), lower);
    }
  }
}

}  // namespace weir::host
