#include "weir/nn/retrofit.h"

#include "absl/strings/str_cat.h"
#include "weir/core/errors.h"
#include "weir/graph/hints.h"
#include "weir/graph/names.h"

namespace weir::nn {

PartOfLayer::PartOfLayer(const Node& node, std::string_view part)
    : Scope(GraphAccess::GraphOf(node)) {
  ScopeSettings& settings = graph_->scopes.back();
  settings.prefix = absl::StrCat(LayerNameOf(node), ">", part, "/");
  settings.origin = node.origin;
  settings.device = node.device;
}

Status SetTrainable(Editor& editor, const Node& variable, bool trainable) {
  WEIR_RETURN_IF_ERROR(editor.SetHint(variable, kTrainableHint, trainable));
  return editor.SetHint(variable, kSeldomWrittenHint, !trainable);
}

}  // namespace weir::nn
