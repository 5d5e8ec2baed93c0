#ifndef WEIR_OPS_TUNE_DATABASE_H_
#define WEIR_OPS_TUNE_DATABASE_H_

#include <array>
#include <filesystem>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weir/ops/tune/predictor.h"

namespace weir::tune {

// "cpu-avx2-amd-25-1.product.pb".
std::string ProfileName(std::string_view architecture, Kind kind);

// Where in the cache `weir tune --train` leaves its profiles.
inline constexpr std::string_view kProfileFolder = "profiles";

struct ProfileFile {
  std::string_view name;
  std::string_view bytes;
};
std::span<const ProfileFile> BuiltInProfiles();

// The profiles for one architecture, which are read when they are first needed. Any number of
// threads may use it at once.
class ProfileDatabase {
 public:
  ProfileDatabase(std::string architecture, std::filesystem::path folder,
                  std::span<const ProfileFile> built_in = BuiltInProfiles())
      : architecture_(std::move(architecture)), folder_(std::move(folder)), built_in_(built_in) {}

  // Of those that know the candidate set, the one whose architecture starts with the most words of
  // this one, and with at least two. One in the folder goes before one that is built in. Null if
  // there is none.
  const Predictor* For(const CandidateSet& candidate_set);

 private:
  struct Shelf {
    std::once_flag read;
    std::vector<Predictor> predictors;  // The nearest first.
  };

  std::vector<Predictor> Read(Kind kind) const;

  const std::string architecture_;
  const std::filesystem::path folder_;
  const std::span<const ProfileFile> built_in_;
  std::array<Shelf, std::size(kKinds)> shelves_;
};

}  // namespace weir::tune

#endif  // WEIR_OPS_TUNE_DATABASE_H_
