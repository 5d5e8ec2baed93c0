#ifndef WEIR_SESSION_BIND_BINDING_H_
#define WEIR_SESSION_BIND_BINDING_H_

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "weir/session/compile/program.h"
#include "weir/session/runtime/cache.h"

namespace weir {

// What Bind makes: one segment of a program for one set of shapes. It never changes.
struct Binding {
  // The bytes of a value, on one device.
  struct Slot {
    enum class Kind : uint8_t {
      kArena,     // At `offset` in the device's arena.
      kConstant,  // In `constant`.
      kIncoming,  // In the tensor at `port`.
      kOwned,     // In a tensor that each run allocates, or in the caller's output for `fetch`.
      kMeasured,  // Likewise, once its step has measured it.
    };

    Kind kind;
    DeviceType device;
    DType dtype;
    Shape shape;
    size_t bytes = 0;

    size_t offset = 0;
    std::shared_ptr<const Tensor> constant;
    int port = kNone;
    int fetch = kNone;
    // For an update: the slot of the old value, whose tensor this one takes over if it is writable.
    int reuses = kNone;

    // The steps during which an arena slot is in use.
    static constexpr int kUntilTheEnd = std::numeric_limits<int>::max();
    int first_step = 0;
    int last_step = 0;
  };

  struct Step {
    enum class Kind : uint8_t { kKernel, kMeasuredKernel, kUpload, kDownload, kWait };
    using Slots = absl::InlinedVector<int, 4>;
    struct Cost {
      double flops = 0;  // Only in a binding that is for a profile.
      double bytes = 0;
      double rounds = 1;  // See Backend::count_rounds.
    };

    Kind kind;
    DeviceType device = kGpu;
    Slots inputs;  // With kNone for an input that the kernel does not read.
    Slots outputs;
    int scratch = kNone;
    std::shared_ptr<const PreparedKernel> prepared;  // Null unless it is a kernel.
    int first_instruction = 0;
    int num_instructions = 0;
    // Output 0, if it takes over an input's slot, whose dtype and shape may differ.
    std::optional<Operand> in_place;
    Cost cost;
    bool has_effect = false;  // Whether it is stateful or an update, and so keeps its turn.
    bool updates = false;
    int branch = 0;  // From 1, if it is in a parallel section.
  };

  // Consecutive steps, in branches that run side by side. None writes a slot that another uses.
  struct Parallel {
    int begin() const { return bounds.front(); }
    int end() const { return bounds.back(); }
    int num_branches() const { return static_cast<int>(bounds.size()) - 1; }

    absl::InlinedVector<int, 8> bounds;  // The first step of each branch, and then the end.
  };

  // A value that leaves the segment. The shape is not known for a measured slot.
  struct Export {
    int port;
    int slot;
    Shape shape;
    int fetch;  // The first that is this very value, or kNone.
  };

  std::vector<Slot> slots;
  std::vector<Step> steps;
  std::vector<Parallel> sections;  // In order.
  std::vector<Export> exports;
  // The large constants that Bind computed from. The next binding then need not load them again.
  std::vector<std::shared_ptr<const Tensor>> sources;
  PerDevice<size_t> arena_bytes;
  bool uses_gpu = false;
  int commit_step = kNone;  // The first update from the program's commit point on.
  size_t bytes = 0;         // About what it takes, but for its kernels and its constants.
};

// Binds one segment for the values at `ports`. It takes kernels from `kernels`, and adds to them.
Result<Binding> BindSegment(const Program& program, int segment, std::span<const Tensor> ports,
                            Cache::Shelf& kernels, bool with_flops);

// Moves copies and the host's light steps from among the GPU's kernels to before or after them, so
// that those can be replayed as one. It also adds the waits that the host needs.
void GatherGpuKernels(Binding& binding);

// Gives each arena slot an offset, so that slots in use at the same time do not overlap.
void LayOutArena(Binding& binding, DeviceType device, size_t alignment);

}  // namespace weir

#endif  // WEIR_SESSION_BIND_BINDING_H_
