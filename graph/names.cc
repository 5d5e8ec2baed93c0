#include "weir/graph/names.h"

#include <fnmatch.h>
#include <algorithm>

#include "absl/strings/ascii.h"

namespace weir {

std::string LegalName(std::string_view name) {
  std::string legal(name);
  std::ranges::replace_if(
      legal,
      [](char c) {
        return !absl::ascii_isalnum(c) &&
               std::string_view("._-/>").find(c) == std::string_view::npos;
      },
      '_');
  return legal;
}

Value Unnamed(Value value) {
  while ((value.node->Is("Identity") || value.node->Is("EnsureShape")) &&
         !value.node->inputs.empty())
    value = value.node->inputs[0];
  return value;
}

std::string_view LayerNameOf(const Node& node) {
  return std::string_view(node.name).substr(0, node.name.find('>'));
}

std::optional<std::string_view> MatchedScope(std::span<const std::string> patterns,
                                             std::string_view name) {
  for (size_t end = 0; end < name.size();) {
    end = std::min(name.find_first_of("/>", end + 1), name.size());
    const std::string scope(name.substr(0, end));
    const auto matches = [&](const std::string& pattern) {
      return pattern == scope || fnmatch(pattern.c_str(), scope.c_str(), 0) == 0;
    };
    if (std::ranges::any_of(patterns, matches)) return name.substr(0, end);
  }
  return std::nullopt;
}

}  // namespace weir
