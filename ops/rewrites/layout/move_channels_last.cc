#include "weir/graph/builder.h"
#include "weir/ops/gather.h"
#include "weir/ops/geometry/window_signature.h"
#include "weir/ops/image_format.h"
#include "weir/ops/rewrites/layout/rules.h"

namespace weir {
namespace {

Output InNhwc(const Output& input, Role role, const Window& window) {
  using enum Role;
  // A filter has one format, and so has a list of only the sizes along which the window slides.
  if (role == kFilter || role == kFilterSizes) return input;
  if (role == kImageSizes && input.shape() == Shape{window.num_axes()}) return input;
  const bool is_list = role == kImageSizes || role == kWindowSizes || role == kStrides;
  return is_list ? Gather(input, NchwToNhwc(window.rank())) : ToNhwc(input, window.rank());
}

}  // namespace

Edit MoveChannelsLast(const Node& node, const Uses& /*uses*/) {
  const WindowSignature* signature = SignatureOf(node.op_name);
  if (signature == nullptr || node.params.as<Window>().format == kNHWC) return {};
  Window window = node.params.as<Window>();
  window.format = kNHWC;

  std::vector<Input> inputs;
  inputs.reserve(node.inputs.size());
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    inputs.emplace_back(InNhwc(node.input(i), signature->inputs[i], window));
  }
  const Output output = AddNodeLike(node, inputs, window.ToAttrs(signature->attr_names()));
  return {signature->output == Role::kFilter ? output : ToNchw(output, window.rank())};
}

}  // namespace weir
