// What the two ways of drawing a diagram share.

#ifndef WEIR_TOOLS_PICTURE_LOOK_H_
#define WEIR_TOOLS_PICTURE_LOOK_H_

#include <string>
#include <string_view>

#include "weir/tools/picture/diagram.h"

namespace weir::picture {

// The text as XML can hold it, but for the escapes. A long one loses its middle.
std::string Printable(std::string_view text);
std::string EscapedForXml(std::string_view text);

std::string FillOf(const Box& box);

// The colour of a thick border, or nothing for a plain one.
std::string_view AccentOf(const Box& box);

}  // namespace weir::picture

#endif  // WEIR_TOOLS_PICTURE_LOOK_H_
