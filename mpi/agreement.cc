#include "weir/mpi/agreement.h"

#include <algorithm>
#include <vector>

#include "absl/crc/crc32c.h"
#include "weir/core/errors.h"
#include "weir/mpi/job.h"

namespace weir::mpi {
namespace {

using Strings = std::vector<std::string>;

template <Element T>
Result<TensorView<const T>> GatherAll(std::string_view subject, const std::vector<T>& own) {
  WEIR_ASSIGN_OR_RETURN(const Delivery all,
                        Perform({Collective::Kind::kGather, absl::StrCat("the ranks' ", subject),
                                 Tensor::Of(own, {std::ssize(own)})}));
  return all.data.view<T>();
}

// The `strings` of one rank. The others do not know their sizes, so it is a gather to which they
// give nothing.
Result<Strings> StringsOf(int rank, std::string_view subject, const Strings& strings) {
  std::vector<int64_t> own_sizes;
  std::vector<uint8_t> own_bytes;
  for (size_t i = 0; rank == Rank() && i < strings.size(); ++i) {
    own_sizes.push_back(std::ssize(strings[i]));
    own_bytes.insert(own_bytes.end(), strings[i].begin(), strings[i].end());
  }
  WEIR_ASSIGN_OR_RETURN(const auto sizes, GatherAll(subject, own_sizes));
  WEIR_ASSIGN_OR_RETURN(const auto bytes, GatherAll(subject, own_bytes));
  Strings theirs;
  const uint8_t* next = bytes.begin();
  for (const int64_t size : sizes) {
    theirs.emplace_back(next, next + size);
    next += size;
  }
  return theirs;
}

}  // namespace

Status CheckAlike(std::string_view subject, std::span<const Fact> facts) {
  Strings identities;
  absl::crc32c_t digest{0};
  for (const Fact& fact : facts) {
    identities.push_back(fact.identity);
    digest = absl::ExtendCrc32c(digest, absl::StrCat(fact.identity.size(), ":", fact.identity));
  }
  WEIR_ASSIGN_OR_RETURN(const auto digests,
                        GatherAll(subject, std::vector{static_cast<uint32_t>(digest)}));
  const uint32_t* odd = std::ranges::find_if(digests, [&](uint32_t d) { return d != digests[0]; });
  if (odd == digests.end()) return {};

  const int other = static_cast<int>(odd - digests.begin());
  WEIR_ASSIGN_OR_RETURN(const Strings first, StringsOf(0, subject, identities));
  WEIR_ASSIGN_OR_RETURN(const Strings second, StringsOf(other, subject, identities));
  const size_t at = std::ranges::mismatch(first, second).in1 - first.begin();
  const Strings own = {at < facts.size() ? facts[at].text : "nothing more"};
  WEIR_ASSIGN_OR_RETURN(const Strings one, StringsOf(0, subject, own));
  WEIR_ASSIGN_OR_RETURN(const Strings another, StringsOf(other, subject, own));
  return Error(StatusCode::kFailedPrecondition, "the ranks have different ", subject,
               ": rank 0 has ", one[0], " where rank ", other, " has ",
               one == another ? "one with other inputs or attributes" : another[0]);
}

Result<Metadata> FromFirstRank(std::string_view subject, const Result<Metadata>& entries) {
  // The status's code as one character, its message, and then each key and its value.
  Strings own = {{static_cast<char>(entries.status().code())},
                 std::string(entries.status().message())};
  if (entries.ok()) {
    for (const auto& [key, value] : *entries) own.insert(own.end(), {key, value});
  }
  WEIR_ASSIGN_OR_RETURN(const Strings all, StringsOf(0, subject, own));
  if (const auto code = static_cast<StatusCode>(all[0][0]); code != StatusCode::kOk) {
    return Status(code, all[1]);
  }
  Metadata theirs;
  for (size_t i = 2; i < all.size(); i += 2) theirs.emplace(all[i], all[i + 1]);
  return theirs;
}

}  // namespace weir::mpi
