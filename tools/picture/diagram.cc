#include "weir/tools/picture/diagram.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "utf8_validity.h"

namespace weir::picture {
namespace {

constexpr std::string_view kPreamble = R"(digraph {
  graph [fontname="Helvetica", fontsize=13, labelloc=t, ranksep=0.22, nodesep=0.3, pad=0.2];
  node [fontname="Helvetica", fontsize=11, shape=box, style=filled, color="#707070",
        height=0.3, margin="0.12,0.05"];
  edge [fontname="Helvetica", fontsize=10, color="#505050", arrowsize=0.6];
)";

// The text of an HTML label that shows `text`. A long one loses its middle.
std::string Escaped(std::string_view text) {
  constexpr size_t kEnd = 45;
  std::string shown = text.size() <= 2 * kEnd + 3 ? std::string(text)
                                                  : absl::StrCat(text.substr(0, kEnd), "...",
                                                                 text.substr(text.size() - kEnd));
  // Graphviz gives up on a label that is not valid XML, and on an empty element.
  for (size_t i = 0; i < shown.size(); ++i) {
    i += utf8_range::SpanStructurallyValid(std::string_view(shown).substr(i));
    if (i < shown.size()) shown[i] = '?';
  }
  std::ranges::replace_if(shown, absl::ascii_iscntrl, '?');
  if (shown.empty()) return " ";
  return absl::StrReplaceAll(shown, {{"&", "&amp;"},
                                     {"<", "&lt;"},
                                     {">", "&gt;"},
                                     {"\"", "&quot;"},
                                     {"]", "&#93;"},  // Graphviz misreads one that is by itself.
                                     {"\\", "\\\\"},  // Even here, \N would be the box's number.
                                     {"\uFFFE", "?"},
                                     {"\uFFFF", "?"}});
}

// White, then yellow, then a red that is light enough for black text.
std::string ColourOf(double heat) {
  const double h = std::clamp(heat, 0.0, 1.0);
  return absl::StrFormat("#ff%02x%02x", std::lround(255 - 145 * h * std::sqrt(h)),
                         std::lround(255 - 165 * std::min(1.6 * h, 1.0)));
}

struct Style {
  std::string_view fill;
  std::string_view attributes;
};

Style StyleOf(Box::Look look) {
  switch (look) {
    case Box::Look::kScope:
      return {"#e3edf9", ", shape=folder"};
    case Box::Look::kTerminal:
      return {"#e8e8e8", R"(, style="filled,rounded")"};
    case Box::Look::kGpu:
      return {"#e2f3dc", R"(, color="#2e8b22", penwidth=2)"};
    case Box::Look::kUnsupported:
      return {"#fde3e3", R"(, color="#c01818", penwidth=2)"};
    case Box::Look::kPlain:
      break;
  }
  return {"white", ""};
}

std::string Statement(const Box& box, size_t number) {
  std::string rows = absl::StrCat("<tr><td><b>", Escaped(box.title), "</b>");
  if (!box.subtitle.empty()) absl::StrAppend(&rows, "   ", Escaped(box.subtitle));
  rows += "</td></tr>";
  for (const std::string& line : box.lines) {
    absl::StrAppend(&rows, R"(<tr><td><font point-size="10" color="#303030">)", Escaped(line),
                    "</font></td></tr>");
  }
  const Style style = StyleOf(box.look);
  return absl::StrFormat(
      R"(  n%d [label=<<table border="0" cellspacing="0" cellpadding="1">%s</table>>, )"
      "fillcolor=\"%s\"%s];\n",
      number, rows, box.heat ? ColourOf(*box.heat) : std::string(style.fill), style.attributes);
}

}  // namespace

std::string ToDot(const Diagram& diagram) {
  std::string dot = absl::StrCat(kPreamble, "  label=<", Escaped(diagram.caption), "<br/> >;\n");
  std::map<std::string_view, std::string> frames;
  for (size_t i = 0; i < diagram.boxes.size(); ++i) {
    const Box& box = diagram.boxes[i];
    dot += Statement(box, i);
    if (!box.frame.empty()) absl::StrAppend(&frames[box.frame], " n", i, ";");
  }
  for (int number = 0; const auto& [name, members] : frames) {
    absl::StrAppend(&dot, "  subgraph cluster", number++, " { label=<", Escaped(name),
                    R"(>; labeljust=l; fontsize=11; style="filled,rounded"; color="#f0f3f7";)",
                    members, " }\n");
  }
  for (const Arrow& arrow : diagram.arrows) {
    absl::StrAppend(&dot, "  n", arrow.from, " -> n", arrow.to);
    if (!arrow.label.empty()) absl::StrAppend(&dot, " [label=< ", Escaped(arrow.label), ">]");
    absl::StrAppend(&dot, arrow.dashed ? " [style=dashed];\n" : ";\n");
  }
  return dot + "}\n";
}

}  // namespace weir::picture
