// Draws a diagram from the top down, with each box in the row below the last that leads to it.

#include <algorithm>
#include <limits>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "weir/tools/picture/diagram.h"
#include "weir/tools/picture/look.h"

namespace weir::picture {
namespace {

// In pixels. The font has one width, so a text's length tells its size.
constexpr double kLetter = 6.7, kLine = 14, kPadding = 6, kGap = 26, kBow = 30;

struct Place {
  int row = 0;
  double centre = 0;
  double top = 0;
  double width = 0;
  double height = 0;
};

double WidthOf(std::string_view text) {
  return kLetter * static_cast<double>(Printable(text).size());
}

Place MeasureBox(const Box& box) {
  double width = WidthOf(box.title) + (box.subtitle.empty() ? 0 : kLetter + WidthOf(box.subtitle));
  for (const std::string& line : box.lines) width = std::max(width, WidthOf(line));
  return {.width = width + 2 * kPadding, .height = kLine * (1.0 + box.lines.size()) + kPadding};
}

// Folded scopes can form a cycle, so only an arrow to a later box counts.
void ChooseRows(std::vector<Arrow> arrows, std::vector<Place>& places) {
  std::erase_if(arrows, [](const Arrow& arrow) { return arrow.from >= arrow.to; });
  std::ranges::sort(arrows, {}, &Arrow::to);
  for (const Arrow& arrow : arrows)
    places[arrow.to].row = std::max(places[arrow.to].row, places[arrow.from].row + 1);
  // A box that nothing leads to moves down, to just above its first reader.
  std::map<int, int> lowest;
  for (const Arrow& arrow : arrows) {
    if (places[arrow.from].row != 0) continue;
    int& row = lowest.emplace(arrow.from, std::numeric_limits<int>::max()).first->second;
    row = std::min(row, places[arrow.to].row - 1);
  }
  for (const auto& [box, row] : lowest) places[box].row = row;
}

// Each row is centred on 0, with its boxes in the order of those that lead to them.
std::vector<Place> LayOut(const Diagram& diagram) {
  std::vector<Place> places(diagram.boxes.size());
  std::ranges::transform(diagram.boxes, places.begin(), MeasureBox);
  ChooseRows(diagram.arrows, places);
  std::map<int, std::vector<int>> rows;
  for (int box = 0; box < std::ssize(places); ++box) rows[places[box].row].push_back(box);
  std::vector<std::vector<int>> readers(places.size());
  for (const Arrow& arrow : diagram.arrows) readers[arrow.from].push_back(arrow.to);

  std::vector<double> pull(places.size());
  for (double top = kGap; auto& [row, boxes] : rows) {
    std::ranges::stable_sort(boxes, {}, [&](int box) { return pull[box]; });
    double left = kGap / 2, height = 0;
    for (const int box : boxes) left -= (places[box].width + kGap) / 2;
    for (const int box : boxes) {
      Place& place = places[box];
      place.centre = left + place.width / 2;
      place.top = top;
      left += place.width + kGap;
      height = std::max(height, place.height);
      for (const int reader : readers[box]) pull[reader] += place.centre;
    }
    top += height + kGap;
  }
  return places;
}

// One that passes other rows swings out to the right of the widest.
std::string DrawArrow(const Arrow& arrow, const std::vector<Place>& places, double right) {
  const Place &from = places[arrow.from], &to = places[arrow.to];
  const double x0 = from.centre, y0 = from.top + from.height, x1 = to.centre, y1 = to.top;
  const bool is_direct = to.row == from.row + 1;
  std::string svg = absl::StrFormat(
      R"svg(<path d="M%.0f %.0f C%.0f %.0f %.0f %.0f %.0f %.0f" fill="none" stroke="#505050" marker-end="url(#weir-tip)"%s/>)svg",
      x0, y0, is_direct ? x0 : right, y0 + kGap / 2, is_direct ? x1 : right, y1 - kGap / 2, x1, y1,
      arrow.dashed ? R"( stroke-dasharray="4")" : "");
  if (!arrow.label.empty()) {
    absl::StrAppendFormat(&svg, R"(<text x="%.0f" y="%.0f">%s</text>)", x1 + kPadding,
                          y1 - kPadding, EscapedForXml(arrow.label));
  }
  return svg + "\n";
}

std::string DrawBox(const Box& box, const Place& place) {
  const std::string_view accent = AccentOf(box);
  std::string svg = absl::StrFormat(
      R"(<rect x="%.0f" y="%.0f" width="%.0f" height="%.0f" rx="%d" fill="%s" stroke="%s" stroke-width="%d"/>)",
      place.centre - place.width / 2, place.top, place.width, place.height,
      box.look == Box::Look::kTerminal ? 8 : 0, FillOf(box), accent.empty() ? "#707070" : accent,
      accent.empty() ? 1 : 2);
  double baseline = place.top;
  const auto add_line = [&](std::string_view markup) {
    absl::StrAppendFormat(&svg, R"(<text x="%.0f" y="%.0f" text-anchor="middle">%s</text>)",
                          place.centre, baseline += kLine, markup);
  };
  add_line(absl::StrCat(R"(<tspan font-weight="bold">)", EscapedForXml(box.title), "</tspan> ",
                        EscapedForXml(box.subtitle)));
  for (const std::string& line : box.lines) add_line(EscapedForXml(line));
  return svg + "\n";
}

}  // namespace

std::string ToSvg(const Diagram& diagram) {
  const std::vector<Place> places = LayOut(diagram);
  double right = WidthOf(diagram.caption) / 2, bottom = kGap;
  for (const Place& place : places) {
    right = std::max(right, place.centre + place.width / 2);
    bottom = std::max(bottom, place.top + place.height);
  }
  right += kBow;
  std::string svg = absl::StrFormat(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="%1$.0f" height="%2$.0f" viewBox="%3$.0f 0 %1$.0f %2$.0f" font-family="monospace" font-size="11">
<marker id="weir-tip" viewBox="0 0 6 6" refX="6" refY="3" markerWidth="6" markerHeight="6" orient="auto"><path d="M0 0L6 3L0 6z" fill="#505050"/></marker>
<rect x="%3$.0f" width="100%%" height="100%%" fill="white"/>
<text y="%4$.0f" text-anchor="middle">%5$s</text>
)",
      2 * right, bottom + kPadding, -right, kLine, EscapedForXml(diagram.caption));
  for (const Arrow& arrow : diagram.arrows) svg += DrawArrow(arrow, places, right);
  for (size_t i = 0; i < places.size(); ++i) svg += DrawBox(diagram.boxes[i], places[i]);
  return svg + "</svg>\n";
}

}  // namespace weir::picture
