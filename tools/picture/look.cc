#include "weir/tools/picture/look.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "utf8_validity.h"

namespace weir::picture {
namespace {

// White, then yellow, then a red that is light enough for black text.
std::string ColourOf(double heat) {
  const double h = std::clamp(heat, 0.0, 1.0);
  return absl::StrFormat("#ff%02x%02x", std::lround(255 - 145 * h * std::sqrt(h)),
                         std::lround(255 - 165 * std::min(1.6 * h, 1.0)));
}

}  // namespace

std::string Printable(std::string_view text) {
  constexpr size_t kEnd = 45;
  std::string shown = text.size() <= 2 * kEnd + 3 ? std::string(text)
                                                  : absl::StrCat(text.substr(0, kEnd), "...",
                                                                 text.substr(text.size() - kEnd));
  for (size_t i = 0; i < shown.size(); ++i) {
    i += utf8_range::SpanStructurallyValid(std::string_view(shown).substr(i));
    if (i < shown.size()) shown[i] = '?';
  }
  std::ranges::replace_if(shown, absl::ascii_iscntrl, '?');
  return absl::StrReplaceAll(shown, {{"\uFFFE", "?"}, {"\uFFFF", "?"}});
}

std::string EscapedForXml(std::string_view text) {
  return absl::StrReplaceAll(Printable(text),
                             {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

std::string FillOf(const Box& box) {
  if (box.heat) return ColourOf(*box.heat);
  // clang-format off
  switch (box.look) {
    case Box::Look::kScope:       return "#e3edf9";
    case Box::Look::kTerminal:    return "#e8e8e8";
    case Box::Look::kGpu:         return "#e2f3dc";
    case Box::Look::kUnsupported: return "#fde3e3";
    case Box::Look::kPlain:       break;
  }
  // clang-format on
  return "white";
}

std::string_view AccentOf(const Box& box) {
  if (box.look == Box::Look::kGpu) return "#2e8b22";
  return box.look == Box::Look::kUnsupported ? "#c01818" : "";
}

}  // namespace weir::picture
