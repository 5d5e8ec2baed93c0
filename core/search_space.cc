#include "weir/core/search_space.h"

#include <utility>

#include "absl/strings/str_cat.h"

namespace weir {

std::vector<Setting> SearchSpace::Settings() const {
  std::vector<Setting> settings(1);
  for (size_t i = 0; i < parameters.size(); ++i) {
    for (Setting setting : std::exchange(settings, {})) {
      for (const int value : parameters[i].values) {
        setting[i] = value;
        settings.push_back(setting);
      }
    }
  }
  return settings;
}

std::string SearchSpace::NameOf(const Setting& setting) const {
  std::string name(kernel);
  for (size_t i = 0; i < parameters.size(); ++i) {
    const std::span<const std::string_view> words = parameters[i].words;
    absl::StrAppend(&name, " ", parameters[i].name, "=",
                    words.empty() ? absl::AlphaNum(setting[i]) : absl::AlphaNum(words[setting[i]]));
  }
  return name;
}

Candidate AsOnlyVariant(const SearchSpace& space, Candidate candidate) {
  candidate.variants = std::make_shared<Variants>(
      space, [](const Setting&) { return true; },
      [prepare = candidate.prepare](const Setting&) { return prepare(); });
  return candidate;
}

}  // namespace weir
