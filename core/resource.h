// What a store keeps between runs.

#ifndef WEIR_CORE_RESOURCE_H_
#define WEIR_CORE_RESOURCE_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "weir/core/tensor.h"

namespace weir {

// Each kind derives from this, and has a `kKind` that no other has. Kernels of concurrent runs may
// use one resource at once.
struct Resource {
  virtual ~Resource() = default;
};

// Which resource is meant, and how to make it if the store has none yet.
struct ResourceId {
  template <typename T>
  static constexpr ResourceId Of(std::string_view name = "", std::string_view container = "") {
    return {T::kKind, container, name, [] { return std::shared_ptr<Resource>(new T); }};
  }

  std::string_view kind;
  std::string_view container;
  std::string_view name;
  std::shared_ptr<Resource> (*make)() = nullptr;
};

// What Freeze and checkpoints see of a lookup table.
struct StoredTable : Resource {
  static constexpr std::string_view kKind = "lookup table";

  struct Contents {
    Tensor keys;
    Tensor values;
    bool is_mutable = false;
  };

  // Nothing if no run has filled it, or has even met it.
  virtual Result<std::optional<Contents>> Snapshot() const = 0;

  // The next run that uses the table finds these in it.
  virtual void Restore(Contents contents) = 0;
};

struct RandomStream final : Resource {
  static constexpr std::string_view kKind = "random stream";
  std::atomic<uint64_t> position = 0;  // The blocks that earlier runs have used.
};

}  // namespace weir

#endif  // WEIR_CORE_RESOURCE_H_
