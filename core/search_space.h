// What a kernel lets a tuner choose.

#ifndef WEIR_CORE_SEARCH_SPACE_H_
#define WEIR_CORE_SEARCH_SPACE_H_

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weir/core/kernel.h"

namespace weir {

// A value for each parameter of a search space, in order, and then zeros.
using Setting = std::array<int, 6>;

struct TuningParameter {
  std::string_view name;
  std::span<const int> values;
  std::span<const std::string_view> words = {};  // The names of the values, if they are no sizes.
  // Whether it divides the work among threads. Its first value then suits any number of them.
  bool shares_work = false;
};

struct SearchSpace {
  // Every combination of the parameters' values.
  std::vector<Setting> Settings() const;

  // "weir:gemm rows=48 split=columns".
  std::string NameOf(const Setting& setting) const;

  std::string_view kernel;
  // Raise it when the parameters or the kernel's speed change. What was learned or measured for
  // another version is not used.
  int version = 1;
  std::span<const TuningParameter> parameters = {};
  bool is_library = false;
};

// One kernel's settings for one problem. The functions are called as Candidate::prepare is.
struct Variants {
  const SearchSpace& space;
  // Whether the problem and the device allow a setting. Of several that would do the very same, it
  // takes one.
  std::function<bool(const Setting&)> takes;
  std::function<Result<std::unique_ptr<Kernel>>(const Setting&)> prepare;
};

// `candidate`, as the only variant in a space without parameters.
Candidate AsOnlyVariant(const SearchSpace& space, Candidate candidate);

}  // namespace weir

#endif  // WEIR_CORE_SEARCH_SPACE_H_
