// proto/tuning.proto, which describes the fields, without protobuf.

#ifndef WEIR_OPS_TUNE_PROFILE_H_
#define WEIR_OPS_TUNE_PROFILE_H_

#include <string>
#include <string_view>
#include <vector>

#include "weir/core/search_space.h"
#include "weir/core/status.h"
#include "weir/ops/tune/features.h"

namespace weir::tune {

struct Profile {
  struct Range {
    float Encode(const Workload& workload) const;

    const Feature* feature;
    float low;
    float high;
  };

  struct Parameter {
    std::string name;
    std::vector<int> values;
  };

  struct Family {
    static Family Of(const SearchSpace& space);
    bool Describes(const SearchSpace& space) const;

    std::string kernel;
    int version;
    std::vector<Parameter> parameters;
  };

  struct Entry {
    auto operator<=>(const Entry&) const = default;

    int family;
    Setting setting;
  };

  struct Layer {
    int64_t units() const { return std::ssize(bias); }

    std::vector<float> weights;
    std::vector<float> bias;
  };

  // What it gives is consistent in itself.
  static Result<Profile> Parse(std::string_view bytes);
  std::string Serialize() const;

  int num_inputs() const;

  // The inputs that are 1 for a candidate, and then -1s.
  using Ones = std::array<int16_t, 1 + std::tuple_size_v<Setting>>;
  Ones OnesOf(const Entry& entry) const;

  std::string chip;
  int threads = 1;
  std::string command;
  std::vector<Range> features;
  std::vector<Family> families;
  std::vector<Entry> candidates;
  std::vector<Layer> layers;
};

}  // namespace weir::tune

#endif  // WEIR_OPS_TUNE_PROFILE_H_
