// The options that convolution and pooling share.

#ifndef WEIR_OPS_WINDOW_OPTIONS_H_
#define WEIR_OPS_WINDOW_OPTIONS_H_

#include <cstdint>
#include <variant>

namespace [[gnu::visibility("default")]] weir {

struct Extent2 {
  int64_t height = 1;
  int64_t width = 1;
};

struct Extent3 {
  int64_t depth = 1;
  int64_t height = 1;
  int64_t width = 1;
};

// kValid adds no padding. kSame adds what makes the output's size the input's divided by the
// stride and rounded up, with the odd cell at the end.
enum class PaddingRule : uint8_t { kValid, kSame };
using enum PaddingRule;

struct ExplicitPadding {
  int64_t top = 0;
  int64_t bottom = 0;
  int64_t left = 0;
  int64_t right = 0;
};

using Padding = std::variant<PaddingRule, ExplicitPadding>;

// The order of an image tensor's axes: batch, height, width and channels. A volume's depth comes
// before its height.
enum class DataFormat : uint8_t { kNHWC, kNCHW };
using enum DataFormat;

}  // namespace weir

#endif  // WEIR_OPS_WINDOW_OPTIONS_H_
