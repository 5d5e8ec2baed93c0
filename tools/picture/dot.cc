#include <map>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "weir/tools/picture/diagram.h"
#include "weir/tools/picture/look.h"

namespace weir::picture {
namespace {

constexpr std::string_view kPreamble = R"(digraph {
  graph [fontname="Helvetica", fontsize=13, labelloc=t, ranksep=0.22, nodesep=0.3, pad=0.2];
  node [fontname="Helvetica", fontsize=11, shape=box, style=filled, color="#707070",
        height=0.3, margin="0.12,0.05"];
  edge [fontname="Helvetica", fontsize=10, color="#505050", arrowsize=0.6];
)";

// The text of an HTML label that shows `text`.
std::string Escaped(std::string_view text) {
  if (text.empty()) return " ";  // Graphviz gives up on an empty element.
  return absl::StrReplaceAll(EscapedForXml(text),
                             {{"]", "&#93;"},    // Graphviz misreads one that is by itself.
                              {"\\", "\\\\"}});  // Even here, \N would be the box's number.
}

std::string AttributesOf(const Box& box) {
  if (box.look == Box::Look::kScope) return ", shape=folder";
  if (box.look == Box::Look::kTerminal) return R"(, style="filled,rounded")";
  return AccentOf(box).empty() ? "" : absl::StrFormat(R"(, color="%s", penwidth=2)", AccentOf(box));
}

std::string Statement(const Box& box, size_t number) {
  std::string rows = absl::StrCat("<tr><td><b>", Escaped(box.title), "</b>");
  if (!box.subtitle.empty()) absl::StrAppend(&rows, "   ", Escaped(box.subtitle));
  rows += "</td></tr>";
  for (const std::string& line : box.lines) {
    absl::StrAppend(&rows, R"(<tr><td><font point-size="10" color="#303030">)", Escaped(line),
                    "</font></td></tr>");
  }
  return absl::StrFormat(
      R"(  n%d [label=<<table border="0" cellspacing="0" cellpadding="1">%s</table>>, )"
      "fillcolor=\"%s\"%s];\n",
      number, rows, FillOf(box), AttributesOf(box));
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
