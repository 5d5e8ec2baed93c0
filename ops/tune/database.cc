#include "weir/ops/tune/database.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "weir/core/disk_cache.h"
#include "weir/ops/tune/warning.h"

namespace weir::tune {
namespace {

namespace fs = std::filesystem;

// The words that a profile's architecture starts with as `architecture` does. None if the file is
// for another kind.
int64_t Nearness(std::string_view file, std::string_view architecture, Kind kind) {
  if (!absl::ConsumeSuffix(&file, ProfileName("", kind))) return 0;
  const std::vector<std::string_view> theirs = absl::StrSplit(file, '-');
  const std::vector<std::string_view> ours = absl::StrSplit(architecture, '-');
  return std::ranges::mismatch(theirs, ours).in1 - theirs.begin();
}

// In the order of their names, so that the choice among equally near ones is repeatable.
std::vector<fs::path> FilesIn(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator at(folder, error), end; at != end; at.increment(error)) {
    if (at->is_regular_file(error)) files.push_back(at->path());
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace

std::string ProfileName(std::string_view architecture, Kind kind) {
  return absl::StrCat(architecture, ".", NameOf(kind), ".pb");
}

std::span<const ProfileFile> BuiltInProfiles() {
  using std::operator""sv;
  static constexpr ProfileFile kFiles[] = {
#include "weir/ops/tune/built_in_profiles.inc"
      {""sv}};
  return std::span(kFiles).first(std::size(kFiles) - 1);
}

std::vector<Predictor> ProfileDatabase::Read(Kind kind) const {
  constexpr int64_t kLeastNearness = 2;  // The kind of device, and its instructions.
  std::multimap<int64_t, Profile, std::greater<>> nearest;
  const auto consider = [&](std::string_view name, std::string_view origin, const auto& bytes) {
    const int64_t nearness = Nearness(name, architecture_, kind);
    if (nearness < kLeastNearness) return;
    if (Result<Profile> profile = Profile::Parse(bytes()); profile.ok()) {
      nearest.emplace(nearness, *std::move(profile));
    } else {
      WarnOnce(absl::StrCat("the profile ", origin, " is not used: ", profile.status().message()));
    }
  };
  for (const fs::path& path : FilesIn(folder_)) {
    consider(path.filename().string(), path.string(), [&] { return ContentsOf(path); });
  }
  for (const ProfileFile& file : built_in_)
    consider(file.name, file.name, [&] { return file.bytes; });

  std::vector<Predictor> predictors;
  predictors.reserve(nearest.size());
  for (auto& [nearness, profile] : nearest) predictors.emplace_back(std::move(profile));
  return predictors;
}

const Predictor* ProfileDatabase::For(const CandidateSet& candidate_set) {
  const Kind kind = candidate_set.workload().kind();
  Shelf& shelf = shelves_[static_cast<int>(kind)];
  std::call_once(shelf.read, [&] { shelf.predictors = Read(kind); });
  for (const Predictor& predictor : shelf.predictors) {
    if (predictor.Knows(candidate_set)) return &predictor;
  }
  return nullptr;
}

}  // namespace weir::tune
