#ifndef WEIR_OPS_HOST_TEXT_UTF8_H_
#define WEIR_OPS_HOST_TEXT_UTF8_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace weir::host {

inline constexpr int32_t kMalformed = -1;
inline constexpr int32_t kReplacementCharacter = 0xFFFD;

// Takes a code point from text that is not empty. For kMalformed it takes as many bytes as could
// have begun one, as Unicode advises.
int32_t TakeCodePoint(std::string_view& text);

void AppendCodePoint(int32_t code, std::string& text);

// Unicode's full mappings, for no language in particular: "ß" becomes "SS".
void ToUpperCase(std::string_view text, std::string& upper);
void ToLowerCase(std::string_view text, std::string& lower);

}  // namespace weir::host

#endif  // WEIR_OPS_HOST_TEXT_UTF8_H_
