// Boxes and arrows, and two ways to draw them.

#ifndef WEIR_TOOLS_PICTURE_DIAGRAM_H_
#define WEIR_TOOLS_PICTURE_DIAGRAM_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace weir::picture {

// The strings may hold any bytes. They are shown, and never read as markup.
struct Box {
  enum class Look : uint8_t { kPlain, kScope, kTerminal, kGpu, kUnsupported };

  Look look = Look::kPlain;
  std::string title;
  std::string subtitle;  // Beside the title.
  std::vector<std::string> lines;
  std::string frame;           // Boxes that name the same one are drawn within it.
  std::optional<double> heat;  // From 0 for white to 1 for red.
};

struct Arrow {
  int from;
  int to;
  std::string label;
  bool dashed = false;
};

struct Diagram {
  std::string caption;
  std::vector<Box> boxes;
  std::vector<Arrow> arrows;
};

// In Graphviz's language.
std::string ToDot(const Diagram& diagram);

// For a notebook, where there may be no Graphviz. The layout is plainer, and shows no frames.
std::string ToSvg(const Diagram& diagram);

}  // namespace weir::picture

#endif  // WEIR_TOOLS_PICTURE_DIAGRAM_H_
