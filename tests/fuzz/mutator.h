#ifndef WEIR_TESTS_FUZZ_MUTATOR_H_
#define WEIR_TESTS_FUZZ_MUTATOR_H_

#include <random>
#include <span>
#include <string>
#include <string_view>

#include "google/protobuf/message.h"

namespace weir::fuzz {

// Changes a message field by field. Changing its bytes would mostly test protobuf's parser.
class Mutator {
 public:
  // `ops` are values for a field that is named "op" or "op_type".
  Mutator(unsigned seed, std::span<const std::string_view> ops) : random_(seed), ops_(ops) {}

  void Mutate(google::protobuf::Message& message);

  // Puts a part of `donor`, such as a node or an attribute, into `message`.
  void Graft(google::protobuf::Message& message, google::protobuf::Message& donor);

 private:
  struct Site;
  using Sites = std::vector<Site>;

  static void Collect(google::protobuf::Message& message, Sites& sites);

  int Below(size_t count) { return static_cast<int>(random_() % count); }
  bool OneIn(size_t count) { return Below(count) == 0; }
  const auto& Any(const auto& items) { return items[Below(std::size(items))]; }

  void Rearrange(const Site& site);
  void AddField(google::protobuf::Message& message, const Sites& sites);
  void Change(const Site& site, const Sites& sites);
  void ChangeAllAlike(const Site& site, const Sites& sites);
  int64_t IntegerFor(const Site& site, int64_t old);
  std::string TextFor(const Site& site, std::string old, const Sites& sites);

  std::mt19937 random_;
  std::span<const std::string_view> ops_;
};

}  // namespace weir::fuzz

#endif  // WEIR_TESTS_FUZZ_MUTATOR_H_
